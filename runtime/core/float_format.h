// The floating-point element types' encodings. tc/tensor.h has the other half.
#ifndef TC_RUNTIME_CORE_FLOAT_FORMAT_H_
#define TC_RUNTIME_CORE_FLOAT_FORMAT_H_

#include "tc/tensor.h"

double tc_float_decode(tc_element_type type, uint64_t bits);

#endif  // TC_RUNTIME_CORE_FLOAT_FORMAT_H_
