// The functions of C's libm, with its special cases, on the values that
// math_builder.h describes. docs/numerics.md has their error bounds.
#ifndef TC_LOWER_MATH_FUNCTIONS_H_
#define TC_LOWER_MATH_FUNCTIONS_H_

#include "lower/math_builder.h"

// math_exp.c
Value emit_exp(Builder* b, Value x);
// The same results, sooner, for x <= 0 or NaN.
Value emit_decay(Builder* b, Value x);
// The low part is ignored where the high part overflows or underflows.
Value emit_exp_of_pair(Builder* b, Pair x);
Value emit_exp2(Builder* b, Value x);
Value emit_expm1(Builder* b, Value x);
Value emit_sinh(Builder* b, Value x);
Value emit_cosh(Builder* b, Value x);
Value emit_tanh(Builder* b, Value x);
Value emit_erf(Builder* b, Value x);
Value emit_erfc(Builder* b, Value x);
// On f32, with one of the tails of gelu_tables.
Value emit_gelu(Builder* b, Value x, Coefficients tail);

// math_gelu.c: puts emit_gelu in the place of each GELU that is spelled out.
void replace_gelus(Op root);

// math_log.c
Value emit_log(Builder* b, Value x);
// With about ten more bits than the type has. The low part means nothing where
// the high part is not finite.
Pair emit_precise_log(Builder* b, Value x);
Value emit_log2(Builder* b, Value x);
Value emit_log10(Builder* b, Value x);
Value emit_log1p(Builder* b, Value x);
Value emit_asinh(Builder* b, Value x);
Value emit_acosh(Builder* b, Value x);
Value emit_atanh(Builder* b, Value x);

// math_power.c
Value emit_powf(Builder* b, Value x, Value y);
// `n` is a signed integer of any width.
Value emit_fpowi(Builder* b, Value x, Value n);
// On signed integers, wrapping around.
Value emit_ipowi(Builder* b, Value x, Value n);
Value emit_cbrt(Builder* b, Value x);
Value emit_rsqrt(Builder* b, Value x);

// math_trig.c
typedef struct {
  Value sin;
  Value cos;
} SinCos;
SinCos emit_sincos(Builder* b, Value x);
Value emit_sin(Builder* b, Value x);
Value emit_cos(Builder* b, Value x);
Value emit_tan(Builder* b, Value x);
Value emit_asin(Builder* b, Value x);
Value emit_acos(Builder* b, Value x);
Value emit_atan(Builder* b, Value x);
Value emit_atan2(Builder* b, Value y, Value x);

// math_exact.c
Value emit_round(Builder* b, Value x);
Value emit_remf(Builder* b, Value x, Value y);
Value emit_maximumf(Builder* b, Value x, Value y);
Value emit_minimumf(Builder* b, Value x, Value y);
Value emit_clampf(Builder* b, Value x, Value low, Value high);
Value emit_isnan(Builder* b, Value x);
Value emit_isinf(Builder* b, Value x);
Value emit_isfinite(Builder* b, Value x);
// On floats of any width.
Value emit_isnormal(Builder* b, Value x);
// The result for a half type is an f32, to be rounded to that type.
Value emit_fma(Builder* b, Value x, Value y, Value z);
// On integers of any width.
Value emit_absi(Builder* b, Value x);
Value emit_ctlz(Builder* b, Value x);
Value emit_cttz(Builder* b, Value x);

#endif  // TC_LOWER_MATH_FUNCTIONS_H_
