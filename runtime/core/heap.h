// Where a device's memory comes from: its driver, or the caller's allocator.
#ifndef TC_RUNTIME_CORE_HEAP_H_
#define TC_RUNTIME_CORE_HEAP_H_

#include "tc/host_abi.h"
#include "tc/runtime.h"

// Held by value, since a result outlives the context that made it.
typedef struct {
  tc_device* device;
  tc_allocator allocator;  // all zero for the driver's own
} tc_heap;

// Memory that knows its size. All zero when there is none.
typedef struct {
  tc_device_address address;
  size_t size;
} tc_allocation;

// Leaves `*out` as it is where `given` is NULL.
tc_status tc_allocator_copy(const tc_allocator* given, tc_allocator* out);

static inline bool tc_heap_is_callers(const tc_heap* heap) {
  return heap->allocator.allocate != NULL;
}

// Whether this is tc's own memory on the CPU, of which only the pages that are
// touched count. So it may ask for more than it needs.
bool tc_heap_is_paged(const tc_heap* heap);

// Gives a real address even for no bytes.
tc_status tc_heap_allocate(const tc_heap* heap, size_t size,
                           tc_allocation* out);
void tc_heap_release(const tc_heap* heap, tc_allocation* allocation);

// Whether the memory can stay as it is to hold `size` bytes.
bool tc_heap_fits(const tc_heap* heap, size_t size,
                  const tc_allocation* allocation);
// Replaces the memory, without its contents, unless it fits. After a failure it
// is as it was. No queued work may be using it.
tc_status tc_heap_reserve(const tc_heap* heap, size_t size,
                          tc_allocation* allocation);
// The same for memory that every kernel works in.
tc_status tc_heap_reserve_busy(const tc_heap* heap, size_t size,
                               tc_allocation* allocation);

#endif  // TC_RUNTIME_CORE_HEAP_H_
