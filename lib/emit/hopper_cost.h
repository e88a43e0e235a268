// Picks the config of a contraction on wgmma.
#ifndef TC_EMIT_HOPPER_COST_H_
#define TC_EMIT_HOPPER_COST_H_

#include "emit/gpu_cost.h"

// The contraction need not be in a kernel yet. There is no config where TMA
// cannot fetch it, or its matrices are tiny.
GpuChoice choose_hopper_config(const Contraction* c, const GpuModel* gpu,
                               bool allow_tf32);

#endif  // TC_EMIT_HOPPER_COST_H_
