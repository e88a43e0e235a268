#include "core/float_format.h"

#include <math.h>
#include <string.h>

typedef struct {
  int mantissa_bits;
  int bias;
  // Bit patterns; 0 for one that the format lacks.
  uint32_t sign;
  uint32_t largest;
  uint32_t infinity;
  uint32_t nan;  // equal to `sign` where it takes the place of -0
} float_format;

static const float_format formats[] = {
    [TC_F4E2M1FN] = {1, 1, 0x8, 0x7, 0, 0},
    [TC_F8E4M3FN] = {3, 7, 0x80, 0x7e, 0, 0x7f},
    [TC_F8E5M2] = {2, 15, 0x80, 0x7b, 0x7c, 0x7e},
    [TC_F8E8M0FNU] = {0, 127, 0, 0xfe, 0, 0xff},
    [TC_F8E4M3FNUZ] = {3, 8, 0x80, 0x7f, 0, 0x80},
    [TC_F8E5M2FNUZ] = {2, 16, 0x80, 0x7f, 0, 0x80},
    [TC_F16] = {10, 15, 0x8000, 0x7bff, 0x7c00, 0x7e00},
    [TC_BF16] = {7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7fc0},
    [TC_F32] = {23, 127, 0x80000000, 0x7f7fffff, 0x7f800000, 0x7fc00000},
};

// A format with no mantissa has no zero and no subnormals.
static int lowest_exponent(const float_format* format) {
  return (format->mantissa_bits > 0) - format->bias;
}

static double decode_magnitude(const float_format* format, uint32_t bits) {
  if (bits > format->largest) return bits == format->infinity ? INFINITY : NAN;
  uint32_t leading_one = UINT32_C(1) << format->mantissa_bits;
  uint32_t significand = bits & (leading_one - 1);
  int exponent = (int)(bits >> format->mantissa_bits) - format->bias;
  if (exponent < lowest_exponent(format)) {
    exponent++;
  } else {
    significand |= leading_one;
  }
  return ldexp(significand, exponent - format->mantissa_bits);
}

double tc_float_decode(tc_element_type type, uint64_t bits) {
  if (type == TC_F64) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
  }
  const float_format* format = &formats[type];
  if (format->nan && bits == format->nan) return NAN;
  double magnitude = decode_magnitude(format, (uint32_t)bits & ~format->sign);
  return bits & format->sign ? -magnitude : magnitude;
}

// Negative where the format cannot hold it.
static int64_t encode_magnitude(const float_format* format, double magnitude) {
  if (isinf(magnitude))
    return format->infinity ? (int64_t)format->infinity : -1;
  int exponent = ilogb(magnitude);
  if (exponent < lowest_exponent(format)) exponent = lowest_exponent(format);
  // The significand's leading one, or a carry out of it, adds to the exponent.
  int64_t significand =
      llrint(ldexp(magnitude, format->mantissa_bits - exponent));
  int64_t exponent_unit = INT64_C(1) << format->mantissa_bits;
  int64_t bits = ((exponent + format->bias - 1) * exponent_unit) + significand;
  return bits <= format->largest ? bits : -1;
}

bool tc_float_encode(tc_element_type type, double value, uint64_t* out_bits) {
  if (type == TC_F64) {
    memcpy(out_bits, &value, sizeof value);
    return true;
  }
  if (type < TC_F4E2M1FN || type > TC_F32) return false;
  const float_format* format = &formats[type];
  if (isnan(value)) {
    *out_bits = format->nan;
    return format->nan != 0;
  }
  int64_t bits = encode_magnitude(format, fabs(value));
  if (bits < 0 || (signbit(value) && !format->sign)) return false;
  bool has_sign = signbit(value) && (bits != 0 || format->nan != format->sign);
  *out_bits = (uint64_t)bits | (has_sign ? format->sign : 0);
  return true;
}
