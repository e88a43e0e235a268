#include "common/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/flags.h"

#define FIRST_BLOCK ((size_t)1 << 16)
#define MAX_PROGRAM_BYTES ((size_t)8 << 30)

// Adds to the bytes until there are `limit`, or the stream ends.
static bool read_up_to(FILE* stream, size_t limit, char** bytes, size_t* size) {
  while (*size < limit && !feof(stream) && !ferror(stream)) {
    size_t step = MIN(limit - *size, (*size / 2) + FIRST_BLOCK);
    char* grown = realloc(*bytes, *size + step + 1);
    if (!grown) return false;
    *bytes = grown;
    *size += fread(grown + *size, 1, step, stream);
    grown[*size] = '\0';
  }
  return *bytes && !ferror(stream);
}

bool tc_read_stream(const char* path, tc_size_limit* limit, char** bytes,
                    size_t* size) {
  bool is_stdin = !strcmp(path, "-");
  FILE* stream = is_stdin ? stdin : fopen(path, "rb");
  *bytes = NULL;
  *size = 0;
  if (!stream) return false;
  clearerr(stream);
  bool ok = read_up_to(stream, FIRST_BLOCK, bytes, size) &&
            read_up_to(stream, limit(*bytes, *size), bytes, size);
  int error = errno;
  if (!is_stdin) fclose(stream);
  if (!ok) free(*bytes);
  errno = error;
  return ok;
}

// A short stream has ended, and the compiler says what is wrong with it.
static bool starts_like_no_program(const char* bytes, size_t size) {
  return size >= FIRST_BLOCK && memchr(bytes, '\0', FIRST_BLOCK) &&
         memcmp(bytes, "ML\xefR", 4) != 0;
}

static size_t program_limit(const char* start, size_t size) {
  return starts_like_no_program(start, size) ? size : MAX_PROGRAM_BYTES + 1;
}

bool tc_read_file(const char* path, char** bytes, size_t* size) {
  if (!tc_read_stream(path, program_limit, bytes, size)) return false;
  bool is_binary = starts_like_no_program(*bytes, *size);
  if (!is_binary && *size <= MAX_PROGRAM_BYTES) return true;
  free(*bytes);
  errno = is_binary ? EILSEQ : EFBIG;
  return false;
}

int tc_cannot_read(const char* tool, const char* path) {
  const char* cause = strerror(errno);
  if (errno == EILSEQ) cause = "it is neither UTF-8 text nor MLIR bytecode";
  if (errno == EFBIG) cause = "a pipe may bring at most 8 GiB; name a file";
  return tc_tool_error(tool, "cannot read %s: %s", path, cause);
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
