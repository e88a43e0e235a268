// What a GPU's attention emitters share. A block takes tile_m queries of one
// head through the keys, tile_k at a time, from the last to the first. Each
// warp owns strips of the queries, whose scores, weights and sums stay in its
// registers.
#ifndef TC_EMIT_GPU_ATTENTION_BLOCK_H_
#define TC_EMIT_GPU_ATTENTION_BLOCK_H_

#include "emit/attention_evaluate.h"
#include "emit/gpu_attention_config.h"
#include "emit/gpu_tile.h"

// A lane holds elements of at most so many queries of a strip.
enum { MAX_LANE_ROWS = 2 };

// A strip's matrix in a lane's registers: fragments of `columns` each, side by
// side, whose rows are queries. They make up `vectors` vectors of f32.
typedef struct {
  Fragment fragment;
  int columns;
  int vectors, vector_lanes;
} StripLayout;

// Of element `n`, counted through all the vectors, in lane 0.
Step strip_place(const StripLayout* layout, int n);

// Numbers of tiles of keys, as i32 and the same in all threads. The tiles
// outside [begin, end) are wholly masked, and those within [inner_begin,
// inner_end) are whole and within all limits. The others are edges.
typedef struct {
  Value begin, inner_begin, inner_end, end;
} KeyTiles;

typedef struct {
  Emitter* e;
  Builder* b;
  const AttentionForm* form;
  GpuAttentionConfig config;
  Value head, first_query, part;
  KeyTiles tiles;

  // The emitter sets these before begin_attention.
  Value thread;                     // among those that hold queries
  void (*synchronize)(Builder* b);  // a barrier for at least its warp
  int strip_rows;
  StripLayout scores, sums;

  int strips;     // of each warp. The warps' strips side by side are a band.
  int lane_rows;  // of a strip
  // For each strip: its sums, then a peak and a total for each row.
  ValueArray state;
} AttentionBlock;

// A job is one part of a tile of one head's queries. The host can compute this.
Value attention_jobs(Emitter* e, const AttentionForm* form,
                     const GpuAttentionConfig* config);
AttentionBlock place_attention(Emitter* e, const AttentionForm* form,
                               const GpuAttentionConfig* config, Value job);
// Sets the block's tiles. The whole warp must arrive.
void find_key_tiles(AttentionBlock* block);
// Gives the block its state, whose items the caller frees.
void begin_attention(AttentionBlock* block);

static inline int64_t band_rows(const AttentionBlock* block) {
  return block->config.warps * block->strip_rows;
}
static inline Value* sums_of(const AttentionBlock* block, int strip) {
  return block->state.items +
         (ptrdiff_t)strip * (block->sums.vectors + 2 * block->lane_rows);
}
static inline Value* peaks_of(const AttentionBlock* block, int strip) {
  return sums_of(block, strip) + block->sums.vectors;
}
static inline Value* totals_of(const AttentionBlock* block, int strip) {
  return peaks_of(block, strip) + block->lane_rows;
}

// Where this thread's row lies in its band, and where its first element lies
// in a fragment.
Value row_in_band(const AttentionBlock* block, int row);
Value lane_column(const AttentionBlock* block, const StripLayout* layout);
// The query at this row of the tile; past the end, the last one.
Value query_at(const AttentionBlock* block, Value row);
Value first_key_of(const AttentionBlock* block, Value tile);
// Combines `x` over the lanes that share a row.
typedef Value (*LaneFold)(Builder* b, Value x, Value y);
Value fold_row(const AttentionBlock* block, Value x, LaneFold combine);

// The keys that the limits leave to a query: [first, end), within the extent.
typedef struct {
  Value first, end;
} KeptKeys;
KeptKeys kept_keys(const AttentionBlock* block, Value query);

static inline Value tile_total(const AttentionBlock* block) {
  return sub(block->b, block->tiles.end, block->tiles.begin);
}
static inline bool queries_overhang(const AttentionBlock* block) {
  return !is_multiple(extent_in(block->form, QUERIES), block->config.tile_m);
}
static inline bool keys_overhang(const AttentionBlock* block) {
  return !is_multiple(extent_in(block->form, KEYS), block->config.tile_k);
}

// Loops downwards over the tiles below `end`. The C loop's body emits the code
// for each run of them, and `carried` is as for begin_for_carrying:
//   for (KeyLoop loop = key_loop(...); next_keys(&loop);) { ... }
typedef struct {
  Value tile;
  bool is_edge;
  bool may_overhang;

  const AttentionBlock* block;
  Value end;
  bool skips_last;
  ValueArray carried;
  int runs;
  Loop loop;
} KeyLoop;

// With `skips_last` the caller has done the tile before `tiles.end` already.
KeyLoop key_loop(const AttentionBlock* block, ValueArray carried,
                 bool skips_last);
bool next_keys(KeyLoop* loop);

#endif  // TC_EMIT_GPU_ATTENTION_BLOCK_H_
