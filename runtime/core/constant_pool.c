#include "core/constant_pool.h"

#include <stdlib.h>

#include "core/failure.h"
#include "core/mapped_file.h"
#include "core/memory_parameters.h"

// A smaller weight is copied, since reading it would map far more of its file.
enum { LEAST_MAPPED_BYTES = 64 << 10 };

typedef struct tc_constant {
  struct tc_constant* older;
  tc_allocation memory;
} tc_constant;

// What stands for a weight that is outside the module.
typedef struct tc_supply {
  const tc_tensor_type* type;
  const char* bytes;  // NULL for random values
} tc_supply;

static tc_constant* add_constant(tc_constant** list) {
  tc_constant* constant = calloc(1, sizeof *constant);
  if (!constant) return NULL;
  constant->older = *list;
  *list = constant;
  return constant;
}

// All zero where the list has nothing at this address.
static tc_allocation take_constant(tc_constant** link,
                                   tc_device_address address) {
  while (*link && (*link)->memory.address != address) link = &(*link)->older;
  tc_constant* constant = *link;
  if (!constant) return (tc_allocation){0};
  tc_allocation memory = constant->memory;
  *link = constant->older;
  free(constant);
  return memory;
}

static void drop_pages(const tc_constant_pool* pool, const char* bytes,
                       size_t size) {
  tc_drop_pages_around(pool->module->mapping, bytes, size);
  tc_parameter_files_drop(&pool->files, bytes, size);
}

tc_status tc_constant_pool_allocate(tc_constant_pool* pool, size_t size,
                                    tc_device_address* out) {
  tc_constant* constant = add_constant(&pool->allocated);
  if (!constant) return tc_out_of_memory();
  TC_TRY(tc_heap_allocate(&pool->device->heap, size, &constant->memory));
  *out = constant->memory.address;
  return NULL;
}

static tc_status add_copy(tc_constant_pool* pool, const void* bytes,
                          size_t size, tc_device_address* out) {
  TC_TRY(tc_constant_pool_allocate(pool, size, out));
  return pool->device->ops->write(pool->device, *out, bytes, size);
}

static tc_status add_random(tc_constant_pool* pool, const tc_tensor_type* type,
                            size_t index, tc_device_address* out) {
  size_t size = (size_t)tc_tensor_type_bytes(type);
  void* bytes = calloc(size, 1);
  if (!bytes) return tc_out_of_memory();
  // tc-run seeds its inputs from 0 up.
  tc_tensor_randomize(type, bytes, ~(uint64_t)index);
  tc_status status = add_copy(pool, bytes, size, out);
  free(bytes);
  return status;
}

static tc_status add_mapped(tc_constant_pool* pool,
                            const tc_file_weight* weight, const char* bytes,
                            tc_device_address* out) {
  const tc_tensor_type* type =
      tc_module_tensor_type(pool->module, weight->tensor);
  size_t bits = (size_t)tc_element_type_info(type->element_type)->bits;
  if (pool->device->driver != TC_DRIVER_CPU ||
      weight->size < LEAST_MAPPED_BYTES || (uintptr_t)bytes * 8 % bits) {
    TC_TRY(add_copy(pool, bytes, weight->size, out));
    drop_pages(pool, bytes, weight->size);
    return NULL;
  }
  tc_constant* constant = add_constant(&pool->mapped);
  if (!constant) return tc_out_of_memory();
  constant->memory = (tc_allocation){(uintptr_t)bytes, weight->size};
  *out = constant->memory.address;
  return NULL;
}

tc_status tc_constant_pool_add_weight(tc_constant_pool* pool, size_t index,
                                      tc_device_address* out) {
  const tc_file_weight* weight =
      tc_module_record(pool->module, TC_SECTION_WEIGHTS, index);
  if (weight && weight->size == 0) {
    return tc_constant_pool_allocate(pool, 0, out);
  }
  if (weight && weight->offset != TC_FILE_OUTSIDE) {
    return add_mapped(pool, weight,
                      tc_module_weight_bytes(pool->module, weight), out);
  }
  if (!weight || !pool->supplies || !pool->supplies[index].type) {
    return tc_fail(TC_STATUS_BAD_MODULE, "the module has no weight %zu", index);
  }
  tc_supply supply = pool->supplies[index];
  return supply.bytes ? add_mapped(pool, weight, supply.bytes, out)
                      : add_random(pool, supply.type, index, out);
}

static tc_status find_named(const tc_constant_pool* pool,
                            const tc_prepare_options* options,
                            const tc_file_parameter* parameter,
                            tc_supply* supply) {
  const char* scope = tc_module_string(pool->module, parameter->scope);
  const char* key = tc_module_string(pool->module, parameter->key);
  const tc_parameter* given = NULL;
  TC_TRY(tc_memory_parameters_find(options, scope, key, supply->type, &given));
  if (given) {
    supply->bytes = given->data;
    return NULL;
  }
  if (options->memory_parameter_count && pool->files.count == 0) {
    return tc_blame_parameter(
        tc_fail(TC_STATUS_NOT_FOUND, "it is not among those given"), scope,
        key);
  }
  return tc_parameter_files_find(&pool->files, scope, key, supply->type,
                                 &supply->bytes);
}

static tc_status find_parameter(tc_constant_pool* pool,
                                const tc_prepare_options* options,
                                const tc_file_parameter* parameter) {
  tc_supply* supply = &pool->supplies[parameter->weight];
  supply->type = tc_module_tensor_type(pool->module, parameter->tensor);
  tc_status status =
      parameter->is_elided
          ? tc_fail(TC_STATUS_NOT_FOUND,
                    "the program's constants were elided, so it runs only "
                    "with --params=random")
          : find_named(pool, options, parameter, supply);
  if (!pool->files.has_random ||
      tc_status_get_code(status) != TC_STATUS_NOT_FOUND) {
    return status;
  }
  tc_status_free(status);
  return NULL;
}

tc_status tc_constant_pool_find_parameters(tc_constant_pool* pool,
                                           const tc_prepare_options* options) {
  const tc_module* module = pool->module;
  TC_TRY(tc_memory_parameters_check(options));
  TC_TRY(tc_parameter_files_open(options->parameters, options->parameter_count,
                                 &pool->files));
  size_t count = tc_module_record_count(module, TC_SECTION_PARAMETERS);
  if (count == 0) return NULL;
  pool->supplies = calloc(tc_module_record_count(module, TC_SECTION_WEIGHTS),
                          sizeof(tc_supply));
  if (!pool->supplies) return tc_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    TC_TRY(find_parameter(pool, options,
                          tc_module_record(module, TC_SECTION_PARAMETERS, i)));
  }
  return NULL;
}

static bool release_mapped(tc_constant_pool* pool, tc_device_address address) {
  tc_constant_pool_drop_weight(pool, address);
  return take_constant(&pool->mapped, address).address != 0;
}

tc_status tc_constant_pool_release(tc_constant_pool* pool,
                                   tc_device_address address) {
  if (release_mapped(pool, address)) return NULL;
  tc_allocation memory = take_constant(&pool->allocated, address);
  if (!memory.address) {
    return tc_fail(TC_STATUS_BAD_MODULE,
                   "the host code releases a constant that it does not hold");
  }
  tc_heap_release(&pool->device->heap, &memory);
  return NULL;
}

void tc_constant_pool_drop_weight(const tc_constant_pool* pool,
                                  tc_device_address address) {
  for (const tc_constant* each = pool->mapped; each; each = each->older) {
    if (each->memory.address != address) continue;
    drop_pages(pool, tc_host_pointer(address), each->memory.size);
    return;
  }
}

size_t tc_constant_list_bytes(const tc_constant* newest) {
  size_t bytes = 0;
  for (; newest; newest = newest->older) bytes += newest->memory.size;
  return bytes;
}

void tc_constant_pool_clear(tc_constant_pool* pool) {
  while (pool->mapped) release_mapped(pool, pool->mapped->memory.address);
  while (pool->allocated) {
    tc_allocation memory =
        take_constant(&pool->allocated, pool->allocated->memory.address);
    tc_heap_release(&pool->device->heap, &memory);
  }
  tc_parameter_files_close(&pool->files);
  free(pool->supplies);
}
