#include "embed/pages.h"

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// It follows from the size, and so is not stored.
static size_t capacity_for(size_t size) {
  size_t capacity = getpagesize();
  while (capacity <= size) capacity += capacity / 4;
  return capacity;
}

static bool make_room(Pages* pages, size_t more) {
  if (more > PTRDIFF_MAX - pages->size) return false;
  size_t had = capacity_for(pages->size);
  size_t needed = capacity_for(pages->size + more);
  if (pages->data && needed == had) return true;
  char* data = pages->data ? mremap(pages->data, had, needed, MREMAP_MAYMOVE)
                           : mmap(NULL, needed, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data != MAP_FAILED) pages->data = data;
  return data != MAP_FAILED;
}

bool append_to_pages(void* pages, const void* bytes, size_t size) {
  Pages* to = pages;
  to->has_failed = to->has_failed || !make_room(to, size);
  if (to->has_failed) return false;
  if (size > 0) memcpy(to->data + to->size, bytes, size);
  to->size += size;
  return true;
}

void free_pages(char* data, size_t size) {
  if (data) munmap(data, capacity_for(size));
}

bool starts_page(const void* address) {
  return (uintptr_t)address % getpagesize() == 0;
}
