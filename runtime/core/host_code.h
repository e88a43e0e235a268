// Loads a module's shared object from memory.
#ifndef TC_RUNTIME_CORE_HOST_CODE_H_
#define TC_RUNTIME_CORE_HOST_CODE_H_

#include <stddef.h>

#include "tc/status.h"

typedef struct {
  void* library;   // NULL when nothing is loaded
  int descriptor;  // held so that the library's name stays its own
} tc_host_code;

tc_status tc_host_code_load(tc_host_code* code, const void* image, size_t size);
void tc_host_code_unload(tc_host_code* code);

// `out` points to a pointer of the symbol's type.
tc_status tc_host_code_find(const tc_host_code* code, const char* symbol,
                            void* out);

#endif  // TC_RUNTIME_CORE_HOST_CODE_H_
