#include "cpu/host_memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

enum { LEAST_BUSY_BYTES = 128 << 10 };

// The last part is on small pages, unless a huge one would waste little.
static size_t mapped_size(size_t size) {
  size_t whole = tc_round_up(size, HUGE_PAGE_BYTES);
  return whole - size <= size / 8 ? whole
                                  : tc_round_up(size, (size_t)getpagesize());
}

size_t tc_busy_memory_size(size_t size) {
  if (size < LEAST_BUSY_BYTES || size > PTRDIFF_MAX) return size;
  return tc_round_up(size, HUGE_PAGE_BYTES);
}

// A fresh mapping, since memory that malloc has used before keeps its small
// pages.
static void* map_huge_pages(size_t size) {
  char* mapped = mmap(NULL, size + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return NULL;
  size_t lead = -(uintptr_t)mapped % HUGE_PAGE_BYTES;
  if (lead) munmap(mapped, lead);
  munmap(mapped + lead + size, HUGE_PAGE_BYTES - lead);
  madvise(mapped + lead, size, MADV_HUGEPAGE);
  return mapped + lead;
}

void* tc_host_memory_allocate(size_t size) {
  if (size > PTRDIFF_MAX) return NULL;
  if (size >= HUGE_PAGE_BYTES) {
    return map_huge_pages(mapped_size(size));
  }
  return aligned_alloc(TC_FALSE_SHARING_BYTES,
                       tc_round_up(size, TC_FALSE_SHARING_BYTES));
}

void tc_host_memory_free(void* memory, size_t size) {
  if (memory && size >= HUGE_PAGE_BYTES) {
    munmap(memory, mapped_size(size));
  } else {
    free(memory);
  }
}
