// Whether this CPU can run a module's host code.
#ifndef TC_RUNTIME_CPU_CPU_FEATURES_H_
#define TC_RUNTIME_CPU_CPU_FEATURES_H_

#include <stdbool.h>

#include "tc/status.h"

// `features` holds LLVM's names, with commas between. Those that compiled code
// has no use for are ignored. `*out_rank` is higher for code that uses more of
// the CPU. A failure's message reads on from a target's name.
tc_status tc_cpu_check_features(const char* arch, const char* features,
                                bool is_for_gpu, int* out_rank);

#endif  // TC_RUNTIME_CPU_CPU_FEATURES_H_
