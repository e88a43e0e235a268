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

#endif  // TC_GRAPH_ROW_PARTS_H_
