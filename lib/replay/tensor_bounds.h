// Copies a kernel's ops, together with tensors that bound their errors.
#ifndef TC_REPLAY_TENSOR_BOUNDS_H_
#define TC_REPLAY_TENSOR_BOUNDS_H_

#include "replay/scalar_bounds.h"

// Without the encoding that names a kernel's extents.
Type plain_type(Type type);
// As clone_op, but the copy has plain types, and its results have errors.
void clone_with_bounds(Builder* b, Bounds* bounds, Op op, PointerMap* copies);
// Gives each element an error of `roundings` roundings of the largest.
void blur(Builder* b, Bounds* bounds, Value tensor, double roundings);

#endif  // TC_REPLAY_TENSOR_BOUNDS_H_
