// Leaves complex.create, re, im and constant as the only ops of their dialect.
// Upstream's pass has most of the formulas. This runs before any pass that
// folds, which would turn log(exp(z)) into z, and a + b - b into a.
#include <math.h>

#include "import/steps.h"
#include "passes.h"

typedef struct {
  Value re, im;
} Pair;

static Type component_type(Type type) {
  return mlirComplexTypeGetElementType(type);
}

static Pair take_apart(Builder* b, Value z) {
  Type type = component_type(type_of(z));
  Value re = BUILD_VALUE(b, type, "complex.re", .operands = VALUES(z));
  return (Pair){re, BUILD_VALUE(b, type, "complex.im", .operands = VALUES(z))};
}

static Value put_together(Builder* b, Pair z) {
  return BUILD_VALUE(b, mlirComplexTypeGet(type_of(z.re)), "complex.create",
                     .operands = VALUES(z.re, z.im));
}

// A real or complex number with components of `type`. A complex one is always
// made anew, so that upstream's pass cannot fold its user with its definition.
static Value in_precision(Builder* b, Value x, Type type) {
  if (is_float(type_of(x))) return convert(b, x, type);
  if (!is_complex(type_of(x))) return x;
  Pair z = take_apart(b, x);
  z.re = convert(b, z.re, type);
  z.im = convert(b, z.im, type);
  return put_together(b, z);
}

// The real component is in the low bits.
static Value expand_bitcast(Builder* b, Value x, Type to) {
  Type whole = int_type(b, bit_width(to));
  Type half = int_type(b, bit_width(to) / 2);
  Value shift = int_constant(b, whole, bit_width(half));
  if (is_complex(type_of(x))) {
    Pair z = take_apart(b, x);
    Value low = cast(b, "arith.extui", bitcast(b, z.re, half), whole);
    Value high = cast(b, "arith.extui", bitcast(b, z.im, half), whole);
    x = binary(b, "arith.ori", low, binary(b, "arith.shli", high, shift));
  }
  if (!is_complex(to)) return bitcast(b, x, to);
  Value low = bitcast(b, x, whole);
  Value high = binary(b, "arith.shrui", low, shift);
  Value re = bitcast(b, convert(b, low, half), component_type(to));
  return put_together(
      b, (Pair){re, bitcast(b, convert(b, high, half), component_type(to))});
}

// x * y, where a zero wins over an infinity that stands for a large number.
static Value scaled(Builder* b, Value x, Value y) {
  Value is_zero = compare(b, EQUAL, x, zero(b, type_of(x)));
  Value sign = binary(b, "math.copysign", float_constant(b, type_of(y), 1), y);
  return mul(b, x, choose(b, is_zero, sign, y));
}

// Upstream's subtracts exponentials, which cancel for a small imaginary part.
static Pair sine_or_cosine(Builder* b, Pair z, bool is_sine) {
  Value sine = unary(b, "math.sin", z.re);
  Value cosine = unary(b, "math.cos", z.re);
  Value slope = is_sine ? cosine : unary(b, "arith.negf", sine);
  Value re = scaled(b, is_sine ? sine : cosine, unary(b, "math.cosh", z.im));
  return (Pair){re, scaled(b, slope, unary(b, "math.sinh", z.im))};
}

// Upstream's goes through the angle, and so gives the root of a negative number
// a real part, which may be negative.
static Pair square_root(Builder* b, Value whole) {
  Pair z = take_apart(b, whole);
  Type type = type_of(z.re);
  Value none = zero(b, type);
  Value height = unary(b, "math.absf", z.im);
  Value width = unary(b, "math.absf", z.re);
  // Scaling by a power of four keeps the sum finite and normal.
  Value is_large =
      compare(b, GREATER, add(b, width, height), float_constant(b, type, 1));
  Value root = choose(b, is_large, float_constant(b, type, 0x1p-2),
                      float_constant(b, type, 0x1p32));
  Value scale = mul(b, root, root);
  Pair near = {mul(b, width, scale), mul(b, height, scale)};
  Value radius = BUILD_VALUE(b, type, "complex.abs",
                             .operands = VALUES(put_together(b, near)));
  Value half = float_constant(b, type, 0.5);
  Value larger = unary(b, "math.sqrt", mul(b, add(b, near.re, radius), half));
  larger = binary(b, "arith.divf", larger, root);
  Value smaller = binary(b, "arith.divf", height, add(b, larger, larger));
  smaller = choose(b, compare(b, EQUAL, larger, none), none, smaller);
  Value is_left = compare(b, LESS, z.re, none);
  Value is_tall = compare(b, EQUAL, height, float_constant(b, type, INFINITY));
  Value re = choose(b, is_tall, height, choose(b, is_left, smaller, larger));
  Value im = choose(b, is_tall, height, choose(b, is_left, larger, smaller));
  return (Pair){re, binary(b, "math.copysign", im, z.im)};
}

// Upstream's is for numbers near 0, and cancels near -1.
static Value log_of_one_plus(Builder* b, Value whole) {
  Pair z = take_apart(b, whole);
  Type type = type_of(z.re);
  Value is_far = compare(b, LESS, z.re, float_constant(b, type, -0.5));
  z.re = add(b, z.re, float_constant(b, type, 1));
  Value far = unary(b, "complex.log", put_together(b, z));
  return choose(b, is_far, far, unary(b, "complex.log1p", whole));
}

// What computes `op` on `operands`, whose components are of `component`.
static Value build_in(Builder* b, Op op, Values operands, Type component) {
  Value z = operands.items[0];
  if (op_is(op, "complex.log1p")) return log_of_one_plus(b, z);
  if (op_is(op, "complex.sqrt")) return put_together(b, square_root(b, z));
  if (op_is(op, "complex.sin") || op_is(op, "complex.cos")) {
    return put_together(
        b, sine_or_cosine(b, take_apart(b, z), op_is(op, "complex.sin")));
  }
  Type type = type_of(result(op, 0));
  if (is_complex(type)) type = type_of(z);
  if (is_float(type)) type = component;
  return BUILD_VALUE(b, type, op_name(op), .operands = operands);
}

// Half precision is computed in f32, except that a sum must stay plain to see.
static Value rebuild(Builder* b, Op op) {
  if (op_is(op, "complex.bitcast")) {
    return expand_bitcast(b, operand(op, 0), type_of(result(op, 0)));
  }
  Type component = component_type(type_of(operand(op, 0)));
  bool widens = bit_width(component) < 32 && !op_is(op, "complex.add") &&
                !op_is(op, "complex.sub");
  Type working = widens ? f32_type(b) : component;
  Value operands[2] = {0};
  for (int i = 0; i < operand_count(op); i++) {
    operands[i] = in_precision(b, operand(op, i), working);
  }
  Value made = build_in(b, op, (Values){operand_count(op), operands}, working);
  return in_precision(b, made, component);
}

bool is_complex_accessor(Op op) {
  return op_is(op, "complex.constant") || op_is(op, "complex.create") ||
         op_is(op, "complex.re") || op_is(op, "complex.im");
}

// A named op's body is about to stop being what its name implies.
static bool expand_op(Op op) {
  Op parent = mlirOperationGetParentOperation(op);
  if (!check_type(blame(op), type_of(is_complex(type_of(result(op, 0)))
                                         ? result(op, 0)
                                         : operand(op, 0)))) {
    return false;
  }
  if (is_structured(parent) && get_attr(parent, "operandSegmentSizes").ptr &&
      mlirAffineMapGetNumDims(structured_map(parent, 0)) <= MAX_DIMS) {
    generalize(parent);
  }
  Builder b = builder_before(op);
  replace_op(op, rebuild(&b, op));
  return true;
}

static MlirWalkResult note_if_computes(Op op, void* list) {
  if (op_in_dialect(op, "complex") && !is_complex_accessor(op)) {
    PUSH(*(OpArray*)list, op);
  }
  return MlirWalkResultAdvance;
}

static bool run(Op module, RunningPass* pass) {
  OpArray ops = {0};
  mlirOperationWalk(module, note_if_computes, &ops, MlirWalkPreOrder);
  bool ok = true;
  for (int i = 0; ok && i < ops.count; i++) ok = expand_op(ops.items[i]);
  free(ops.items);
  return ok && (ops.count == 0 ||
                bridge_run_nested(pass, module, "convert-complex-to-standard"));
}

const PassDefinition expand_complex_pass = {
    .name = "tc-expand-complex",
    .summary = "Compute the ops of the complex dialect from real components",
    .run = run,
    .dialects = "arith complex linalg math",
};
