// Converts between f32 or f64 and the bits of narrower floats, with no branch.
#ifndef TC_IMPORT_SMALL_FLOATS_H_
#define TC_IMPORT_SMALL_FLOATS_H_

#include "ir/builder.h"

// Numbered as arith's RoundingMode.
typedef enum {
  TO_NEAREST_EVEN,
  DOWNWARD,
  UPWARD,
  TOWARD_ZERO,
  TO_NEAREST_AWAY
} Rounding;

// A scalar float that is narrower than f32, other than f16 and bf16.
bool is_small_float(Type type);
bool has_nan(Type type);
double least_normal(Type type);
// The highest or lowest value of a float type: an infinity, where it has those.
double float_limit(Type type, bool highest);

// The f32 that the low bits of the integer `code` stand for in a small float.
Value decode_float(Builder* b, Value code, Type type);
// Rounds `x` once, to a float type of up to 32 bits, and returns the bits as an
// i32. What is too large becomes infinity, or NaN in a type that has none, or
// the largest value in a type that has neither.
Value encode_float(Builder* b, Value x, Type type, Rounding rounding);

#endif  // TC_IMPORT_SMALL_FLOATS_H_
