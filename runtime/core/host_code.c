#include "core/host_code.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/failure.h"
#include "core/memory_file.h"

enum { PATH_SIZE = 32 };

// dlopen goes by name, and would return other code that was loaded through a
// descriptor of the same number. This moves to a number that names nothing.
static tc_status find_unused_path(int* descriptor, char path[PATH_SIZE]) {
  for (;;) {
    snprintf(path, PATH_SIZE, "/proc/self/fd/%d", *descriptor);
    void* other = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!other) return NULL;
    dlclose(other);
    int next = fcntl(*descriptor, F_DUPFD_CLOEXEC, *descriptor + 1);
    if (next < 0) return tc_system_failure("cannot load the host code");
    close(*descriptor);
    *descriptor = next;
  }
}

static tc_status open_library(tc_host_code* code) {
  char path[PATH_SIZE];
  TC_TRY(find_unused_path(&code->descriptor, path));
  // Host code calls libm without naming it. Our own link to it is not enough
  // where this library was itself loaded with RTLD_LOCAL, as Python does.
  void* libm = dlopen(LIBM_SO, RTLD_NOW | RTLD_GLOBAL);
  if (libm) dlclose(libm);
  code->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (code->library) return NULL;
  // It needs one more descriptor, and the lack of that is no fault of the code.
  int spare = fcntl(code->descriptor, F_DUPFD_CLOEXEC, 0);
  if (spare < 0) return tc_system_failure("cannot load the host code");
  close(spare);
  return tc_fail(TC_STATUS_BAD_MODULE, "cannot load the host code: %s",
                 dlerror());
}

tc_status tc_host_code_load(tc_host_code* code, const void* image,
                            size_t size) {
  code->library = NULL;
  TC_TRY(tc_code_file_create(image, size, &code->descriptor));
  tc_status status = open_library(code);
  if (status) close(code->descriptor);
  return status;
}

void tc_host_code_unload(tc_host_code* code) {
  if (!code->library) return;
  dlclose(code->library);
  close(code->descriptor);
  code->library = NULL;
}

tc_status tc_host_code_find(const tc_host_code* code, const char* symbol,
                            void* out) {
  void* address = dlsym(code->library, symbol);
  if (!address) {
    return tc_fail(TC_STATUS_BAD_MODULE, "the host code has no symbol '%s'",
                   symbol);
  }
  memcpy(out, (const void*)&address, sizeof address);
  return NULL;
}
