// Sees a chain of reshapes as two ways to group one list of factors: 128x768 to
// 2x64x12x64 has the factors 2, 64, 12 and 64.
#ifndef TC_GRAPH_REGROUPING_H_
#define TC_GRAPH_REGROUPING_H_

#include "graph/monomial.h"

// The factors of one dimension or loop, outermost first. None is 1.
typedef struct {
  int count;
  const Product* items;
} Parts;

typedef struct {
  Value source;  // what the chain starts from
  Product factors[MAX_DIMS];
  Parts source_dims[MAX_DIMS], dims[MAX_DIMS];  // they point into `factors`
  bool splits, joins;                           // any dimension of the source
} Regrouping;

// False where `tensor` is no reshape's result, or as for 4x6 to 6x4 no such
// list can be shown to exist.
bool match_regrouping(Value tensor, Regrouping* out);
bool same_parts(Parts x, Parts y);

#endif  // TC_GRAPH_REGROUPING_H_
