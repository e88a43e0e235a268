#include "core/mapped_file.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/failure.h"

int tc_open_for_mapping(const char* path) {
  return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

tc_status tc_map_file(int descriptor, tc_mapped_file* out) {
  *out = (tc_mapped_file){0};
  struct stat file;
  if (fstat(descriptor, &file) != 0) return tc_system_failure("cannot read");
  if (!S_ISREG(file.st_mode)) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT, "not a regular file: %s",
                   S_ISDIR(file.st_mode)
                       ? "it is a folder"
                       : "a pipe or a device cannot be mapped");
  }
  if (file.st_size == 0) return NULL;
  size_t size = (size_t)file.st_size;
  void* bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (bytes == MAP_FAILED) return tc_system_failure("cannot map");
  *out = (tc_mapped_file){bytes, size};
  return NULL;
}

void tc_unmap_file(tc_mapped_file file) {
  if (file.bytes) munmap((void*)file.bytes, file.size);
}

void tc_drop_pages(const char* start, size_t size) {
  size_t lead = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
  madvise((void*)(start - lead), lead + size, MADV_DONTNEED);
}

void tc_drop_pages_around(tc_mapped_file file, const char* start, size_t size) {
  enum { REACH = 2 << 20 };  // of one page table
  size_t offset = (uintptr_t)start - (uintptr_t)file.bytes;
  if (offset >= file.size) return;
  size_t before = (uintptr_t)start % REACH;
  size_t first = before < offset ? offset - before : 0;
  size_t end = offset + size + (-((uintptr_t)start + size) % REACH);
  tc_drop_pages(file.bytes + first,
                (end < file.size ? end : file.size) - first);
}
