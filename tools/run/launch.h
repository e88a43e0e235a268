// What the tools that observe launches share.
#ifndef TC_TOOLS_RUN_LAUNCH_H_
#define TC_TOOLS_RUN_LAUNCH_H_

#include "run/host_tensor.h"
#include "tc/runtime.h"

// Prints the error and returns false on failure. The caller frees the data,
// after a failure too.
bool launch_fetch(const tc_launch* launch, size_t operand, host_tensor* out);
size_t launch_input_count(const tc_launch* launch);
// "launch 3 (prepare): NAME at LOCATION", with no line end.
void launch_print(const tc_launch* launch, size_t number, FILE* stream);

#endif  // TC_TOOLS_RUN_LAUNCH_H_
