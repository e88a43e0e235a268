// Some ops read their operands' elements as numbers, with no region to do it
// in. They get tensors of a type that kernels have.
#include "import/emulate.h"

static Type wide_element(Builder* b, Type type) {
  return is_float(type) ? f32_type(b) : element_of(part_type(type));
}

static void widen_result(Op op, int index) {
  Builder b = builder_before(op);
  Value wide = result(op, index);
  Type narrow = type_of(wide);
  int position = operand_count(op) - result_count(op) + index;
  Extents extents = extents_of(&b, operand(op, position));
  mlirValueSetType(wide,
                   tensor_type(shape_of(narrow), wide_element(&b, narrow)));
  mlirOperationSetOperand(op, position,
                          sized_empty(&b, type_of(wide), &extents));
  b.before = mlirOperationGetNextInBlock(op);
  Builder body;
  Value rounded = map_tensors(&b, VALUES(wide), 0, narrow, extents, &body);
  linalg_yield(&body, VALUES(convert(&body, argument(body.block, 0),
                                     element_of(narrow))));
  Op rounding = defining_op(rounded);
  mlirValueReplaceAllUsesExcept(wide, rounded, 1, &rounding);
}

static void widen_operand(Op op, int position) {
  Builder b = builder_before(op);
  Value tensor = operand(op, position);
  Type type = type_of(tensor);
  if (!is_emulated(type) || is_complex(type)) return;
  int first_output = operand_count(op) - result_count(op);
  if (position >= first_output) {
    widen_result(op, position - first_output);
    return;
  }
  const char* name =
      get_attr(op, "as_unsigned").ptr ? "arith.extui" : "arith.extsi";
  if (is_float(type)) name = "arith.extf";
  Type element = wide_element(&b, type);
  Builder body;
  Value wide =
      map_tensors(&b, VALUES(tensor), 0, tensor_type(shape_of(type), element),
                  extents_of(&b, tensor), &body);
  linalg_yield(&body,
               VALUES(cast(&body, name, argument(body.block, 0), element)));
  mlirOperationSetOperand(op, position, wide);
}

// A scan's region may be wider than its tensors.
static void widen_scanned(Op op) {
  for (int i = 0; i < operand_count(op); i++) {
    Value running = argument(body_of(op), 2 * (i % result_count(op)));
    if (!is_emulated(type_of(running))) widen_operand(op, i);
  }
}

void widen_direct_reads(Op op) {
  int input_count = operand_count(op) - result_count(op);
  if (op_is(op, "tc.scan")) {
    widen_scanned(op);
  } else if (op_is(op, "tc.scatter")) {
    widen_operand(op, input_count - 1);
  } else if ((op_is(op, "tc.sort") || op_is(op, "tc.top_k")) &&
             !body_of(op).ptr) {
    widen_operand(op, 0);
    widen_operand(op, input_count);
  } else if (op_is(op, "tc.check") && buffer_element_type(type_of(operand(
                                          op, 0))) == TC_NO_ELEMENT_TYPE) {
    widen_operand(op, 0);
    widen_operand(op, 1);
  }
}
