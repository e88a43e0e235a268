// For the tools that both compile and run.
#ifndef TC_TOOLS_COMMON_COMPILED_MODULE_H_
#define TC_TOOLS_COMMON_COMPILED_MODULE_H_

#include "common/input_file.h"
#include "tc/compiler.h"
#include "tc/runtime.h"

// Compiles a module in memory, and opens it. What goes wrong goes to the
// options' `messages`.
tc_compile_result tc_compile_and_open(const tc_compile_options* options,
                                      tc_input_file source, const char* name,
                                      tc_module** out);

#endif  // TC_TOOLS_COMMON_COMPILED_MODULE_H_
