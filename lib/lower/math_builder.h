// What the math functions are written in. Unless a comment says otherwise,
// values are scalars or 1-D vectors of f32 or f64, all of one type. Whatever is
// emitted here compiles inline, to the same results, on every target.
#ifndef TC_LOWER_MATH_BUILDER_H_
#define TC_LOWER_MATH_BUILDER_H_

#include <math.h>

#include "ir/builder.h"
#include "lower/math_tables.h"

const MathTables* tables_for(Value x);
// A constant of the type of `x`.
Value like(Builder* b, Value x, double number);
// The number in every lane of `value`; NaN unless that is one constant.
double uniform_constant(Value value);
// An intrinsic whose result has the type of its one operand: "llvm.floor".
Value unary_intrinsic(Builder* b, const char* name, Value x);

Value plus(Builder* b, Value x, double y);
Value times(Builder* b, Value x, double y);
Value negated(Builder* b, Value x);
Value quotient(Builder* b, Value x, Value y);
Value square_root(Builder* b, Value x);
// x * y + sum with one rounding, which mul_add leaves to the back end.
Value fused(Builder* b, Value x, Value y, Value sum);
Value fused_const(Builder* b, Value x, double y, Value sum);
Value polynomial(Builder* b, Coefficients p, Value x);
// x + x^3 P(x^2)
Value odd_polynomial(Builder* b, Coefficients p, Value x);

Value compare_to(Builder* b, Comparison comparison, Value x, double y);
// `number` where the condition holds, and elsewhere `x`.
Value override(Builder* b, Value condition, double number, Value x);
// These keep a NaN.
Value at_most(Builder* b, Value x, double limit);
Value at_least(Builder* b, Value x, double limit);

Value magnitude(Builder* b, Value x);
Value with_sign_of(Builder* b, Value x, Value sign);
// True for -0 too.
Value has_sign_bit(Builder* b, Value x);

// Between floats and integers of the same width.
Value bits_of(Builder* b, Value x);
Value float_from_bits(Builder* b, Value bits);
// An integer op against a constant: "arith.shli".
Value bit_op(Builder* b, const char* name, Value bits, int64_t y);
// Whether any bit of `mask` is set in an integer.
Value has_bits(Builder* b, Value bits, int64_t mask);
// Adding this to a small float rounds it to an integer, which can then be read
// from the low bits of the sum.
double rounding_shift(Value x);
double smallest_normal(Value x);

// x = 2^exponent * significand, with 1/2 <= significand^2 < 2. Both are floats,
// and mean nothing unless x is positive and finite.
typedef struct {
  Value exponent;
  Value significand;
} FloatParts;
FloatParts float_parts(Builder* b, Value x);

// The unevaluated sum of two floats, for twice the precision.
typedef struct {
  Value high;
  Value low;
} Pair;
Pair pair_like(Builder* b, Value x, const double parts[2]);
Pair exact_sum(Builder* b, Value x, Value y);
Pair exact_product(Builder* b, Value x, Value y);
// For sums that do not cancel.
Pair pair_sum(Builder* b, Pair x, Pair y);
Pair pair_product(Builder* b, Pair x, Pair y);

// A loop whose lanes end one by one. Its values may be of any element type.
enum { MAX_LOOP_STATE = 5 };
typedef struct {
  int count;
  // Starts as the first values, and ends as the last.
  Value state[MAX_LOOP_STATE];
  Value (*continues)(Builder* b, const Value* state);
  // Also runs on lanes that have ended, where its results are dropped.
  void (*step)(Builder* b, Value* state);
} LaneLoop;
void emit_lane_loop(Builder* b, LaneLoop* loop);

#endif  // TC_LOWER_MATH_BUILDER_H_
