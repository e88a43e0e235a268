// The last stage: programs that tc-lower has finished become files.
#ifndef TC_LINK_LINK_H_
#define TC_LINK_LINK_H_

#include "core/parameter_files.h"
#include "target/target.h"
#include "tc/compiler.h"

typedef struct {
  Op module;
  Target target;
} Program;

// These return false after an error, or where the sink fails.

// One target's kernels as LLVM IR, assembly or a binary.
bool link_kernels(const Program* program, tc_stage stage, Text* out);
// A .tcm of the same program for each of several targets.
bool link_module(const Program* programs, int count,
                 const tc_parameter_files* parameters,
                 const tc_compile_options* options, tc_sink sink);

#endif  // TC_LINK_LINK_H_
