#ifndef TC_TOOLS_RUN_BENCHMARK_H_
#define TC_TOOLS_RUN_BENCHMARK_H_

#include "run/invocation.h"

typedef struct {
  bool as_json;
  bool by_device_clock;
  size_t flush_bytes;  // before each call that the device times
} benchmark_options;

// Warms up, times whole calls, and prints the figures.
tc_status benchmark(const invocation* call, const benchmark_options* options);

#endif  // TC_TOOLS_RUN_BENCHMARK_H_
