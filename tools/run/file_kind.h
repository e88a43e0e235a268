// Files that people give in place of a tensor's.
#ifndef TC_TOOLS_RUN_FILE_KIND_H_
#define TC_TOOLS_RUN_FILE_KIND_H_

#include <stddef.h>

#define NPY_MAGIC "\x93NUMPY"

// What a file that starts with these bytes is, and the way out; or NULL.
const char* recognize_file(const void* start, size_t size);

#endif  // TC_TOOLS_RUN_FILE_KIND_H_
