// What is known of the host's integers at a place in a block, from how they
// were computed and from the checks that have passed.
#ifndef TC_GRAPH_EQUALITIES_H_
#define TC_GRAPH_EQUALITIES_H_

#include "graph/monomial.h"

// Starts zeroed.
typedef struct {
  PointerMap places;  // of each value in `products`
  ARRAY(Product) products;
} Equalities;

void free_equalities(Equalities* known);
// Takes in the block's next op.
void learn_from(Equalities* known, Op op);
// In the fewest and earliest terms. They may be of type i64.
Product known_product(const Equalities* known, Value integer);
// Whether that settles a condition, and if so how. Products of extents are
// taken not to overflow only if `without_overflow`.
bool known_condition(const Equalities* known, Value condition,
                     bool without_overflow, bool* holds);

#endif  // TC_GRAPH_EQUALITIES_H_
