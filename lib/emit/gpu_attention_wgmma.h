// Attention on Hopper's warpgroups, with keys and values fetched by TMA.
#ifndef TC_EMIT_GPU_ATTENTION_WGMMA_H_
#define TC_EMIT_GPU_ATTENTION_WGMMA_H_

#include "emit/emitter.h"
#include "emit/gpu_attention_config.h"

void emit_on_warpgroups(Emitter* e, const AttentionForm* form,
                        const GpuAttentionConfig* config);

#endif  // TC_EMIT_GPU_ATTENTION_WGMMA_H_
