#ifndef TC_RUNTIME_CORE_BUFFER_H_
#define TC_RUNTIME_CORE_BUFFER_H_

#include "core/device.h"

struct tc_buffer {
  tc_references references;
  tc_device* device;
  tc_allocation memory;  // may be larger than the type needs
  tc_tensor_type type;
};

// Fails unless a tensor of this type has `size` bytes.
tc_status tc_check_tensor_size(const tc_tensor_type* type, size_t size);

#endif  // TC_RUNTIME_CORE_BUFFER_H_
