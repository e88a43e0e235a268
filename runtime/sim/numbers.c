#include "numbers.h"

#include <math.h>
#include <pthread.h>
#include <sys/param.h>

#include "block.h"

typedef struct {
  int exponent_bits;
  int fraction_bits;
  int bias;
  uint32_t largest;   // finite magnitude
  uint32_t overflow;  // what a larger one becomes
  uint32_t nan;
} format;

enum { FNUZ_NAN = 0x80, TF32_DROPPED_BITS = 13 };

static const format formats[] = {
    [TC_SIM_TF32] = {8, 10, 127, 0x3fbff, 0x3fc00, 0x3ffff},
    [TC_SIM_F16] = {5, 10, 15, 0x7bff, 0x7c00, 0x7fff},
    [TC_SIM_BF16] = {8, 7, 127, 0x7f7f, 0x7f80, 0x7fff},
    [TC_SIM_E4M3] = {4, 3, 7, 0x7e, 0x7e, 0x7f},
    [TC_SIM_E5M2] = {5, 2, 15, 0x7b, 0x7b, 0x7f},
    [TC_SIM_E4M3_FNUZ] = {4, 3, 8, 0x7f, FNUZ_NAN, FNUZ_NAN},
    [TC_SIM_E5M2_FNUZ] = {5, 2, 16, 0x7f, FNUZ_NAN, FNUZ_NAN},
};

static uint32_t round_magnitude(const format* f, float magnitude) {
  if (magnitude == 0) return 0;
  if (isinf(magnitude)) return f->overflow;
  int exponent = MAX(ilogbf(magnitude), 1 - f->bias);
  // A carry out of the fraction goes on into the exponent.
  uint32_t bits = ((exponent + f->bias - 1) << f->fraction_bits) +
                  lrintf(ldexpf(magnitude, f->fraction_bits - exponent));
  return bits > f->largest ? f->overflow : bits;
}

uint32_t sim_narrow(tc_sim_type type, float value) {
  const format* f = &formats[type];
  uint32_t bits = f->nan;
  if (!isnan(value)) {
    bits = round_magnitude(f, fabsf(value));
    bool has_sign = signbit(value) && (bits || f->nan != FNUZ_NAN);
    bits |= (uint32_t)has_sign << (f->exponent_bits + f->fraction_bits);
  }
  return type == TC_SIM_TF32 ? bits << TF32_DROPPED_BITS : bits;
}

static float widen_f8(tc_sim_type type, uint32_t byte) {
  const format* f = &formats[type];
  uint32_t magnitude = byte & 0x7f;
  int exponent = (int)(magnitude >> f->fraction_bits);
  uint32_t significand = magnitude - (MAX(exponent - 1, 0) << f->fraction_bits);
  float value =
      ldexpf((float)significand, MAX(exponent, 1) - f->bias - f->fraction_bits);
  if (byte == f->nan || magnitude > f->largest) {
    value = type == TC_SIM_E5M2 && magnitude == f->largest + 1 ? INFINITY : NAN;
  }
  return byte & 0x80 ? -value : value;
}

static float byte_values[TC_SIM_E5M2_FNUZ + 1][256];

static void tabulate_bytes(void) {
  for (int byte = 0; byte < 256; byte++) {
    byte_values[TC_SIM_I8][byte] = (int8_t)byte;
    byte_values[TC_SIM_U8][byte] = (float)byte;
    for (tc_sim_type type = TC_SIM_E4M3; type <= TC_SIM_E5M2_FNUZ; type++) {
      byte_values[type][byte] = widen_f8(type, byte);
    }
  }
}

// Free of branches, so that a loop over it is vectorized.
static float widen_f16(uint32_t half) {
  uint32_t magnitude = half & 0x7fff;
  uint32_t normal = (magnitude << 13) + ((127 - 15) << 23);
  uint32_t not_finite = -(uint32_t)(magnitude >= 0x7c00) & 0x7f800000;
  uint32_t subnormal = sim_bits_of_float((float)(int)magnitude * 0x1p-24F);
  uint32_t is_subnormal = -(uint32_t)(magnitude < 0x400);
  return sim_float_from_bits(((half & 0x8000) << 16) | not_finite |
                             (normal & ~is_subnormal) |
                             (subnormal & is_subnormal));
}

__attribute__((target_clones("avx2", "default"))) static void widen_halves(
    tc_sim_type type, const uint32_t* restrict words, size_t count,
    float* restrict values) {
  if (type == TC_SIM_F16) {
    for (size_t i = 0; i < count; i++) {
      values[2 * i] = widen_f16(words[i]);
      values[(2 * i) + 1] = widen_f16(words[i] >> 16);
    }
    return;
  }
  for (size_t i = 0; i < count; i++) {
    values[2 * i] = sim_float_from_bits(words[i] << 16);
    values[(2 * i) + 1] = sim_float_from_bits(words[i] & 0xffff0000);
  }
}

void sim_widen(tc_sim_type type, const uint32_t* restrict words, size_t count,
               float* restrict values) {
  if (sim_type_bytes(type) == 1) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, tabulate_bytes);
    const uint8_t* bytes = (const uint8_t*)words;
    for (size_t i = 0; i < 4 * count; i++) {
      values[i] = byte_values[type][bytes[i]];
    }
  } else if (sim_type_bytes(type) == 2) {
    widen_halves(type, words, count, values);
  } else {
    uint32_t kept = type == TC_SIM_TF32 ? ~0U << TF32_DROPPED_BITS : ~0U;
    for (size_t i = 0; i < count; i++) {
      values[i] = sim_float_from_bits(words[i] & kept);
    }
  }
}
