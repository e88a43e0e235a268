// Running error analysis: beside each scalar op, builds an f64 that bounds how
// far its result may be from the exact one. A null error stands for 0, and an
// infinite or NaN one says that nothing is known.
#ifndef TC_REPLAY_SCALAR_BOUNDS_H_
#define TC_REPLAY_SCALAR_BOUNDS_H_

#include "ir/builder.h"

typedef struct {
  PointerMap errors;  // by value; that of a tensor is a tensor
  // Where the target may round more coarsely than the ops say: the relative
  // error of a product in a sum, and the type of an exp. Zero otherwise.
  double product_error;
  Type exp_type;
} Bounds;

static inline Type bound_type(const Builder* b) {
  return mlirF64TypeGet(b->context);
}
Value error_of(const Bounds* bounds, Value value);
void set_error(Bounds* bounds, Value value, Value error);

// Whether the op, or one within it, rounds a float.
bool rounds(Op op);
// |x|, in f64.
Value wide_magnitude(Builder* b, Value x);
// What `count` roundings to `type` may change a value of this magnitude by.
Value rounding_error(Builder* b, Type type, Value size, double count);
// For a float that ops with regions have made, which are not analysed.
Value unanalysed_error(Builder* b, Value x);

// Of a generic's body.
typedef struct {
  Value terms;    // how many a reduction has, in f64; null for no reduction
  int first_sum;  // the first argument that is one of the `outs`
} Summation;

// For an op of a generic's body, whose operands' errors have been set.
void bound_scalar_op(Builder* b, Bounds* bounds, Op op, Summation summation);

#endif  // TC_REPLAY_SCALAR_BOUNDS_H_
