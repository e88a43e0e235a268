#include "replay/replaced.h"

#include "import/steps.h"
#include "ir/control.h"
#include "ir/extents.h"
#include "steer/quiet.h"
#include "steer/user_kernel.h"

static bool run_without_messages(Op module, const char* passes) {
  Text error = {0};
  bool ok = run_quietly(module, passes, &error);
  free(error.data);
  return ok;
}

// The compile itself reports a spec that fails.
Op keep_replaced_ops(Op program, const char* passes) {
  Op copy = mlirOperationClone(program);
  set_attr(copy, KEEPS_REPLACED_ATTR, mlirUnitAttrGet(context_of(copy)));
  run_without_messages(copy, passes);
  return copy;
}

static bool is_call_of(Op call, Op kernel) {
  Op inner = mlirBlockGetFirstOperation(body_of(kernel));
  bool same = get_attr(call, "symbol").ptr == get_attr(inner, "symbol").ptr &&
              location_of(call).ptr == location_of(inner).ptr &&
              operand_count(call) == operand_count(inner) &&
              result_count(call) == result_count(kernel);
  for (int i = 0;
       same && i < operand_count(call) && is_tensor(operand(call, i)); i++) {
    same = same_type(type_of(operand(call, i)), type_of(operand(kernel, i)));
  }
  for (int i = 0; same && i < result_count(call); i++) {
    same = same_type(type_of(result(call, i)), type_of(result(kernel, i)));
  }
  return same;
}

static void copy_constants(Builder* b, Op op, PointerMap* copies) {
  OpArray nested = collect_ops(op, NULL);
  for (int i = 0; i < nested.count; i++) {
    Op each = nested.items[i];
    for (int j = 0; j < operand_count(each); j++) {
      if (!defined_inside(operand(each, j), op))
        clone_op(b, defining_op(operand(each, j)), copies);
    }
  }
  free(nested.items);
}

// The kernel takes the operands that the op reads, and last its results'
// dynamic extents.
static void copy_op(Builder* b, Op op, Op kernel) {
  PointerMap copies = {0};
  copy_constants(b, op, &copies);
  ValueArray operands = {0};
  Attr positions = get_attr(kernel, "result_extents");
  int first_out = operand_count(op) - result_count(op);
  for (int i = 0, next = 0, next_extent = 0; i < operand_count(op); i++) {
    Type type = type_of(operand(op, i));
    Extents extents = {.rank = shape_of(type).rank};
    for (int dim = 0; i >= first_out && dim < extents.rank; dim++) {
      if (shape_of(type).dims[dim] != DYNAMIC) continue;
      extents.dims[dim] = argument(
          b->block, mlirDenseI32ArrayGetElement(positions, next_extent++));
    }
    bool is_read = i < first_out || has_uses(argument(body_of(op), i));
    PUSH(operands,
         is_read ? argument(b->block, next++) : sized_empty(b, type, &extents));
  }
  Op copy = clone_op(b, op, &copies);
  mlirOperationSetOperands(copy, operands.count, operands.items);
  ValueArray results = results_of(copy);
  BUILD(b, "func.return", .operands = VALUES_IN(results));
  free(results.items);
  free(operands.items);
  map_free(&copies);
}

static Op wrap_replaced(Op op, Op kernel) {
  Op module = mlirModuleGetOperation(mlirModuleCreateEmpty(location_of(op)));
  Builder top = builder_at_end(body_of(module), location_of(op));
  ValueArray inputs = operands_of(kernel);
  TypeArray types = types_of(VALUES_IN(inputs));
  Builder b = build_function(&top, "main", TYPES_IN(types), (Types){0});
  copy_op(&b, op, kernel);
  update_signature(parent_of(&b));
  free(types.items);
  free(inputs.items);
  if (run_without_messages(module, "linalg-generalize-named-ops"))
    return module;
  mlirOperationDestroy(module);
  return (Op){0};
}

Op replaced_by(Op kernel, Op kept) {
  OpArray calls = kept.ptr ? collect_ops(kept, "tc.user_kernel") : (OpArray){0};
  Op module = {0};
  for (int i = 0; !module.ptr && i < calls.count; i++) {
    Op next = mlirOperationGetNextInBlock(calls.items[i]);
    if (get_attr(next, REPLACED_ATTR).ptr &&
        is_call_of(calls.items[i], kernel)) {
      module = wrap_replaced(next, kernel);
    }
  }
  free(calls.items);
  return module;
}
