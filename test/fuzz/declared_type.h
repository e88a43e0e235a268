#ifndef TC_TEST_FUZZ_DECLARED_TYPE_H_
#define TC_TEST_FUZZ_DECLARED_TYPE_H_

#include "tc/tensor.h"

// The input's first bytes choose the argument that the rest is read for: its
// element type, its rank, and one extent for every axis, with 0 for `?`.
enum { DECLARATION_BYTES = 3 };

static inline tc_tensor_type declared_type(const uint8_t* data) {
  tc_tensor_type type = {
      .element_type = tc_element_type_info((tc_element_type)data[0])
                          ? (tc_element_type)data[0]
                          : TC_F32,
      .rank = data[1] % (TC_MAX_RANK + 1)};
  for (int i = 0; i < type.rank; i++) type.dims[i] = (data[2] % 4) - 1;
  return type;
}

#endif  // TC_TEST_FUZZ_DECLARED_TYPE_H_
