// The tc ops of emit/gpu_moves.h, as their vendor's intrinsics.
#ifndef TC_MAP_MOVES_H_
#define TC_MAP_MOVES_H_

#include "target/target.h"

bool is_move(Op op);
// False after an error.
bool map_move(Op op, const GpuModel* gpu);

#endif  // TC_MAP_MOVES_H_
