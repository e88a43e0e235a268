// Making buffers, and who owns their memory.
#include "core/buffer.h"

#include <stdlib.h>

#include "core/failure.h"
#include "cpu/cpu_driver.h"

struct tc_shared_memory {
  tc_references references;
  tc_buffer owner;  // as the buffer was
};

static tc_status check_type(const tc_tensor_type* type) {
  TC_REQUIRE(type);
  if (tc_tensor_type_bytes(type) >= 0) return NULL;
  return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                 "a buffer needs a known element type, at most %d dimensions, "
                 "none negative, and fewer than 2^60 bytes",
                 TC_MAX_RANK);
}

// The host's device lasts for ever, so its threads need not share a counter.
static void retain_device(tc_device* device) {
  if (device != tc_host_device()) tc_retain(&device->references);
}

static void drop_device(tc_device* device) {
  if (device != tc_host_device()) tc_device_free(device);
}

tc_status tc_buffer_new(const tc_heap* heap, const tc_tensor_type* type,
                        tc_buffer** out) {
  *out = malloc(sizeof **out);
  if (!*out) return tc_out_of_memory();
  **out = (tc_buffer){.heap = *heap, .type = *type};
  retain_device(heap->device);
  return NULL;
}

tc_status tc_buffer_create_lazy(tc_device* device, const tc_tensor_type* type,
                                tc_buffer** out) {
  TC_CLEAR_OUT(out);
  TC_TRY(check_type(type));
  return tc_buffer_new(&(device ? device : tc_host_device())->heap, type, out);
}

tc_status tc_buffer_create(tc_device* device, const tc_tensor_type* type,
                           tc_buffer** out) {
  TC_CLEAR_OUT(out);
  tc_buffer* buffer = NULL;
  tc_status status = tc_buffer_create_lazy(device, type, &buffer);
  if (buffer) status = tc_buffer_reshape(buffer, type);
  if (status) {
    tc_buffer_free(buffer);
    return status;
  }
  *out = buffer;
  return NULL;
}

tc_status tc_buffer_wrap(tc_device* device, const tc_tensor_type* type,
                         void* data, const tc_buffer_options* options,
                         tc_buffer** out) {
  TC_CLEAR_OUT(out);
  TC_TRY(tc_check_options(options, sizeof *options));
  TC_REQUIRE(type);
  int64_t size = tc_tensor_type_bytes(type);
  if (size > 0) TC_REQUIRE(data);
  tc_status status = tc_buffer_create_lazy(device, type, out);
  tc_buffer* buffer = *out;
  if (!buffer) return status;
  buffer->memory = (tc_allocation){(uintptr_t)data, (size_t)size};
  buffer->is_wrapped = true;
  if (options) {
    buffer->is_read_only = options->is_read_only;
    buffer->release = options->release;
    buffer->release_data = options->release_data;
  }
  return NULL;
}

static void give_back_memory(tc_buffer* owner) {
  if (!owner->is_wrapped) {
    tc_heap_release(&owner->heap, &owner->memory);
  } else if (owner->release) {
    owner->release(owner->release_data);
  }
}

void tc_shared_memory_drop(tc_shared_memory* shared) {
  if (!tc_release(&shared->references)) return;
  give_back_memory(&shared->owner);
  drop_device(shared->owner.heap.device);
  free(shared);
}

static void drop_memory(tc_buffer* buffer) {
  tc_shared_memory* shared = buffer->shared;
  if (shared) {
    buffer->shared = NULL;
    tc_shared_memory_drop(shared);
  } else {
    give_back_memory(buffer);
  }
}

void tc_buffer_free(tc_buffer* buffer) {
  if (!buffer || !tc_release(&buffer->references)) return;
  drop_memory(buffer);
  drop_device(buffer->heap.device);
  free(buffer);
}

// Threads may export one buffer at once, so the first to finish wins.
tc_status tc_buffer_share(tc_buffer* buffer, tc_shared_memory** out) {
  *out = buffer->shared;
  if (!*out) {
    tc_shared_memory* made = malloc(sizeof *made);
    if (!made) return tc_out_of_memory();
    *made = (tc_shared_memory){.owner = {.heap = buffer->heap,
                                         .memory = buffer->memory,
                                         .is_wrapped = buffer->is_wrapped,
                                         .release = buffer->release,
                                         .release_data = buffer->release_data}};
    if (atomic_compare_exchange_strong(&buffer->shared, out, made)) {
      retain_device(buffer->heap.device);
      *out = made;
    } else {
      free(made);
    }
  }
  tc_retain(&(*out)->references);
  return NULL;
}

tc_status tc_buffer_reserve(tc_buffer* buffer, size_t size) {
  if (buffer->is_wrapped) {
    if (size <= buffer->memory.size) return NULL;
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "%zu bytes do not fit in the %zu that the buffer wraps",
                   size, buffer->memory.size);
  }
  if (tc_heap_fits(&buffer->heap, size, &buffer->memory)) return NULL;
  tc_allocation larger;
  TC_TRY(tc_heap_allocate(&buffer->heap, size, &larger));
  drop_memory(buffer);
  buffer->memory = larger;
  return NULL;
}

tc_status tc_buffer_reshape(tc_buffer* buffer, const tc_tensor_type* type) {
  TC_TRY(tc_buffer_reserve(buffer, (size_t)tc_tensor_type_bytes(type)));
  buffer->type = *type;
  return NULL;
}

tc_status tc_buffer_data(tc_buffer* buffer, void** out) {
  TC_CLEAR_OUT(out);
  TC_REQUIRE(buffer);
  if (!buffer->memory.address) {
    TC_TRY(tc_buffer_reserve(buffer, tc_buffer_bytes(buffer)));
  }
  TC_TRY(tc_device_finish_writes(buffer->heap.device));
  atomic_store_explicit(&buffer->is_exposed, true, memory_order_relaxed);
  *out = tc_host_pointer(buffer->memory.address);
  return NULL;
}

const tc_tensor_type* tc_buffer_type(const tc_buffer* buffer) {
  return &buffer->type;
}

tc_device* tc_buffer_device(const tc_buffer* buffer) {
  return buffer->heap.device == tc_host_device() ? NULL : buffer->heap.device;
}

bool tc_buffer_is_read_only(const tc_buffer* buffer) {
  return buffer->is_read_only;
}

tc_status tc_buffer_check_writable(const tc_buffer* buffer) {
  if (!buffer->is_read_only) return NULL;
  return tc_fail(TC_STATUS_INVALID_ARGUMENT, "the buffer is read-only");
}
