// Quantizing and dequantizing in the mps dialect.
#include "import/mps.h"

// Shapes a scale, zero point or minimum so that it broadcasts to `x`. It is one
// number, a vector along the axis, or of the rank of `x`.
static Value read_parameter(Call* c, int index, int kinds, Value x,
                            const char* axis_name) {
  Value parameter = operand(c->op, index);
  Shape shape = dims_of(parameter);
  Shape full = dims_of(x);
  bool has_axis_name = has_attribute(c, axis_name);
  int axis = has_axis_name
                 ? checked_axis(c, int_attribute(c, axis_name), full.rank)
                 : 0;
  if (element_count(type_of(parameter)) == 1) {
    shape = (Shape){0};
  } else if (shape.rank == 1 && has_axis_name) {
    while (shape.rank < full.rank - axis) shape.dims[shape.rank++] = 1;
  } else {
    REQUIRE(c, shape.rank == full.rank,
            "operand %d (%s) needs one element, the input's rank, or to be a "
            "vector along '%s'",
            index, type_name(type_of(parameter)).text, axis_name);
  }
  require_kind(c, parameter, kinds);
  require_of(c, broadcast_into(&full, shape) && same_dims(full, dims_of(x)),
             "a parameter does not fit the input", x, parameter);
  return with_shape(c->b, parameter, shape);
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
  Body e =
      begin_map(c->b, (Values){COUNT, inputs}, dims_of(inputs[X]), element);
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
static Value convert_quantize(Call* c) {
  Type element = type_attribute(c, "dtype", INTEGERS);
  Value scale = read_parameter(c, 1, FLOATS, c->x, "axis");
  Value zero_point = read_parameter(c, 2, NUMBERS, c->x, "axis");
  if (!REQUIRE(c, bit_width(element) <= 16, "dtype has more than 16 bits")) {
    return NO_VALUE;
  }
  Body e = begin_map(c->b, VALUES(c->x, scale, zero_point), c->shape, element);
  Builder* b = &e.b;
  Type real = working_type(b, c->element);
  for (int i = 0; i < 3; i++) e.x[i] = astype(b, e.x[i], real);
  Value steps =
      unary(b, "math.roundeven", binary(b, "arith.divf", e.x[0], e.x[1]));
  Value level = add(b, steps, e.x[2]);
  level = binary(b, "arith.maxnumf", level,
                 astype(b, extreme_value(b, element, false), real));
  level = binary(b, "arith.minnumf", level,
                 astype(b, extreme_value(b, element, true), real));
  return end_body(&e, level);
}

static Value convert_lookup_table(Call* c) {
  Value table = operand(c->op, 1);
  REQUIRE(c, !has_attribute(c, "axis"), "a table of vectors is not supported");
  if (!require_rank(c, table, 1, 1)) return NO_VALUE;
  Body e = begin_map(c->b, VALUES(c->x), c->shape, elements_of(table));
  Value at = astype(&e.b, e.x[0], index_type(&e.b));
  return end_body(&e, element_at(&e.b, table, &at));
}

const MpsOp mps_quantize_ops[] = {
    {MPS_OP("mps.quantize", convert_quantize, FLOATS)},
    {MPS_OP("mps.dequantize", convert_dequantize, INTEGERS)},
    {MPS_OP("mps.dequantize_lut", convert_lookup_table, UNSIGNED)},
    {0},
};
