#include "emit/gpu_operands.h"

static bool is_half(tc_element_type type) {
  return type == TC_F16 || type == TC_BF16;
}

static Value unextended(Value value) {
  Op op = defining_op(value);
  return op_is(op, "arith.extf") || op_is(op, "arith.extsi")
             ? unextended(operand(op, 0))
             : value;
}

// Whether `op` and all that it reads stem from constants and one ENCODED_ATTR.
// Folding can remove that mark, and leave another decoding's further back.
static bool find_encoded(Op op, Op* encoded, PointerMap* seen) {
  for (int i = 0; i < operand_count(op); i++) {
    Value value = operand(op, i);
    if (map_find(seen, value.ptr)) continue;
    map_value(seen, value, value);
    Op source = defining_op(value);
    if (!source.ptr || get_attr(source, DECODED_ATTR).ptr) return false;
    if (get_attr(source, ENCODED_ATTR).ptr) {
      if (encoded->ptr) return false;
      *encoded = source;
    } else if (!op_in_dialect(source, "arith") ||
               !find_encoded(source, encoded, seen)) {
      return false;
    }
  }
  return true;
}

// The op that begins to decode the factor; null where it is no f8. Both kinds
// of half hold every f8 exactly.
static Op find_f8(const Factor* factor) {
  Op op = defining_op(unextended(factor->value));
  if (op_is(op, "arith.truncf") &&
      is_half(buffer_element_type(type_of(result(op, 0))))) {
    op = defining_op(operand(op, 0));
  }
  Attr type = op.ptr ? get_attr(op, DECODED_ATTR) : mlirAttributeGetNull();
  if (!type.ptr || !mlirAttributeIsAType(type) ||
      !is_f8(buffer_element_type(mlirTypeAttrGetValue(type)))) {
    return (Op){0};
  }
  Op encoded = {0};
  PointerMap seen = {0};
  bool found = find_encoded(op, &encoded, &seen) &&
               op_is(encoded, "arith.extui") &&
               mlirAttributeEqual(get_attr(encoded, ENCODED_ATTR), type) &&
               bit_width(type_of(operand(encoded, 0))) == 8;
  map_free(&seen);
  return found ? encoded : (Op){0};
}

tc_element_type f8_format(const Factor* factor) {
  Op encoded = find_f8(factor);
  if (!encoded.ptr) return TC_NO_ELEMENT_TYPE;
  return buffer_element_type(
      mlirTypeAttrGetValue(get_attr(encoded, ENCODED_ATTR)));
}

Value multiplied_value(const Factor* factor, tc_element_type input) {
  return is_f8(input) ? operand(find_f8(factor), 0) : factor->value;
}

bool is_plain_factor(const Contraction* c, const Factor* factor,
                     tc_element_type input) {
  if (factor->input < 0) return false;
  Value element = argument(body_of(c->kernel.hero.op), factor->input);
  bool has_type =
      input == TC_NO_ELEMENT_TYPE
          ? same_type(type_of(element), c->sum_type)
          : is_f8(input) || buffer_element_type(type_of(element)) == input;
  return has_type &&
         same_value(unextended(multiplied_value(factor, input)), element);
}

// The input that the op only copies, or -1. A slice with dynamic extents has a
// further one, which it does not read.
static int copied_input(Op op, Generic* out) {
  if (!op_is(op, "linalg.generic") || !match_generic(op, out) ||
      result_count(op) != 1 || out->has_reduction) {
    return -1;
  }
  for (int i = 0; i < out->input_count; i++) {
    if (is_tensor(operand(op, i)) &&
        same_value(operand(terminator_of(op), 0), argument(body_of(op), i))) {
      return i;
    }
  }
  return -1;
}

StoredInput find_stored_input(const Contraction* c, const Factor* factor) {
  Value tensor = factor_input(c, factor);
  if (may_be_loaded(c, tensor)) return (StoredInput){tensor, factor->offset};
  Coordinates element = operand_coordinates(&c->kernel.hero, factor->input,
                                            &c->kernel.hero_loops);
  while (!may_be_loaded(c, tensor)) {
    Generic copy;
    int input = copied_input(defining_op(tensor), &copy);
    if (input < 0) return (StoredInput){.offset = factor->offset};
    Coordinates loops = loop_coordinates(&copy, copy.input_count, &element);
    element = operand_coordinates(&copy, input, &loops);
    tensor = operand(copy.op, input);
  }
  return (StoredInput){tensor, row_major_offset(type_of(tensor), &element)};
}

tc_element_type input_of(const MatrixInstruction* instruction,
                         const Factor* factor) {
  return factor->group == GROUP_N ? rhs_input_of(instruction)
                                  : instruction->input;
}

static bool holds(const MatrixInstruction* instruction, const Factor* factor) {
  tc_element_type input = input_of(instruction, factor);
  Type type = factor->exact_type;
  if (input == TC_I8) return !is_float(type) && bit_width(type) <= 8;
  if (input == TC_F32) return is_float(type);
  if (is_f8(input)) return f8_format(factor) == input;
  return buffer_element_type(type) == input || is_f8(f8_format(factor));
}

bool can_multiply(const MatrixInstruction* instruction, const Contraction* c) {
  if (instruction->input == TC_NO_ELEMENT_TYPE) return true;
  return buffer_element_type(c->sum_type) ==
             (instruction->input == TC_I8 ? TC_I32 : TC_F32) &&
         holds(instruction, &c->lhs) && holds(instruction, &c->rhs);
}

Type gpu_input_type(const Contraction* c,
                    const MatrixInstruction* instruction) {
  MlirContext context = context_of(c->kernel.op);
  tc_element_type input = instruction->input;
  if (input == TC_I8 || is_f8(input)) return mlirIntegerTypeGet(context, 8);
  if (input == TC_F16) return mlirF16TypeGet(context);
  return input == TC_BF16 ? mlirBF16TypeGet(context) : c->sum_type;
}

const MatrixInstruction* choose_instruction(const Contraction* c,
                                            const GpuModel* gpu,
                                            bool allow_tf32) {
  for (const MatrixInstruction* row = gpu->instructions; row->name; row++) {
    if (can_multiply(row, c) && (allow_tf32 || !row->rounds_to_tf32)) {
      return row;
    }
  }
  return gpu->outer_product;
}
