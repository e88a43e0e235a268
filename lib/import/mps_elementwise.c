// Elementwise mps ops, casts and activations.
#include <math.h>

#include "import/mps.h"

// Scalar code.

static Value like(Builder* b, Value x, double number) {
  return number_of(b, type_of(x), number);
}

static Value versus_zero(Builder* b, Comparison comparison, Value x) {
  return compare_by_sign(b, comparison, x, like(b, x, 0));
}

static Value quotient(Builder* b, Value x, Value y) {
  return apply_scalar_op(b, quotient_ops, VALUES(x, y));
}

// These two let a NaN through.
static Value larger(Builder* b, Value x, Value y) {
  return apply_scalar_op(b, maximum_ops, VALUES(x, y));
}

static Value smaller(Builder* b, Value x, Value y) {
  return apply_scalar_op(b, minimum_ops, VALUES(x, y));
}

// floor(x / y) is one too many where the quotient rounds up to a whole number.
static Value floor_of_quotient(Builder* b, Value x, Value y) {
  Value rest = binary(b, "arith.remf", x, y);
  Value truncated = unary(b, "math.roundeven", quotient(b, sub(b, x, rest), y));
  Value signs_differ = binary(b, "arith.xori", versus_zero(b, LESS, rest),
                              versus_zero(b, LESS, y));
  Value floored =
      choose(b, both(b, versus_zero(b, NOT_EQUAL, rest), signs_differ),
             sub(b, truncated, like(b, x, 1)), truncated);
  return choose(b, versus_zero(b, EQUAL, y), quotient(b, x, y), floored);
}

static Value emit_floor_divide(Builder* b, const Value* x) {
  if (is_float(type_of(x[0]))) return floor_of_quotient(b, x[0], x[1]);
  ScalarOps ops = {NULL, "arith.floordivsi", "arith.divui", NULL};
  return apply_scalar_op(b, ops, VALUES(x[0], x[1]));
}

// arith leaves a shift by the width or more undefined.
static Value shift_or_zero(Builder* b, const char* name, const Value* x) {
  Value width = like(b, x[1], bit_width(type_of(x[1])));
  Value fits =
      compare(b, NOT_EQUAL, binary(b, "arith.minui", x[1], width), width);
  return choose(b, fits, binary(b, name, x[0], x[1]), like(b, x[0], 0));
}

static Value emit_left_shift(Builder* b, const Value* x) {
  return shift_or_zero(b, "arith.shli", x);
}

static Value emit_right_shift(Builder* b, const Value* x) {
  if (kind_of(type_of(x[0])) == UNSIGNED) {
    return shift_or_zero(b, "arith.shrui", x);
  }
  Value most = like(b, x[1], bit_width(type_of(x[1])) - 1);
  return binary(b, "arith.shrsi", x[0], binary(b, "arith.minui", x[1], most));
}

static Value emit_clamp(Builder* b, const Value* x) {
  return smaller(b, larger(b, x[0], x[1]), x[2]);
}

static Value emit_square(Builder* b, const Value* x) {
  return apply_scalar_op(b, product_ops, VALUES(x[0], x[0]));
}

static Value emit_absolute_square(Builder* b, const Value* x) {
  if (!is_complex(type_of(x[0]))) return emit_square(b, x);
  Value parts[] = {complex_part(b, x[0], false), complex_part(b, x[0], true)};
  Value real = emit_square(b, &parts[0]);
  return add(b, real, emit_square(b, &parts[1]));
}

static Value emit_conjugate(Builder* b, const Value* x) {
  return is_complex(type_of(x[0])) ? unary(b, "complex.conj", x[0]) : x[0];
}

static Value emit_absolute(Builder* b, const Value* x) {
  if (kind_of(type_of(x[0])) == UNSIGNED) return x[0];
  if (is_complex(type_of(x[0]))) {
    return cast(b, "complex.abs", x[0],
                mlirComplexTypeGetElementType(type_of(x[0])));
  }
  return unary(b, is_float(type_of(x[0])) ? "math.absf" : "math.absi", x[0]);
}

static Value emit_negative(Builder* b, const Value* x) {
  if (is_complex(type_of(x[0]))) return unary(b, "complex.neg", x[0]);
  return is_float(type_of(x[0])) ? unary(b, "arith.negf", x[0])
                                 : sub(b, like(b, x[0], 0), x[0]);
}

static Value emit_reciprocal(Builder* b, const Value* x) {
  return quotient(b, like(b, x[0], 1), x[0]);
}

static Value emit_power_of_ten(Builder* b, const Value* x) {
  return binary(b, "math.powf", like(b, x[0], 10), x[0]);
}

static Value emit_sign(Builder* b, const Value* x) {
  Value at_most_zero =
      choose(b, versus_zero(b, LESS, x[0]), like(b, x[0], -1), x[0]);
  return choose(b, versus_zero(b, GREATER, x[0]), like(b, x[0], 1),
                at_most_zero);
}

static Value emit_signbit(Builder* b, const Value* x) {
  Type type = type_of(x[0]);
  Value bits =
      is_float(type) ? bitcast(b, x[0], int_type(b, bit_width(type))) : x[0];
  return versus_zero(b, LESS, bits);
}

static Value emit_not(Builder* b, const Value* x) {
  return versus_zero(b, EQUAL, x[0]);
}

static Value emit_bitwise_not(Builder* b, const Value* x) {
  return binary(b, "arith.xori", x[0], like(b, x[0], -1));
}

static Value emit_relu(Builder* b, const Value* x) {
  return larger(b, x[0], like(b, x[0], 0));
}

static Value emit_sigmoid(Builder* b, const Value* x) {
  Value one = like(b, x[0], 1);
  return quotient(b, one,
                  add(b, one, unary(b, "math.exp", emit_negative(b, x))));
}

// 1 + erf would cancel for negative x.
static Value emit_gelu(Builder* b, const Value* x) {
  Value tail = unary(b, "math.erfc", mul(b, x[0], like(b, x[0], -sqrt(0.5))));
  return mul(b, mul(b, x[0], like(b, x[0], 0.5)), tail);
}

static Value emit_swish(Builder* b, const Value* x) {
  return mul(b, x[0], emit_sigmoid(b, x));
}

// In a form whose exp cannot overflow.
static Value emit_softplus(Builder* b, const Value* x) {
  Value decay =
      unary(b, "math.exp", unary(b, "arith.negf", emit_absolute(b, x)));
  return add(b, emit_relu(b, x), unary(b, "math.log1p", decay));
}

static Value emit_softsign(Builder* b, const Value* x) {
  return quotient(b, x[0], add(b, emit_absolute(b, x), like(b, x[0], 1)));
}

static Value emit_leaky_relu(Builder* b, const Value* x) {
  return choose(b, versus_zero(b, GREATER_EQUAL, x[0]), x[0],
                mul(b, x[1], x[0]));
}

static Value emit_elu(Builder* b, const Value* x) {
  return choose(b, versus_zero(b, GREATER, x[0]), x[0],
                mul(b, x[1], unary(b, "math.expm1", x[0])));
}

static Value emit_hard_sigmoid(Builder* b, const Value* x) {
  Value line = add(b, mul(b, x[1], x[0]), x[2]);
  return smaller(b, emit_relu(b, &line), like(b, line, 1));
}

// Converters.

// Broadcasts all operands. Those from `first_value` on have one element type.
static bool begin_operands(Call* c, int first_value, Type element, Body* out) {
  Value x[MAX_BODY_ARGUMENTS];
  Values inputs = {operand_count(c->op), x};
  for (int i = 0; i < inputs.count; i++) {
    x[i] = operand(c->op, i);
    if (i > first_value) require_same_elements(c, x[first_value], x[i]);
  }
  Extents extents = common_extents(c, inputs);
  if (c->failed) return false;
  *out = begin_map(c->b, inputs, extents, element);
  return true;
}

// A formula rounds several times, so it computes half types in f32.
static Value convert_elementwise(Call* c) {
  Body e;
  if (!begin_operands(c, 0, c->element, &e)) return NO_VALUE;
  Values x = {operand_count(c->op), e.x};
  if (!c->row->emit)
    return end_body(&e, apply_scalar_op(&e.b, *c->row->ops, x));
  for (int i = 0; i < x.count; i++) e.x[i] = to_working_type(&e.b, e.x[i]);
  return end_body(&e, c->row->emit(&e.b, e.x));
}

static Value convert_extremum(Call* c) {
  bool propagates = flag_attribute(c, "propagate_nans");
  if (!propagates) return convert_elementwise(c);
  Body e;
  if (!begin_operands(c, 0, c->element, &e)) return NO_VALUE;
  return end_body(&e, (c->row->variant == GREATER ? larger : smaller)(
                          &e.b, e.x[0], e.x[1]));
}

static Value convert_comparison(Call* c) {
  Body e;
  if (!begin_operands(c, 0, int_type(c->b, 1), &e)) return NO_VALUE;
  return end_body(
      &e, compare_by_sign(&e.b, (Comparison)c->row->variant, e.x[0], e.x[1]));
}

static Value convert_classification(Call* c) {
  Type boolean = int_type(c->b, 1);
  Body e = begin_map(c->b, VALUES(c->x), c->extents, boolean);
  return end_body(&e, cast(&e.b, c->row->ops->for_floats, e.x[0], boolean));
}

enum { PLAIN, NEGATED };

static Value convert_logical(Call* c) {
  Body e;
  if (!begin_operands(c, 0, c->element, &e)) return NO_VALUE;
  Value first = versus_zero(&e.b, NOT_EQUAL, e.x[0]);
  Value second = versus_zero(&e.b, NOT_EQUAL, e.x[1]);
  Value truth = apply_scalar_op(&e.b, *c->row->ops, VALUES(first, second));
  return end_body(&e,
                  c->row->variant == NEGATED ? emit_not(&e.b, &truth) : truth);
}

static Value convert_select(Call* c) {
  Body e;
  if (!begin_operands(c, 1, elements_of(operand(c->op, 1)), &e)) {
    return NO_VALUE;
  }
  Value condition = astype(&e.b, e.x[0], int_type(&e.b, 1));
  return end_body(&e, choose(&e.b, condition, e.x[1], e.x[2]));
}

// A shorter alpha might align with the channels or with the last axes.
static Value convert_prelu(Call* c) {
  Value alpha = operand(c->op, 1);
  require_of(c,
             element_count(type_of(alpha)) == 1 ||
                 dims_of(alpha).rank == c->extents.rank,
             "alpha must have one element, or the rank of the input", c->x,
             alpha);
  return convert_elementwise(c);
}

static Value convert_normalization(Call* c) {
  double epsilon = float_attribute(c, "epsilon");
  Body e;
  if (!begin_operands(c, 0, c->element, &e)) return NO_VALUE;
  Builder* b = &e.b;
  enum { X, MEAN, VARIANCE, GAMMA, BETA };
  for (int i = X; i <= BETA; i++) e.x[i] = to_working_type(b, e.x[i]);
  Value spread = add(b, e.x[VARIANCE], like(b, e.x[X], epsilon));
  Value normal =
      mul(b, sub(b, e.x[X], e.x[MEAN]), unary(b, "math.rsqrt", spread));
  return end_body(&e, add(b, mul(b, normal, e.x[GAMMA]), e.x[BETA]));
}

static Value convert_bias_add(Call* c) {
  static const char* const layouts[] = {"NCHW",  "NHWC",  "CHW", "HWC",
                                        "NCDHW", "NDHWC", NULL};
  const char* layout =
      layouts[enum_attribute(c, "data_layout", "tensor_data_layout", layouts)];
  int rank = (int)strlen(layout);
  int axis = (int)strcspn(layout, "C");
  Value bias = operand(c->op, 1);
  require_same_elements(c, c->x, bias);
  if (!require_rank(c, c->x, rank, rank) ||
      !expect_same(c, sub_extents(c->extents, axis, 1), extents_of(c->b, bias),
                   "expected a bias for each channel", c->x, bias)) {
    return NO_VALUE;
  }
  Value one = index_value(c->b, 1);
  Extents column = {rank - axis, {c->extents.dims[axis], one, one, one}};
  Body e = begin_map(c->b, VALUES(c->x, reshaped(c->b, bias, column)),
                     c->extents, c->element);
  return end_body(&e, add(&e.b, e.x[0], e.x[1]));
}

static Value convert_create_complex(Call* c) {
  Body e;
  if (!REQUIRE(c, bit_width(c->element) >= 16, "a part has at least 16 bits") ||
      !begin_operands(c, 0, mlirComplexTypeGet(c->element), &e)) {
    return NO_VALUE;
  }
  return end_body(&e, complex_of(&e.b, e.x[0], e.x[1]));
}

enum { REAL_PART, IMAGINARY_PART };

static Value convert_part(Call* c) {
  Type element = is_complex(c->element)
                     ? mlirComplexTypeGetElementType(c->element)
                     : c->element;
  Body e = begin_map(c->b, VALUES(c->x), c->extents, element);
  return end_body(
      &e, complex_part(&e.b, e.x[0], c->row->variant == IMAGINARY_PART));
}

static Value convert_cast(Call* c) {
  Type element = type_attribute(c, "resultElementType", ANY);
  return c->failed ? NO_VALUE : tensor_astype(c->b, c->x, element);
}

#define ELEMENTWISE(name, kinds, ...) \
  {MPS_OP(name, convert_elementwise, kinds), __VA_ARGS__}
#define MATH(name, op) ELEMENTWISE(name, FLOATS, .ops = OPS(.for_floats = (op)))
#define ANALYTIC(name, op)    \
  ELEMENTWISE(                \
      name, FLOATS | COMPLEX, \
      .ops = OPS(.for_floats = "math." op, .for_complex = "complex." op))
#define BITWISE(name, op) \
  ELEMENTWISE(name, INTEGERS, .ops = OPS(NULL, op, op, NULL))
#define COMPARISON(name, comparison)                      \
  {MPS_OP(name, convert_comparison,                       \
          ORDERED | ((comparison) < LESS ? COMPLEX : 0)), \
   .variant = (comparison)}
#define LOGICAL(name, op, polarity)                               \
  {MPS_OP(name, convert_logical, ORDERED), .variant = (polarity), \
   .ops = OPS(.for_unsigned = (op))}
#define CLASSIFICATION(name, op) \
  {MPS_OP(name, convert_classification, FLOATS), .ops = OPS(.for_floats = (op))}

const MpsOp mps_elementwise_ops[] = {
    ELEMENTWISE("mps.add", NUMBERS | COMPLEX, .ops = &sum_ops),
    ELEMENTWISE("mps.subtract", NUMBERS | COMPLEX, .ops = &difference_ops),
    ELEMENTWISE("mps.multiply", NUMBERS | COMPLEX, .ops = &product_ops),
    ELEMENTWISE("mps.divide", NUMBERS | COMPLEX, .ops = &quotient_ops),
    ELEMENTWISE("mps.modulo", NUMBERS,
                .ops = OPS("arith.remf", "arith.remsi", "arith.remui", NULL)),
    ELEMENTWISE("mps.floor_divide", NUMBERS, .emit = emit_floor_divide),
    ELEMENTWISE("mps.power", FLOATS | SIGNED | COMPLEX,
                .ops = OPS("math.powf", "math.ipowi", NULL, "complex.pow")),
    ELEMENTWISE("mps.atan2", FLOATS, .ops = OPS(.for_floats = "math.atan2")),
    ELEMENTWISE("mps.clamp", NUMBERS, .emit = emit_clamp),
    {MPS_OP("mps.maximum", convert_extremum, NUMBERS), .variant = GREATER,
     .ops = OPS("arith.maxnumf", "arith.maxsi", "arith.maxui", NULL)},
    {MPS_OP("mps.minimum", convert_extremum, NUMBERS), .variant = LESS,
     .ops = OPS("arith.minnumf", "arith.minsi", "arith.minui", NULL)},
    {MPS_OP("mps.select", convert_select, ANY)},

    COMPARISON("mps.equal", EQUAL),
    COMPARISON("mps.not_equal", NOT_EQUAL),
    COMPARISON("mps.less", LESS),
    COMPARISON("mps.less_equal", LESS_EQUAL),
    COMPARISON("mps.greater", GREATER),
    COMPARISON("mps.greater_equal", GREATER_EQUAL),
    CLASSIFICATION("mps.is_nan", "math.isnan"),
    CLASSIFICATION("mps.is_finite", "math.isfinite"),
    CLASSIFICATION("mps.is_infinite", "math.isinf"),

    LOGICAL("mps.and", "arith.andi", PLAIN),
    LOGICAL("mps.nand", "arith.andi", NEGATED),
    LOGICAL("mps.or", "arith.ori", PLAIN),
    LOGICAL("mps.nor", "arith.ori", NEGATED),
    LOGICAL("mps.xor", "arith.xori", PLAIN),
    LOGICAL("mps.xnor", "arith.xori", NEGATED),
    ELEMENTWISE("mps.not", ORDERED, .emit = emit_not),

    BITWISE("mps.bitwise_and", "arith.andi"),
    BITWISE("mps.bitwise_or", "arith.ori"),
    BITWISE("mps.bitwise_xor", "arith.xori"),
    BITWISE("mps.bitwise_popcount", "math.ctpop"),
    ELEMENTWISE("mps.bitwise_not", INTEGERS, .emit = emit_bitwise_not),
    ELEMENTWISE("mps.bitwise_left_shift", INTEGERS, .emit = emit_left_shift),
    ELEMENTWISE("mps.bitwise_right_shift", INTEGERS, .emit = emit_right_shift),

    ELEMENTWISE("mps.absolute", NUMBERS | COMPLEX, .emit = emit_absolute),
    ELEMENTWISE("mps.absolute_square", NUMBERS | COMPLEX,
                .emit = emit_absolute_square),
    ELEMENTWISE("mps.negative", NUMBERS | COMPLEX, .emit = emit_negative),
    ELEMENTWISE("mps.sign", NUMBERS, .emit = emit_sign),
    ELEMENTWISE("mps.signbit", NUMBERS, .emit = emit_signbit),
    ELEMENTWISE("mps.square", NUMBERS | COMPLEX, .emit = emit_square),
    ELEMENTWISE("mps.reciprocal", FLOATS | COMPLEX, .emit = emit_reciprocal),
    ELEMENTWISE("mps.exponent_base_10", FLOATS, .emit = emit_power_of_ten),
    ANALYTIC("mps.exponent", "exp"),
    MATH("mps.exponent_base_2", "math.exp2"),
    ANALYTIC("mps.logarithm", "log"),
    MATH("mps.logarithm_base_2", "math.log2"),
    MATH("mps.logarithm_base_10", "math.log10"),
    ANALYTIC("mps.square_root", "sqrt"),
    ANALYTIC("mps.reciprocal_square_root", "rsqrt"),
    ANALYTIC("mps.reverse_square_root", "rsqrt"),
    ANALYTIC("mps.sin", "sin"),
    ANALYTIC("mps.cos", "cos"),
    ANALYTIC("mps.tan", "tan"),
    MATH("mps.sinh", "math.sinh"),
    MATH("mps.cosh", "math.cosh"),
    ANALYTIC("mps.tanh", "tanh"),
    MATH("mps.asin", "math.asin"),
    MATH("mps.acos", "math.acos"),
    MATH("mps.atan", "math.atan"),
    MATH("mps.asinh", "math.asinh"),
    MATH("mps.acosh", "math.acosh"),
    MATH("mps.atanh", "math.atanh"),
    MATH("mps.erf", "math.erf"),
    MATH("mps.floor", "math.floor"),
    MATH("mps.ceil", "math.ceil"),
    MATH("mps.round", "math.round"),
    MATH("mps.rint", "math.roundeven"),
    MATH("mps.truncate", "math.trunc"),

    {MPS_OP("mps.create_complex", convert_create_complex, FLOATS)},
    {MPS_OP("mps.real_part", convert_part, NUMBERS | COMPLEX),
     .variant = REAL_PART},
    {MPS_OP("mps.imaginary_part", convert_part, NUMBERS | COMPLEX),
     .variant = IMAGINARY_PART},
    ELEMENTWISE("mps.conjugate", NUMBERS | COMPLEX, .emit = emit_conjugate),

    ELEMENTWISE("mps.relu", NUMBERS, .emit = emit_relu),
    ELEMENTWISE("mps.sigmoid", FLOATS, .emit = emit_sigmoid),
    ELEMENTWISE("mps.sigmoid_hard", FLOATS, .emit = emit_hard_sigmoid),
    ELEMENTWISE("mps.gelu", FLOATS, .emit = emit_gelu),
    ELEMENTWISE("mps.swish", FLOATS, .emit = emit_swish),
    ELEMENTWISE("mps.softplus", FLOATS, .emit = emit_softplus),
    ELEMENTWISE("mps.softsign", FLOATS, .emit = emit_softsign),
    ELEMENTWISE("mps.elu", FLOATS, .emit = emit_elu),
    ELEMENTWISE("mps.leaky_relu", FLOATS, .emit = emit_leaky_relu),
    {MPS_OP("mps.prelu", convert_prelu, FLOATS), .emit = emit_leaky_relu},
    {MPS_OP("mps.normalization", convert_normalization, FLOATS)},
    {MPS_OP("mps.bias_add", convert_bias_add, NUMBERS)},
    {MPS_OP("mps.cast", convert_cast, ANY)},
    {0},
};
