// Memory for tensors and scratch on the CPU.
#ifndef TC_RUNTIME_CPU_HOST_MEMORY_H_
#define TC_RUNTIME_CPU_HOST_MEMORY_H_

#include <stddef.h>

// What two threads must not share: a cache line and the one fetched with it.
#define TC_FALSE_SHARING_BYTES 128

// Aligned to TC_FALSE_SHARING_BYTES; from 2 MiB up, on huge pages where the
// system has them. NULL if there is no memory. `size` is not zero.
void* tc_host_memory_allocate(size_t size);
void tc_host_memory_free(void* memory, size_t size);

// The size to ask for where every kernel works in the memory. On huge pages it
// takes few TLB entries, and spreads evenly over the sets of the caches.
size_t tc_busy_memory_size(size_t size);

static inline size_t tc_round_up(size_t size, size_t unit) {
  return (size + unit - 1) / unit * unit;
}

#endif  // TC_RUNTIME_CPU_HOST_MEMORY_H_
