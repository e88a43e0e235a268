// The instructions that pass values between lanes.
#include <string.h>

#include "instructions.h"

// What a lane gets from one that the block lacks.
static const uint32_t undefined_value = UINT32_MAX;

typedef uint32_t source_lane(const sim_thread* thread);

static sim_lanes source_if_present(const sim_thread* thread, uint32_t source) {
  return ((sim_lanes)1 << source) & thread->block->present;
}

// Gives each of `lanes`, at `result_word`, the operand at `word` of its source.
static void exchange(sim_thread* warp, sim_lanes lanes, source_lane* source_of,
                     size_t word, size_t result_word) {
  for (sim_lanes rest = lanes; rest; rest &= rest - 1) {
    sim_thread* thread = &warp[sim_first_lane(rest)];
    uint32_t source = source_of(thread);
    sim_set_result(thread, result_word,
                   (lanes >> source) & 1 ? sim_operand(&warp[source], word)
                                         : undefined_value);
  }
}

// shfl.sync, as the PTX manual defines it. Returns -1 for a lane out of range.
static int shuffle_target(const sim_thread* thread) {
  int lane = (int)thread->lane;
  int distance = (int)(sim_operand(thread, 2) & 31);
  int clamp = (int)(sim_operand(thread, 3) & 31);
  int segment = (int)((sim_operand(thread, 3) >> 8) & 31);
  int bound = (lane & segment) | (clamp & ~segment);
  int target;
  switch (thread->modifier) {
    case TC_SIM_SHUFFLE_UP:
      return lane - distance >= bound ? lane - distance : -1;
    case TC_SIM_SHUFFLE_DOWN:
      target = lane + distance;
      break;
    case TC_SIM_SHUFFLE_XOR:
      target = lane ^ distance;
      break;
    default:
      target = (lane & segment) | (distance & ~segment);
  }
  return target <= bound ? target : -1;
}

static uint32_t shuffle_source(const sim_thread* thread) {
  int target = shuffle_target(thread);
  return target < 0 ? thread->lane : (uint32_t)target;
}

static sim_lanes shuffle_partners(sim_thread* thread) {
  const sim_block* block = thread->block;
  return (sim_operand(thread, 0) & block->present & ~block->exited) |
         source_if_present(thread, shuffle_source(thread));
}

static void run_shuffle(sim_thread* warp, sim_lanes lanes) {
  exchange(warp, lanes, shuffle_source, 1, 0);
  for (sim_lanes rest = lanes; rest; rest &= rest - 1) {
    sim_thread* thread = &warp[sim_first_lane(rest)];
    uint32_t mask = sim_operand(thread, 0);
    sim_lanes involved = ((sim_lanes)1 << thread->lane) |
                         source_if_present(thread, shuffle_source(thread));
    if (involved & ~(sim_lanes)mask) {
      sim_fault(thread, SIM_ILLEGAL_INSTRUCTION, "divergent collective",
                "a shuffle involves lane %u, which its mask 0x%08x leaves out",
                sim_first_lane(involved & ~(sim_lanes)mask), mask);
    }
    sim_set_result(thread, 1, shuffle_target(thread) >= 0);
  }
}

const sim_collective sim_shuffle = {"a shuffle", shuffle_partners, run_shuffle};

// ds_bpermute_b32, v_readlane_b32, and ds_swizzle_b32 in its bit-mask mode,
// which stays within 32 lanes.
static uint32_t wave_source(const sim_thread* thread) {
  if (thread->opcode == TC_SIM_PERMUTE)
    return (sim_operand(thread, 0) / 4) % SIM_MAX_LANES;
  if (thread->opcode == TC_SIM_READ_WIDE_LANE)
    return sim_operand(thread, 2) % SIM_MAX_LANES;
  uint32_t selector = sim_operand(thread, 1);
  if (thread->opcode == TC_SIM_READ_LANE) return selector % SIM_MAX_LANES;
  uint32_t mixed =
      ((thread->lane & selector) | (selector >> 5)) ^ (selector >> 10);
  return (thread->lane & 32) | (mixed & 31);
}

static sim_lanes wave_partners(sim_thread* thread) {
  return source_if_present(thread, wave_source(thread));
}

static void run_wave_shuffle(sim_thread* warp, sim_lanes lanes) {
  tc_sim_opcode opcode = warp[sim_first_lane(lanes)].opcode;
  exchange(warp, lanes, wave_source, opcode == TC_SIM_PERMUTE ? 1 : 0, 0);
  if (opcode == TC_SIM_READ_WIDE_LANE) exchange(warp, lanes, wave_source, 1, 1);
}

const sim_collective sim_wave_shuffle = {"a shuffle", wave_partners,
                                         run_wave_shuffle};

// v_readfirstlane_b32, which makes do with whichever lanes are active.
static sim_lanes no_partners(sim_thread* thread) {
  (void)thread;
  return 0;
}

static void run_read_first_lane(sim_thread* warp, sim_lanes lanes) {
  const tc_sim_registers* first = &warp[sim_first_lane(lanes)].registers;
  for (sim_lanes rest = lanes; rest; rest &= rest - 1) {
    memcpy(warp[sim_first_lane(rest)].registers.results, first->operands,
           sizeof first->results);
  }
}

const sim_collective sim_read_first_lane = {"readfirstlane", no_partners,
                                            run_read_first_lane};
