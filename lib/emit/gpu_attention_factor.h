// A tile of queries, keys or values on its way to shared memory: by
// asynchronous copies where the GPU has them and the factor is stored as it is
// needed, and otherwise through registers. What lies past its ends is zeros.
#ifndef TC_EMIT_GPU_ATTENTION_FACTOR_H_
#define TC_EMIT_GPU_ATTENTION_FACTOR_H_

#include "emit/gpu_attention_block.h"

enum { MAX_THREAD_BITS = 10 };

// Steps here count a row along the sequence, and a column along the channels.
typedef struct {
  const AttentionBlock* block;
  const AttentionFactor* factor;
  GpuTile tile;
  bool is_turned;  // the tile's rows are the channels
  Value shared;    // the emitter sets this

  // A piece is `lines` vectors of `lanes` elements. With several, it is
  // transposed on the way.
  int lane_group;
  int lanes, lines;
  // The threads' pieces make a patch, which is repeated over the tile.
  Step threads[MAX_THREAD_BITS];
  int thread_bits;
  Step patch, patches;
} FactorTile;

// Whether the factor is contiguous along its sequence, and not its channels.
bool lies_along_sequence(const AttentionFactor* factor);
FactorTile plan_factor_tile(const AttentionBlock* block,
                            const AttentionFactor* factor, GpuTile tile,
                            bool is_turned);
// For avoid_conflicts.
TileAccess fill_access(const FactorTile* tile);

typedef struct {
  const FactorTile* tile;
  Value first;  // along the sequence
  bool may_overhang;
  ValueArray fetched;
} TileFill;

// No thread may use the tile from the first of these, until a barrier after
// the second.
TileFill begin_fill(const FactorTile* tile, Value first, bool may_overhang);
void finish_fill(TileFill* fill);

#endif  // TC_EMIT_GPU_ATTENTION_FACTOR_H_
