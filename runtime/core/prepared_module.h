#ifndef TC_RUNTIME_CORE_PREPARED_MODULE_H_
#define TC_RUNTIME_CORE_PREPARED_MODULE_H_

#include "core/constant_pool.h"
#include "core/device.h"

struct tc_prepared_module {
  const tc_module* module;
  tc_device* device;
  const tc_file_target* target;
  tc_host_code host_code;
  tc_host_function_fn* functions;
  tc_kernel_set* kernels;
  tc_constant_pool constant_pool;
  tc_device_address* constants;
};

#endif  // TC_RUNTIME_CORE_PREPARED_MODULE_H_
