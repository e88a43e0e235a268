#include "lower/math_builder.h"

const MathTables* tables_for(Value x) {
  return bit_width(type_of(x)) == 64 ? &f64_math_tables : &f32_math_tables;
}

Value like(Builder* b, Value x, double number) {
  return float_constant(b, type_of(x), number);
}

double uniform_constant(Value value) {
  Op source = defining_op(value);
  if (op_is(source, "vector.broadcast")) {
    return uniform_constant(operand(source, 0));
  }
  if (op_is(source, "arith.extf")) return uniform_constant(operand(source, 0));
  // The canonicalizer folds only those that are exact.
  if (op_is(source, "arith.truncf") &&
      mlirTypeIsAF32(element_of(type_of(value)))) {
    return (float)uniform_constant(operand(source, 0));
  }
  Attr attr = constant_attr(value);
  if (!attr.ptr) return NAN;
  if (mlirAttributeIsADenseElements(attr) &&
      mlirDenseElementsAttrIsSplat(attr)) {
    attr = mlirDenseElementsAttrGetSplatValue(attr);
  }
  if (mlirAttributeIsAFloat(attr)) return mlirFloatAttrGetValueDouble(attr);
  if (!mlirAttributeIsAInteger(attr)) return NAN;
  return (double)mlirIntegerAttrGetValueInt(attr);
}

Value unary_intrinsic(Builder* b, const char* name, Value x) {
  return call_intrinsic(b, name, type_of(x), VALUES(x));
}

Value plus(Builder* b, Value x, double y) { return add(b, x, like(b, x, y)); }

Value times(Builder* b, Value x, double y) { return mul(b, x, like(b, x, y)); }

Value negated(Builder* b, Value x) { return unary(b, "arith.negf", x); }

Value quotient(Builder* b, Value x, Value y) {
  return binary(b, "arith.divf", x, y);
}

Value square_root(Builder* b, Value x) {
  return unary_intrinsic(b, "llvm.sqrt", x);
}

Value fused(Builder* b, Value x, Value y, Value sum) {
  return call_intrinsic(b, "llvm.fma", type_of(x), VALUES(x, y, sum));
}

Value fused_const(Builder* b, Value x, double y, Value sum) {
  return fused(b, x, like(b, x, y), sum);
}

Value polynomial(Builder* b, Coefficients p, Value x) {
  Value sum = like(b, x, p.items[p.count - 1]);
  for (int i = p.count - 2; i >= 0; i--) {
    sum = fused(b, sum, x, like(b, x, p.items[i]));
  }
  return sum;
}

Value odd_polynomial(Builder* b, Coefficients p, Value x) {
  Value square = mul(b, x, x);
  return fused(b, mul(b, square, polynomial(b, p, square)), x, x);
}

Value compare_to(Builder* b, Comparison comparison, Value x, double y) {
  return compare(b, comparison, x, like(b, x, y));
}

Value override(Builder* b, Value condition, double number, Value x) {
  return choose(b, condition, like(b, x, number), x);
}

Value at_most(Builder* b, Value x, double limit) {
  return override(b, compare_to(b, GREATER, x, limit), limit, x);
}

Value at_least(Builder* b, Value x, double limit) {
  return override(b, compare_to(b, LESS, x, limit), limit, x);
}

Value magnitude(Builder* b, Value x) {
  return unary_intrinsic(b, "llvm.fabs", x);
}

Value with_sign_of(Builder* b, Value x, Value sign) {
  return call_intrinsic(b, "llvm.copysign", type_of(x), VALUES(x, sign));
}

Value has_sign_bit(Builder* b, Value x) {
  return compare_const(b, LESS, bits_of(b, x), 0);
}

Value bits_of(Builder* b, Value x) {
  return cast(b, "arith.bitcast", x, int_type(b, bit_width(type_of(x))));
}

Value float_from_bits(Builder* b, Value bits) {
  bool wide = bit_width(type_of(bits)) == 64;
  return cast(b, "arith.bitcast", bits,
              wide ? mlirF64TypeGet(b->context) : f32_type(b));
}

Value bit_op(Builder* b, const char* name, Value bits, int64_t y) {
  return binary(b, name, bits, int_constant(b, type_of(bits), y));
}

Value has_bits(Builder* b, Value bits, int64_t mask) {
  return compare_const(b, NOT_EQUAL, bit_op(b, "arith.andi", bits, mask), 0);
}

double rounding_shift(Value x) {
  return ldexp(1.5, tables_for(x)->fraction_bits);
}

double smallest_normal(Value x) { return ldexp(1, 1 - tables_for(x)->bias); }

FloatParts float_parts(Builder* b, Value x) {
  int width = tables_for(x)->fraction_bits;
  Value subnormal = compare_to(b, LESS, x, smallest_normal(x));
  Value bits =
      bits_of(b, choose(b, subnormal, times(b, x, ldexp(1, width)), x));
  Value distance = sub(b, bits, bits_of(b, like(b, x, sqrt(0.5))));
  Value power = bit_op(b, "arith.shrsi", distance, width);
  Value significand = sub(b, bits, bit_op(b, "arith.shli", power, width));
  // AVX2 has no conversion from i64.
  Value exponent = cast(b, "arith.sitofp", convert(b, power, int_type(b, 32)),
                        element_of(type_of(x)));
  return (FloatParts){choose(b, subnormal, plus(b, exponent, -width), exponent),
                      float_from_bits(b, significand)};
}

Pair pair_like(Builder* b, Value x, const double parts[2]) {
  return (Pair){like(b, x, parts[0]), like(b, x, parts[1])};
}

Pair exact_sum(Builder* b, Value x, Value y) {
  Value sum = add(b, x, y);
  Value y_taken = sub(b, sum, x);
  Value x_left = sub(b, x, sub(b, sum, y_taken));
  return (Pair){sum, add(b, x_left, sub(b, y, y_taken))};
}

Pair exact_product(Builder* b, Value x, Value y) {
  Value product = mul(b, x, y);
  return (Pair){product, fused(b, x, y, negated(b, product))};
}

Pair pair_sum(Builder* b, Pair x, Pair y) {
  Pair sum = exact_sum(b, x.high, y.high);
  return (Pair){sum.high, add(b, sum.low, add(b, x.low, y.low))};
}

Pair pair_product(Builder* b, Pair x, Pair y) {
  Pair product = exact_product(b, x.high, y.high);
  Value low = fused(b, x.high, y.low, product.low);
  return (Pair){product.high, fused(b, x.low, y.high, low)};
}

static Builder enter_region(Op op, int region, Types types, Value* arguments) {
  Builder inside = add_block(op, region, types);
  for (int i = 0; i < types.count; i++) {
    arguments[i] = argument(inside.block, i);
  }
  return inside;
}

void emit_lane_loop(Builder* b, LaneLoop* loop) {
  int count = loop->count;
  Type state_types[MAX_LOOP_STATE];
  for (int i = 0; i < count; i++) state_types[i] = type_of(loop->state[i]);
  Types types = {count, state_types};
  Op op = BUILD(b, "scf.while", .operands = {count, loop->state},
                .results = types, .regions = 2);

  Value verdict_and_state[1 + MAX_LOOP_STATE] = {0};
  Value* state = verdict_and_state + 1;
  Builder test = enter_region(op, 0, types, state);
  verdict_and_state[0] = any_lane(&test, loop->continues(&test, state));
  BUILD(&test, "scf.condition", .operands = {1 + count, verdict_and_state});

  Builder body = enter_region(op, 1, types, state);
  Value active = loop->continues(&body, state);
  loop->step(&body, state);
  for (int i = 0; i < count; i++) {
    state[i] = choose(&body, active, state[i], argument(body.block, i));
    loop->state[i] = result(op, i);
  }
  BUILD(&body, "scf.yield", .operands = {count, state});
}
