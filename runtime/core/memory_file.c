#include "core/memory_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include "core/failure.h"

tc_status tc_memory_file_create(const void* data, size_t size,
                                int* out_descriptor) {
  *out_descriptor = -1;
  int descriptor = memfd_create("tc", MFD_CLOEXEC);
  if (descriptor < 0) return tc_system_failure("cannot make a file in memory");
  for (size_t at = 0; at < size;) {
    ssize_t written = write(descriptor, (const char*)data + at, size - at);
    if (written < 0) {
      tc_status status = tc_system_failure("cannot fill a file in memory");
      close(descriptor);
      return status;
    }
    at += (size_t)written;
  }
  *out_descriptor = descriptor;
  return NULL;
}
