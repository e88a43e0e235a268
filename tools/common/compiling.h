// What the tools that compile share.
#ifndef TC_TOOLS_COMMON_COMPILING_H_
#define TC_TOOLS_COMMON_COMPILING_H_

#include <stdbool.h>
#include <stddef.h>

// Where the kernel cache is; NULL for none. The caller frees.
char* tc_find_cache_folder(void);
// Leaves `*bytes` as it is unless TC_CACHE_MIB is set. False if that is
// malformed.
bool tc_find_cache_limit(size_t* bytes);
// The same, but it complains, and returns an exit code.
int tc_read_cache_limit(const char* tool, size_t* bytes);

// A sink for the compiler's messages, whose data is the tool's name.
bool tc_print_message(void* tool, const void* bytes, size_t size);

// The file that a value of --params names.
const char* tc_parameter_path(const char* flag_value);
// Whether both paths lead to one regular file.
bool tc_is_same_file(const char* first, const char* second);

#endif  // TC_TOOLS_COMMON_COMPILING_H_
