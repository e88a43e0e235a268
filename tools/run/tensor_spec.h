// The values of --input, --expect and --output.
#ifndef TC_TOOLS_RUN_TENSOR_SPEC_H_
#define TC_TOOLS_RUN_TENSOR_SPEC_H_

#include "common/output_file.h"
#include "run/host_tensor.h"

// Makes a tensor that matches `declared`. The caller frees its data, after a
// failure too. `seed` is for "random".
bool spec_read(const char* spec, const tc_tensor_type* declared, uint64_t seed,
               host_tensor* tensor, problem_text* problem);

// Whether the spec can take a result of this type.
bool spec_check_output(const char* spec, const tc_tensor_type* type,
                       problem_text* problem);
bool spec_is_standard_output(const char* spec);

// Writes and finishes `file`, which starts zeroed, for the caller to commit or
// discard.
bool spec_write(const char* spec, const host_tensor* tensor,
                tc_output_file* file, problem_text* problem);

#endif  // TC_TOOLS_RUN_TENSOR_SPEC_H_
