// Spells in simpler ops the forms of arith ops that no back end compiles.
#include "import/emulate.h"

static Type f64_type(const Builder* b) { return mlirF64TypeGet(b->context); }

// A scale of 16 bits or more is first rounded to a power of two.
static Value expand_scaling(Builder* b, Op op) {
  Type type = type_of(result(op, 0));
  bool in_f64 =
      bit_width(type) == 64 || bit_width(type_of(operand(op, 0))) == 64;
  Type wide = in_f64 ? f64_type(b) : f32_type(b);
  Value scale = operand(op, 1);
  if (bit_width(type_of(scale)) >= 16) {
    scale = convert(b, scale, mlirFloat8E8M0FNUTypeGet(b->context));
  }
  Value x = convert(b, operand(op, 0), wide);
  scale = convert(b, scale, wide);
  if (op_is(op, "arith.scaling_extf")) {
    return convert(b, mul(b, x, scale), type);
  }
  return BUILD_VALUE(
      b, type, "arith.truncf",
      .operands = VALUES(binary(b, "arith.divf", x, scale)),
      .attrs = ATTRS({"roundingmode", get_attr(op, "roundingmode")}));
}

static Value extend(Builder* b, Value x, int bits, bool is_signed) {
  Type wide = int_type(b, bits);
  if (is_signed) return convert(b, x, wide);
  return cast(
      b, mlirTypeIsAIndex(type_of(x)) ? "arith.index_castui" : "arith.extui", x,
      wide);
}

// Both results are halves of the answer in twice the width.
static void expand_extended(Builder* b, Op op) {
  int bits = bit_width(type_of(result(op, 0)));
  bool is_signed = op_is(op, "arith.mulsi_extended");
  Value x = extend(b, operand(op, 0), 2 * bits, is_signed);
  Value y = extend(b, operand(op, 1), 2 * bits, is_signed);
  Value whole = op_is(op, "arith.addui_extended") ? add(b, x, y) : mul(b, x, y);
  Value halves[] = {whole, binary(b, "arith.shrui", whole,
                                  int_constant(b, type_of(whole), bits))};
  for (int i = 0; i < COUNT_OF(halves); i++) {
    mlirValueReplaceAllUsesOfWith(
        result(op, i), convert(b, halves[i], type_of(result(op, i))));
  }
  mlirOperationDestroy(op);
}

// Passes through f64 with the leading bits, the last of which also says whether
// any after it is set. That rounds as the whole number would.
static Value expand_wide_to_float(Builder* b, Op op) {
  Type type = type_of(result(op, 0));
  Type word = int_type(b, 64);
  Value x = operand(op, 0);
  Type integer = type_of(x);
  bool is_signed = op_is(op, "arith.sitofp");
  Value magnitude = is_signed ? unary(b, "math.absi", x) : x;
  int kept = mlirTypeIsAF64(type) ? 64 : 53;
  Value shift = sub(b, int_constant(b, integer, bit_width(integer) - kept),
                    unary(b, "math.ctlz", magnitude));
  shift = binary(b, "arith.maxsi", shift, zero(b, integer));
  Value leading = binary(b, "arith.shrui", magnitude, shift);
  Value is_inexact =
      compare(b, NOT_EQUAL, magnitude, binary(b, "arith.shli", leading, shift));
  leading = binary(b, "arith.ori", convert(b, leading, word),
                   cast(b, "arith.extui", is_inexact, word));
  Value power =
      binary(b, "arith.shli", add_const(b, convert(b, shift, word), 1023),
             int_constant(b, word, 52));
  Value number = mul(b, cast(b, "arith.uitofp", leading, f64_type(b)),
                     bitcast(b, power, f64_type(b)));
  if (is_signed) {
    number = choose(b, compare_const(b, LESS, x, 0),
                    unary(b, "arith.negf", number), number);
  }
  return convert(b, number, type);
}

// A word at a time. Every step is exact.
static Value expand_float_to_wide(Builder* b, Op op) {
  Type type = type_of(result(op, 0));
  Type word = int_type(b, 64);
  Value x = convert(b, operand(op, 0), f64_type(b));
  Value magnitude = unary(b, "math.absf", x);
  Value radix = float_constant(b, f64_type(b), 0x1p64);
  Value high =
      unary(b, "math.trunc", binary(b, "arith.divf", magnitude, radix));
  Value low = sub(b, magnitude, mul(b, high, radix));
  high = cast(b, "arith.extui", cast(b, "arith.fptoui", high, word), type);
  low = cast(b, "arith.extui", cast(b, "arith.fptoui", low, word), type);
  Value whole =
      add(b, binary(b, "arith.shli", high, int_constant(b, type, 64)), low);
  return choose(b, compare(b, LESS, x, zero(b, type_of(x))),
                sub(b, zero(b, type), whole), whole);
}

void expand_arith_form(Op op) {
  if (!op_in_dialect(op, "arith") || operand_count(op) == 0) return;
  Builder b = builder_before(op);
  Type from = type_of(operand(op, 0));
  Type to = type_of(result(op, 0));
  if (op_is(op, "arith.scaling_extf") || op_is(op, "arith.scaling_truncf")) {
    replace_op(op, expand_scaling(&b, op));
  } else if (result_count(op) == 2) {
    if (mlirTypeIsAIndex(from) || is_emulated(from)) expand_extended(&b, op);
  } else if (op_is(op, "arith.sitofp") || op_is(op, "arith.uitofp")) {
    if (bit_width(from) > (is_small_float(to) ? 53 : 64)) {
      replace_op(op, expand_wide_to_float(&b, op));
    }
  } else if (op_is(op, "arith.fptosi") || op_is(op, "arith.fptoui")) {
    if (bit_width(to) > 64) replace_op(op, expand_float_to_wide(&b, op));
  }
}
