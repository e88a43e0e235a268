#include "core/failure.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct tc_failure {
  tc_status_code code;
  char* message;
};

static struct tc_failure out_of_memory = {TC_STATUS_OUT_OF_MEMORY,
                                          "out of memory"};

tc_status tc_out_of_memory(void) { return &out_of_memory; }

__attribute__((format(printf, 2, 0))) static tc_status make_failure(
    tc_status_code code, const char* format, va_list arguments) {
  tc_status status = malloc(sizeof *status);
  if (!status || vasprintf(&status->message, format, arguments) < 0) {
    free(status);
    return &out_of_memory;
  }
  status->code = code;
  return status;
}

tc_status tc_fail(tc_status_code code, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  tc_status status = make_failure(code, format, arguments);
  va_end(arguments);
  return status;
}

tc_status tc_system_failure(const char* what) {
  return tc_fail(
      errno == ENOMEM ? TC_STATUS_OUT_OF_MEMORY : TC_STATUS_SYSTEM_ERROR,
      "%s: %s", what, strerror(errno));
}

static tc_status join(tc_status first, const char* separator,
                      tc_status second) {
  tc_status joined = tc_fail(first->code, "%s%s%s", first->message, separator,
                             second->message);
  tc_status_free(first);
  tc_status_free(second);
  return joined;
}

tc_status tc_add_context(tc_status status, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  tc_status context = make_failure(status->code, format, arguments);
  va_end(arguments);
  return context == &out_of_memory ? status : join(context, ": ", status);
}

tc_status tc_join_failures(tc_status first, tc_status second) {
  if (first && second) return join(first, "; ", second);
  return first ? first : second;
}

tc_status tc_first_failure(tc_status first, tc_status second) {
  if (!first) return second;
  tc_status_free(second);
  return first;
}

tc_status tc_check_options(const void* options, size_t known_size) {
  if (!options) return NULL;
  size_t size = *(const size_t*)options;
  if (size < known_size) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "options' size: expected at least %zu, got %zu", known_size,
                   size);
  }
  for (size_t at = known_size; at < size; at++) {
    if (((const char*)options)[at]) {
      return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                     "an option is set that tc " TC_VERSION " does not have");
    }
  }
  return NULL;
}

tc_status tc_read_options(const void* options, size_t least_size, void* out,
                          size_t size) {
  memset(out, 0, size);
  if (!options) return NULL;
  size_t given = *(const size_t*)options;
  size_t known = given < size ? given - (given % sizeof(size_t)) : size;
  TC_TRY(tc_check_options(options, known < least_size ? least_size : known));
  memcpy(out, options, known);
  return NULL;
}

tc_status_code tc_status_get_code(tc_status status) {
  return status ? status->code : TC_STATUS_OK;
}

const char* tc_status_message(tc_status status) {
  return status ? status->message : "";
}

void tc_status_free(tc_status status) {
  if (!status || status == &out_of_memory) return;
  free(status->message);
  free(status);
}
