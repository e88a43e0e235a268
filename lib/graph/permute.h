// Changes the order of a tensor's dimensions. An `order` has the old dimension
// at each new place.
#ifndef TC_GRAPH_PERMUTE_H_
#define TC_GRAPH_PERMUTE_H_

#include "ir/extents.h"
#include "ir/generic.h"

Type permuted_type(Type type, Projection order);
Extents permuted_extents(Builder* b, Value tensor, Projection order);
Value permuted_empty(Builder* b, Value tensor, Projection order);
// A generic that copies it.
Value permuted(Builder* b, Value tensor, Projection order);
// Has a generic use `replacement`, which is its operand in that order.
void permute_operand(Op op, int index, Value replacement, Projection order);

#endif  // TC_GRAPH_PERMUTE_H_
