// Cuts a long reduction with few results into parts, for threads to share.
#ifndef TC_GRAPH_ROW_PARTS_H_
#define TC_GRAPH_ROW_PARTS_H_

#include "emit/rows.h"

bool can_reduce_in_parts(const Generic* reduction, const Combining* combining);
// Replaces the reduction with two: one that gives a result for each part, which
// it returns, and right after it one that combines those with the `outs`. The
// old op is left, unused.
Op reduce_in_parts(const Generic* reduction, const Combining* combining,
                   int64_t parts);

// A fill as a generic, which is all that fusion takes.
Value fusable_fill(Builder* b, Value empty, Value scalar);
// Reduces the first dimension of `parts` into `init`, with the named op.
Value combine_parts(Builder* b, const char* combiner, Value parts, Value init);

#endif  // TC_GRAPH_ROW_PARTS_H_
