#ifndef TC_TOOLS_COMMON_INPUT_FILE_H_
#define TC_TOOLS_COMMON_INPUT_FILE_H_

#include <stdbool.h>
#include <stddef.h>

// Reads all of a file or pipe; `-` is standard input. A NUL follows the bytes,
// which the caller frees. Failure sets errno, and leaves nothing to free.
bool tc_read_file(const char* path, char** bytes, size_t* size);

// The same, but a regular file is mapped and not copied. The bytes start a
// page, since MLIR refuses bytecode that is less aligned than its resources.
typedef struct {
  char* bytes;
  size_t size;
} tc_input_file;
bool tc_input_file_open(tc_input_file* file, const char* path);
void tc_input_file_close(tc_input_file* file);

#endif  // TC_TOOLS_COMMON_INPUT_FILE_H_
