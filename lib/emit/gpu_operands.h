// Which of a GPU's matrix instructions a contraction's factors suit.
#ifndef TC_EMIT_GPU_OPERANDS_H_
#define TC_EMIT_GPU_OPERANDS_H_

#include "emit/contraction.h"

bool can_multiply(const MatrixInstruction* instruction, const Contraction* c);
const MatrixInstruction* choose_instruction(const Contraction* c,
                                            const GpuModel* gpu,
                                            bool allow_tf32);
// The element that the instruction multiplies. An f8 is an i8 of its bits.
Type gpu_input_type(const Contraction* c, const MatrixInstruction* instruction);
// What the instruction takes on this factor's side.
tc_element_type input_of(const MatrixInstruction* instruction,
                         const Factor* factor);

// The 8-bit float that the factor widens, or TC_NO_ELEMENT_TYPE.
tc_element_type f8_format(const Factor* factor);
// The value of the hero's body to convert to `input`: the factor's own, or its
// bits where that is an f8.
Value multiplied_value(const Factor* factor, tc_element_type input);
// Whether the factor is its input's element as it is, of the type `input`.
// TC_NO_ELEMENT_TYPE stands for the sum's type.
bool is_plain_factor(const Contraction* c, const Factor* factor,
                     tc_element_type input);

// Where memory holds a factor's input.
typedef struct {
  Value tensor;  // null where the kernel computes it
  Offset offset;
} StoredInput;

// Sees through the slices and other plain copies that the kernel has fused.
StoredInput find_stored_input(const Contraction* c, const Factor* factor);

#endif  // TC_EMIT_GPU_OPERANDS_H_
