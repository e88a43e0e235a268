// Tensor types, and tensors' elements in host memory.
#ifndef TC_TENSOR_H_
#define TC_TENSOR_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tc/element_type.h"
#include "tc/status.h"

#ifdef __cplusplus
extern "C" {
#endif

// Dense and row-major.
typedef struct {
  tc_element_type element_type;
  int32_t rank;
  int64_t dims[TC_MAX_RANK];
} tc_tensor_type;

// Text returned by value, so that it can go straight into a message.
typedef struct {
  char text[256];
} tc_short_text;

typedef enum {
  TC_NUMBER_BOOL = 1,
  TC_NUMBER_SIGNED = 2,
  TC_NUMBER_UNSIGNED = 3,
  TC_NUMBER_FLOAT = 4,
  TC_NUMBER_COMPLEX = 5
} tc_number_kind;

typedef struct {
  const char* name;
  int32_t bits;
  tc_number_kind kind;
  // An element is stored as one or, if complex, two scalars of this type.
  tc_element_type scalar_type;
  int32_t scalar_count;
} tc_element_info;

// NULL for a number that names no type.
TC_API const tc_element_info* tc_element_type_info(tc_element_type type);

// The size of a tensor in memory; -1 if the type is malformed, dynamic or too
// large. What deals in elements, below, takes only types that have a size.
TC_API int64_t tc_tensor_type_bytes(const tc_tensor_type* type);
TC_API int64_t tc_tensor_type_elements(const tc_tensor_type* type);
TC_API bool tc_tensor_type_equal(const tc_tensor_type* a,
                                 const tc_tensor_type* b);
// Whether `type` is `declared`, with any extent for each TC_DYNAMIC there.
TC_API bool tc_tensor_type_matches(const tc_tensor_type* declared,
                                   const tc_tensor_type* type);
// "4x6xf16", "?x6xf16", or "f16" for rank 0.
TC_API tc_short_text tc_tensor_type_text(const tc_tensor_type* type);

// Element `index` of an array, with enough digits to tell it from any other.
TC_API tc_short_text tc_element_text(tc_element_type type, const void* data,
                                     int64_t index);

// Where element `index` is: "1, 0, 5".
TC_API tc_short_text tc_element_position_text(const tc_tensor_type* type,
                                              int64_t index);

// The values of `count` scalars from scalar `first` on, of which a complex
// element has two. An integer past 2^53 is rounded.
TC_API void tc_scalars_decode(tc_element_type type, const void* data,
                              int64_t first, int64_t count, double* out);

// Stores the low bits of `bits` as an element that is not complex.
TC_API void tc_element_store(tc_element_type type, void* data, int64_t index,
                             uint64_t bits);

// Rounds to a floating-point type, ties to even. Returns false for a value
// beyond the type's range, and for an infinity or NaN that it lacks.
TC_API bool tc_float_encode(tc_element_type type, double value,
                            uint64_t* out_bits);

// Fills an array: floats in [-1, 1], integers of up to 8 bits over their range,
// wider ones from 0 to 15. A seed gives the same values on every machine.
TC_API void tc_tensor_randomize(const tc_tensor_type* type, void* data,
                                uint64_t seed);

// Two scalars match if they are equal, or both NaN, or `want` is finite and
// |got - want| <= atol + rtol * |want|.
typedef struct {
  double atol;
  double rtol;
} tc_tolerance;

// Fails with TC_STATUS_CHECK_FAILED, naming the first element that differs.
// With no tolerance the bits must be equal.
TC_API tc_status tc_tensor_compare(const tc_tensor_type* type, const void* got,
                                   const void* want,
                                   const tc_tolerance* tolerance);

#ifdef __cplusplus
}
#endif

#endif  // TC_TENSOR_H_
