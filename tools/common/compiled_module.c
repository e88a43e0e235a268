#include "common/compiled_module.h"

#include <stdio.h>
#include <string.h>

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
  tc_compile_output compiled;
  tc_compile_result outcome =
      tc_compile_source(options, source.bytes, source.size, name, &compiled);
  if (outcome == TC_COMPILE_OK) {
    tc_status status =
        tc_module_from_bytes(compiled.data, compiled.size, NULL, out);
    if (status) outcome = fail(options, tc_status_message(status));
    tc_status_free(status);
  }
  tc_compile_output_free(&compiled);
  return outcome;
}
