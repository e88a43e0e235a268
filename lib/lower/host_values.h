// What a host function knows of the program's values: each scalar, and each
// tensor's extents. Extents are i64.
#ifndef TC_LOWER_HOST_VALUES_H_
#define TC_LOWER_HOST_VALUES_H_

#include "lower/host_calls.h"

// Starts zeroed, but for `f`.
typedef struct {
  HostFunction* f;
  PointerMap scalars;
  PointerMap first_extent;  // by tensor: where its dynamic ones start below
  ValueArray extents;
} HostValues;

void free_host_values(HostValues* values);

int dynamic_extent_count(Type type);
// Whether it is arithmetic that the host can do as it stands.
bool is_host_arithmetic(Op op);
// Whether a scalar of this type can pass to or from the device.
bool fits_word(Type scalar);

// A scalar's bits at the low end of an i64. Integers but i1 keep their sign.
Value scalar_word(HostValues* values, Value scalar);

// `extents` has one for each that the tensor's type leaves dynamic.
void define_dynamic_extents(HostValues* values, Value tensor,
                            const Value* extents);
void append_dynamic_extents(HostValues* values, Value tensor, ValueArray* out);
// Takes the extents from a tc_host_tensor, and returns its address.
Value define_from_record(HostValues* values, Value tensor, Value record);
// For the result of a view, a tc.opaque or a tensor.empty.
void define_extents_of(HostValues* values, Op op);

HostTensor host_tensor(HostValues* values, Value tensor, Value address);
// The call fails here if the size is negative or overflows.
Value bytes_of(HostValues* values, Value tensor);

void compile_dim(HostValues* values, Op dim);
// `address` is that of the tensor that it reads.
void compile_extract(HostValues* values, Op extract, Value address);
void compile_require(HostValues* values, Op require);

#endif  // TC_LOWER_HOST_VALUES_H_
