// The exponential, and the functions that are made from it.
#include "lower/math_functions.h"

// e^x = 2^n * e^rest, with |rest| <= ln(2)/2.
typedef struct {
  Value n;
  Value biased;      // an integer whose low bits are n + bias
  Value rough_rest;  // exactly x - n * ln2[0]
  Value rest;
} Reduced;

static Reduced reduce(Builder* b, Value x, int bias) {
  const MathTables* tables = tables_for(x);
  double shift = rounding_shift(x) + bias;
  Value shifted = fused_const(b, x, tables->log2_e[0], like(b, x, shift));
  Value n = plus(b, shifted, -shift);
  Value rough = fused_const(b, n, -tables->ln2[0], x);
  return (Reduced){n, bits_of(b, shifted), rough,
                   fused_const(b, n, -tables->ln2[1], rough)};
}

static Value power_of_two(Builder* b, Value biased) {
  int width = tables_for(biased)->fraction_bits;
  return float_from_bits(b, bit_op(b, "arith.shli", biased, width));
}

// x * 2^n, given n with twice the type's bias. Scaling in two halves overflows
// and underflows as the true result does.
static Value scale(Builder* b, Value x, Value biased) {
  Value half = bit_op(b, "arith.shrui", biased, 1);
  Value partial = mul(b, x, power_of_two(b, half));
  return mul(b, partial, power_of_two(b, sub(b, biased, half)));
}

// 2^outer P(2^inner x), with no more ops than P(x).
static Value scaled_polynomial(Builder* b, Coefficients p, Value x, int outer,
                               int inner) {
  Value sum = {0};
  for (int i = p.count - 1; i >= 0; i--) {
    Value term = like(b, x, ldexp(p.items[i], outer + i * inner));
    sum = sum.ptr ? fused(b, sum, x, term) : term;
  }
  return sum;
}

static Value scaled_exp(Builder* b, Value rest, Value biased) {
  Value one = like(b, rest, 1);
  Value tail = polynomial(b, tables_for(rest)->exp, rest);
  return scale(b, fused(b, fused(b, tail, rest, one), rest, one), biased);
}

// Keeps n where `scale` can take it. At the low end its factors are
// zero, which spares e^-inf the slow path that CPUs have for underflow.
static Value clamp_exponent(Builder* b, Value x, double unit) {
  int bias = tables_for(x)->bias;
  return at_most(b, at_least(b, x, -2 * bias * unit), (bias + 3) * unit);
}

static Reduced reduce_any(Builder* b, Value x) {
  const MathTables* tables = tables_for(x);
  return reduce(b, clamp_exponent(b, x, tables->ln2[0]), 2 * tables->bias);
}

Value emit_exp(Builder* b, Value x) {
  Reduced reduced = reduce_any(b, x);
  return scaled_exp(b, reduced.rest, reduced.biased);
}

// One scaling is enough where nothing overflows. The polynomial is made
// smaller, and the power of two larger, so that this is normal for subnormal
// results too.
Value emit_decay(Builder* b, Value x) {
  enum { HEADROOM = 64 };
  const MathTables* tables = tables_for(x);
  int bias = tables->bias + HEADROOM;
  Reduced r = reduce(b, at_least(b, x, -bias * tables->ln2[0]), bias);
  Value unit = like(b, x, ldexp(1, -HEADROOM));
  Value sum = scaled_polynomial(b, tables->exp, r.rest, -HEADROOM, 0);
  sum = fused(b, fused(b, sum, r.rest, unit), r.rest, unit);
  return mul(b, sum, power_of_two(b, r.biased));
}

// Rounds only at the end, so that a result that the type can hold is exact.
Value emit_exp_of_pair(Builder* b, Pair x) {
  const MathTables* tables = tables_for(x.high);
  Reduced reduced = reduce_any(b, x.high);
  Value in_range = compare_to(b, LESS, magnitude(b, x.high), tables->bias);
  Value low = choose(b, in_range, x.low, like(b, x.low, 0));
  low = fused_const(b, reduced.n, -tables->ln2[1], low);
  Pair r = exact_sum(b, reduced.rough_rest, low);
  Pair head = exact_sum(b, like(b, low, 1), r.high);
  Value tail = polynomial(b, tables->exp, r.high);
  tail = fused(b, mul(b, r.high, r.high), tail,
               fused(b, r.low, head.high, head.low));
  return scale(b, add(b, head.high, tail), reduced.biased);
}

Value emit_exp2(Builder* b, Value x) {
  const MathTables* tables = tables_for(x);
  double shift = rounding_shift(x) + 2 * tables->bias;
  Value clamped = clamp_exponent(b, x, 1);
  Value shifted = plus(b, clamped, shift);
  Value fraction = sub(b, clamped, plus(b, shifted, -shift));
  return scaled_exp(b, times(b, fraction, tables->ln2[0]), bits_of(b, shifted));
}

// 2^power * (e^x - 1), where 2^(n + power) is a normal float.
static Value scaled_expm1(Builder* b, Value r, Value biased, int power) {
  Value tail = polynomial(b, tables_for(r)->expm1, r);
  Value unscaled = fused(b, mul(b, r, r), tail, r);
  Value factor = power_of_two(b, biased);
  return fused(b, unscaled, factor, plus(b, factor, -ldexp(1, power)));
}

// For a function that flattens out as |x| grows, and so hides what the low part
// of ln(2) would add.
static Value rough_expm1(Builder* b, Value x) {
  Reduced reduced = reduce(b, x, tables_for(x)->bias);
  return scaled_expm1(b, reduced.rough_rest, reduced.biased, 0);
}

// Beyond this, e^-x vanishes beside 1.
static double saturation(Value x) {
  const MathTables* tables = tables_for(x);
  return (tables->fraction_bits + 4) * tables->ln2[0];
}

Value emit_expm1(Builder* b, Value x) {
  const MathTables* tables = tables_for(x);
  double overflows = (tables->bias + 1.25) * tables->ln2[0];
  Value clamped = at_most(b, at_least(b, x, -saturation(x)), overflows);
  // Halved, since 2^n overflows before the result does.
  Reduced reduced = reduce(b, clamped, tables->bias - 1);
  Value y = times(b, scaled_expm1(b, reduced.rest, reduced.biased, -1), 2);
  Value tiny = compare_to(b, LESS, magnitude(b, x), 2 * smallest_normal(x));
  return choose(b, tiny, x, y);
}

// (e^x + sign * e^-x) / 2 for x >= 0, which is finite for longer than e^x.
static Value mean_of_exponentials(Builder* b, Value x, int sign) {
  Reduced reduced = reduce_any(b, x);
  Value half = scaled_exp(b, reduced.rest, add_const(b, reduced.biased, -1));
  return add(b, half, quotient(b, like(b, x, sign * 0.25), half));
}

Value emit_sinh(Builder* b, Value x) {
  Value a = magnitude(b, x);
  Value small = odd_polynomial(b, tables_for(x)->sinh, a);
  Value large = mean_of_exponentials(b, a, -1);
  return with_sign_of(b, choose(b, compare_to(b, LESS, a, 1), small, large), x);
}

Value emit_cosh(Builder* b, Value x) {
  return mean_of_exponentials(b, magnitude(b, x), 1);
}

// e / (e + 1), for e = (e^2a - 1) / 2. The doubling of a is left to the
// constants, which take it exactly.
Value emit_tanh(Builder* b, Value x) {
  const MathTables* tables = tables_for(x);
  Value a = at_most(b, magnitude(b, x), saturation(x) / 2);
  double shift = rounding_shift(x) + tables->bias;
  Value shifted = fused_const(b, a, 2 * tables->log2_e[0], like(b, x, shift));
  Value r = fused_const(b, plus(b, shifted, -shift), -tables->ln2[0] / 2, a);
  Value tail = scaled_polynomial(b, tables->expm1, r, 1, 1);
  Value factor = power_of_two(b, bits_of(b, shifted));
  Value e = fused(b, fused(b, mul(b, r, r), tail, r), factor,
                  fused_const(b, factor, 0.5, like(b, x, -0.5)));
  return with_sign_of(b, quotient(b, e, plus(b, e, 1)), x);
}

Value emit_erf(Builder* b, Value x) {
  const MathTables* tables = tables_for(x);
  Value a = at_most(b, magnitude(b, x), tables->erf_limit);
  Value exponent = fused(b, a, polynomial(b, tables->erf, a), a);
  return with_sign_of(b, rough_expm1(b, negated(b, exponent)), x);
}

Value emit_erfc(Builder* b, Value x) {
  const MathTables* tables = tables_for(x);
  Value a = at_most(b, magnitude(b, x), tables->erfc_limit);
  Value u = quotient(b, a, plus(b, a, 3));
  Value excess = mul(b, u, polynomial(b, tables->erfc, plus(b, u, -0.5)));
  Value gaussian = emit_exp_of_pair(b, exact_product(b, a, negated(b, a)));
  Value numerator = fused(b, gaussian, excess, gaussian);
  Value y = quotient(b, numerator, fused_const(b, a, 2, like(b, a, 1)));
  Value reflected = sub(b, like(b, y, 2), y);
  return choose(b, compare_to(b, LESS, x, 0), reflected, y);
}

// Like the form that programs spell out, it takes the lower tail from 1, so
// that vanishes, and minus infinity gives NaN.
Value emit_gelu(Builder* b, Value x, Coefficients tail) {
  Value one = like(b, x, 1);
  Value a = at_most(b, magnitude(b, x), gelu_tables.limit);
  Value slope = polynomial(b, tail, a);
  Value shift = like(b, x, rounding_shift(x) + tables_for(x)->bias - 1);
  Value shifted = fused(b, a, slope, shift);
  Value f = fused(b, a, slope, sub(b, shift, shifted));
  Value power = fused(b, polynomial(b, gelu_tables.exp2, f), f, one);
  Value upper =
      fused(b, negated(b, power), power_of_two(b, bits_of(b, shifted)), one);
  return mul(b, x, choose(b, has_sign_bit(b, x), sub(b, one, upper), upper));
}
