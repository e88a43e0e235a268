// The files that hold a program's named parameters. The compiler uses this too.
#ifndef TC_RUNTIME_CORE_PARAMETER_FILES_H_
#define TC_RUNTIME_CORE_PARAMETER_FILES_H_

#include "tc/tensor.h"

// Starts zeroed.
typedef struct {
  struct tc_parameter_source* sources;
  size_t count;
  bool has_random;  // which is no file
} tc_parameter_files;

// `specs` are as in tc_prepare_options. Close the files even after a failure.
tc_status tc_parameter_files_open(const char* const* specs, size_t count,
                                  tc_parameter_files* out);
void tc_parameter_files_close(tc_parameter_files* files);

// Finds the mapped bytes of a parameter, which may lie at any alignment. Fails
// with TC_STATUS_NOT_FOUND where no file has it.
tc_status tc_parameter_files_find(const tc_parameter_files* files,
                                  const char* scope, const char* key,
                                  const tc_tensor_type* type, const char** out);

// Refuses a tensor, found in `place`, that cannot stand for the parameter.
tc_status tc_check_parameter_type(const tc_tensor_type* stored,
                                  const tc_tensor_type* wanted,
                                  const char* place);
// Puts a parameter's name before a failure's message. Success passes through.
tc_status tc_blame_parameter(tc_status status, const char* scope,
                             const char* key);

// As tc_drop_pages_around, in whichever file has `bytes`.
void tc_parameter_files_drop(const tc_parameter_files* files, const char* bytes,
                             size_t size);

#endif  // TC_RUNTIME_CORE_PARAMETER_FILES_H_
