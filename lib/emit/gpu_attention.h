// Attention on a GPU. gpu_attention_block.h says how it is divided.
#ifndef TC_EMIT_GPU_ATTENTION_H_
#define TC_EMIT_GPU_ATTENTION_H_

#include "emit/emitter.h"

bool emit_gpu_attention(Emitter* e);
// For the hero HERO_ATTENTION_MERGE, whose last operand is the parts.
bool emit_attention_merge(Emitter* e);

#endif  // TC_EMIT_GPU_ATTENTION_H_
