// Picks the kind of kernel for a contraction on a GPU, and into how many parts
// its K is cut: whatever gpu_cost.h finds quickest.
#ifndef TC_EMIT_GPU_CHOICE_H_
#define TC_EMIT_GPU_CHOICE_H_

#include "emit/gpu_cost.h"

enum { MAX_GPU_K_PARTS = 512 };

GpuChoice choose_gpu_kernel(const Contraction* c, const GpuModel* gpu);
// For an op that is not in a kernel yet. It divides the extent of `axis`.
int64_t choose_gpu_k_parts(const Contraction* c, const GpuModel* gpu, int axis);

#endif  // TC_EMIT_GPU_CHOICE_H_
