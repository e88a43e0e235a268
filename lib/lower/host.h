// What tc-build-host leaves for the linker. The functions on tensors stay, as
// the program's description.
#ifndef TC_LOWER_HOST_H_
#define TC_LOWER_HOST_H_

#include "ir/ops.h"

// On the module that holds the host program: the size of its constants table.
#define CONSTANT_COUNT_ATTR "tc.constant_count"
// On an arith.constant: its index among the module's weights.
#define WEIGHT_ATTR "tc.weight"

// The kernels' modules, in the order that launches count them. The caller frees
// the items.
OpArray kernels_in(Op module);

#endif  // TC_LOWER_HOST_H_
