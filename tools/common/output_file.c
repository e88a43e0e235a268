#include "common/output_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static mode_t default_file_mode(void) {
  mode_t mask = umask(0);
  umask(mask);
  return 0666 & ~mask;
}

// The name is short and in the same folder, so any valid path has a valid one.
static bool open_temporary(tc_output_file* file, mode_t mode) {
  const char* slash = strrchr(file->path, '/');
  int folder_length = slash ? (int)(slash + 1 - file->path) : 0;
  char* name = NULL;
  if (asprintf(&name, "%.*s.tc-XXXXXX", folder_length, file->path) < 0) {
    return false;
  }
  int descriptor = mkstemp(name);
  if (descriptor < 0) {
    free(name);
    return false;
  }
  file->temporary_path = name;
  // Some file systems have no modes, which is no reason to fail.
  (void)fchmod(descriptor, mode);
  file->stream = fdopen(descriptor, "wb");
  if (!file->stream) close(descriptor);
  return file->stream != NULL;
}

bool tc_output_file_open(tc_output_file* file, const char* path) {
  *file = (tc_output_file){0};
  if (!strcmp(path, "-") || !strcmp(path, "/dev/stdout")) {
    file->stream = stdout;
    return true;
  }
  struct stat status;
  bool exists = stat(path, &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    file->stream = fopen(path, "wb");
    return file->stream != NULL;
  }
  if (!exists && (errno != ENOENT || !*path)) return false;
  file->path = exists ? realpath(path, NULL) : strdup(path);
  mode_t mode = exists ? status.st_mode & 0777 : default_file_mode();
  if (file->path && open_temporary(file, mode)) return true;
  tc_output_file_discard(file);
  return false;
}

bool tc_output_file_finish(tc_output_file* file) {
  FILE* stream = file->stream;
  if (!stream) return true;
  file->stream = NULL;
  bool written = !ferror(stream);
  return (stream == stdout ? fflush(stream) : fclose(stream)) == 0 && written;
}

bool tc_output_file_commit(tc_output_file* file) {
  bool committed =
      tc_output_file_finish(file) &&
      (!file->temporary_path || rename(file->temporary_path, file->path) == 0);
  if (committed) {
    free(file->temporary_path);
    file->temporary_path = NULL;
  }
  tc_output_file_discard(file);
  return committed;
}

void tc_output_file_discard(tc_output_file* file) {
  int cause = errno;
  tc_output_file_finish(file);
  if (file->temporary_path) unlink(file->temporary_path);
  free(file->temporary_path);
  free(file->path);
  *file = (tc_output_file){0};
  errno = cause;
}

bool tc_write_file(const char* path, const void* data, size_t size) {
  tc_output_file file;
  if (!tc_output_file_open(&file, path)) return false;
  if (size > 0) fwrite(data, 1, size, file.stream);
  return tc_output_file_commit(&file);
}
