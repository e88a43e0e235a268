// -O0: all that a function computes becomes one kernel of plain loops.
#include "graph/graph.h"
#include "passes.h"

static bool computes(Op op) {
  return op_in_dialect(op, "linalg") || op_is(op, "tensor.expand_shape") ||
         op_is(op, "tensor.collapse_shape");
}

static void wrap_function(Op function) {
  Op end = terminator_of(function);
  OpArray ops = {0};
  OpArray checks = {0};
  ValueArray results = {0};
  PointerMap is_result = {0};
  FOR_EACH_OP(op, body_of(function)) {
    if (op_is(op, "tc.opaque")) {
      replace_op(op, operand(op, 0));
    } else if (computes(op)) {
      PUSH(ops, op);
    } else {
      if (op_is(op, "tc.check")) PUSH(checks, op);
      for (int i = 0; i < operand_count(op); i++) {
        Value value = operand(op, i);
        if (computes(defining_op(value)) &&
            map_insert(&is_result, value.ptr)->number++ == 0) {
          PUSH(results, value);
        }
      }
    }
  }
  if (results.count > 0) {
    Builder b = builder_before(end);
    b.loc = location_of(function);
    build_kernel(&b, ops, VALUES_IN(results), HERO_LOOPS);
  }
  for (int i = 0; i < checks.count; i++) {
    mlirOperationMoveBefore(checks.items[i], end);
  }
  erase_unused_ops(body_of(function));
  map_free(&is_result);
  free(results.items);
  free(checks.items);
  free(ops.items);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return on_each_function(module, wrap_function);
}

const PassDefinition wrap_functions_pass = {
    .name = "tc-wrap-functions",
    .summary = "Make each function one kernel of plain loops, as -O0 does",
    .run = run,
    .dialects = "tc"};
