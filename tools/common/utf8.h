#ifndef TC_TOOLS_COMMON_UTF8_H_
#define TC_TOOLS_COMMON_UTF8_H_

#include <stdio.h>

// For formats that must be UTF-8, which a path or a name need not be. Prints
// the character at `text`, or U+FFFD for a byte that starts none, and returns
// what follows.
const char* tc_print_character(FILE* stream, const char* text);

#endif  // TC_TOOLS_COMMON_UTF8_H_
