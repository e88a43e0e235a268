#ifndef TC_TOOLS_COMMON_INPUT_FILE_H_
#define TC_TOOLS_COMMON_INPUT_FILE_H_

#include <stdbool.h>
#include <stddef.h>

// Given a stream's first bytes, how many to read of it at most. It may be
// endless.
typedef size_t tc_size_limit(const char* start, size_t size);

// Reads a file or pipe; `-` is standard input. A NUL follows the bytes, which
// the caller frees. Failure sets errno, and leaves nothing to free.
bool tc_read_stream(const char* path, tc_size_limit* limit, char** bytes,
                    size_t* size);

// The same, for all of one that holds MLIR.
bool tc_read_file(const char* path, char** bytes, size_t* size);
// Reports why that failed, and returns the exit code.
int tc_cannot_read(const char* tool, const char* path);

// As tc_read_file, but a regular file is mapped and not copied. The bytes start
// a page, since MLIR refuses bytecode that is less aligned than its resources.
typedef struct {
  char* bytes;
  size_t size;
} tc_input_file;
bool tc_input_file_open(tc_input_file* file, const char* path);
void tc_input_file_close(tc_input_file* file);

#endif  // TC_TOOLS_COMMON_INPUT_FILE_H_
