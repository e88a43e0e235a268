// Turns a strip's products with one tile of keys into weights, against a
// running maximum, in a GPU's registers.
#ifndef TC_EMIT_GPU_ATTENTION_SOFTMAX_H_
#define TC_EMIT_GPU_ATTENTION_SOFTMAX_H_

#include "emit/gpu_attention_block.h"

// What each row's earlier sums must be multiplied by.
typedef struct {
  Value rows[MAX_LANE_ROWS];
} Decay;

// `vectors` hold the products on entry and the weights, as f32, on return. This
// updates the strip's peaks and totals, but not its sums.
Decay weigh_products(const AttentionBlock* block, int strip,
                     const KeyLoop* keys, Value* vectors);
void decay_sums(const AttentionBlock* block, int strip, const Decay* decay);
// To the nearest of a 16-bit type. A NaN may be lost, but is in the total.
Value round_weights(const AttentionBlock* block, Value weights, Type element);

// Of two f32, passing over a NaN.
Value higher(Builder* b, Value x, Value y);
// Where a row's peak starts. It is finite, so that a score of -inf always has
// the weight 0.
double lowest_peak(const AttentionForm* form);
// A row's weights are powers of their scores less its level.
Value level_of(Builder* b, const AttentionForm* form, Value peak);
// What weights taken against the level `from` are worth against `to`.
Value level_change(Emitter* e, const AttentionForm* form, Value from, Value to);

#endif  // TC_EMIT_GPU_ATTENTION_SOFTMAX_H_
