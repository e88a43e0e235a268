// What tc-build-host leaves for the linker. The functions on tensors stay, as
// the program's description.
#ifndef TC_LOWER_HOST_H_
#define TC_LOWER_HOST_H_

#include "ir/ops.h"
#include "ir/pointer_map.h"

// On the module that holds the host program: the size of its constants table.
#define CONSTANT_COUNT_ATTR "tc.constant_count"
// On an op whose `value` is a weight: its index among the module's weights.
#define WEIGHT_ATTR "tc.weight"

// The caller frees the arrays and maps that these return.

// The kernels' modules, in the order that launches count them.
OpArray kernels_in(Op module);
// In the order of the module's records, which numbers their sites.
OpArray launches_in(Op module);
// The globals, and the ops of the functions' host blocks, in the order that
// numbers the weights.
OpArray host_ops_in(Op module);

// The number of the symbol that this attribute of `op` names, or -1.
int64_t symbol_number(const PointerMap* numbers, Op op, const char* attr);
// Numbers ops from 0 by the characters of their symbols' names.
PointerMap number_symbols(OpArray ops);

bool is_initializer(Op function);

// The positions among the returned values of a function's outputs: its results,
// then the new contents of its updated arguments, in the arguments' order.
typedef struct {
  ARRAY(int) positions;
  int result_count;
} Outputs;
Outputs outputs_of(Op function);

#endif  // TC_LOWER_HOST_H_
