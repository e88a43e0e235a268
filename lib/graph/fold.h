// Makes a generic read past the ops that only move its operands' elements.
#ifndef TC_GRAPH_FOLD_H_
#define TC_GRAPH_FOLD_H_

#include "ir/generic.h"

// Folds a transpose, broadcast or widening cast, or a copy that picks one index
// of a dimension. False where the input is none of those.
bool fold_slice_or_copy(Generic* generic, int input);
// Folds all such ops, and the reshapes that need no loop split.
void simplify_reads(Generic* generic);

#endif  // TC_GRAPH_FOLD_H_
