// Powers and roots.
#include "lower/math_functions.h"

// Multiplying out a higher power would be less accurate than exp and log.
enum { MAX_MULTIPLIED_POWER = 4 };

// Null unless the power is a small, positive, whole constant.
static Value multiplied_out(Builder* b, Value x, Value power) {
  double n = uniform_constant(power);
  if (n != floor(n) || n < 1 || n > MAX_MULTIPLIED_POWER) return (Value){0};
  Value product = x;
  for (int i = 1; i < (int)n; i++) product = mul(b, product, x);
  return product;
}

// |x|^y, with the sign of x where `odd` holds.
static Value signed_power(Builder* b, Value x, Pair y, Value odd) {
  Value a = magnitude(b, x);
  Value power = emit_exp_of_pair(b, pair_product(b, y, emit_precise_log(b, a)));
  // These two hold even where the other operand is infinite or NaN.
  power = override(b, compare_to(b, EQUAL, a, 1), 1, power);
  power = override(b, compare_to(b, EQUAL, y.high, 0), 1, power);
  return choose(b, odd, with_sign_of(b, power, x), power);
}

static Value compare_with_whole(Builder* b, Comparison comparison, Value x) {
  return compare(b, comparison, x, unary_intrinsic(b, "llvm.trunc", x));
}

Value emit_powf(Builder* b, Value x, Value y) {
  Value product = multiplied_out(b, x, y);
  if (product.ptr) return product;
  Value whole = compare_with_whole(b, EQUAL, y);
  Value odd =
      both(b, whole, compare_with_whole(b, NOT_EQUAL, times(b, y, 0.5)));
  Value power = signed_power(b, x, (Pair){y, like(b, y, 0)}, odd);
  Value negative = compare_to(b, LESS, x, 0);
  negative = both(b, negative, compare_to(b, GREATER, x, -INFINITY));
  return choose(b, whole, power, override(b, negative, NAN, power));
}

Value emit_fpowi(Builder* b, Value x, Value n) {
  Value product = multiplied_out(b, x, n);
  if (product.ptr) return product;
  if (bit_width(type_of(n)) < 32) n = convert(b, n, int_type(b, 32));
  // Converted in two parts, n is exact until every power is out of range.
  Type element = element_of(type_of(x));
  int spare_bits = bit_width(element) - tables_for(x)->fraction_bits - 1;
  Value low = bit_op(b, "arith.andi", n, (1 << spare_bits) - 1);
  Value high = cast(b, "arith.sitofp", sub(b, n, low), element);
  Pair y = exact_sum(b, high, cast(b, "arith.sitofp", low, element));
  return signed_power(b, x, y, has_bits(b, n, 1));
}

enum { PRODUCT, SQUARE, POWER_LEFT, SQUARING_STATE };

static Value has_power_left(Builder* b, const Value* state) {
  return compare_const(b, NOT_EQUAL, state[POWER_LEFT], 0);
}

static void square_and_multiply(Builder* b, Value* state) {
  Value product = mul(b, state[PRODUCT], state[SQUARE]);
  Value odd = has_bits(b, state[POWER_LEFT], 1);
  state[PRODUCT] = choose(b, odd, product, state[PRODUCT]);
  state[SQUARE] = mul(b, state[SQUARE], state[SQUARE]);
  state[POWER_LEFT] = bit_op(b, "arith.shrui", state[POWER_LEFT], 1);
}

Value emit_ipowi(Builder* b, Value x, Value n) {
  Type type = type_of(x);
  // Shifting an i1 by one is undefined.
  if (bit_width(type) == 1) {
    return choose(b, n, x, int_constant(b, type, 1));
  }
  Value product = multiplied_out(b, x, n);
  if (product.ptr) return product;
  // A negative power truncates to 0, but of 1 and -1 only its parity counts.
  Value negative = compare_const(b, LESS, n, 0);
  Value power = choose(b, negative, bit_op(b, "arith.andi", n, 1), n);
  LaneLoop loop = {SQUARING_STATE,
                   {int_constant(b, type, 1), x, power},
                   has_power_left,
                   square_and_multiply};
  emit_lane_loop(b, &loop);
  Value vanishes = compare_const(b, NOT_EQUAL, emit_absi(b, x), 1);
  vanishes = both(b, negative, vanishes);
  return choose(b, vanishes, zero(b, type), loop.state[PRODUCT]);
}

Value emit_cbrt(Builder* b, Value x) {
  Value a = magnitude(b, x);
  Value guess = emit_exp(b, times(b, emit_log(b, a), 1.0 / 3));
  // One step of Newton's, in a form that neither overflows nor underflows.
  Value residual = fused(b, negated(b, guess), guess, quotient(b, a, guess));
  Value root = add(b, guess, quotient(b, residual, times(b, guess, 3)));
  // The step turns 0 and infinity, their own roots, into NaN.
  return choose(b, emit_isnan(b, root), x, with_sign_of(b, root, x));
}

Value emit_rsqrt(Builder* b, Value x) {
  return quotient(b, like(b, x, 1), square_root(b, x));
}
