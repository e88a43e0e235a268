#ifndef TC_TOOLS_RUN_BENCHMARK_H_
#define TC_TOOLS_RUN_BENCHMARK_H_

#include "run/invocation.h"

// Warms up, times whole calls, and prints the figures.
tc_status benchmark(const invocation* call, bool as_json);

#endif  // TC_TOOLS_RUN_BENCHMARK_H_
