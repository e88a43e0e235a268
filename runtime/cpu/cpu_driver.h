#ifndef TC_RUNTIME_CPU_CPU_DRIVER_H_
#define TC_RUNTIME_CPU_CPU_DRIVER_H_

#include "tc/runtime.h"

// A `thread_count` of zero means one for each processor that is ours to use.
tc_status tc_cpu_device_open(size_t thread_count, tc_device** out);

// Stands for host memory where the caller names no device. It runs nothing.
tc_device* tc_host_device(void);

#endif  // TC_RUNTIME_CPU_CPU_DRIVER_H_
