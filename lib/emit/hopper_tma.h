// Hopper's copies of a tensor map's box, which one thread starts. Coordinates
// go from the contiguous dimension outwards and may lie outside the tensor,
// where loads give zeros and stores do nothing. The first is a multiple of 16
// bytes. In shared memory, a box is rows of one panel of a SharedTile.
#ifndef TC_EMIT_HOPPER_TMA_H_
#define TC_EMIT_HOPPER_TMA_H_

#include "ir/memory.h"

// The address space of the shared memory of all of a cluster's blocks.
enum { CLUSTER_MEMORY = 7 };

void prefetch_tensor_map(Builder* b, Value map);

// Counts the whole box's bytes towards `barrier`. With a nonzero `blocks`, the
// box and the count go to the same places in each block whose rank's bit is
// set.
void tma_load(Builder* b, Value map, Values coordinates, Value to,
              Value barrier, int blocks);

void tma_store(Builder* b, Value map, Values coordinates, Value from);
// Makes a group of this thread's stores since the last.
void commit_tma_stores(Builder* b);
// Until all but its last `pending` groups have read their shared memory.
void wait_for_tma_stores(Builder* b, int pending);

#endif  // TC_EMIT_HOPPER_TMA_H_
