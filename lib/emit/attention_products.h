// The two products of an attention on a CPU. Both multiply a strip of rows in
// the scratch by a block of keys or of values:
//   sums[row][width] += rows[row][depth] * block[depth][width]
#ifndef TC_EMIT_ATTENTION_PRODUCTS_H_
#define TC_EMIT_ATTENTION_PRODUCTS_H_

#include "emit/attention_evaluate.h"

// Consecutive positions of a group. `first` is a multiple of the lanes, and so
// is `count` unless it reaches the group's end.
typedef struct {
  int group;
  Value first, count;
} Stretch;

typedef struct {
  Emitter* e;
  const AttentionProduct* product;
  Value head;
  Stretch depth, width;
  // Its packed copy: panels of `panel_depth` rows of `panel_vectors`.
  Value panels;
  Value panel_depth;
  int panel_vectors;

} FactorBlock;

// Rows of f32 in the scratch, padded to whole vectors.
typedef struct {
  Value base;
  Value stride;
} ScratchRows;

typedef struct {
  ScratchRows rows, sums;
  int count;
  bool accumulates;  // otherwise the sums start from 0
} Strip;

static inline int float_lanes(const Emitter* e) {
  return e->target.cpu->vector_bytes / (int)sizeof(float);
}
static inline Value whole_part(Builder* b, Value count, int64_t unit) {
  return mul_const(b, div_const(b, count, unit), unit);
}
// The address of a row's element.
Value scratch_element(Builder* b, ScratchRows rows, Value row, Value column);
// As f32, with clipped lanes 0.
Value evaluate_padded(Emitter* e, const Space* space, const Traced* x,
                      Point point);

// Starts to fetch the channels at this point, if they are one run in memory.
// The point need not be inside the tensor.
void prefetch_channels(Emitter* e, const Space* space, const Access* access,
                       Point point);
// The same for one key, or its value.
void prefetch_key(const FactorBlock* block, Value head, Value key);

// Gives the block its panels, for at most these extents.
void reserve_panels(FactorBlock* block, Value depth, Value width);
void pack_block(const FactorBlock* block);
void multiply_packed(const FactorBlock* block, const Strip* strip);
void multiply_in_place(const FactorBlock* block, const Strip* strip);

#endif  // TC_EMIT_ATTENTION_PRODUCTS_H_
