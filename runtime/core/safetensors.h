// A mapped .safetensors file: an 8-byte length, a JSON table, then the data.
#ifndef TC_RUNTIME_CORE_SAFETENSORS_H_
#define TC_RUNTIME_CORE_SAFETENSORS_H_

#include "core/mapped_file.h"
#include "tc/tensor.h"

typedef struct {
  const char* name;
  const char* dtype;
  // Its element is TC_NO_ELEMENT_TYPE where no buffer has the dtype or rank.
  tc_tensor_type type;
  uint64_t begin, end;  // within `data`
} tc_stored_tensor;

// Starts zeroed.
typedef struct {
  tc_mapped_file file;
  const char* data;
  tc_stored_tensor* tensors;
  size_t count;
  char* strings;
} tc_safetensors;

// Checks the whole table, and reads none of the data. Close it even after a
// failure.
tc_status tc_safetensors_open(const char* path, tc_safetensors* out);
// The same, given the bytes in `file->file`.
tc_status tc_safetensors_parse(tc_safetensors* file);
void tc_safetensors_close(tc_safetensors* file);
// NULL where there is none.
const tc_stored_tensor* tc_safetensors_find(const tc_safetensors* file,
                                            const char* name);

#endif  // TC_RUNTIME_CORE_SAFETENSORS_H_
