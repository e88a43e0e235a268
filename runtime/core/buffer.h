#ifndef TC_RUNTIME_CORE_BUFFER_H_
#define TC_RUNTIME_CORE_BUFFER_H_

#include "core/device.h"

// Memory that exported tensors hold, along with the buffer that it came from.
typedef struct tc_shared_memory tc_shared_memory;

struct tc_buffer {
  tc_references references;
  tc_heap heap;
  // May be larger than the type needs. A lazy buffer has none yet.
  tc_allocation memory;
  tc_tensor_type type;
  // Once this is set, it is what gives the memory back.
  _Atomic(tc_shared_memory*) shared;
  // Work that is not tc's may know its address.
  atomic_bool is_exposed;

  // For the caller's memory, which never grows. It may have no address.
  bool is_wrapped;
  bool is_read_only;
  void (*release)(void* data);
  void* release_data;
};

// A lazy buffer, for a type that is known to have a size.
tc_status tc_buffer_new(const tc_heap* heap, const tc_tensor_type* type,
                        tc_buffer** out);

static inline size_t tc_buffer_bytes(const tc_buffer* buffer) {
  return (size_t)tc_tensor_type_bytes(&buffer->type);
}

static inline bool tc_buffer_is_on_host(const tc_buffer* buffer) {
  return buffer->heap.device->driver == TC_DRIVER_CPU;
}

// Makes room for `size` bytes, which may lose the contents. Wrapped memory must
// have the room already. After a failure the buffer is as it was.
tc_status tc_buffer_reserve(tc_buffer* buffer, size_t size);
// The same for a type, which the buffer then has.
tc_status tc_buffer_reshape(tc_buffer* buffer, const tc_tensor_type* type);

// Keeps the buffer's present memory, and its device, until the matching drop.
tc_status tc_buffer_share(tc_buffer* buffer, tc_shared_memory** out);
void tc_shared_memory_drop(tc_shared_memory* shared);

tc_status tc_buffer_check_writable(const tc_buffer* buffer);
// Fails unless a tensor of this type has `size` bytes.
tc_status tc_check_tensor_size(const tc_tensor_type* type, size_t size);

#endif  // TC_RUNTIME_CORE_BUFFER_H_
