// What the tools that load modules share.
#ifndef TC_TOOLS_COMMON_MODULE_FILE_H_
#define TC_TOOLS_COMMON_MODULE_FILE_H_

#include <stdbool.h>
#include <stdio.h>

#include "tc/runtime.h"

// Takes a status. Prints it as the tool's error and returns false if it is a
// failure.
bool tc_succeeded(const char* tool, tc_status status);

// `path` may also be a pipe, or `-`. Prints the error and returns NULL on
// failure.
tc_module* tc_load_module(const char* tool, const char* path);

// Prints a module's text with control characters as MLIR spells them, so that a
// line stays a line.
void tc_print_text(FILE* stream, const char* text);

#endif  // TC_TOOLS_COMMON_MODULE_FILE_H_
