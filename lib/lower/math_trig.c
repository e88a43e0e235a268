// The circular functions and their inverses.
#include "ir/control.h"
#include "lower/math_functions.h"

// An angle of n * pi/2 + rest, with |rest| about pi/4 at most.
typedef struct {
  Value quadrant;  // n + rounding_shift, of which the low two bits count
  Value rest;
} Angle;

static Angle reduce_moderate(Builder* b, Value x) {
  const double* half_pi = tables_for(x)->half_pi;
  double shift = rounding_shift(x);
  Angle angle = {fused_const(b, x, 1 / half_pi[0], like(b, x, shift)), x};
  Value n = plus(b, angle.quadrant, -shift);
  for (int i = 0; i < 3; i++) {
    angle.rest = fused_const(b, n, -half_pi[i], angle.rest);
  }
  return angle;
}

// A huge x is multiplied by 2/pi one digit at a time, as in Payne and Hanek's
// reduction. The products are exact, and so is dropping their whole turns.
enum { SCALED_X, DIGIT, QUADRANT, FRACTION_HIGH, FRACTION_LOW, DIGIT_STATE };

// No float is closer to a multiple of pi/2 than 2^-(fraction_bits + 10).
static Value digit_matters(Builder* b, const Value* state) {
  int width = tables_for(state[SCALED_X])->fraction_bits;
  return compare_to(b, GREATER, state[SCALED_X], ldexp(1, -2 * width - 12));
}

static void add_quadrants(Builder* b, Value* state, Value term) {
  Value turns = unary_intrinsic(b, "llvm.roundeven", times(b, term, 0.25));
  Pair sum =
      exact_sum(b, state[FRACTION_HIGH], fused_const(b, turns, -4, term));
  Value whole = unary_intrinsic(b, "llvm.roundeven", sum.high);
  Value low = add(b, sum.low, state[FRACTION_LOW]);
  Pair fraction = exact_sum(b, sub(b, sum.high, whole), low);
  state[QUADRANT] = add(b, state[QUADRANT], whole);
  state[FRACTION_HIGH] = fraction.high;
  state[FRACTION_LOW] = fraction.low;
}

static void multiply_by_digit(Builder* b, Value* state) {
  Value x = state[SCALED_X];
  const MathTables* tables = tables_for(x);
  Value digit = like(b, x, 0);
  for (int i = 0; i < tables->two_over_pi.count; i++) {
    digit = override(b, compare_to(b, EQUAL, state[DIGIT], i),
                     tables->two_over_pi.items[i], digit);
  }
  Pair product = exact_product(b, x, digit);
  add_quadrants(b, state, product.high);
  add_quadrants(b, state, product.low);
  state[SCALED_X] = times(b, x, ldexp(1, -tables->fraction_bits));
  state[DIGIT] = plus(b, state[DIGIT], 1);
}

static Angle reduce_huge(Builder* b, Value x, Value large, Angle moderate) {
  const MathTables* tables = tables_for(x);
  Value huge = both(b, large, compare_to(b, LESS, x, INFINITY));
  Value none = like(b, x, 0);
  Value quadrant = override(b, huge, rounding_shift(x), moderate.quadrant);
  LaneLoop loop = {DIGIT_STATE,
                   {choose(b, huge, x, none), none, quadrant, none, none},
                   digit_matters,
                   multiply_by_digit};
  emit_lane_loop(b, &loop);
  Value fraction = loop.state[FRACTION_HIGH];
  Value rest = times(b, fraction, tables->half_pi[1]);
  rest = fused_const(b, fraction, tables->half_pi[0], rest);
  return (Angle){loop.state[QUADRANT], choose(b, huge, rest, moderate.rest)};
}

// For x >= 0.
static Angle reduce_angle(Builder* b, Value x) {
  Angle angle = reduce_moderate(b, x);
  Value large =
      compare_to(b, GREATER, x, ldexp(1, tables_for(x)->fraction_bits - 6));
  Value carried[] = {angle.quadrant, angle.rest};
  Branch rare =
      begin_if_carrying(b, any_lane(b, large), COUNT_OF(carried), carried);
  angle = reduce_huge(b, x, large, angle);
  carried[0] = angle.quadrant;
  carried[1] = angle.rest;
  end_if(b, &rare);
  return (Angle){carried[0], carried[1]};
}

// Negates `x` where bit 1 of the integer `n` is set.
static Value negated_by(Builder* b, Value n, Value x) {
  int width = bit_width(type_of(x));
  Value sign =
      bit_op(b, "arith.shli", bit_op(b, "arith.andi", n, 2), width - 2);
  return float_from_bits(b, binary(b, "arith.xori", bits_of(b, x), sign));
}

SinCos emit_sincos(Builder* b, Value x) {
  const MathTables* tables = tables_for(x);
  Angle angle = reduce_angle(b, magnitude(b, x));
  Value sine = odd_polynomial(b, tables->sin, angle.rest);
  Value square = mul(b, angle.rest, angle.rest);
  Value tail = polynomial(b, tables->cos, square);
  Value cosine = fused(b, square, tail, like(b, x, 1));

  Value n = bits_of(b, angle.quadrant);
  Value swapped = has_bits(b, n, 1);
  SinCos y = {choose(b, swapped, cosine, sine),
              choose(b, swapped, sine, cosine)};
  Value sign =
      bit_op(b, "arith.shrui", bits_of(b, x), bit_width(type_of(x)) - 2);
  y.sin = negated_by(b, binary(b, "arith.xori", n, sign), y.sin);
  y.cos = negated_by(b, add_const(b, n, 1), y.cos);
  return y;
}

Value emit_sin(Builder* b, Value x) { return emit_sincos(b, x).sin; }

Value emit_cos(Builder* b, Value x) { return emit_sincos(b, x).cos; }

Value emit_tan(Builder* b, Value x) {
  SinCos y = emit_sincos(b, x);
  return quotient(b, y.sin, y.cos);
}

// quadrants * pi/2 - angle where the condition holds, and elsewhere the angle.
static Value reflected_if(Builder* b, Value condition, int quadrants,
                          Value angle) {
  const double* half_pi = tables_for(angle)->half_pi;
  Value low = sub(b, like(b, angle, quadrants * half_pi[1]), angle);
  return choose(b, condition, plus(b, low, quadrants * half_pi[0]), angle);
}

Value emit_atan2(Builder* b, Value y, Value x) {
  Value rise = magnitude(b, y);
  Value run = magnitude(b, x);
  Value steep = compare(b, GREATER, rise, run);
  Value smaller = choose(b, steep, run, rise);
  Value slope = quotient(b, smaller, choose(b, steep, rise, run));
  // Settles inf/inf and 0/0.
  slope = override(b, compare(b, EQUAL, rise, run), 1, slope);
  slope = override(b, compare_to(b, EQUAL, add(b, rise, run), 0), 0, slope);
  Value angle = odd_polynomial(b, tables_for(x)->atan, slope);
  angle = reflected_if(b, steep, 1, angle);
  return with_sign_of(b, reflected_if(b, has_sign_bit(b, x), 2, angle), y);
}

Value emit_atan(Builder* b, Value x) { return emit_atan2(b, x, like(b, x, 1)); }

// sqrt(1 - x^2)
static Value other_leg(Builder* b, Value x) {
  return square_root(b, fused(b, negated(b, x), x, like(b, x, 1)));
}

Value emit_asin(Builder* b, Value x) {
  return emit_atan2(b, x, other_leg(b, x));
}

Value emit_acos(Builder* b, Value x) {
  return emit_atan2(b, other_leg(b, x), x);
}
