// Turns a row of an attention's products into weights, one block of keys at a
// time, on a CPU. Lanes lie along the keys.
#ifndef TC_EMIT_ATTENTION_SCORES_H_
#define TC_EMIT_ATTENTION_SCORES_H_

#include "emit/attention_products.h"

typedef struct {
  Emitter* e;
  const Attention* a;
  Value head, query;
  Stretch keys;
  // In the scratch. The scores have room for SCORE_VECTORS more vectors than
  // the keys need. The products may lie in that memory, at no lower address.
  Value products, scores;
} ScoreRow;

// How many of the keys, in whole vectors, come before a run that is masked out
// to their end. `peak` is the greatest score so far, in every lane.
Value count_unmasked(const ScoreRow* row, Value peak);
// Turns products into scores, and returns the raised peak.
Value find_scores(const ScoreRow* row, Value peak);
// Replaces scores with weights, and returns the lanes' sums of those.
Value find_weights(const ScoreRow* row, Value peak);

// e^x for x <= 0 or NaN, and 0 where that is not a normal number.
Value weight_of(Builder* b, Value x);
// Gives every lane the sum of all.
Value total_in_lanes(Builder* b, Value x);

#endif  // TC_EMIT_ATTENTION_SCORES_H_
