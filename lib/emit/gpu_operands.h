// Which of a GPU's matrix instructions a contraction's factors suit.
#ifndef TC_EMIT_GPU_OPERANDS_H_
#define TC_EMIT_GPU_OPERANDS_H_

#include "emit/contraction.h"

bool can_multiply(const MatrixInstruction* instruction, const Contraction* c);
const MatrixInstruction* choose_instruction(const Contraction* c,
                                            const GpuModel* gpu,
                                            bool allow_tf32);
// The element that the instruction multiplies.
Type gpu_input_type(const Contraction* c, const MatrixInstruction* instruction);

#endif  // TC_EMIT_GPU_OPERANDS_H_
