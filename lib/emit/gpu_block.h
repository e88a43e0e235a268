// A block of a GPU contraction, for the files that emit its parts.
#ifndef TC_EMIT_GPU_BLOCK_H_
#define TC_EMIT_GPU_BLOCK_H_

#include "emit/gpu_slab.h"

enum { LHS, RHS, SIDES };

typedef struct {
  const Contraction* c;
  const GpuModel* gpu;
  GpuConfig config;
  Slab slabs[SIDES];
  int stages;  // no more than there are slabs
  // The warps lie side by side, and that pattern repeats over the tile: so many
  // times along M, and along N.
  int repeats[SIDES];
  // Null, or the instruction that takes the operands in the other order. Each
  // lane's sums then lie along N.
  const MatrixInstruction* swapped;

  // The rest is set when the kernel is emitted.
  Emitter* e;
  Value shared;
  Value warp_rows[SIDES];  // of the warp's first fragments
  Value* sums;             // [repeats[LHS]][repeats[RHS]]
} Block;

// A stage of shared memory holds a slab of each operand.
static inline int64_t stage_bytes(const Block* block) {
  return gpu_tile_bytes(&block->slabs[LHS].tile) +
         gpu_tile_bytes(&block->slabs[RHS].tile);
}

static inline int sum_count(const Block* block) {
  return block->repeats[LHS] * block->repeats[RHS];
}

// gpu_pipeline.c

// The reads of fragments that cover a slab's K.
int steps_per_slab(const Block* block);
// Adds all of K to the sums, and ends with shared memory free.
void multiply_slabs(const Block* block);

// gpu_epilogue.c

int64_t epilogue_shared_bytes(const Block* block);
void store_tile(const Block* block);

#endif  // TC_EMIT_GPU_BLOCK_H_
