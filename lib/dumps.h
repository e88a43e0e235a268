// What --dump-dir gets: each stage, and each kernel on its own.
#ifndef TC_DUMPS_H_
#define TC_DUMPS_H_

#include "link/link.h"

// These return false after an error, or where the options' `dump` fails.

// Takes `text`. The target is null for what all targets share.
bool dump_text(const tc_compile_options* options, const Target* target,
               const char* name, const char* extension, Text text);
// For a program at the kernels stage: an input that reproduces each kernel.
bool dump_kernel_inputs(const tc_compile_options* options,
                        const Program* program);
// For a lowered program: each kernel's LLVM IR and machine code.
bool dump_kernel_code(const tc_compile_options* options,
                      const Program* program);

#endif  // TC_DUMPS_H_
