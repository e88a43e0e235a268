// Types and values as they are written on the command line.
#ifndef TC_TOOLS_RUN_LITERAL_H_
#define TC_TOOLS_RUN_LITERAL_H_

#include "run/host_tensor.h"

// "2x3xf32" or "f32". Returns false for anything else.
bool literal_parse_type(const char* text, size_t length, tc_tensor_type* out);

int64_t literal_count_values(const char* text);

// One value for each element, one for all of them, or none for zeros. Commas,
// blanks, brackets and parentheses all separate values.
bool literal_parse_values(const char* text, host_tensor* tensor,
                          problem_text* problem);

#endif  // TC_TOOLS_RUN_LITERAL_H_
