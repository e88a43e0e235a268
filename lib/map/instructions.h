// Each replaces a tc op with its vendor's instruction. False follows an error.
#ifndef TC_MAP_INSTRUCTIONS_H_
#define TC_MAP_INSTRUCTIONS_H_

#include "target/target.h"

bool map_mma(Op op, const GpuModel* gpu);
bool map_load_matrices(Op op, const GpuModel* gpu);

#endif  // TC_MAP_INSTRUCTIONS_H_
