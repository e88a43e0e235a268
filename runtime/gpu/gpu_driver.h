// One driver for CUDA, HIP and the simulator.
#ifndef TC_RUNTIME_GPU_GPU_DRIVER_H_
#define TC_RUNTIME_GPU_GPU_DRIVER_H_

#include "tc/module_format.h"
#include "tc/runtime.h"

// `simulated_arch` makes the simulator take only that target; it may be NULL.
tc_status tc_gpu_device_open(tc_driver_kind driver, int ordinal,
                             const char* simulated_arch,
                             const tc_device_options* options, tc_device** out);

#endif  // TC_RUNTIME_GPU_GPU_DRIVER_H_
