#include "graph/graph.h"

#include "ir/control.h"
#include "ir/extents.h"

OpArray functions_in(Op module) {
  OpArray functions = {0};
  FOR_EACH_OP(op, body_of(module)) {
    if (op_is(op, "func.func") && body_of(op).ptr) PUSH(functions, op);
  }
  return functions;
}

bool on_each_block(Op module, void (*visit)(MlirBlock block)) {
  OpArray functions = functions_in(module);
  for (int i = 0; i < functions.count; i++) {
    BlockArray blocks = host_blocks(functions.items[i]);
    for (int j = blocks.count - 1; j >= 0; j--) visit(blocks.items[j]);
    free(blocks.items);
  }
  free(functions.items);
  return true;
}

void resolve_extents(MlirBlock block) {
  FOR_EACH_OP(op, block) {
    int64_t dim;
    if (!op_is(op, "tensor.dim") || !match_int(operand(op, 1), &dim) ||
        dim < 0 || dim >= shape_of(type_of(operand(op, 0))).rank) {
      continue;
    }
    Op producer = defining_op(operand(op, 0));
    if (!op_is(producer, "linalg.generic") && !only_reshapes(producer))
      continue;
    Builder b = builder_before(op);
    replace_op(op, extent_of(&b, operand(op, 0), (int)dim));
  }
}

static Value skip_reshapes(Value tensor) {
  while (only_reshapes(defining_op(tensor))) {
    tensor = operand(defining_op(tensor), 0);
  }
  return tensor;
}

Value storage_of(Value tensor) {
  tensor = skip_reshapes(tensor);
  while (op_is(defining_op(tensor), "tc.opaque")) {
    tensor = skip_reshapes(operand(defining_op(tensor), 0));
  }
  return tensor;
}

bool is_prepared(Value tensor) {
  Op op = defining_op(skip_reshapes(tensor));
  return op_is(op, "arith.constant") ||
         (op.ptr && get_attr(op, PREPARE_ATTR).ptr);
}

typedef struct {
  Builder body;
  PointerMap copies;
  ValueArray inputs;
} Region;

// Scalar constants and empty tensors are copied in; all else is an argument.
static void import_operands(Region* region, Op user, Op outermost) {
  for (int i = 0; i < operand_count(user); i++) {
    Value value = operand(user, i);
    if (map_find(&region->copies, value.ptr) ||
        defined_inside(value, outermost)) {
      continue;
    }
    Op definer = defining_op(value);
    if (op_is(definer, "tensor.empty") ||
        (op_is(definer, "arith.constant") && !is_tensor(value))) {
      import_operands(region, definer, outermost);
      clone_op(&region->body, definer, &region->copies);
    } else {
      PUSH(region->inputs, value);
      map_value(&region->copies, value,
                mlirBlockAddArgument(region->body.block, type_of(value),
                                     region->body.loc));
    }
  }
}

Value add_kernel_input(Op kernel, Value value) {
  ValueArray inputs = operands_of(kernel);
  PUSH(inputs, value);
  mlirOperationSetOperands(kernel, inputs.count, inputs.items);
  free(inputs.items);
  return mlirBlockAddArgument(body_of(kernel), type_of(value),
                              location_of(kernel));
}

static bool reads_nothing(Op op) {
  for (int i = 0; i < operand_count(op); i++) {
    if (is_tensor(operand(op, i)) &&
        !op_is(defining_op(operand(op, i)), "tensor.empty")) {
      return false;
    }
  }
  return true;
}

// A fill that layers share stands far ahead of all but the first. Their kernels
// come out equal once each fill, with its constants, is where it is first used.
static void sink_fills(MlirBlock body) {
  OpArray ops = ops_in(body);
  for (int i = ops.count - 1; i >= 0; i--) {
    Op op = ops.items[i];
    if (result_count(op) != 1 || !reads_nothing(op)) continue;
    Op first = mlirBlockGetTerminator(body);
    FOR_EACH_USE(use, result(op, 0)) {
      Op user = mlirOpOperandGetOwner(use);
      while (mlirOperationGetBlock(user).ptr != body.ptr) {
        user = mlirOperationGetParentOperation(user);
      }
      if (mlirOperationIsBeforeInBlock(user, first)) first = user;
    }
    if (is_used(op)) mlirOperationMoveBefore(op, first);
  }
  free(ops.items);
}

Op build_kernel(Builder* b, OpArray ops, Values results, const char* hero) {
  TypeArray types = types_of(results);
  Op kernel = BUILD(b, "tc.kernel", .results = TYPES_IN(types), .regions = 1,
                    .attrs = ATTRS({"hero", string_attr(b->context, hero)}));
  Region region = {.body = add_block(kernel, 0, (Types){0})};
  for (int i = 0; i < ops.count; i++) {
    Op op = ops.items[i];
    import_operands(&region, op, op);
    OpArray nested = collect_ops(op, NULL);
    for (int j = 0; j < nested.count; j++) {
      import_operands(&region, nested.items[j], op);
    }
    free(nested.items);
    clone_op(&region.body, op, &region.copies);
  }
  mlirOperationSetOperands(kernel, region.inputs.count, region.inputs.items);

  ValueArray yielded = {0};
  for (int i = 0; i < results.count; i++) {
    PUSH(yielded, mapped_value(&region.copies, results.items[i]));
    mlirValueReplaceAllUsesExcept(results.items[i], result(kernel, i),
                                  ops.count, ops.items);
  }
  BUILD(&region.body, "tc.yield", .operands = VALUES_IN(yielded));
  sink_fills(body_of(kernel));
  name_extents(kernel);
  label_kernel(kernel);
  free(yielded.items);
  free(region.inputs.items);
  map_free(&region.copies);
  free(types.items);
  return kernel;
}

void wrap_serial(Op serial) {
  Builder b = builder_before(serial);
  ValueArray results = results_of(serial);
  if (is_used(serial)) {
    build_kernel(&b, (OpArray){&serial, 1}, VALUES_IN(results), HERO_LOOPS);
  }
  free(results.items);
  mlirOperationDestroy(serial);
}
