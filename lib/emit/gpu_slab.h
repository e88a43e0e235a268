// One operand of a GPU contraction, on its way from global memory into shared
// memory. A slab is the block's rows of the operand (along M or N) by tile_k
// steps of K. Each thread moves some pieces of it.
#ifndef TC_EMIT_GPU_SLAB_H_
#define TC_EMIT_GPU_SLAB_H_

#include "emit/gpu_config.h"
#include "emit/gpu_image.h"

typedef enum {
  BY_COPIES,        // asynchronous ones, which pass through no register
  BY_BUFFER_LOADS,  // and then stores
  BY_EVALUATION     // loads, any fused arithmetic, and stores
} Route;

enum { MAX_PIECE_BITS = 20 };

typedef struct {
  const Contraction* c;
  const Factor* factor;
  const GpuModel* gpu;
  tc_element_type input;
  int64_t rows, depth, threads;
  Route route;
  Value stored;    // the tensor to copy or load from, unless BY_EVALUATION
  Offset offset;   // into that tensor
  bool is_padded;  // that tensor is an image, which lacks some elements
  GpuImage image;

  GpuTile tile;
  bool rows_are_k;  // in the tile
  // Of as many instructions as one read feeds, and the rows between a warp's.
  Fragment fragment;
  int64_t spacing;

  // A piece is `lines` vectors of `lanes` elements. Lines are for transposing:
  // elsewhere there is one.
  int lanes, lines;
  bool transposes;
  // How far, in rows and K, each bit of a piece's number moves it.
  Step piece_steps[MAX_PIECE_BITS];

  // These are set by place_slab.
  Emitter* e;
  Value batch;
  Value first_row, first_result;  // these differ in a tile that was moved
  Position own;                   // of the thread's first piece
  Value own_offset;               // the same, in the tile
} Slab;

static inline Size row_count(const Slab* slab) {
  return group_extent(&slab->c->space, slab->factor->group);
}

// Whether the last tile moves back to end with the operand, where it would
// overhang. Its loads then need no clamp, and it stores only what is new.
static inline bool moves_last_tile(const Slab* slab) {
  Size rows = row_count(slab);
  return is_known(rows) && rows.factor > slab->rows &&
         !is_multiple(rows, slab->rows);
}

// How many instructions along K one read of fragments feeds.
int instructions_per_read(const Contraction* c, const GpuModel* gpu,
                          const GpuConfig* config);
// Emits nothing.
Slab plan_slab(const Contraction* c, const GpuModel* gpu,
               const GpuConfig* config, const Factor* factor);
void place_slab(Slab* slab, Emitter* e, Value batch, Value tile_number);
FragmentReader slab_reader(const Slab* slab);
int pieces_per_thread(const Slab* slab);
static inline int stores_per_piece(const Slab* slab) {
  return slab->transposes ? slab->lanes : 1;
}

// Which slab to move.
typedef struct {
  Value k;
  // Null, or whether there is such a slab. If not, what arrives is of no use.
  Value exists;
  bool overhangs;  // it may reach past K, and is then padded with zeros
} SlabStart;

// The route BY_COPIES takes one call for a piece.
void copy_piece(const Slab* slab, SlabStart start, int piece, Value shared);
// The others take two, with a value for each line between them.
void fetch_piece(const Slab* slab, SlabStart start, int piece, Value* lines);
void share_piece(const Slab* slab, SlabStart start, int piece,
                 const Value* lines, Value shared);

#endif  // TC_EMIT_GPU_SLAB_H_
