#include "common/compiled_module.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool write_bytes(void* stream, const void* bytes, size_t size) {
  return fwrite(bytes, 1, size, stream) == size;
}

static tc_compile_result fail(const tc_compile_options* options,
                              const char* reason) {
  char line[1024];
  snprintf(line, sizeof line, "error: %s\n", reason);
  const tc_sink* sink = &options->messages;
  if (sink->write) sink->write(sink->data, line, strlen(line));
  return TC_COMPILE_FAILED;
}

tc_compile_result tc_compile_and_open(const tc_compile_options* options,
                                      tc_input_file source, const char* name,
                                      tc_module** out) {
  char* bytes = NULL;
  size_t size = 0;
  FILE* stream = open_memstream(&bytes, &size);
  if (!stream) return fail(options, "out of memory");
  tc_compile_result outcome = tc_compile(options, source.bytes, source.size,
                                         name, (tc_sink){write_bytes, stream});
  bool is_whole = !ferror(stream);
  if (fclose(stream) != 0 || !is_whole)
    outcome = fail(options, "out of memory");
  if (outcome == TC_COMPILE_OK) {
    tc_status status = tc_module_from_bytes(bytes, size, NULL, out);
    if (status) outcome = fail(options, tc_status_message(status));
    tc_status_free(status);
  }
  free(bytes);
  return outcome;
}
