// The CUDA Toolkit's assembler and disassembler.
#ifndef TC_LINK_CUDA_TOOLS_H_
#define TC_LINK_CUDA_TOOLS_H_

#include "link/binary.h"

// The caller frees. Null where it is not installed.
char* find_cuda_tool(const char* name);

// These return false after an error.

// Says what to install if the target's assembler is missing.
bool check_assembler(const Target* target, MlirLocation loc);
// Makes the binary's code from its PTX.
bool assemble_ptx(const Unit* unit, Binary* binary);
// Appends nothing for another target than CUDA, or without the tools.
bool append_sass(const Unit* unit, const Text* ptx, Text* out);

#endif  // TC_LINK_CUDA_TOOLS_H_
