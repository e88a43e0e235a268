// Recognizes a softmax by what it computes, from one of its results.
#ifndef TC_EMIT_SOFTMAX_MATCH_H_
#define TC_EMIT_SOFTMAX_MATCH_H_

#include "emit/trace.h"

// exp(score - max(score)), perhaps divided by its sum.
typedef struct {
  // The caller sets these two: the axes, and a bit for each that a row spans.
  Shape axes;
  unsigned row_axes;
  Traced score;
  bool divides;
  // Where all scores of a row are -inf, it gives 0 and not NaN.
  bool is_safe;
  OpArray ops;  // the generics that spell it; the caller frees the items
} Softmax;

bool match_softmax(const Traced* weight, Softmax* softmax);
// Whether `x` is the sum of the powers, in a softmax that has been matched.
bool is_softmax_sum(const Traced* x, Softmax* softmax);

// Where `yielded` is a result of a reduction that only folds one term into its
// accumulator by the op `name`, sets `term` to that, and `start` to the `outs`
// element.
bool match_fold(const Traced* yielded, int result_index, const char* name,
                Traced* term, Traced* start);
// A condition counts as 0 or 1.
bool match_traced_constant(const Traced* x, OpArray* passed, double* out);
bool is_traced_constant(const Traced* x, double wanted, OpArray* passed);

#endif  // TC_EMIT_SOFTMAX_MATCH_H_
