// NumPy's .npy files.
#ifndef TC_TOOLS_RUN_NPY_H_
#define TC_TOOLS_RUN_NPY_H_

#include "run/host_tensor.h"

// Whether NumPy has a dtype for it.
bool npy_has_type(tc_element_type type);

// Takes versions 1 to 3, either byte order, and C or Fortran order. Creates
// the tensor, whose declared type the file must match. One whose dtype is
// a byte of no named type does so only if the user has stated the type.
bool npy_read(FILE* stream, bool is_type_stated, host_tensor* tensor,
              problem_text* problem);

// The tensor's bytes go right after it.
void npy_write_header(FILE* stream, const tc_tensor_type* type);

#endif  // TC_TOOLS_RUN_NPY_H_
