#include "common/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool read_to_end(FILE* stream, char** bytes, size_t* size) {
  FILE* copy = open_memstream(bytes, size);
  if (!copy) return false;
  char block[BUFSIZ];
  while (!feof(stream) && !ferror(stream) && !ferror(copy)) {
    fwrite(block, 1, fread(block, 1, sizeof block, stream), copy);
  }
  bool complete = !ferror(stream) && !ferror(copy);
  return fclose(copy) == 0 && complete;
}

bool tc_read_file(const char* path, char** bytes, size_t* size) {
  bool is_stdin = !strcmp(path, "-");
  FILE* stream = is_stdin ? stdin : fopen(path, "rb");
  *bytes = NULL;
  if (!stream) return false;
  bool ok = read_to_end(stream, bytes, size);
  int error = errno;
  if (!is_stdin) fclose(stream);
  if (!ok) free(*bytes);
  errno = error;
  return ok;
}

// The file goes over zeros that are a byte longer, which supply the NUL.
static char* map_with_nul(int descriptor, size_t size) {
  char* bytes =
      mmap(NULL, size + 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (bytes == MAP_FAILED) return NULL;
  if (mmap(bytes, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, descriptor, 0) !=
      MAP_FAILED) {
    return bytes;
  }
  munmap(bytes, size + 1);
  return NULL;
}

static bool try_to_map(tc_input_file* file, const char* path) {
  struct stat status;
  // Opening a pipe twice could lose what its writer sends.
  if (!strcmp(path, "-") || stat(path, &status) || !S_ISREG(status.st_mode))
    return false;
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  file->size = fstat(descriptor, &status) ? 0 : (size_t)status.st_size;
  file->bytes = file->size ? map_with_nul(descriptor, file->size) : NULL;
  close(descriptor);
  return file->bytes != NULL;
}

static bool read_into_pages(tc_input_file* file, const char* path) {
  char* bytes = NULL;
  if (!tc_read_file(path, &bytes, &file->size)) return false;
  file->bytes = mmap(NULL, file->size + 1, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  bool ok = file->bytes != MAP_FAILED;
  if (ok) memcpy(file->bytes, bytes, file->size);
  free(bytes);
  return ok;
}

bool tc_input_file_open(tc_input_file* file, const char* path) {
  return try_to_map(file, path) || read_into_pages(file, path);
}

void tc_input_file_close(tc_input_file* file) {
  munmap(file->bytes, file->size + 1);
}
