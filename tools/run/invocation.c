#include "run/invocation.h"

#include <stdlib.h>

#include "common/flags.h"
#include "common/module_file.h"

int open_device(const char* name, const tc_device_options* options,
                loaded_module* loaded) {
  tc_status status =
      name ? tc_device_open(name, options, &loaded->device)
           : tc_device_open_best(loaded->module, options, &loaded->device);
  bool is_wrong_call = tc_status_get_code(status) == TC_STATUS_INVALID_ARGUMENT;
  if (tc_succeeded(TOOL, status)) return TC_EXIT_SUCCESS;
  return is_wrong_call ? TC_EXIT_USAGE : TC_EXIT_FAILURE;
}

void unload_module(loaded_module* loaded) {
  tc_context_free(loaded->context);
  tc_prepared_module_free(loaded->prepared);
  tc_device_free(loaded->device);
  tc_module_free(loaded->module);
}

static size_t buffer_count(const tc_function* function) {
  return function->argument_count + function->result_count;
}

bool invocation_create(invocation* call, const loaded_module* loaded,
                       const tc_function* function) {
  *call = (invocation){.loaded = loaded, .function = function};
  call->arguments =
      (tc_buffer**)calloc(buffer_count(function) + 1, sizeof(tc_buffer*));
  if (!call->arguments) {
    tc_tool_error(TOOL, "out of memory");
    return false;
  }
  call->results = call->arguments + function->argument_count;
  return true;
}

void invocation_destroy(invocation* call) {
  if (!call->arguments) return;
  for (size_t i = 0; i < buffer_count(call->function); i++) {
    tc_buffer_free(call->arguments[i]);
  }
  free((void*)call->arguments);
}

tc_status invocation_run(const invocation* call) {
  const tc_function* function = call->function;
  return tc_context_call(call->loaded->context, function, call->arguments,
                         function->argument_count, call->results,
                         function->result_count);
}
