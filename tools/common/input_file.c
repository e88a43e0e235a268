#include "common/input_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
