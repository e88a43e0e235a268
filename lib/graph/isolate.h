// A kernel as a program of its own.
#ifndef TC_GRAPH_ISOLATE_H_
#define TC_GRAPH_ISOLATE_H_

#include "ir/ops.h"

// A module for the same stage and target, whose `main` takes the kernel's
// operands and returns its results. The caller destroys it.
Op isolate_kernel(Op kernel);
// The same for a tc.launch, with the module that holds its kernel's code.
Op isolate_launch(Op launch, Op code);

#endif  // TC_GRAPH_ISOLATE_H_
