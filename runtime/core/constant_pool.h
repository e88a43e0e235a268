// The device memory that a prepared module owns: weights, and what its prepare
// step makes of them.
#ifndef TC_RUNTIME_CORE_CONSTANT_POOL_H_
#define TC_RUNTIME_CORE_CONSTANT_POOL_H_

#include "core/device.h"
#include "core/parameter_files.h"

typedef struct {
  const tc_module* module;
  tc_device* device;
  // Lists, newest first: device memory, and weights that are read in their
  // files or in the caller's memory.
  struct tc_constant* allocated;
  struct tc_constant* mapped;
  tc_parameter_files files;
  struct tc_supply* supplies;  // for each weight
} tc_constant_pool;

// Comes first, and finds every weight that is outside the module.
tc_status tc_constant_pool_find_parameters(tc_constant_pool* pool,
                                           const tc_prepare_options* options);

tc_status tc_constant_pool_allocate(tc_constant_pool* pool, size_t size,
                                    tc_device_address* out);
// The CPU reads a large weight where it is mapped. Other devices get a copy.
tc_status tc_constant_pool_add_weight(tc_constant_pool* pool, size_t index,
                                      tc_device_address* out);
// No queued work may still use the memory.
tc_status tc_constant_pool_release(tc_constant_pool* pool,
                                   tc_device_address address);
// If this is a mapped weight, takes its pages out of the process until they are
// next read.
void tc_constant_pool_drop_weight(const tc_constant_pool* pool,
                                  tc_device_address address);
size_t tc_constant_list_bytes(const struct tc_constant* newest);
void tc_constant_pool_clear(tc_constant_pool* pool);

#endif  // TC_RUNTIME_CORE_CONSTANT_POOL_H_
