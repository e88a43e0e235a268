#include "replay/scalar_bounds.h"

#include <float.h>
#include <math.h>

#include "ir/control.h"

// A math function is within 4 ULP, which is 8 roundings.
enum { MATH_ROUNDINGS = 8, UNANALYSED_ROUNDINGS = 256 };

Value error_of(const Bounds* bounds, Value value) {
  const MapItem* found = map_find(&bounds->errors, value.ptr);
  return found ? found->value : (Value){0};
}

void set_error(Bounds* bounds, Value value, Value error) {
  map_value(&bounds->errors, value, error);
}

static bool is_one_of(Op op, int count, const char* const* names) {
  for (int i = 0; i < count; i++) {
    if (op_is(op, names[i])) return true;
  }
  return false;
}

static int roundings(Op op) {
  static const char* const once[] = {
      "arith.addf",   "arith.subf",   "arith.mulf",
      "arith.divf",   "arith.truncf", "arith.sitofp",
      "arith.uitofp", "math.fma",     "math.sqrt"};
  static const char* const exact[] = {
      "math.absf",  "math.copysign",  "math.ceil",  "math.floor",
      "math.round", "math.roundeven", "math.trunc", "math.clampf"};
  if (is_one_of(op, COUNT_OF(once), once)) return 1;
  bool is_function = op_in_dialect(op, "math") &&
                     is_float(type_of(result(op, 0))) &&
                     !is_one_of(op, COUNT_OF(exact), exact);
  return is_function ? MATH_ROUNDINGS : 0;
}

bool rounds(Op op) {
  OpArray ops = collect_ops(op, NULL);
  bool found = roundings(op) > 0;
  for (int i = 0; i < ops.count; i++) found |= roundings(ops.items[i]) > 0;
  free(ops.items);
  return found;
}

static Value number(Builder* b, double value) {
  return float_constant(b, bound_type(b), value);
}

static Value widened(Builder* b, Value x) {
  return convert(b, x, bound_type(b));
}

Value wide_magnitude(Builder* b, Value x) {
  return unary(b, "math.absf", widened(b, x));
}

// The bounds are themselves f64, so for that type they need two spare bits.
static double unit_roundoff(Type type) {
  Type element = element_of(type);
  if (mlirTypeIsAF16(element)) return 0x1p-11;
  if (mlirTypeIsABF16(element)) return 0x1p-8;
  return mlirTypeIsAF32(element) ? 0x1p-24 : 0x1p-51;
}

// Attention may flush a subnormal f32.
static double underflow_error(Type type) {
  if (mlirTypeIsAF16(element_of(type))) return 0x1p-24;
  return bit_width(type) < 64 ? FLT_MIN : DBL_MIN;
}

Value rounding_error(Builder* b, Type type, Value size, double count) {
  return add(b, mul(b, size, number(b, count * unit_roundoff(type))),
             number(b, underflow_error(type)));
}

Value unanalysed_error(Builder* b, Value x) {
  return rounding_error(b, type_of(x),
                        add(b, wide_magnitude(b, x), number(b, 1)),
                        UNANALYSED_ROUNDINGS);
}

static Value plus(Builder* b, Value x, Value y) {
  if (!x.ptr) return y;
  return y.ptr ? add(b, x, y) : x;
}

static Value or_zero(Builder* b, Value error) {
  return error.ptr ? error : number(b, 0);
}

static Value unknown_if(Builder* b, Value condition) {
  return choose(b, condition, number(b, INFINITY), number(b, 0));
}

static Value unknown_if_inexact(Builder* b, Value error) {
  return error.ptr ? unknown_if(b, compare(b, NOT_EQUAL, error, number(b, 0)))
                   : error;
}

static Value summed_errors(Builder* b, const Bounds* bounds, Op op, int first) {
  Value sum = {0};
  for (int i = first; i < operand_count(op); i++)
    sum = plus(b, sum, error_of(bounds, operand(op, i)));
  return sum;
}

static Value product_error(Builder* b, const Bounds* bounds, Value x, Value y) {
  Value of_x = error_of(bounds, x);
  Value of_y = error_of(bounds, y);
  return plus(
      b, of_x.ptr ? mul(b, of_x, plus(b, wide_magnitude(b, y), of_y)) : of_x,
      of_y.ptr ? mul(b, of_y, wide_magnitude(b, x)) : of_y);
}

// The function in f64, with operand `moved` shifted by `shift` unless it is -1.
static Value evaluate_wide(Builder* b, const char* name, Op op, int moved,
                           Value shift) {
  ValueArray operands = operands_of(op);
  for (int i = 0; i < operands.count; i++) {
    if (is_float(type_of(operands.items[i])))
      operands.items[i] = widened(b, operands.items[i]);
    if (i == moved) operands.items[i] = add(b, operands.items[i], shift);
  }
  Value value =
      BUILD_VALUE(b, bound_type(b), name, .operands = VALUES_IN(operands));
  free(operands.items);
  return value;
}

// How far the function moves when each operand does by its error. One side may
// leave its domain, as under a square root.
static Value perturbed_error(Builder* b, const Bounds* bounds, Op op,
                             const char* name) {
  Value sum = {0};
  Value centre = {0};
  for (int i = 0; i < operand_count(op); i++) {
    Value error = error_of(bounds, operand(op, i));
    if (!error.ptr) continue;
    if (!is_float(type_of(operand(op, i)))) {
      sum = plus(b, sum, unknown_if_inexact(b, error));
      continue;
    }
    if (!centre.ptr) centre = evaluate_wide(b, name, op, -1, error);
    Value above = evaluate_wide(b, name, op, i, error);
    Value below = evaluate_wide(b, name, op, i, unary(b, "arith.negf", error));
    sum = plus(
        b, sum,
        binary(b, "arith.maxnumf", wide_magnitude(b, sub(b, above, centre)),
               wide_magnitude(b, sub(b, below, centre))));
  }
  return sum;
}

// A divisor that may be 0 leaves nothing known.
static Value quotient_error(Builder* b, const Bounds* bounds, Op op) {
  Value of_x = error_of(bounds, operand(op, 0));
  Value of_y = error_of(bounds, operand(op, 1));
  if (!of_x.ptr && !of_y.ptr) return of_x;
  Value least = wide_magnitude(b, operand(op, 1));
  if (of_y.ptr) {
    of_x = plus(b, of_x, mul(b, of_y, wide_magnitude(b, result(op, 0))));
    least = binary(b, "arith.maximumf", sub(b, least, of_y), number(b, 0));
  }
  return binary(b, "arith.divf", of_x, least);
}

static Value comparison_error(Builder* b, const Bounds* bounds, Op op) {
  Value slack = summed_errors(b, bounds, op, 0);
  if (!slack.ptr) return slack;
  Value gap = wide_magnitude(
      b, sub(b, widened(b, operand(op, 0)), widened(b, operand(op, 1))));
  return choose(b, compare(b, GREATER, gap, slack), number(b, 0),
                unknown_if_inexact(b, slack));
}

// Where the condition is in doubt, either side is right.
static Value selection_error(Builder* b, const Bounds* bounds, Op op) {
  Value doubt = error_of(bounds, operand(op, 0));
  Value either = summed_errors(b, bounds, op, 1);
  if (!doubt.ptr && !either.ptr) return either;
  Value chosen =
      choose(b, operand(op, 0), or_zero(b, error_of(bounds, operand(op, 1))),
             or_zero(b, error_of(bounds, operand(op, 2))));
  if (!doubt.ptr) return chosen;
  Value x = operand(op, 1);
  Value y = operand(op, 2);
  Value gap = is_float(type_of(x))
                  ? wide_magnitude(b, sub(b, widened(b, x), widened(b, y)))
                  : unknown_if(b, compare(b, NOT_EQUAL, x, y));
  return choose(b, compare(b, NOT_EQUAL, doubt, number(b, 0)),
                plus(b, gap, either), chosen);
}

static Value element_error(Builder* b, const Bounds* bounds, Op op) {
  Value errors = error_of(bounds, operand(op, 0));
  Value error = unknown_if_inexact(b, summed_errors(b, bounds, op, 1));
  if (!errors.ptr) return error;
  ValueArray operands = operands_of(op);
  operands.items[0] = errors;
  Value stored = BUILD_VALUE(b, bound_type(b), "tensor.extract",
                             .operands = VALUES_IN(operands));
  free(operands.items);
  return plus(b, error, stored);
}

// What the operands' errors do to the result.
static Value inherited_error(Builder* b, const Bounds* bounds, Op op) {
  static const char* const additive[] = {"arith.addf",   "arith.subf",
                                         "arith.negf",   "arith.extf",
                                         "arith.truncf", "math.absf"};
  static const char* const piecewise[] = {"arith.maximumf", "arith.minimumf",
                                          "arith.maxnumf", "arith.minnumf",
                                          "arith.remf"};
  if (is_one_of(op, COUNT_OF(additive), additive))
    return summed_errors(b, bounds, op, 0);
  if (op_is(op, "arith.mulf") || op_is(op, "math.fma")) {
    return plus(b, product_error(b, bounds, operand(op, 0), operand(op, 1)),
                summed_errors(b, bounds, op, 2));
  }
  if (op_is(op, "arith.divf")) return quotient_error(b, bounds, op);
  if (op_is(op, "arith.cmpf")) return comparison_error(b, bounds, op);
  if (op_is(op, "arith.select")) return selection_error(b, bounds, op);
  if (op_is(op, "tensor.extract")) return element_error(b, bounds, op);
  if (op_is(op, "arith.fptosi") || op_is(op, "arith.fptoui")) {
    return perturbed_error(b, bounds, op, "math.trunc");
  }
  bool is_function = op_in_dialect(op, "math") && result_count(op) == 1 &&
                     is_float(type_of(result(op, 0)));
  if (is_function || is_one_of(op, COUNT_OF(piecewise), piecewise)) {
    return perturbed_error(b, bounds, op, op_name(op));
  }
  return unknown_if_inexact(b, summed_errors(b, bounds, op, 0));
}

static bool is_running_sum(Value value, Summation summation) {
  return mlirValueIsABlockArgument(value) &&
         mlirBlockArgumentGetArgNumber(value) >= summation.first_sum;
}

// In another order, each term may pass through as many roundings as there are
// terms.
static Value reordering_error(Builder* b, const Bounds* bounds, Op op,
                              Summation summation) {
  Value term = {0};
  if (op_is(op, "math.fma") && is_running_sum(operand(op, 2), summation)) {
    term = mul(b, wide_magnitude(b, operand(op, 0)),
               wide_magnitude(b, operand(op, 1)));
  }
  for (int i = 0; (op_is(op, "arith.addf") || op_is(op, "arith.subf")) && i < 2;
       i++) {
    if (is_running_sum(operand(op, i), summation))
      term = wide_magnitude(b, operand(op, 1 - i));
  }
  if (!term.ptr) return term;
  Value share =
      mul(b, summation.terms, number(b, unit_roundoff(type_of(result(op, 0)))));
  return mul(b, term, add(b, share, number(b, bounds->product_error)));
}

// NaN and infinity must come out as they are.
static Value float_error(Builder* b, const Bounds* bounds, Op op, Value x,
                         Value error, Summation summation) {
  bool is_weight =
      bounds->exp_type.ptr && (op_is(op, "math.exp") || op_is(op, "math.exp2"));
  if (mlirOperationGetNumRegions(op) > 0 && rounds(op)) {
    error = plus(b, error, unanalysed_error(b, x));
  } else if (roundings(op) > 0) {
    error = plus(
        b, error,
        rounding_error(b, type_of(x), wide_magnitude(b, x), roundings(op)));
  }
  if (is_weight)
    error = plus(b, error,
                 rounding_error(b, bounds->exp_type, wide_magnitude(b, x), 1));
  if (summation.terms.ptr)
    error = plus(b, error, reordering_error(b, bounds, op, summation));
  if (!error.ptr) return error;
  return choose(b, compare(b, LESS, wide_magnitude(b, x), number(b, INFINITY)),
                error, number(b, 0));
}

void bound_scalar_op(Builder* b, Bounds* bounds, Op op, Summation summation) {
  Value inherited = inherited_error(b, bounds, op);
  for (int i = 0; i < result_count(op); i++) {
    Value x = result(op, i);
    set_error(bounds, x,
              is_float(type_of(x))
                  ? float_error(b, bounds, op, x, inherited, summation)
                  : inherited);
  }
}
