// What a lane computes on its own: math, conversions and byte permutations.
#include <math.h>

#include "instructions.h"
#include "numbers.h"

static float round_to_tf32(float x) {
  enum { DROPPED_BITS = 0x1fff, HALF_UNIT = 0x1000 };
  if (isnan(x)) return NAN;
  return sim_float_from_bits((sim_bits_of_float(x) + HALF_UNIT) &
                             ~(uint32_t)DROPPED_BITS);
}

// v_med3_f32, which gives the least of the others if one is NaN.
static float median(const float x[3]) {
  float low = fminf(x[0], x[1]);
  if (isnan(x[0]) || isnan(x[1]) || isnan(x[2])) return fminf(low, x[2]);
  return fmaxf(low, fminf(fmaxf(x[0], x[1]), x[2]));
}

// The approximate instructions are computed as well as the host can.
static float evaluate(tc_sim_math function, const float x[3]) {
  switch (function) {
    case TC_SIM_EXP2:
      return exp2f(x[0]);
    case TC_SIM_LOG2:
      return log2f(x[0]);
    case TC_SIM_SQRT:
      return sqrtf(x[0]);
    case TC_SIM_RSQRT:
      return (float)(1 / sqrt((double)x[0]));
    case TC_SIM_RECIPROCAL:
      return 1 / x[0];
    case TC_SIM_DIVIDE:
      return x[0] / x[1];
    case TC_SIM_FMA:
      return fmaf(x[0], x[1], x[2]);
    case TC_SIM_ROUND_TO_TF32:
      return round_to_tf32(x[0]);
    case TC_SIM_MEDIAN:
      return median(x);
  }
  return NAN;
}

static float flush_if_asked(const sim_thread* thread, float x) {
  bool flush = thread->modifier & TC_SIM_FLUSH_TO_ZERO;
  return flush && fpclassify(x) == FP_SUBNORMAL ? copysignf(0, x) : x;
}

void sim_math(sim_thread* thread) {
  float x[3];
  for (size_t i = 0; i < 3; i++) {
    x[i] = flush_if_asked(thread, sim_float_from_bits(sim_operand(thread, i)));
  }
  float result = evaluate(thread->modifier & TC_SIM_MODIFIER_VALUE, x);
  sim_set_result(thread, 0, sim_bits_of_float(flush_if_asked(thread, result)));
}

static uint32_t pack(tc_sim_type type, float low, float high) {
  return sim_narrow(type, low) |
         (sim_narrow(type, high) << (sim_type_bytes(type) == 1 ? 8 : 16));
}

static float float_operand(const sim_thread* thread, size_t word) {
  return sim_float_from_bits(sim_operand(thread, word));
}

void sim_convert(sim_thread* thread) {
  tc_sim_type type = thread->modifier;
  uint32_t word = sim_operand(thread, 0);
  float x[4] = {0};
  sim_widen(thread->opcode == TC_SIM_NARROW_HALVES ? TC_SIM_F16 : type, &word,
            1, x);
  switch (thread->opcode) {
    case TC_SIM_PACK_FLOATS:
      word = pack(type, float_operand(thread, 1), float_operand(thread, 0));
      break;
    case TC_SIM_NARROW_HALVES:
      word = pack(type, x[0], x[1]);
      break;
    case TC_SIM_WIDEN_TO_HALVES:
      word = pack(TC_SIM_F16, x[0], x[1]);
      break;
    case TC_SIM_INSERT_PAIR: {
      uint32_t shift = sim_operand(thread, 3) ? 16 : 0;
      word = pack(type, float_operand(thread, 0), float_operand(thread, 1));
      word = (word << shift) | (sim_operand(thread, 2) & ~(0xffffU << shift));
      break;
    }
    case TC_SIM_EXTRACT_PAIR: {
      const float* pair = sim_operand(thread, 1) ? x + 2 : x;
      word = sim_bits_of_float(pair[0]);
      sim_set_result(thread, 1, sim_bits_of_float(pair[1]));
      break;
    }
    default:
      word = sim_bits_of_float(x[sim_operand(thread, 1) % 4]);
  }
  sim_set_result(thread, 0, word);
}

static uint8_t sign_of_byte(uint64_t bytes, uint32_t index) {
  return -((bytes >> ((8 * index) + 7)) & 1);
}

// prmt.b32 in its default mode.
static uint8_t select_by_nibble(uint64_t bytes, uint32_t selector) {
  uint32_t index = selector & 7;
  return selector & 8 ? sign_of_byte(bytes, index) : bytes >> (8 * index);
}

// v_perm_b32.
static uint8_t select_by_byte(uint64_t bytes, uint8_t selector) {
  if (selector < 8) return bytes >> (8 * selector);
  if (selector < 12) return sign_of_byte(bytes, (2 * (selector - 8)) + 1);
  return selector == 12 ? 0 : 0xff;
}

void sim_permute_bytes(sim_thread* thread) {
  bool nvidia = thread->opcode == TC_SIM_PRMT;
  uint64_t bytes = sim_operand(thread, !nvidia) |
                   ((uint64_t)sim_operand(thread, nvidia) << 32);
  uint32_t selectors = sim_operand(thread, 2);
  for (int i = 0; i < 4; i++) {
    thread->registers.results[i] =
        nvidia ? select_by_nibble(bytes, selectors >> (4 * i))
               : select_by_byte(bytes, selectors >> (8 * i));
  }
}
