// -O0: all that a function computes, up to where the host needs a result,
// becomes one kernel of plain loops.
#include "graph/graph.h"
#include "ir/control.h"
#include "ir/order.h"
#include "passes.h"

static bool computes(Op op) {
  bool reshapes =
      op_is(op, "tensor.expand_shape") || op_is(op, "tensor.collapse_shape");
  return op_in_dialect(op, "linalg") || is_order_op(op) ||
         (reshapes && is_static(type_of(result(op, 0))) &&
          is_static(type_of(operand(op, 0))));
}

// The ops that the next kernel will hold.
typedef struct {
  OpArray ops;
  PointerMap members;
} Pending;

static bool is_used_outside(const Pending* pending, Value value) {
  FOR_EACH_USE(use, value) {
    Op user = mlirOpOperandGetOwner(use);
    while (user.ptr && !map_find(&pending->members, user.ptr)) {
      user = mlirOperationGetParentOperation(user);
    }
    if (!user.ptr) return true;
  }
  return false;
}

static void wrap_before(Pending* pending, Op next) {
  ValueArray results = {0};
  for (int i = 0; i < pending->ops.count; i++) {
    Op op = pending->ops.items[i];
    for (int j = 0; j < result_count(op); j++) {
      if (is_used_outside(pending, result(op, j))) PUSH(results, result(op, j));
    }
  }
  if (results.count > 0) {
    Builder b = builder_before(next);
    b.loc = location_of(parent_of(&b));
    build_kernel(&b, pending->ops, VALUES_IN(results), HERO_LOOPS);
  }
  free(results.items);
  free(pending->ops.items);
  map_free(&pending->members);
  *pending = (Pending){0};
}

static bool may_read(const Pending* pending, Op op) {
  bool reads = mlirOperationGetNumRegions(op) > 0;
  for (int i = 0; i < operand_count(op); i++) {
    Op producer = defining_op(operand(op, i));
    reads |= producer.ptr && map_find(&pending->members, producer.ptr);
  }
  return reads;
}

static void wrap_block(MlirBlock block) {
  Pending pending = {0};
  FOR_EACH_OP(op, block) {
    if (op_is(op, "tc.opaque")) {
      replace_op(op, operand(op, 0));
    } else if (computes(op)) {
      PUSH(pending.ops, op);
      map_insert(&pending.members, op.ptr);
    } else if (may_read(&pending, op) ||
               same_op(op, mlirBlockGetTerminator(block))) {
      wrap_before(&pending, op);
      if (op_is(op, "tc.serial")) wrap_serial(op);
    }
  }
  erase_unused_ops(block);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return on_each_block(module, wrap_block);
}

const PassDefinition wrap_functions_pass = {
    .name = "tc-wrap-functions",
    .summary = "Make each function one kernel of plain loops, as -O0 does",
    .run = run,
    .dialects = "tc"};
