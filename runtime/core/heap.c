#include "core/heap.h"

#include <sys/param.h>

#include "core/device.h"
#include "core/failure.h"
#include "cpu/host_memory.h"

enum { ALIGNMENT = 64 };  // as tc/host_abi.h promises

tc_status tc_allocator_copy(const tc_allocator* given, tc_allocator* out) {
  if (!given) return NULL;
  TC_TRY(tc_check_options(given, sizeof *given));
  if (!given->allocate || !given->release) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "an allocator needs both 'allocate' and 'release'");
  }
  *out = *given;
  return NULL;
}

bool tc_heap_is_paged(const tc_heap* heap) {
  return heap->device->driver == TC_DRIVER_CPU && !tc_heap_is_callers(heap);
}

// A tensor that shrinks to nothing keeps its memory, except on the simulator.
static size_t real_size(const tc_heap* heap, size_t size) {
  if (size > 0 && tc_device_wants_exact_sizes(heap->device)) return size;
  return MAX(size, TC_EMPTY_TENSOR_BYTES);
}

static tc_status ask_caller(const tc_heap* heap, size_t size,
                            tc_device_address* out) {
  const tc_allocator* allocator = &heap->allocator;
  if (size > PTRDIFF_MAX) return tc_out_of_memory();
  TC_TRY(tc_device_finish_writes(heap->device));
  void* memory =
      allocator->allocate(allocator->data, heap->device, size, ALIGNMENT);
  if (!memory) {
    return tc_fail(TC_STATUS_OUT_OF_MEMORY,
                   "the caller's allocator is out of memory");
  }
  if ((uintptr_t)memory % ALIGNMENT) {
    allocator->release(allocator->data, heap->device, memory, size);
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "the caller's allocator returned an address that is not a "
                   "multiple of %d",
                   ALIGNMENT);
  }
  *out = (uintptr_t)memory;
  return NULL;
}

tc_status tc_heap_allocate(const tc_heap* heap, size_t size,
                           tc_allocation* out) {
  *out = (tc_allocation){0};
  tc_device* device = heap->device;
  tc_device_address address = 0;
  tc_status status =
      tc_heap_is_callers(heap)
          ? ask_caller(heap, real_size(heap, size), &address)
          : device->ops->allocate(device, real_size(heap, size), &address);
  if (status) return tc_add_context(status, "allocating %zu bytes", size);
  *out = (tc_allocation){address, size};
  return NULL;
}

void tc_heap_release(const tc_heap* heap, tc_allocation* allocation) {
  if (!allocation->address) return;
  tc_device* device = heap->device;
  size_t size = real_size(heap, allocation->size);
  if (tc_heap_is_callers(heap)) {
    // A failure shows again in the next call to the driver.
    tc_status_free(tc_device_finish_writes(device));
    heap->allocator.release(heap->allocator.data, device,
                            tc_host_pointer(allocation->address), size);
  } else {
    device->ops->release(device, allocation->address, size);
  }
  *allocation = (tc_allocation){0};
}

bool tc_heap_fits(const tc_heap* heap, size_t size,
                  const tc_allocation* allocation) {
  return allocation->address &&
         (tc_device_wants_exact_sizes(heap->device) ? size == allocation->size
                                                    : size <= allocation->size);
}

tc_status tc_heap_reserve(const tc_heap* heap, size_t size,
                          tc_allocation* allocation) {
  if (tc_heap_fits(heap, size, allocation)) return NULL;
  tc_allocation larger;
  TC_TRY(tc_heap_allocate(heap, size, &larger));
  tc_heap_release(heap, allocation);
  *allocation = larger;
  return NULL;
}

tc_status tc_heap_reserve_busy(const tc_heap* heap, size_t size,
                               tc_allocation* allocation) {
  if (tc_heap_is_paged(heap)) size = tc_busy_memory_size(size);
  return tc_heap_reserve(heap, size, allocation);
}
