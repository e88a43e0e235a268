// Stands in front of the C library's allocators, for a test of one file.
#ifndef TC_TEST_RUNTIME_COUNT_ALLOCATIONS_H_
#define TC_TEST_RUNTIME_COUNT_ALLOCATIONS_H_

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "tc/status.h"

static atomic_int allocation_count;

#define COUNT_CALLS(counter, name, parameters, arguments)                 \
  TC_API void* name parameters {                                          \
    static __typeof__(name)* original;                                    \
    if (!original) original = (__typeof__(name)*)dlsym(RTLD_NEXT, #name); \
    atomic_fetch_add(&(counter), 1);                                      \
    return original arguments;                                            \
  }
COUNT_CALLS(allocation_count, malloc, (size_t size), (size))
COUNT_CALLS(allocation_count, calloc, (size_t nmemb, size_t size),
            (nmemb, size))
COUNT_CALLS(allocation_count, aligned_alloc, (size_t alignment, size_t size),
            (alignment, size))
COUNT_CALLS(allocation_count, realloc, (void* ptr, size_t size), (ptr, size))
COUNT_CALLS(allocation_count, mmap,
            (void* addr, size_t len, int prot, int flags, int fd, off_t offset),
            (addr, len, prot, flags, fd, offset))

#endif  // TC_TEST_RUNTIME_COUNT_ALLOCATIONS_H_
