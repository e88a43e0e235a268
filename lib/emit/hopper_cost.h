// Picks the config of a contraction on wgmma.
#ifndef TC_EMIT_HOPPER_COST_H_
#define TC_EMIT_HOPPER_COST_H_

#include "emit/gpu_cost.h"
#include "emit/hopper_boxes.h"

// The contraction need not be in a kernel yet. There is no config where TMA
// cannot fetch it, or its matrices are tiny.
GpuChoice choose_hopper_config(const Contraction* c, const GpuModel* gpu,
                               bool allow_tf32);
// For the calls on which each size that it adds to `doubts` is a multiple of
// MAP_ALIGNMENT. Null where there is none even so.
Attr choose_guarded_hopper_config(const Contraction* c, const GpuModel* gpu,
                                  bool allow_tf32, SizeArray* doubts);

#endif  // TC_EMIT_HOPPER_COST_H_
