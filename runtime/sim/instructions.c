#include "instructions.h"

#include <math.h>
#include <time.h>

enum { ITERATIONS_PER_CLOCK_READING = 1 << 16 };

// Goes by the processor's time, so that a busy machine does not cause a report.
static void check_for_hang(sim_thread* thread) {
  sim_block* block = thread->block;
  if (++block->iterations % ITERATIONS_PER_CLOCK_READING != 0) return;
  struct timespec clock;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &clock);
  double now = (double)clock.tv_sec + (1e-9 * (double)clock.tv_nsec);
  if (block->deadline == 0) block->deadline = now + block->timeout_seconds;
  if (now <= block->deadline) return;
  sim_fault(thread, SIM_LAUNCH_TIMEOUT, "timeout",
            "the block is still looping after %g s (see TC_SIM_TIMEOUT)",
            block->timeout_seconds);
}

static uint32_t count_lanes_below(const sim_thread* thread) {
  uint32_t below = sim_lanes_below(thread->lane) >> thread->modifier;
  return sim_operand(thread, 1) +
         __builtin_popcount(sim_operand(thread, 0) & below);
}

static float round_to_tf32(float x) {
  enum { DROPPED_BITS = 0x1fff, HALF_UNIT = 0x1000 };
  if (isnan(x)) return NAN;
  return sim_float_from_bits((sim_bits_of_float(x) + HALF_UNIT) &
                             ~(uint32_t)DROPPED_BITS);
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
  }
  return NAN;
}

static float flush_if_asked(const sim_thread* thread, float x) {
  bool flush = thread->modifier & TC_SIM_FLUSH_TO_ZERO;
  return flush && fpclassify(x) == FP_SUBNORMAL ? copysignf(0, x) : x;
}

static uint32_t compute_math(const sim_thread* thread) {
  float x[3];
  for (size_t i = 0; i < 3; i++) {
    x[i] = flush_if_asked(thread, sim_float_from_bits(sim_operand(thread, i)));
  }
  float result = evaluate(thread->modifier & TC_SIM_MODIFIER_VALUE, x);
  return sim_bits_of_float(flush_if_asked(thread, result));
}

// The instructions that have one result and no effect.
static uint32_t compute(const sim_thread* thread) {
  const sim_block* block = thread->block;
  switch (thread->opcode) {
    case TC_SIM_THREAD_ID:
      return sim_thread_id(thread, thread->modifier);
    case TC_SIM_BLOCK_ID:
      return block->id[thread->modifier];
    case TC_SIM_BLOCK_SIZE:
      return block->launch->block[thread->modifier];
    case TC_SIM_GRID_SIZE:
      return block->launch->grid[thread->modifier];
    case TC_SIM_LANE_ID:
      return thread->lane;
    case TC_SIM_WARP_SIZE:
      return block->warp_size;
    case TC_SIM_COUNT_LANES:
      return count_lanes_below(thread);
    case TC_SIM_MATH:
      return compute_math(thread);
    default:
      sim_fault(thread, SIM_ILLEGAL_INSTRUCTION, "illegal instruction",
                "unknown opcode %u", thread->opcode);
  }
}

static const sim_collective* const collectives[] = {
    [TC_SIM_SHUFFLE] = &sim_shuffle,
    [TC_SIM_SWIZZLE] = &sim_wave_shuffle,
    [TC_SIM_PERMUTE] = &sim_wave_shuffle,
    [TC_SIM_READ_LANE] = &sim_wave_shuffle,
    [TC_SIM_READ_WIDE_LANE] = &sim_wave_shuffle,
    [TC_SIM_READ_FIRST_LANE] = &sim_read_first_lane,
    [TC_SIM_LOAD_MATRIX] = &sim_load_matrix,
    [TC_SIM_MULTIPLY_MATRIX] = &sim_multiply_matrix,
};

void sim_execute(tc_sim_registers* registers, uint32_t opcode,
                 uint32_t modifier, uint32_t site) {
  sim_thread* thread = (sim_thread*)registers;
  thread->opcode = opcode;
  thread->modifier = modifier;
  thread->site = site;
  if (opcode < sizeof collectives / sizeof(void*) && collectives[opcode]) {
    sim_wait_at_collective(thread, collectives[opcode]);
    return;
  }
  switch (opcode) {
    case TC_SIM_TRAP:
      sim_fault(thread, SIM_LAUNCH_FAILED, "trap",
                "it reached a trap or unreachable code");
    case TC_SIM_LOOP:
      check_for_hang(thread);
      break;
    case TC_SIM_BARRIER:
      sim_wait_at_barrier(thread);
      break;
    case TC_SIM_COPY_ASYNC:
      sim_copy_async(thread);
      break;
    case TC_SIM_COPY_COMMIT:
      sim_copy_commit(thread);
      break;
    case TC_SIM_COPY_WAIT:
      sim_copy_wait(thread, sim_operand(thread, 0));
      break;
    case TC_SIM_COPY_WAIT_ALL:
      sim_copy_commit(thread);
      sim_copy_wait(thread, 0);
      break;
    default:
      sim_set_result(thread, 0, compute(thread));
  }
}
