// Hopper's warpgroup products, which LLVM has only as inline assembly.
#ifndef TC_MAP_WGMMA_H_
#define TC_MAP_WGMMA_H_

#include "target/target.h"

bool is_wgmma_op(Op op);
// Replaces such an op. False after an error.
bool map_wgmma_op(Op op, const GpuModel* gpu);

#endif  // TC_MAP_WGMMA_H_
