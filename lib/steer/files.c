#include "steer/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// Returns what went wrong, or null.
static const char* append_contents(int file, Text* out) {
  struct stat status;
  if (fstat(file, &status) != 0) return strerror(errno);
  if (!S_ISREG(status.st_mode)) return "it is not a regular file";
  char buffer[1 << 16];
  for (;;) {
    ssize_t length = TEMP_FAILURE_RETRY(read(file, buffer, sizeof buffer));
    if (length < 0) return strerror(errno);
    append_bytes(out, buffer, length);
    if (length == 0) return NULL;
  }
}

bool read_named_file(const char* path, MlirLocation loc, Text* out) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  const char* problem = file < 0 ? strerror(errno) : append_contents(file, out);
  if (file >= 0) close(file);
  return !problem || error_at(loc, "cannot read %s: %s", path, problem);
}
