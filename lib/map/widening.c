#include "map/widening.h"

#include "emit/shuffles.h"

static Value with_bits(Builder* b, const char* name, Value x, int32_t bits) {
  return binary(b, name, x, int_constant(b, type_of(x), bits));
}

// One op for each half of a word, where LLVM would first take the word apart.
static Value widen_bf16(Builder* b, Value x) {
  int64_t pairs = element_count(type_of(x)) / 2;
  Value words = bitcast(b, x, vector_type(pairs, int_type(b, 32)));
  Value halves[] = {with_bits(b, "arith.shli", words, 16),
                    with_bits(b, "arith.andi", words, ~0xFFFF)};
  return cast(b, "arith.bitcast", interleave(b, halves, 2), f32_type(b));
}

// The converter is several times slower than the adders. The integer goes into
// the fraction of 2^23, whose last place is 1, and that is then taken off.
static Value widen_integer(Builder* b, Value x, bool is_signed) {
  enum { POWER = 1 << 23, POWER_BITS = (127 + 23) << 23 };
  int32_t bias = is_signed ? 1 << (bit_width(type_of(x)) - 1) : 0;
  Value bits =
      with_bits(b, "arith.xori", cast(b, "arith.extui", x, int_type(b, 32)),
                POWER_BITS | bias);
  Value shifted = cast(b, "arith.bitcast", bits, f32_type(b));
  return sub(b, shifted, float_constant(b, type_of(shifted), POWER + bias));
}

void respell_widening(Op op) {
  bool is_signed = op_is(op, "arith.sitofp");
  bool from_integer = is_signed || op_is(op, "arith.uitofp");
  if (!from_integer && !op_is(op, "arith.extf")) return;
  Value x = operand(op, 0);
  Op source = defining_op(x);
  if (from_integer && (op_is(source, "arith.extui") ||
                       (is_signed && op_is(source, "arith.extsi")))) {
    is_signed = op_is(source, "arith.extsi");
    x = operand(source, 0);
  }
  Type from = type_of(x);
  Type to = element_of(type_of(result(op, 0)));
  if (!mlirTypeIsAVector(from) || bit_width(to) > 32) return;
  Builder b = builder_before(op);
  if (from_integer && bit_width(from) >= 8 && bit_width(from) <= 16) {
    replace_op(op, convert(&b, widen_integer(&b, x, is_signed), to));
  } else if (mlirTypeIsABF16(element_of(from)) && mlirTypeIsAF32(to) &&
             shape_of(from).rank == 1 && element_count(from) % 2 == 0 &&
             element_count(from) <= MAX_LANES) {
    replace_op(op, widen_bf16(&b, x));
  }
}
