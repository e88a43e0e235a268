// Logarithms, and the inverse hyperbolic functions.
#include "lower/math_functions.h"

// `y` where x is positive and finite, and elsewhere the logarithm of x.
static Value with_special_cases(Builder* b, Value x, Value y) {
  Value special =
      override(b, compare_to(b, EQUAL, x, 0), -INFINITY, like(b, x, NAN));
  y = choose(b, compare_to(b, GREATER, x, 0), y, special);
  return choose(b, compare_to(b, EQUAL, x, INFINITY), x, y);
}

// ln x = exponent * ln(2) + f + f * slope
typedef struct {
  Value exponent;
  Value f;
  Value slope;
} LogTerms;

static LogTerms log_terms(Builder* b, Value x) {
  FloatParts parts = float_parts(b, x);
  Value f = plus(b, parts.significand, -1);
  return (LogTerms){parts.exponent, f,
                    mul(b, f, polynomial(b, tables_for(x)->log, f))};
}

Value emit_log(Builder* b, Value x) {
  LogTerms terms = log_terms(b, x);
  Value y = fused(b, terms.f, terms.slope, terms.f);
  y = fused_const(b, terms.exponent, tables_for(x)->ln2[0], y);
  return with_special_cases(b, x, y);
}

// Sums from the smallest term up, so that powers of the base come out exact.
static Value log_in_base(Builder* b, Value x, const double of_2[2],
                         const double of_e[2]) {
  LogTerms terms = log_terms(b, x);
  Value factor = fused_const(b, terms.slope, of_e[0], like(b, x, of_e[1]));
  Value y = mul(b, terms.f, factor);
  if (of_2[1] != 0) y = fused_const(b, terms.exponent, of_2[1], y);
  y = fused_const(b, terms.f, of_e[0], y);
  return with_special_cases(b, x, fused_const(b, terms.exponent, of_2[0], y));
}

Value emit_log2(Builder* b, Value x) {
  return log_in_base(b, x, (const double[]){1, 0}, tables_for(x)->log2_e);
}

Value emit_log10(Builder* b, Value x) {
  return log_in_base(b, x, tables_for(x)->log10_2, tables_for(x)->log10_e);
}

Value emit_log1p(Builder* b, Value x) {
  Value sum = plus(b, x, 1);
  Value lost = quotient(b, sub(b, x, plus(b, sum, -1)), sum);
  LogTerms terms = log_terms(b, sum);
  Value y = add(b, terms.f, fused(b, terms.f, terms.slope, lost));
  y = fused_const(b, terms.exponent, tables_for(x)->ln2[0], y);
  return with_sign_of(b, with_special_cases(b, sum, y), x);
}

// (m - 1) / (m + 1), for m near 1.
static Pair atanh_argument(Builder* b, Value m) {
  Value above = plus(b, m, -1);
  Pair below = exact_sum(b, m, like(b, m, 1));
  Value inverse = quotient(b, like(b, m, 1), below.high);
  Value high = mul(b, above, inverse);
  Value minus_high = negated(b, high);
  Value remainder = fused(b, minus_high, below.high, above);
  remainder = fused(b, minus_high, below.low, remainder);
  return (Pair){high, mul(b, remainder, inverse)};
}

Pair emit_precise_log(Builder* b, Value x) {
  const MathTables* tables = tables_for(x);
  FloatParts parts = float_parts(b, x);
  Pair s = atanh_argument(b, parts.significand);
  Pair z = pair_product(b, s, s);
  Value tail = polynomial(b, tables->precise_log, z.high);
  Pair series = pair_like(b, x, tables->two_thirds);
  series =
      pair_sum(b, series, (Pair){mul(b, z.high, tail), mul(b, z.low, tail)});
  series = pair_product(b, pair_product(b, s, z), series);
  series = pair_sum(b, (Pair){times(b, s.high, 2), times(b, s.low, 2)}, series);

  Pair whole = exact_product(b, parts.exponent, like(b, x, tables->ln2[0]));
  whole.low = fused_const(b, parts.exponent, tables->ln2[1], whole.low);
  Pair y = pair_sum(b, whole, series);
  return (Pair){with_special_cases(b, x, y.high), y.low};
}

// ln(1 + excess), where 1 + excess = x + sqrt(x^2 +- 1). For a large x, whose
// square may overflow, that is ln(2x).
static Value inverse_hyperbolic(Builder* b, Value x, Value excess) {
  const MathTables* tables = tables_for(x);
  Value large = compare_to(b, GREATER, x, ldexp(1, tables->fraction_bits));
  Value y = emit_log1p(b, choose(b, large, x, excess));
  return choose(b, large, plus(b, y, tables->ln2[0]), y);
}

Value emit_asinh(Builder* b, Value x) {
  Value a = magnitude(b, x);
  Value root = square_root(b, fused(b, a, a, like(b, a, 1)));
  Value excess = fused(b, a, quotient(b, a, plus(b, root, 1)), a);
  return with_sign_of(b, inverse_hyperbolic(b, a, excess), x);
}

Value emit_acosh(Builder* b, Value x) {
  Value root = square_root(b, fused(b, x, x, like(b, x, -1)));
  Value y = inverse_hyperbolic(b, x, add(b, plus(b, x, -1), root));
  return override(b, compare_to(b, LESS, x, 1), NAN, y);
}

Value emit_atanh(Builder* b, Value x) {
  // Far outside the domain, the sum below would cancel to a number.
  Value a = at_most(b, magnitude(b, x), 2);
  Value twice = add(b, a, a);
  // 2a / (1 - a), with its leading term kept exact.
  Value ratio = quotient(b, a, sub(b, like(b, a, 1), a));
  Value y = emit_log1p(b, fused(b, twice, ratio, twice));
  return with_sign_of(b, times(b, y, 0.5), x);
}
