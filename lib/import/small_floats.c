#include "import/small_floats.h"

#include <math.h>

typedef enum {
  LIKE_IEEE,
  NAN_IS_ALL_ONES,  // no infinity
  NAN_IS_MINUS_ZERO,
  FINITE_ONLY,
  POWERS_OF_TWO  // no sign, zero or infinity; NaN is all ones
} Encoding;

typedef struct {
  bool (*matches)(Type type);
  int exponent_bits, mantissa_bits, bias;
  Encoding encoding;
} Format;

static const Format formats[] = {
    {mlirTypeIsAFloat4E2M1FN, 2, 1, 1, FINITE_ONLY},
    {mlirTypeIsAFloat6E2M3FN, 2, 3, 1, FINITE_ONLY},
    {mlirTypeIsAFloat6E3M2FN, 3, 2, 3, FINITE_ONLY},
    {mlirTypeIsAFloat8E3M4, 3, 4, 3, LIKE_IEEE},
    {mlirTypeIsAFloat8E4M3, 4, 3, 7, LIKE_IEEE},
    {mlirTypeIsAFloat8E4M3B11FNUZ, 4, 3, 11, NAN_IS_MINUS_ZERO},
    {mlirTypeIsAFloat8E4M3FN, 4, 3, 7, NAN_IS_ALL_ONES},
    {mlirTypeIsAFloat8E4M3FNUZ, 4, 3, 8, NAN_IS_MINUS_ZERO},
    {mlirTypeIsAFloat8E5M2, 5, 2, 15, LIKE_IEEE},
    {mlirTypeIsAFloat8E5M2FNUZ, 5, 2, 16, NAN_IS_MINUS_ZERO},
    {mlirTypeIsAFloat8E8M0FNU, 8, 0, 127, POWERS_OF_TWO},
    {mlirTypeIsATF32, 8, 10, 127, LIKE_IEEE},
    {mlirTypeIsAF16, 5, 10, 15, LIKE_IEEE},
    {mlirTypeIsABF16, 8, 7, 127, LIKE_IEEE},
    {mlirTypeIsAF32, 8, 23, 127, LIKE_IEEE},
    {mlirTypeIsAF64, 11, 52, 1023, LIKE_IEEE},
};

static const Format* format_of(Type type) {
  for (int i = 0; i < COUNT_OF(formats); i++) {
    if (formats[i].matches(type)) return &formats[i];
  }
  return NULL;
}

bool is_small_float(Type type) {
  return format_of(type) && bit_width(type) < 32 && bit_width(type) != 16;
}

bool has_nan(Type type) {
  return format_of(type) && format_of(type)->encoding != FINITE_ONLY;
}

double least_normal(Type type) {
  const Format* format = format_of(type);
  return ldexp(1, (format->encoding != POWERS_OF_TWO) - format->bias);
}

static int magnitude_bits(const Format* format) {
  return format->exponent_bits + format->mantissa_bits;
}

static int64_t all_ones(const Format* format) {
  return INT64_MAX >> (63 - magnitude_bits(format));
}

static int64_t largest_code(const Format* format) {
  switch (format->encoding) {
    case LIKE_IEEE:
      return all_ones(format) - (INT64_C(1) << format->mantissa_bits);
    case NAN_IS_ALL_ONES:
    case POWERS_OF_TWO:
      return all_ones(format) - 1;
    default:
      return all_ones(format);
  }
}

static int64_t overflow_code(const Format* format) {
  return largest_code(format) + (format->encoding != FINITE_ONLY);
}

double float_limit(Type type, bool highest) {
  const Format* format = format_of(type);
  if (format->encoding == LIKE_IEEE) return highest ? INFINITY : -INFINITY;
  if (format->encoding == POWERS_OF_TWO && !highest) return least_normal(type);
  int64_t one = INT64_C(1) << format->mantissa_bits;
  int64_t code = largest_code(format);
  double largest =
      ldexp((double)(one + (code % one)),
            (int)(code / one) - format->bias - format->mantissa_bits);
  return highest ? largest : -largest;
}

// A type with no NaN gives a zero.
static int64_t nan_code(const Format* format) {
  int64_t quiet = (INT64_C(1) << format->mantissa_bits) / 2;
  if (format->encoding == FINITE_ONLY) return 0;
  return overflow_code(format) + (format->encoding == LIKE_IEEE ? quiet : 0);
}

static Value like(Builder* b, Value x, int64_t number) {
  return int_constant(b, type_of(x), number);
}

static Value with(Builder* b, const char* name, Value x, int64_t y) {
  return binary(b, name, x, like(b, x, y));
}

// `x`, or `number` where the condition holds.
static Value unless(Builder* b, Value x, Value condition, int64_t number) {
  return choose(b, condition, like(b, x, number), x);
}

static Value decode_finite(Builder* b, Value magnitude, const Format* format) {
  const Format* f32 = format_of(f32_type(b));
  Value normal =
      add_const(b,
                with(b, "arith.shli", magnitude,
                     f32->mantissa_bits - format->mantissa_bits),
                (int64_t)(f32->bias - format->bias) << f32->mantissa_bits);
  Value is_subnormal =
      compare_const(b, LESS, magnitude, INT64_C(1) << format->mantissa_bits);
  if (format->encoding == POWERS_OF_TWO) {
    return unless(b, normal, is_subnormal, 1 << (f32->mantissa_bits - 1));
  }
  Value unit = float_constant(
      b, f32_type(b), ldexp(1, 1 - format->bias - format->mantissa_bits));
  Value subnormal =
      mul(b, cast(b, "arith.sitofp", magnitude, f32_type(b)), unit);
  return choose(b, is_subnormal, bitcast(b, subnormal, type_of(normal)),
                normal);
}

Value decode_float(Builder* b, Value code, Type type) {
  const Format* format = format_of(type);
  const Format* f32 = format_of(f32_type(b));
  bool is_byte = bit_width(type) == 8 && bit_width(type_of(code)) == 8;
  code = cast(b, "arith.extui", code, int_type(b, 32));
  Value magnitude = with(b, "arith.andi", code, all_ones(format));
  Value bits = decode_finite(b, magnitude, format);
  if (format->encoding == NAN_IS_MINUS_ZERO) {
    bits = unless(b, bits, compare_const(b, EQUAL, code, nan_code(format)),
                  nan_code(f32));
  } else if (format->encoding != FINITE_ONLY) {
    bits = unless(b, bits,
                  compare_const(b, GREATER, magnitude, largest_code(format)),
                  nan_code(f32));
  }
  if (format->encoding == LIKE_IEEE) {
    bits = unless(b, bits,
                  compare_const(b, EQUAL, magnitude, overflow_code(format)),
                  overflow_code(f32));
  }
  if (format->encoding != POWERS_OF_TWO) {
    Value sign = with(b, "arith.shrui", code, magnitude_bits(format));
    bits = binary(b, "arith.ori", bits, with(b, "arith.shli", sign, 31));
  }
  Value decoded = bitcast(b, bits, f32_type(b));
  if (is_byte) {  // which some matrix instructions take as it is
    set_attr(defining_op(code), ENCODED_ATTR, mlirTypeAttrGet(type));
    set_attr(defining_op(decoded), DECODED_ATTR, mlirTypeAttrGet(type));
  }
  return decoded;
}

// An f32 or f64 on its way to a narrower format.
typedef struct {
  const Format *from, *to;
  Rounding rounding;
  Value magnitude, is_negative;
} Narrowing;

static bool is_directed(Rounding rounding) {
  return rounding != TO_NEAREST_EVEN && rounding != TO_NEAREST_AWAY;
}

// Of two magnitudes, the one for the direction in which the value is rounded.
static Value by_direction(Builder* b, const Narrowing* n, Value outward,
                          Value inward) {
  if (n->rounding == TOWARD_ZERO) return inward;
  return n->rounding == DOWNWARD ? choose(b, n->is_negative, outward, inward)
                                 : choose(b, n->is_negative, inward, outward);
}

// x / 2^shift, rounded, for a shift of 1 or more.
static Value round_off(Builder* b, const Narrowing* n, Value x, Value shift) {
  Value lost = add_const(b, binary(b, "arith.shli", like(b, x, 1), shift), -1);
  Value increment;
  if (is_directed(n->rounding)) {
    increment = by_direction(b, n, lost, like(b, x, 0));
  } else {
    // With no mantissa, the significand is always an odd 1.
    Value tie =
        n->rounding == TO_NEAREST_AWAY || n->to->mantissa_bits == 0
            ? like(b, x, 1)
            : with(b, "arith.andi", binary(b, "arith.shrui", x, shift), 1);
    increment = add(b, with(b, "arith.shrui", lost, 1), tie);
  }
  return binary(b, "arith.shrui", add(b, x, increment), shift);
}

// The code that the magnitude would have if the exponent had no upper limit.
static Value unbounded_code(Builder* b, const Narrowing* n) {
  int mantissa = n->from->mantissa_bits;
  int dropped = mantissa - n->to->mantissa_bits;
  int rebias = n->from->bias - n->to->bias;
  Value x = n->magnitude;
  if (n->to->encoding == POWERS_OF_TWO) {
    Value power = round_off(b, n, x, like(b, x, dropped));
    return with(b, "arith.maxsi", add_const(b, power, -rebias), 0);
  }
  // Taking this from the exponent field rebiases a normal result. Of any other
  // it leaves the significand, with its leading one.
  Value excess = add_const(b, with(b, "arith.shrui", x, mantissa), -1);
  excess = min_const(b, with(b, "arith.maxsi", excess, 0), rebias);
  Value shift = sub(b, like(b, x, dropped + rebias), excess);
  return round_off(b, n, sub(b, x, with(b, "arith.shli", excess, mantissa)),
                   min_const(b, shift, mantissa + 2));
}

static Value magnitude_code(Builder* b, const Narrowing* n) {
  Value x = n->magnitude;
  int64_t infinity = overflow_code(n->from);
  Value limit = like(b, x, overflow_code(n->to));
  if (is_directed(n->rounding)) {
    Value finite = by_direction(b, n, limit, like(b, x, largest_code(n->to)));
    limit = choose(b, compare_const(b, EQUAL, x, infinity), limit, finite);
  }
  return unless(b, binary(b, "arith.minsi", unbounded_code(b, n), limit),
                compare_const(b, GREATER, x, infinity), nan_code(n->to));
}

static Value with_sign(Builder* b, const Narrowing* n, Value code) {
  if (n->to->encoding == POWERS_OF_TWO) {
    Value is_nonzero = compare_const(b, NOT_EQUAL, n->magnitude, 0);
    return unless(b, code, both(b, n->is_negative, is_nonzero),
                  nan_code(n->to));
  }
  Value has_sign = n->is_negative;
  if (n->to->encoding == NAN_IS_MINUS_ZERO) {
    has_sign = both(b, has_sign, compare_const(b, NOT_EQUAL, code, 0));
  }
  return choose(b, has_sign, with(b, "arith.ori", code, all_ones(n->to) + 1),
                code);
}

Value encode_float(Builder* b, Value x, Type type, Rounding rounding) {
  Narrowing n = {.to = format_of(type), .rounding = rounding};
  // The least power of two is subnormal in f32.
  bool in_f64 = bit_width(type_of(x)) == 64 || n.to->encoding == POWERS_OF_TWO;
  Type wide = in_f64 ? mlirF64TypeGet(b->context) : f32_type(b);
  Value bits = bitcast(b, convert(b, x, wide), int_type(b, bit_width(wide)));
  n.from = format_of(wide);
  n.magnitude = with(b, "arith.andi", bits, all_ones(n.from));
  n.is_negative = compare_const(b, LESS, bits, 0);
  return convert(b, with_sign(b, &n, magnitude_code(b, &n)), int_type(b, 32));
}
