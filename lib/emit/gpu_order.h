// The order in which a GPU's blocks take the tiles of a matrix, so that those
// that run together, behind one L2 cache, share rows and columns.
#ifndef TC_EMIT_GPU_ORDER_H_
#define TC_EMIT_GPU_ORDER_H_

#include "emit/emitter.h"

typedef struct {
  Value batch, m, n;
} TileNumbers;

// Blocks are dealt to the chiplets in turn. This renumbers block `number` of
// `count`, so that each chiplet gets one run of numbers.
Value chiplet_order(Emitter* e, Value number, Value count);
// Numbers go down `group_m` tiles, then across, then on to the next group, and
// then to the next matrix of the batch.
TileNumbers ordered_tile(Emitter* e, Value number, Value tiles_m, Value tiles_n,
                         int64_t group_m);

#endif  // TC_EMIT_GPU_ORDER_H_
