// Recognises a comparator that is the plain order of one of its tensors.
#ifndef TC_IMPORT_COMPARATORS_H_
#define TC_IMPORT_COMPARATORS_H_

#include "ir/order.h"

// The region of `op` takes pairs of scalars and yields an i1. Returns which
// pair it orders, or -1. A NaN goes first if the comparator puts it ahead of a
// number, and otherwise last.
int match_key_order(Op op, KeyOrder* order);

#endif  // TC_IMPORT_COMPARATORS_H_
