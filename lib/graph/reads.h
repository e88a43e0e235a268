// Computes an element of a generic where it is wanted. The generic has no
// reduction, and one result.
#ifndef TC_GRAPH_READS_H_
#define TC_GRAPH_READS_H_

#include "ir/generic.h"

// Copies the body at these values of its loops, and returns what it yields.
// Frees `values`, which has the elements of the operands.
Value inline_body(Builder* b, Op generic, const Value* loops,
                  PointerMap* values);
// Replaces an extract from the result of `copy`, within `reader`, with extracts
// from its operands. It leaves affine.apply ops to be lowered.
void inline_copy(Op reader, Op extract, const Generic* copy);

#endif  // TC_GRAPH_READS_H_
