// One function with its buffers, ready to be called again and again.
#ifndef TC_TOOLS_RUN_INVOCATION_H_
#define TC_TOOLS_RUN_INVOCATION_H_

#include "tc/runtime.h"

#define TOOL "tc-run"

// A module on a device.
typedef struct {
  tc_module* module;
  tc_device* device;
  tc_prepared_module* prepared;
  tc_context* context;
} loaded_module;

typedef struct {
  const loaded_module* loaded;
  const tc_function* function;
  tc_buffer** arguments;  // start as NULL
  tc_buffer** results;
} invocation;

// Prints the error and returns false on failure. Destroy it either way.
bool invocation_create(invocation* call, const loaded_module* loaded,
                       const tc_function* function);
void invocation_destroy(invocation* call);
tc_status invocation_run(const invocation* call);

#endif  // TC_TOOLS_RUN_INVOCATION_H_
