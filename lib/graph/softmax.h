#ifndef TC_GRAPH_SOFTMAX_H_
#define TC_GRAPH_SOFTMAX_H_

#include "emit/rows.h"

// Makes a softmax within a row kernel cheaper, if there is one.
void simplify_softmax(Op kernel);

#endif  // TC_GRAPH_SOFTMAX_H_
