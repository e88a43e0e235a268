// Finds the contractions that multiply one tensor by weights of one shape, and
// the biases, scales and roundings that follow each.
#ifndef TC_GRAPH_SIBLING_MATCH_H_
#define TC_GRAPH_SIBLING_MATCH_H_

#include "ir/generic.h"

enum { MAX_SIBLINGS = 4, MAX_STEPS_TAKEN = 6 };

// `x + term` or `x * term`, where the term is made of weights and constants; or
// a rounding of x to a narrower float.
typedef struct {
  Generic generic;
  const char* name;
  Value term;         // in the body; null for a rounding
  int dim[MAX_DIMS];  // of the contraction's result, for each loop; or NO_LOOP
} Adjustment;

typedef struct {
  Generic product;
  Adjustment steps[MAX_STEPS_TAKEN];
  int step_count, steps_done;
  Value end;
  Projection end_dims;  // of the contraction's result
} Sibling;

// A weight, perhaps reshaped, but never by extents that a call decides.
bool is_static_weight(Value value);

// Returns how many there are, from `first` on, which may be any op. Where that
// is two or more, `stack_dim` is where their stacked result has its new
// dimension.
int find_siblings(Op first, Sibling siblings[MAX_SIBLINGS], int* stack_dim);

#endif  // TC_GRAPH_SIBLING_MATCH_H_
