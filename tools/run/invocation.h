// One function with its buffers, ready to be called again and again.
#ifndef TC_TOOLS_RUN_INVOCATION_H_
#define TC_TOOLS_RUN_INVOCATION_H_

#include "tc/runtime.h"

// Each tool that runs modules defines it.
extern const char tc_tool_name[];
#define TOOL tc_tool_name

// A module on a device.
typedef struct {
  tc_module* module;
  tc_device* device;
  tc_prepared_module* prepared;
  tc_context* context;
} loaded_module;

// Opens the named device, or for NULL the best for the module. Returns an exit
// code, after printing any error.
int open_device(const char* name, const tc_device_options* options,
                loaded_module* loaded);
// Frees all four.
void unload_module(loaded_module* loaded);

typedef struct {
  const loaded_module* loaded;
  const tc_function* function;
  tc_buffer** arguments;  // start as NULL
  tc_buffer** results;
} invocation;

// A function's outputs are its results, then the arguments that it updates.
static inline size_t output_count(const tc_function* function) {
  return function->result_count + function->updated_count;
}

// Prints the error and returns false on failure. Destroy it either way.
bool invocation_create(invocation* call, const loaded_module* loaded,
                       const tc_function* function);
void invocation_destroy(invocation* call);
tc_status invocation_run(const invocation* call);

#endif  // TC_TOOLS_RUN_INVOCATION_H_
