// Tells which tensors are as good as weights.
#ifndef TC_GRAPH_INITIALIZED_H_
#define TC_GRAPH_INITIALIZED_H_

#include "ir/ops.h"

// Whether a few ops that can all be hoisted compute it from constants.
bool follows_from_weights(Value tensor);

#endif  // TC_GRAPH_INITIALIZED_H_
