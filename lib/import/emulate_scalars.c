// Scalar ops on emulated types. A small float is computed in f32, and rounded
// after each op.
#include "import/emulate.h"

enum { MAX_OPERANDS = 3, MAX_RESULTS = 2 };

static bool is_one_of(Op op, const char* const* names) {
  while (*names && !op_is(op, *names)) names++;
  return *names != NULL;
}
#define IS_ONE_OF(op, ...) \
  is_one_of(op, (const char* const[]){__VA_ARGS__, NULL})

static bool reads_only_low_bits(Op op, int position) {
  return IS_ONE_OF(op, "arith.addi", "arith.andi", "arith.muli", "arith.ori",
                   "arith.subi", "arith.trunci", "arith.xori") ||
         (op_is(op, "arith.shli") && position == 0);
}

// Unsigned comparisons are not among these: extending the sign keeps order.
static bool reads_unsigned(Op op) {
  return IS_ONE_OF(op, "arith.ceildivui", "arith.divui", "arith.extui",
                   "arith.index_castui", "arith.remui", "arith.shrui",
                   "arith.uitofp", "math.ctlz", "math.ctpop");
}

static int spare_bits(Type type) {
  return bit_width(part_type(type)) - bit_width(type);
}

Value exact_scalar(Builder* b, Value part, Type type, bool is_signed) {
  if (!is_emulated(type)) return part;
  if (is_float(type)) return decode_float(b, part, type);
  if (!is_signed) {
    int64_t mask = INT64_MAX >> (63 - bit_width(type));
    return binary(b, "arith.andi", part, int_constant(b, type_of(part), mask));
  }
  Value spare = int_constant(b, type_of(part), spare_bits(type));
  return binary(b, "arith.shrsi", binary(b, "arith.shli", part, spare), spare);
}

static Value prepared_operand(Builder* b, Op op, int position) {
  Value value = operand(op, position);
  Value part = parts_of(value).items[0];
  return reads_only_low_bits(op, position)
             ? part
             : exact_scalar(b, part, type_of(value), !reads_unsigned(op));
}

static Value round_float(Builder* b, Value x, Type type, Rounding rounding) {
  if (!is_emulated(type) && rounding == TO_NEAREST_EVEN) {
    return convert(b, x, type);
  }
  Value code = encode_float(b, x, type, rounding);
  Type part = part_type(type);
  return bitcast(b, convert(b, code, int_type(b, bit_width(part))), part);
}

// Wide enough that rounding its result again is as good as rounding once.
static Type working_type(Builder* b, Op op, Type type) {
  if (!is_small_float(type)) return part_type(type);
  bool needs_f64 =
      op_is(op, "math.fma") || (IS_ONE_OF(op, "arith.sitofp", "arith.uitofp") &&
                                bit_width(type_of(operand(op, 0))) > 24);
  return needs_f64 ? mlirF64TypeGet(b->context) : f32_type(b);
}

// The same op on wider types, less the flags that promise no overflow.
static Value widened_op(Builder* b, Op op, int result_index) {
  Type type = type_of(result(op, result_index));
  Type working = working_type(b, op, type);
  Value operands[MAX_OPERANDS] = {0};
  for (int i = 0; i < operand_count(op); i++) {
    operands[i] = prepared_operand(b, op, i);
    if (op_is(op, "math.fma")) operands[i] = convert(b, operands[i], working);
  }
  if (IS_ONE_OF(op, "arith.extsi", "arith.extui", "arith.trunci")) {
    return cast(b, op_name(op), operands[0], working);
  }
  Type results[MAX_RESULTS] = {working, working};
  Op wide = BUILD(b, op_name(op), .operands = {operand_count(op), operands},
                  .results = {result_count(op), results},
                  .attrs = ATTRS({"predicate", get_attr(op, "predicate")}));
  Value value = result(wide, result_index);
  return is_small_float(type) ? round_float(b, value, type, TO_NEAREST_EVEN)
                              : value;
}

static Value emulate_constant(Builder* b, Attr value) {
  Type type = mlirAttributeGetType(value);
  Attr splat =
      mlirDenseElementsAttrSplatGet(tensor_type((Shape){0}, type), value);
  return constant(b, mlirDenseElementsAttrGetSplatValue(joined_literal(splat)));
}

static Value is_normal(Builder* b, Value x, Type type) {
  Value least = float_constant(b, type_of(x), least_normal(type));
  return both(b, compare(b, GREATER_EQUAL, unary(b, "math.absf", x), least),
              cast(b, "math.isfinite", x, int_type(b, 1)));
}

static Value emulate_real_op(Builder* b, Op op, int result_index) {
  if (op_is(op, "arith.constant")) {
    return emulate_constant(b, get_attr(op, "value"));
  }
  Type type = type_of(result(op, 0));
  Value part = parts_of(operand(op, 0)).items[0];
  if (op_is(op, "arith.bitcast")) return bitcast(b, part, part_type(type));
  if (IS_ONE_OF(op, "arith.extf", "arith.truncf")) {
    Attr mode = get_attr(op, "roundingmode");
    return round_float(b, prepared_operand(b, op, 0), type,
                       mode.ptr ? (Rounding)mlirIntegerAttrGetValueInt(mode)
                                : TO_NEAREST_EVEN);
  }
  if (op_is(op, "math.isnormal")) {
    return is_normal(b, prepared_operand(b, op, 0), type_of(operand(op, 0)));
  }
  if (op_is(op, "math.cttz")) {
    Value stop = int_constant(b, type_of(part),
                              (int64_t)(UINT64_C(1) << bit_width(type)));
    return unary(b, "math.cttz", binary(b, "arith.ori", part, stop));
  }
  Value value = widened_op(b, op, result_index);
  return op_is(op, "math.ctlz") ? add_const(b, value, -spare_bits(type))
                                : value;
}

// tc-expand-complex has left only these ops of its dialect.
Parts emulate_scalar_op(Builder* b, Op op, int result_index) {
  if (op_is(op, "complex.create")) {
    return (Parts){2, {operand(op, 0), operand(op, 1)}};
  }
  if (op_is(op, "complex.constant")) {
    Attr pair = get_attr(op, "value");
    Value real = constant(b, mlirArrayAttrGetElement(pair, 0));
    return (Parts){2, {real, constant(b, mlirArrayAttrGetElement(pair, 1))}};
  }
  if (IS_ONE_OF(op, "complex.re", "complex.im")) {
    return one_part(parts_of(operand(op, 0)).items[op_is(op, "complex.im")]);
  }
  return one_part(emulate_real_op(b, op, result_index));
}
