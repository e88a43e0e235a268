#ifndef TC_RUNTIME_CORE_PREPARED_MODULE_H_
#define TC_RUNTIME_CORE_PREPARED_MODULE_H_

#include "core/constant_pool.h"
#include "core/device.h"
#include "tc/runtime.h"

struct tc_prepared_module {
  tc_references references;
  const tc_module* module;
  tc_device* device;
  const tc_file_target* target;
  tc_host_code host_code;
  tc_host_function_fn* functions;
  tc_kernel_set* kernels;
  tc_constant_pool constant_pool;
  tc_device_address* constants;
  tc_observer observer;
};

// NULL past the last one.
tc_host_function_fn tc_prepared_module_initializer(
    const tc_prepared_module* prepared, size_t index);

#endif  // TC_RUNTIME_CORE_PREPARED_MODULE_H_
