#include "link/scratch_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "core/memory_file.h"

bool open_scratch_file(ScratchFile* file, const Text* contents,
                       MlirLocation loc) {
  *file = (ScratchFile){0};
  Text bytes = contents ? *contents : (Text){0};
  int made = -1;
  tc_status status = tc_memory_file_create(bytes.data, bytes.length, &made);
  if (status) {
    error_at(loc, "%s", tc_status_message(status));
    tc_status_free(status);
    return false;
  }
  int descriptor = fcntl(made, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(made);
  if (descriptor < 0)
    return error_at(loc, "cannot make a file in memory: %s", strerror(errno));
  file->descriptor = descriptor;
  snprintf(file->path, sizeof file->path, "/proc/self/fd/%d", descriptor);
  return true;
}

bool read_scratch_file(const ScratchFile* file, MlirLocation loc, Text* out) {
  char piece[BUFSIZ];
  ssize_t count = 0;
  off_t at = 0;
  do {
    count = pread(file->descriptor, piece, sizeof piece, at);
    if (count < 0)
      return error_at(loc, "cannot read %s: %s", file->path, strerror(errno));
    append_bytes(out, piece, count);
    at += count;
  } while (count > 0);
  return true;
}

void close_scratch_file(ScratchFile* file) {
  if (file->descriptor) close(file->descriptor);
  *file = (ScratchFile){0};
}
