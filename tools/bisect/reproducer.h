// A folder that shows one kernel's fault with tc-compile and tc-run alone.
#ifndef TC_TOOLS_BISECT_REPRODUCER_H_
#define TC_TOOLS_BISECT_REPRODUCER_H_

#include "run/host_tensor.h"

typedef struct {
  const char* program;
  const char* reference;  // may be NULL, and then so is `expected`
  size_t input_count, output_count;
  const host_tensor *inputs, *expected;
  const host_tensor* got;  // NULL where the launch failed
  double atol;
} reproducer;

// Prints the error and returns false on failure.
bool write_reproducer(const char* folder, const reproducer* r);

#endif  // TC_TOOLS_BISECT_REPRODUCER_H_
