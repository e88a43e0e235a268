// What tc-run does with a loaded module. Each of these prints its errors and
// returns whether all went well.
#ifndef TC_TOOLS_RUN_RUN_H_
#define TC_TOOLS_RUN_RUN_H_

#include "common/flags.h"
#include "run/benchmark.h"
#include "run/host_tensor.h"
#include "run/profile.h"

// Prints an error, and is false.
#define FAIL(...) (tc_tool_error(TOOL, __VA_ARGS__), false)

typedef struct {
  tc_word_list inputs;
  tc_word_list outputs;
  tc_word_list expects;
  double atol;  // negative for the default of each result's type
  double rtol;
  long calls;  // before the outputs are read
  bool benchmark;
  benchmark_options timing;
  profile* profile;  // may be NULL
} run_options;

// `name` is NULL for the default: the only function, or main.
bool find_function(const tc_module* module, const char* name,
                   const tc_function** out);

// `inputs` are the values of --input.
bool upload_inputs(invocation* call, const tc_word_list* inputs);
bool upload_tensor(tc_device* device, const host_tensor* tensor,
                   tc_buffer** out);
// The caller frees the data, after a failure too.
bool download_tensor(const tc_buffer* buffer, host_tensor* out);
// A negative bound stands for the type's default.
tc_tolerance tolerance_for(tc_element_type type, double atol, double rtol);

bool run_function(const loaded_module* loaded, const tc_function* function,
                  const run_options* options);

// Runs each function that has no arguments, or just `only` if that is set.
bool run_checks(const loaded_module* loaded, const tc_function* only);

#endif  // TC_TOOLS_RUN_RUN_H_
