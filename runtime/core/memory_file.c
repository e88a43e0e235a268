#include "core/memory_file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/failure.h"

// Takes `descriptor`.
static tc_status fill(int descriptor, const char* data, size_t size,
                      int* out_descriptor) {
  for (size_t at = 0; at < size;) {
    ssize_t written = write(descriptor, data + at, size - at);
    if (written < 0) {
      tc_status status = tc_system_failure("cannot fill a temporary file");
      close(descriptor);
      return status;
    }
    at += (size_t)written;
  }
  *out_descriptor = descriptor;
  return NULL;
}

tc_status tc_memory_file_create(const void* data, size_t size,
                                int* out_descriptor) {
  *out_descriptor = -1;
  int descriptor = memfd_create("tc", MFD_CLOEXEC);
  if (descriptor < 0) return tc_system_failure("cannot make a file in memory");
  return fill(descriptor, data, size, out_descriptor);
}

tc_status tc_code_file_create(const void* data, size_t size,
                              int* out_descriptor) {
  const char* folder = secure_getenv("TC_CODE_DIR");
  if (!folder || !*folder) {
    return tc_memory_file_create(data, size, out_descriptor);
  }
  *out_descriptor = -1;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/tc-XXXXXX.so", folder);
  int descriptor = mkostemps(path, sizeof ".so" - 1, O_CLOEXEC);
  if (descriptor < 0) return tc_system_failure("cannot write to TC_CODE_DIR");
  return fill(descriptor, data, size, out_descriptor);
}
