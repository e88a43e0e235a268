// The number formats of matrix instructions and conversions.
#ifndef TC_RUNTIME_SIM_NUMBERS_H_
#define TC_RUNTIME_SIM_NUMBERS_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tc/simulator_abi.h"

static inline uint32_t sim_type_bytes(tc_sim_type type) {
  if (type <= TC_SIM_TF32) return 4;
  return type <= TC_SIM_BF16 ? 2 : 1;
}

static inline bool sim_is_integer(tc_sim_type type) {
  return type == TC_SIM_I8 || type == TC_SIM_U8;
}

// Unpacks `count` words. Integers too become floats, in which the sums of one
// instruction are exact.
void sim_widen(tc_sim_type type, const uint32_t* restrict words, size_t count,
               float* restrict values);

// Rounds to the nearest float of `type`, ties to even. Too large a value gives
// the largest one in NVIDIA's 8-bit types, NaN in AMD's, and else infinity.
uint32_t sim_narrow(tc_sim_type type, float value);

// Adds the products of one instruction to an f32 or i32 accumulator.
static inline uint32_t sim_accumulate(bool integer, bool saturate, uint32_t sum,
                                      float product) {
  union {
    uint32_t bits;
    float value;
  } real = {sum};
  real.value += product;
  if (!integer) return real.bits;
  int64_t exact = (int64_t)(int32_t)sum + (int32_t)product;
  if (!saturate || exact == (int32_t)exact) return exact;
  return exact < 0 ? INT32_MIN : INT32_MAX;
}

#endif  // TC_RUNTIME_SIM_NUMBERS_H_
