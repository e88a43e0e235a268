#include "tc/tensor.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/failure.h"
#include "core/float_format.h"

#define KIND_OF(type)                                         \
  ((type) == TC_BOOL                     ? TC_NUMBER_BOOL     \
   : (type) <= TC_I64 || (type) == TC_I2 ? TC_NUMBER_SIGNED   \
   : (type) <= TC_U64 || (type) == TC_U2 ? TC_NUMBER_UNSIGNED \
   : (type) <= TC_F64                    ? TC_NUMBER_FLOAT    \
                                         : TC_NUMBER_COMPLEX)
#define SCALAR_OF(type) \
  ((type) == TC_COMPLEX64 ? TC_F32 : (type) == TC_COMPLEX128 ? TC_F64 : (type))
#define ELEMENT_INFO(type, number, name, bits)          \
  [type] = {name, bits, KIND_OF(type), SCALAR_OF(type), \
            KIND_OF(type) == TC_NUMBER_COMPLEX ? 2 : 1},
static const tc_element_info infos[] = {TC_ELEMENT_TYPES(ELEMENT_INFO)};
_Static_assert(TC_COUNT(infos) == TC_U2 + 1,
               "KIND_OF must cover every element type");

const tc_element_info* tc_element_type_info(tc_element_type type) {
  bool known = type != TC_NO_ELEMENT_TYPE && (size_t)type < TC_COUNT(infos);
  return known ? &infos[type] : NULL;
}

int64_t tc_tensor_type_bytes(const tc_tensor_type* type) {
  const tc_element_info* info = tc_element_type_info(type->element_type);
  if (!info || type->rank < 0 || type->rank > TC_MAX_RANK) return -1;
  int64_t bits = info->bits;
  for (int i = 0; i < type->rank; i++) {
    if (type->dims[i] < 0 ||
        __builtin_mul_overflow(bits, type->dims[i], &bits)) {
      return -1;
    }
  }
  return (bits / 8) + (bits % 8 != 0);
}

int64_t tc_tensor_type_elements(const tc_tensor_type* type) {
  int64_t count = 1;
  for (int i = 0; i < type->rank; i++) count *= type->dims[i];
  return count;
}

bool tc_tensor_type_equal(const tc_tensor_type* a, const tc_tensor_type* b) {
  if (a->element_type != b->element_type || a->rank != b->rank) return false;
  for (int i = 0; i < a->rank; i++) {
    if (a->dims[i] != b->dims[i]) return false;
  }
  return true;
}

bool tc_tensor_type_matches(const tc_tensor_type* declared,
                            const tc_tensor_type* type) {
  if (declared->element_type != type->element_type ||
      declared->rank != type->rank) {
    return false;
  }
  for (int i = 0; i < declared->rank; i++) {
    int64_t extent = declared->dims[i];
    if (extent != TC_DYNAMIC && extent != type->dims[i]) return false;
  }
  return true;
}

__attribute__((format(printf, 2, 3))) static void append(tc_short_text* out,
                                                         const char* format,
                                                         ...) {
  size_t length = strlen(out->text);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(out->text + length, sizeof out->text - length, format, arguments);
  va_end(arguments);
}

tc_short_text tc_tensor_type_text(const tc_tensor_type* type) {
  tc_short_text out = {""};
  for (int i = 0; i < type->rank; i++) {
    if (type->dims[i] == TC_DYNAMIC) {
      append(&out, "?x");
    } else {
      append(&out, "%" PRId64 "x", type->dims[i]);
    }
  }
  append(&out, "%s", infos[type->element_type].name);
  return out;
}

static uint64_t load_bits(tc_element_type type, const void* data,
                          int64_t index) {
  const uint8_t* bytes = data;
  int width = infos[type].bits;
  if (width < 8) {
    int64_t bit = index * width;
    return (bytes[bit / 8] >> (bit % 8)) & ((1U << width) - 1);
  }
  uint64_t bits = 0;
  memcpy(&bits, bytes + (index * (width / 8)), (size_t)width / 8);
  return bits;
}

void tc_element_store(tc_element_type type, void* data, int64_t index,
                      uint64_t bits) {
  uint8_t* bytes = data;
  int width = infos[type].bits;
  if (width < 8) {
    int64_t bit = index * width;
    unsigned mask = ((1U << width) - 1) << (bit % 8);
    bytes[bit / 8] =
        (uint8_t)((bytes[bit / 8] & ~mask) | ((bits << (bit % 8)) & mask));
  } else {
    memcpy(bytes + (index * (width / 8)), &bits, (size_t)width / 8);
  }
}

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold any integer");

static long double scalar_value(tc_element_type type, uint64_t bits) {
  if (infos[type].kind == TC_NUMBER_FLOAT) return tc_float_decode(type, bits);
  if (infos[type].kind != TC_NUMBER_SIGNED) return (long double)bits;
  uint64_t sign = UINT64_C(1) << (infos[type].bits - 1);
  return (long double)(int64_t)((bits ^ sign) - sign);
}

void tc_scalars_decode(tc_element_type type, const void* data, int64_t first,
                       int64_t count, double* out) {
  tc_element_type scalar = infos[type].scalar_type;
  for (int64_t i = 0; i < count; i++) {
    if (scalar == TC_F32) {
      float value = 0;
      memcpy(&value, (const float*)data + first + i, sizeof value);
      out[i] = value;
    } else {
      out[i] = (double)scalar_value(scalar, load_bits(scalar, data, first + i));
    }
  }
}

static tc_short_text scalar_text(tc_element_type type, uint64_t bits) {
  tc_short_text out = {""};
  long double value = scalar_value(type, bits);
  if (infos[type].kind != TC_NUMBER_FLOAT || isnan(value)) {
    append(&out, "%.0Lf", value);
    return out;
  }
  for (int digits = FLT_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
    snprintf(out.text, sizeof out.text, "%.*Lg", digits, value);
    uint64_t reread = 0;
    if (tc_float_encode(type, strtod(out.text, NULL), &reread) &&
        reread == bits) {
      break;
    }
  }
  return out;
}

tc_short_text tc_element_text(tc_element_type type, const void* data,
                              int64_t index) {
  tc_element_type scalar = infos[type].scalar_type;
  if (scalar == type) return scalar_text(type, load_bits(type, data, index));
  tc_short_text out = {""};
  append(&out, "(%s,%s)",
         scalar_text(scalar, load_bits(scalar, data, 2 * index)).text,
         scalar_text(scalar, load_bits(scalar, data, (2 * index) + 1)).text);
  return out;
}

static bool scalars_match(tc_element_type type, uint64_t got_bits,
                          uint64_t want_bits, const tc_tolerance* tolerance) {
  if (got_bits == want_bits) return true;
  if (!tolerance) return false;
  long double got = scalar_value(type, got_bits);
  long double want = scalar_value(type, want_bits);
  if (!isfinite(want)) return isnan(want) && isnan(got);
  return fabsl(got - want) <= tolerance->atol + (tolerance->rtol * fabsl(want));
}

static bool elements_match(const tc_element_info* info, const void* got,
                           const void* want, int64_t index,
                           const tc_tolerance* tolerance) {
  tc_element_type type = info->scalar_type;
  int64_t first = index * info->scalar_count;
  for (int64_t at = first; at < first + info->scalar_count; at++) {
    if (!scalars_match(type, load_bits(type, got, at),
                       load_bits(type, want, at), tolerance)) {
      return false;
    }
  }
  return true;
}

tc_short_text tc_element_position_text(const tc_tensor_type* type,
                                       int64_t index) {
  tc_short_text out = {""};
  int64_t stride = tc_tensor_type_elements(type);
  for (int i = 0; i < type->rank; i++) {
    stride /= type->dims[i];
    append(&out, "%s%" PRId64, i ? ", " : "", index / stride % type->dims[i]);
  }
  return out;
}

tc_status tc_tensor_compare(const tc_tensor_type* type, const void* got,
                            const void* want, const tc_tolerance* tolerance) {
  int64_t count = tc_tensor_type_elements(type);
  int64_t mismatches = 0;
  int64_t first = 0;
  // Most of a large result is usually equal to the bit.
  enum { RUN = 32 };
  const tc_element_info* info = &infos[type->element_type];
  int64_t run_bytes = (int64_t)info->bits * (RUN / 8);
  for (int64_t i = 0; i < count; i++) {
    int64_t at = i / RUN * run_bytes;
    if (i % RUN == 0 && count - i >= RUN &&
        !memcmp((const char*)got + at, (const char*)want + at,
                (size_t)run_bytes)) {
      i += RUN - 1;
      continue;
    }
    if (elements_match(info, got, want, i, tolerance)) {
      continue;
    }
    if (mismatches++ == 0) first = i;
  }
  if (mismatches == 0) return NULL;
  return tc_fail(TC_STATUS_CHECK_FAILED,
                 "at [%s]: expected %s, got %s (%" PRId64 " of %" PRId64
                 " elements differ)",
                 tc_element_position_text(type, first).text,
                 tc_element_text(type->element_type, want, first).text,
                 tc_element_text(type->element_type, got, first).text,
                 mismatches, count);
}

// SplitMix64.
static uint64_t next_random(uint64_t* state) {
  uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
  bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
  bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
  return bits ^ (bits >> 31);
}

static uint64_t random_scalar(tc_element_type type, uint64_t* state) {
  const tc_element_info* info = tc_element_type_info(type);
  uint64_t bits = next_random(state);
  if (info->kind == TC_NUMBER_BOOL) return bits & 1;
  // Wide integers are often indices or counts, so they stay small.
  if (info->kind != TC_NUMBER_FLOAT) return info->bits <= 8 ? bits : bits % 16;
  // A type with no sign refuses half of the draws.
  while (!tc_float_encode(type, (double)(int64_t)bits * 0x1p-63, &bits)) {
    bits = next_random(state);
  }
  return bits;
}

void tc_tensor_randomize(const tc_tensor_type* type, void* data,
                         uint64_t seed) {
  const tc_element_info* info = tc_element_type_info(type->element_type);
  int64_t count = tc_tensor_type_elements(type) * info->scalar_count;
  for (int64_t i = 0; i < count; i++) {
    tc_element_store(info->scalar_type, data, i,
                     random_scalar(info->scalar_type, &seed));
  }
}
