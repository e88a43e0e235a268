// The contraction emitters. Each returns false after an error.
#ifndef TC_EMIT_CONTRACT_H_
#define TC_EMIT_CONTRACT_H_

#include "emit/contraction.h"

bool emit_cpu_contraction(Emitter* e, const Contraction* c);
bool emit_gpu_contraction(Emitter* e, const Contraction* c);
bool emit_hopper_contraction(Emitter* e, const Contraction* c);

#endif  // TC_EMIT_CONTRACT_H_
