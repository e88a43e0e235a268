#include "emit/gpu_operands.h"

static bool holds(const MatrixInstruction* instruction, const Factor* factor) {
  Type type = factor->exact_type;
  if (instruction->input == TC_I8)
    return !is_float(type) && bit_width(type) <= 8;
  if (instruction->input == TC_F32) return is_float(type);
  return buffer_element_type(type) == instruction->input;
}

bool can_multiply(const MatrixInstruction* instruction, const Contraction* c) {
  if (instruction->input == TC_NO_ELEMENT_TYPE) return true;
  return buffer_element_type(c->sum_type) ==
             (instruction->input == TC_I8 ? TC_I32 : TC_F32) &&
         holds(instruction, &c->lhs) && holds(instruction, &c->rhs);
}

Type gpu_input_type(const Contraction* c,
                    const MatrixInstruction* instruction) {
  if (instruction->input == TC_I8) {
    return mlirIntegerTypeGet(context_of(c->kernel.op), 8);
  }
  bool halves = instruction->input == TC_F16 || instruction->input == TC_BF16;
  return halves ? c->lhs.exact_type : c->sum_type;
}

const MatrixInstruction* choose_instruction(const Contraction* c,
                                            const GpuModel* gpu,
                                            bool allow_tf32) {
  for (const MatrixInstruction* row = gpu->instructions; row->name; row++) {
    if (can_multiply(row, c) && (allow_tf32 || !row->rounds_to_tf32))
      return row;
  }
  return gpu->outer_product;
}
