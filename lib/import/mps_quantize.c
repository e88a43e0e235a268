// Quantizing and dequantizing in the mps dialect.
#include <math.h>

#include "import/mps.h"
#include "import/small_floats.h"

// Along a static axis, a parameter may have an entry for each block of `x`.
static Value spread_over_blocks(Call* c, Value parameter, Value x) {
  Shape own = dims_of(parameter);
  Shape full = dims_of(x);
  Shape times = own;
  for (int dim = 0; dim < own.rank; dim++) {
    bool is_blocked = own.dims[dim] > 1 && full.dims[dim] > 0 &&
                      full.dims[dim] % own.dims[dim] == 0;
    times.dims[dim] = is_blocked ? full.dims[dim] / own.dims[dim] : 1;
  }
  return repeated(c, parameter, constant_extents(c->b, times), EACH_ELEMENT);
}

// Shapes a scale, zero point or minimum so that it broadcasts to `x`. It is one
// number, a vector along the axis, or of the rank of `x`.
static Value read_parameter(Call* c, int index, int kinds, Value x,
                            const char* axis_name) {
  static const char misfit[] = "a parameter does not fit the input";
  Value given = operand(c->op, index);
  Extents extents = extents_of(c->b, given);
  Extents full = extents_of(c->b, x);
  bool has_axis_name = has_attribute(c, axis_name);
  int axis = has_axis_name
                 ? checked_axis(c, int_attribute(c, axis_name), full.rank)
                 : 0;
  Value parameter = given;
  require_kind(c, given, kinds);
  if (element_count(type_of(given)) == 1)
    return with_shape(c->b, given, (Shape){0});
  if (extents.rank == 1 && has_axis_name) {
    while (extents.rank < full.rank - axis)
      extents.dims[extents.rank++] = index_value(c->b, 1);
    parameter = reshaped(c->b, given, extents);
  } else if (REQUIRE(c, extents.rank == full.rank,
                     "operand %d (%s) needs one element, the input's rank, or "
                     "to be a "
                     "vector along '%s'",
                     index, type_name(type_of(given)).text, axis_name)) {
    parameter = spread_over_blocks(c, given, x);
  }
  if (c->failed) return NO_VALUE;
  extents =
      broadcast_extents(c, full, extents_of(c->b, parameter), misfit, x, given);
  expect_same(c, extents, full, misfit, x, given);
  return parameter;
}

Value dequantize_operands(Call* c, int first, const char* axis_name,
                          Type element) {
  enum { X, SCALE, ZERO_POINT, MINIMUM, COUNT };
  Value inputs[COUNT] = {operand(c->op, first)};
  require_kind(c, inputs[X], NUMBERS);
  for (int i = SCALE; i < COUNT; i++) {
    inputs[i] = read_parameter(c, first + i, i == ZERO_POINT ? NUMBERS : FLOATS,
                               inputs[X], axis_name);
  }
  if (c->failed) return NO_VALUE;
  Body e = begin_map(c->b, (Values){COUNT, inputs}, extents_of(c->b, inputs[X]),
                     element);
  Builder* b = &e.b;
  for (int i = X; i < COUNT; i++) {
    e.x[i] = astype(b, e.x[i], working_type(b, element));
  }
  Value scaled = mul(b, e.x[SCALE], sub(b, e.x[X], e.x[ZERO_POINT]));
  return end_body(&e, add(b, scaled, e.x[MINIMUM]));
}

static Value convert_dequantize(Call* c) {
  return dequantize_operands(c, 0, "axis", type_attribute(c, "dtype", FLOATS));
}

// A NaN gives the lowest value.
static Value nearest_level(Builder* b, Value steps, Value zero_point,
                           Type element) {
  Type real = type_of(steps);
  Value level = add(b, unary(b, "math.roundeven", steps), zero_point);
  level = binary(b, "arith.maxnumf", level,
                 astype(b, extreme_value(b, element, false), real));
  return binary(b, "arith.minnumf", level,
                astype(b, extreme_value(b, element, true), real));
}

// The cast to `element` does the rounding.
static Value limited_to_finite(Builder* b, Value x, Type element) {
  double most =
      mlirTypeIsAFloat8E5M2(element) ? 0x1.cp15 : float_limit(element, true);
  x = binary(b, "arith.maximumf", x, float_constant(b, type_of(x), -most));
  return binary(b, "arith.minimumf", x, float_constant(b, type_of(x), most));
}

static Value convert_quantize(Call* c) {
  Type element = type_attribute(c, "dtype", NUMBERS);
  Value scale = read_parameter(c, 1, FLOATS, c->x, "axis");
  Value zero_point = read_parameter(c, 2, NUMBERS, c->x, "axis");
  bool is_signed_small_float =
      is_small_float(element) && float_limit(element, false) < 0 &&
      (mlirTypeIsAFloat8E5M2(element) || isfinite(float_limit(element, true)));
  if (!REQUIRE(
          c,
          is_float(element) ? is_signed_small_float : bit_width(element) <= 16,
          "cannot quantize to %s", type_name(element).text)) {
    return NO_VALUE;
  }
  Body e =
      begin_map(c->b, VALUES(c->x, scale, zero_point), c->extents, element);
  Builder* b = &e.b;
  for (int i = 0; i < 3; i++)
    e.x[i] = astype(b, e.x[i], working_type(b, c->element));
  Value steps = binary(b, "arith.divf", e.x[0], e.x[1]);
  return end_body(&e, is_float(element)
                          ? limited_to_finite(b, add(b, steps, e.x[2]), element)
                          : nearest_level(b, steps, e.x[2], element));
}

static Value convert_lookup_table(Call* c) {
  Value table = operand(c->op, 1);
  REQUIRE(c, !has_attribute(c, "axis"), "a table of vectors is not supported");
  if (!require_rank(c, table, 1, 1)) return NO_VALUE;
  Body e = begin_map(c->b, VALUES(c->x), c->extents, elements_of(table));
  Value at = astype(&e.b, e.x[0], index_type(&e.b));
  return end_body(&e, element_at(&e.b, table, &at));
}

const MpsOp mps_quantize_ops[] = {
    {MPS_OP("mps.quantize", convert_quantize, FLOATS)},
    {MPS_OP("mps.dequantize", convert_dequantize, NUMBERS)},
    {MPS_OP("mps.dequantize_lut", convert_lookup_table, UNSIGNED)},
    {0},
};
