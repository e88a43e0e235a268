// A GPU's block takes a whole row of a scan or a top-k. Where rows are few and
// long, this cuts each into parts, and joins the parts' results.
#ifndef TC_GRAPH_SPLIT_ROWS_H_
#define TC_GRAPH_SPLIT_ROWS_H_

#include "target/target.h"

// Leaves `op` unused where it has split it. Any op may be given.
void split_rows(Op op, const GpuModel* gpu);

#endif  // TC_GRAPH_SPLIT_ROWS_H_
