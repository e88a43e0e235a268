#ifndef TC_RUNTIME_CORE_BUFFER_H_
#define TC_RUNTIME_CORE_BUFFER_H_

#include "core/device.h"

struct tc_buffer {
  tc_device* device;
  tc_allocation memory;  // may be larger than the type needs
  tc_tensor_type type;
};

#endif  // TC_RUNTIME_CORE_BUFFER_H_
