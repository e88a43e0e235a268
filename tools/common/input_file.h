#ifndef TC_TOOLS_COMMON_INPUT_FILE_H_
#define TC_TOOLS_COMMON_INPUT_FILE_H_

#include <stdbool.h>
#include <stddef.h>

// Reads all of a file or pipe; `-` is standard input. A NUL follows the bytes,
// which the caller frees. Failure sets errno, and leaves nothing to free.
bool tc_read_file(const char* path, char** bytes, size_t* size);

#endif  // TC_TOOLS_COMMON_INPUT_FILE_H_
