#include "core/constant_pool.h"

#include <stdlib.h>

#include "core/failure.h"

typedef struct tc_constant {
  struct tc_constant* older;
  tc_allocation memory;
  const tc_file_weight* mapped_weight;  // if set, `memory` is the file's
} tc_constant;

static tc_constant* add_constant(tc_constant_pool* pool) {
  tc_constant* constant = calloc(1, sizeof *constant);
  if (!constant) return NULL;
  constant->older = pool->newest;
  pool->newest = constant;
  return constant;
}

static void remove_constant(tc_constant_pool* pool, tc_constant** link) {
  tc_constant* constant = *link;
  if (constant->mapped_weight) {
    tc_module_drop_weight(pool->module, constant->mapped_weight);
  } else {
    tc_device_release(pool->device, &constant->memory);
  }
  *link = constant->older;
  free(constant);
}

tc_status tc_constant_pool_allocate(tc_constant_pool* pool, size_t size,
                                    tc_device_address* out) {
  tc_constant* constant = add_constant(pool);
  if (!constant) return tc_out_of_memory();
  TC_TRY(tc_device_allocate(pool->device, size, &constant->memory));
  *out = constant->memory.address;
  return NULL;
}

tc_status tc_constant_pool_add_weight(tc_constant_pool* pool, size_t index,
                                      tc_device_address* out) {
  const tc_file_weight* weight =
      tc_module_record(pool->module, TC_SECTION_WEIGHTS, index);
  if (!weight) {
    return tc_fail(TC_STATUS_BAD_MODULE, "the module has no weight %zu", index);
  }
  if (weight->size == 0) return tc_constant_pool_allocate(pool, 0, out);
  const char* bytes = tc_module_weight_bytes(pool->module, weight);
  if (pool->device->driver == TC_DRIVER_CPU) {
    tc_constant* constant = add_constant(pool);
    if (!constant) return tc_out_of_memory();
    constant->mapped_weight = weight;
    *out = constant->memory.address = (uintptr_t)bytes;
    return NULL;
  }
  TC_TRY(tc_constant_pool_allocate(pool, weight->size, out));
  TC_TRY(pool->device->ops->write(pool->device, *out, bytes, weight->size));
  tc_module_drop_weight(pool->module, weight);
  return NULL;
}

tc_status tc_constant_pool_release(tc_constant_pool* pool,
                                   tc_device_address address) {
  for (tc_constant** link = &pool->newest; *link; link = &(*link)->older) {
    if ((*link)->memory.address == address) {
      remove_constant(pool, link);
      return NULL;
    }
  }
  return tc_fail(TC_STATUS_BAD_MODULE,
                 "the host code releases a constant that it does not hold");
}

void tc_constant_pool_clear(tc_constant_pool* pool) {
  while (pool->newest) remove_constant(pool, &pool->newest);
}
