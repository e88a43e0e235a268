// The program, compiled with some configs and ready to be called and timed.
#ifndef TC_TOOLS_TUNE_CONTENDER_H_
#define TC_TOOLS_TUNE_CONTENDER_H_

#include "common/input_file.h"
#include "run/run.h"
#include "tc/compiler.h"
#include "tune/config.h"

// What all contenders have in common. The tool sets the first part.
typedef struct {
  tc_input_file source;
  const char* source_name;
  tc_compile_options compile;
  tc_word_list inputs, parameters;
  const char* device_name;
  const char* function_name;
  tc_device_options device_options;
  double atol, rtol;  // negative for the default

  // The first contender, which has the cost model's configs, sets these.
  tc_device* device;
  char target[MAX_WORD];
  bool is_gpu, is_simulated;
  bool has_bad_options;  // such as an unknown target
  size_t argument_count, output_count;
  host_tensor* tensors;  // the arguments, then the outputs that they give
} workload;

void workload_free(workload* work);

// Starts zeroed, and must not move.
typedef struct {
  loaded_module loaded;
  invocation call;
  double* kernel_ms;  // in the last call, for each of the module's kernels
  size_t kernel_count;
} contender;

// These return false where they fail, and the contender is freed either way.

// Compiles with no spec, and makes one call. It prints what goes wrong.
bool contender_start_first(contender* first, workload* work);
// `spec` may be NULL.
bool contender_compile(contender* other, const workload* work, const char* spec,
                       problem_text* problem);
// Makes one call, which must give what the first contender's did.
bool contender_check(contender* other, const workload* work,
                     problem_text* problem);
bool contender_call(contender* any, problem_text* problem);
void contender_free(contender* any);

// Kernels that differ but have one label get numbers after it, and one pin. So
// they are tuned together. The caller frees the label.
char* kernel_label(const contender* any, size_t kernel);
// In the last call.
double label_ms(const contender* any, const char* label);
// The settings that all kernels of this label have; with `only_first`, those of
// the first.
config label_config(const contender* any, const char* label, bool only_first);

#endif  // TC_TOOLS_TUNE_CONTENDER_H_
