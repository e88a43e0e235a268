// What the contraction emitter for GPUs needs for a config, for a cost model.
#ifndef TC_EMIT_GPU_CONTRACT_H_
#define TC_EMIT_GPU_CONTRACT_H_

#include "emit/gpu_config.h"

typedef struct {
  int64_t shared_bytes;
  int64_t registers;  // of a thread: an estimate
  // For each slab, a thread issues this many instructions to move it.
  int64_t moves;
  bool is_copied;  // both operands, asynchronously
} GpuNeeds;

GpuNeeds gpu_contraction_needs(const Contraction* c, const GpuModel* gpu,
                               const GpuConfig* config);

#endif  // TC_EMIT_GPU_CONTRACT_H_
