#include "common/module_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/flags.h"
#include "common/input_file.h"
#include "tc/module_format.h"

bool tc_succeeded(const char* tool, tc_status status) {
  if (!status) return true;
  tc_tool_error(tool, "%s", tc_status_message(status));
  tc_status_free(status);
  return false;
}

// A byte past the module's end shows a stream that is too long.
static size_t module_limit(const char* start, size_t size) {
  tc_file_header header;
  if (size < sizeof header) return size;
  memcpy(&header, start, sizeof header);
  return memcmp(header.magic, TC_FILE_MAGIC, sizeof header.magic) == 0
             ? header.file_size + 1
             : size;
}

static tc_module* load_from_stream(const char* tool, const char* path) {
  char* bytes = NULL;
  size_t size = 0;
  if (!tc_read_stream(path, module_limit, &bytes, &size)) {
    tc_tool_error(tool, "%s: %s", path, strerror(errno));
    return NULL;
  }
  tc_module* module = NULL;
  tc_succeeded(tool, tc_module_from_bytes(bytes, size, NULL, &module));
  free(bytes);
  return module;
}

tc_module* tc_load_module(const char* tool, const char* path) {
  struct stat file;
  if (!strcmp(path, "-") || (!stat(path, &file) && S_ISFIFO(file.st_mode))) {
    return load_from_stream(tool, path);
  }
  tc_module* module = NULL;
  tc_succeeded(tool, tc_module_open(path, NULL, &module));
  return module;
}

void tc_print_text(FILE* stream, const char* text) {
  for (; *text; text++) {
    unsigned char byte = (unsigned char)*text;
    if (byte < ' ' || byte == 0x7f) {
      fprintf(stream, "\\%02X", byte);
    } else {
      fputc(byte, stream);
    }
  }
}
