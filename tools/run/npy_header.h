// What comes before the data in a .npy file.
#ifndef TC_TOOLS_RUN_NPY_HEADER_H_
#define TC_TOOLS_RUN_NPY_HEADER_H_

#include "run/host_tensor.h"

typedef struct {
  char dtype[32];  // "<f4"
  bool is_fortran_order;
  int rank;  // may be more than `dims` holds
  int64_t dims[TC_MAX_RANK];
} npy_header;

// Takes versions 1 to 3, and leaves the stream at the data.
bool npy_header_read(FILE* stream, npy_header* header, problem_text* problem);
void npy_header_write(FILE* stream, const npy_header* header);

#endif  // TC_TOOLS_RUN_NPY_HEADER_H_
