// One operand of a GPU contraction, on its way from global memory, through the
// block's registers and shared memory, into each warp's fragments. A slab is
// the block's rows of the operand (x, along M or N) by tile_k steps of K.
#ifndef TC_EMIT_GPU_SLAB_H_
#define TC_EMIT_GPU_SLAB_H_

#include "emit/gpu_config.h"

typedef struct {
  Emitter* e;
  const Contraction* c;
  const Factor* factor;
  const Fragment* fragment;
  Type element;
  int64_t rows, depth;
  Value batch, first_row;

  // Strides in shared memory, in elements; one of the two is 1.
  int64_t row_stride, k_stride;
  int64_t bytes;

  // Each thread moves pieces of `lines` vectors of `lanes` elements. Lines are
  // for transposing: elsewhere there is one.
  int lanes, lines;
  bool transposes;
} Slab;

Slab plan_slab(Emitter* e, const Contraction* c, const GpuConfig* config,
               const Factor* factor, Value batch, Value first_row);

// Reads this thread's share of the slab that starts at `k`. With `past_k` it
// may overhang the end of K, and is padded with zeros. The caller frees the
// items.
ValueArray fetch_slab(const Slab* slab, Value k, bool past_k);
void share_slab(const Slab* slab, const ValueArray* fetched, Value shared);

// Reads `count` fragments at step `k` of the slab: the first at `row`, and each
// next one `row_step` further.
void read_fragments(const Slab* slab, Value shared, Value row, int64_t row_step,
                    int64_t k, int count, Value* fragments);

// The offset that the bits of `number` step to, in a matrix with these strides.
Value step_offset(Builder* b, Value number, const Step* steps, int bits,
                  int64_t row_stride, int64_t column_stride);
Step padded_step(const Fragment* fragment, int element);
// How many of a lane's first elements are neighbours in such a matrix.
int padded_run(const Fragment* fragment, int64_t row_stride,
               int64_t column_stride);
// At `offset` elements into shared memory, aligned to the whole access.
Value load_shared(Builder* b, Type type, Value shared, Value offset);
void store_shared(Builder* b, Value value, Value shared, Value offset);

#endif  // TC_EMIT_GPU_SLAB_H_
