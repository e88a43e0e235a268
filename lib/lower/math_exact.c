// The functions whose results are exact, or rounded just once.
#include "lower/math_functions.h"

Value emit_round(Builder* b, Value x) {
  // Adding a whole half would carry the float just below 1/2 up to 1.
  double nearly_half = 0.5 - ldexp(1, -tables_for(x)->fraction_bits - 2);
  Value nudge = with_sign_of(b, like(b, x, nearly_half), x);
  return unary_intrinsic(b, "llvm.trunc", add(b, x, nudge));
}

// The f32 sum of half types is rounded to odd: an inexact one then never looks
// like a tie when it is rounded again.
Value emit_fma(Builder* b, Value x, Value y, Value z) {
  if (bit_width(type_of(x)) >= 32) return fused(b, x, y, z);
  x = convert(b, x, f32_type(b));
  y = convert(b, y, f32_type(b));
  z = convert(b, z, f32_type(b));
  Value sum = fused(b, x, y, z);
  Value lost = exact_sum(b, mul(b, x, y), z).low;
  Value bits = bits_of(b, sum);
  Value signs = binary(b, "arith.xori", bits, bits_of(b, lost));
  Value toward_zero = add(b, bits, bit_op(b, "arith.shrsi", signs, 31));
  Value odd = float_from_bits(b, bit_op(b, "arith.ori", toward_zero, 1));
  return choose(b, compare_to(b, GREATER, magnitude(b, lost), 0), odd, sum);
}

enum { REMAINDER, DIVISOR, DIVISION_STATE };

static Value divisor_fits(Builder* b, const Value* state) {
  return compare(b, GREATER_EQUAL, state[REMAINDER], state[DIVISOR]);
}

// One step of long division. The divisor is scaled up by a power of two until
// the quotient fits the significand, which makes the new remainder exact.
static void divide_once(Builder* b, Value* state) {
  Value x = state[REMAINDER];
  Value exponent_mask = bits_of(b, like(b, x, INFINITY));
  Value binade = binary(b, "arith.andi", bits_of(b, x), exponent_mask);
  Value scaled = times(b, float_parts(b, state[DIVISOR]).significand,
                       ldexp(1, 1 - tables_for(x)->fraction_bits));
  scaled = mul(b, scaled, float_from_bits(b, binade));
  Value larger = compare(b, GREATER, scaled, state[DIVISOR]);
  Value divisor = choose(b, larger, scaled, state[DIVISOR]);
  Value whole = unary_intrinsic(b, "llvm.trunc", quotient(b, x, divisor));
  Value rest = fused(b, negated(b, whole), divisor, x);
  // The division may have rounded up to a whole number.
  Value overshot = compare_to(b, LESS, rest, 0);
  state[REMAINDER] = choose(b, overshot, add(b, rest, divisor), rest);
}

Value emit_remf(Builder* b, Value x, Value y) {
  Value divisor = magnitude(b, y);
  Value defined = compare_to(b, GREATER, divisor, 0);
  defined = both(b, defined, emit_isfinite(b, x));
  Value dividend = magnitude(b, x);
  dividend = choose(b, defined, dividend, like(b, x, NAN));
  LaneLoop loop = {
      DIVISION_STATE, {dividend, divisor}, divisor_fits, divide_once};
  emit_lane_loop(b, &loop);
  return with_sign_of(b, loop.state[REMAINDER], x);
}

// Upstream's arith-expand takes -0 and +0 for equal in these two.
Value emit_maximumf(Builder* b, Value x, Value y) {
  return call_intrinsic(b, "llvm.maximum", type_of(x), VALUES(x, y));
}

Value emit_minimumf(Builder* b, Value x, Value y) {
  return call_intrinsic(b, "llvm.minimum", type_of(x), VALUES(x, y));
}

Value emit_clampf(Builder* b, Value x, Value low, Value high) {
  return emit_maximumf(b, emit_minimumf(b, x, high), low);
}

Value emit_isnan(Builder* b, Value x) { return compare(b, NOT_EQUAL, x, x); }

Value emit_isinf(Builder* b, Value x) {
  return compare_to(b, EQUAL, magnitude(b, x), INFINITY);
}

Value emit_isfinite(Builder* b, Value x) {
  return compare_to(b, LESS, magnitude(b, x), INFINITY);
}

Value emit_isnormal(Builder* b, Value x) {
  bool is_f16 = mlirTypeIsAF16(element_of(type_of(x)));
  if (bit_width(type_of(x)) < 32) x = convert(b, x, f32_type(b));
  double smallest = is_f16 ? 0x1p-14 : smallest_normal(x);
  Value large_enough = compare_to(b, GREATER_EQUAL, magnitude(b, x), smallest);
  return both(b, large_enough, emit_isfinite(b, x));
}

Value emit_absi(Builder* b, Value x) {
  return binary(b, "arith.maxsi", x, sub(b, zero(b, type_of(x)), x));
}

static Value count_zeros(Builder* b, const char* intrinsic, Value x) {
  Value zero_is_poison = zero(b, int_type(b, 1));
  return call_intrinsic(b, intrinsic, type_of(x), VALUES(x, zero_is_poison));
}

Value emit_ctlz(Builder* b, Value x) { return count_zeros(b, "llvm.ctlz", x); }

Value emit_cttz(Builder* b, Value x) { return count_zeros(b, "llvm.cttz", x); }
