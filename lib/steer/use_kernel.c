// transform.tc.use_kernel: puts a user's kernel in the place of a linalg op.
#include "import/steps.h"
#include "ir/control.h"
#include "steer/user_kernel.h"

static bool reads_only_operands(Op op) {
  OpArray nested = collect_ops(op, NULL);
  bool closed = true;
  for (int i = 0; i < nested.count; i++) {
    Op each = nested.items[i];
    for (int j = 0; !same_op(each, op) && j < operand_count(each); j++) {
      closed &= defined_inside(operand(each, j), op) ||
                constant_attr(operand(each, j)).ptr;
    }
  }
  free(nested.items);
  return closed;
}

static void retire(Op op) {
  for (Op at = op; at.ptr; at = mlirOperationGetParentOperation(at)) {
    if (!get_attr(at, KEEPS_REPLACED_ATTR).ptr) continue;
    set_attr(op, REPLACED_ATTR, mlirUnitAttrGet(context_of(op)));
    return;
  }
  mlirOperationDestroy(op);
}

// An `outs` that the op never reads gives only a result's shape.
bool replace_with_user_kernel(Op op, Op request) {
  if (get_attr(op, REPLACED_ATTR).ptr) return true;
  bool can = is_structured(op) && result_count(op) > 0;
  for (int i = 0; can && i < operand_count(op); i++) {
    can =
        is_tensor(operand(op, i)) && is_supported_type(type_of(operand(op, i)));
  }
  if (!can || !reads_only_operands(op)) {
    return error_at(location_of(request),
                    "a kernel can replace only a linalg op whose inputs are "
                    "all tensor operands, which this '%s' is not",
                    op_name(op));
  }
  Builder b = builder_before(op);
  int first_out = operand_count(op) - result_count(op);
  ValueArray operands = {0};
  for (int i = 0; i < operand_count(op); i++) {
    if (i < first_out || has_uses(argument(body_of(op), i))) {
      PUSH(operands, operand(op, i));
    }
  }
  int32_t segments[] = {operands.count, 0};
  for (int i = first_out; i < operand_count(op); i++) {
    push_dynamic_extents(&b, operand(op, i), &operands);
  }
  segments[1] = operands.count - segments[0];
  ValueArray results = results_of(op);
  TypeArray types = types_of(VALUES_IN(results));
  b.loc = location_of(request);
  Op call =
      BUILD(&b, "tc.user_kernel", .operands = VALUES_IN(operands),
            .results = TYPES_IN(types),
            .attrs = ATTRS(
                {"operandSegmentSizes", i32_array_attr(b.context, 2, segments)},
                {"symbol", get_attr(request, "symbol")},
                {"files", get_attr(request, "files")},
                {"grid", get_attr(request, "grid")},
                {"tile", get_attr(request, "tile")},
                {"block_size", get_attr(request, "block_size")},
                {"shared_bytes", get_attr(request, "shared_bytes")}));
  for (int i = 0; i < results.count; i++) {
    mlirValueReplaceAllUsesOfWith(results.items[i], result(call, i));
  }
  retire(op);
  free(types.items);
  free(results.items);
  free(operands.items);
  return true;
}
