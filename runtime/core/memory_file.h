// Files that live in memory, for what the system takes only from a file.
#ifndef TC_RUNTIME_CORE_MEMORY_FILE_H_
#define TC_RUNTIME_CORE_MEMORY_FILE_H_

#include <stddef.h>

#include "tc/status.h"

// The caller closes `*out_descriptor`, which is -1 after a failure.
tc_status tc_memory_file_create(const void* data, size_t size,
                                int* out_descriptor);

// The same, but where TC_CODE_DIR names a folder the file is made and left
// there, so that a profiler can find its symbols.
tc_status tc_code_file_create(const void* data, size_t size,
                              int* out_descriptor);

#endif  // TC_RUNTIME_CORE_MEMORY_FILE_H_
