// The instructions that pass values between lanes.
#include <string.h>

#include "instructions.h"
#include "scheduler.h"

// What a lane gets from one that the block lacks.
static const uint32_t undefined_value = UINT32_MAX;

typedef uint32_t source_lane(const sim_thread* thread);

static sim_lanes source_if_present(const sim_thread* thread, uint32_t source) {
  return ((sim_lanes)1 << source) & thread->warp->present;
}

// Gives each of `lanes`, at `result_word`, the operand at `word` of its source.
static void exchange(sim_warp* warp, sim_lanes lanes, source_lane* source_of,
                     size_t word, size_t result_word) {
  for (sim_lanes rest = lanes; rest; rest &= rest - 1) {
    sim_thread* thread = &warp->threads[sim_first_lane(rest)];
    uint32_t source = source_of(thread);
    sim_set_result(thread, result_word,
                   (lanes >> source) & 1
                       ? sim_operand(&warp->threads[source], word)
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
  return sim_live_lanes_of_mask(thread) |
         source_if_present(thread, shuffle_source(thread));
}

static void run_shuffle(sim_warp* warp, sim_lanes lanes) {
  exchange(warp, lanes, shuffle_source, 1, 0);
  for (sim_lanes rest = lanes; rest; rest &= rest - 1) {
    sim_thread* thread = &warp->threads[sim_first_lane(rest)];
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

static uint32_t reverse_five_bits(uint32_t x) {
  return ((x & 1) << 4) | ((x & 2) << 2) | (x & 4) | ((x >> 2) & 2) |
         ((x >> 4) & 1);
}

static uint32_t permute_quad(uint32_t lane, uint32_t selectors) {
  return (lane & ~3U) | ((selectors >> (2 * (lane % 4))) & 3);
}

// ds_swizzle_b32's source, of which only the low five bits count.
static uint32_t swizzle_source(uint32_t lane, uint32_t pattern) {
  enum { QUAD = 0x8000, ROTATE = 0xc000, FFT = 0xe000, RIGHTWARDS = 0x400 };
  uint32_t mask = pattern & 31;
  if (pattern >= FFT) {
    return (reverse_five_bits(lane) >> __builtin_popcount(mask)) |
           (lane & mask);
  }
  if (pattern >= ROTATE) {
    uint32_t distance = (pattern >> 5) & 31;
    uint32_t moved = pattern & RIGHTWARDS ? lane - distance : lane + distance;
    return (lane & mask) | (moved & ~mask);
  }
  if (pattern >= QUAD) return permute_quad(lane, pattern);
  return ((lane & mask) | (pattern >> 5)) ^ (pattern >> 10);
}

// ds_bpermute_b32, v_readlane_b32 and ds_swizzle_b32.
static uint32_t wave_source(const sim_thread* thread) {
  if (thread->opcode == TC_SIM_PERMUTE)
    return (sim_operand(thread, 0) / 4) % SIM_MAX_LANES;
  if (thread->opcode == TC_SIM_READ_WIDE_LANE)
    return sim_operand(thread, 2) % SIM_MAX_LANES;
  uint32_t selector = sim_operand(thread, 1);
  if (thread->opcode == TC_SIM_READ_LANE) return selector % SIM_MAX_LANES;
  return (thread->lane & 32) |
         (swizzle_source(thread->lane, selector & 0xffff) & 31);
}

static sim_lanes wave_partners(sim_thread* thread) {
  return source_if_present(thread, wave_source(thread));
}

static void run_wave_shuffle(sim_warp* warp, sim_lanes lanes) {
  tc_sim_opcode opcode = warp->threads[sim_first_lane(lanes)].opcode;
  exchange(warp, lanes, wave_source, opcode == TC_SIM_PERMUTE ? 1 : 0, 0);
  if (opcode == TC_SIM_READ_WIDE_LANE) exchange(warp, lanes, wave_source, 1, 1);
}

const sim_collective sim_wave_shuffle = {"a shuffle", wave_partners,
                                         run_wave_shuffle};

// v_readfirstlane_b32, which makes do with whichever lanes are active.
static void run_read_first_lane(sim_warp* warp, sim_lanes lanes) {
  const tc_sim_registers* first =
      &warp->threads[sim_first_lane(lanes)].registers;
  for (sim_lanes rest = lanes; rest; rest &= rest - 1) {
    memcpy(warp->threads[sim_first_lane(rest)].registers.results,
           first->operands, sizeof first->results);
  }
}

const sim_collective sim_read_first_lane = {"readfirstlane", sim_no_partners,
                                            run_read_first_lane};

// A data-parallel primitive's source within a row of 16 lanes or the wave.
// Returns -1 if there is none.
static int dpp_source(const sim_thread* thread) {
  uint32_t control = sim_operand(thread, 2);
  int lane = (int)thread->lane;
  int row = lane & ~15;
  int amount = (int)(control & 15);
  if (control < 0x100) return (int)permute_quad(lane, control);
  switch (control >= 0x130 && control < 0x150 ? control : control & ~15U) {
    case 0x100:  // row_shl
      return lane + amount < row + 16 ? lane + amount : -1;
    case 0x110:  // row_shr
      return lane - amount >= row ? lane - amount : -1;
    case 0x120:  // row_ror
      return row | ((lane - amount) & 15);
    case 0x130:  // wave_shl
      return lane < 63 ? lane + 1 : -1;
    case 0x134:  // wave_rol
      return (lane + 1) & 63;
    case 0x138:  // wave_shr
      return lane - 1;
    case 0x13c:  // wave_ror
      return (lane - 1) & 63;
    case 0x140:  // row_mirror
      return lane ^ 15;
    case 0x141:  // row_half_mirror
      return lane ^ 7;
    case 0x142:  // row_bcast:15
      return row - 1;
    case 0x143:  // row_bcast:31
      return lane >= 32 ? 31 : -1;
    case 0x150:  // row_newbcast
      return row | amount;
    default:
      sim_illegal(thread, "unknown DPP control 0x%x", control);
  }
}

static bool dpp_writes(const sim_thread* thread) {
  return (sim_operand(thread, 3) >> (thread->lane / 16)) &
         (sim_operand(thread, 4) >> (thread->lane / 4 % 4)) & 1;
}

static sim_lanes dpp_partners(sim_thread* thread) {
  int source = dpp_source(thread);
  return source >= 0 && dpp_writes(thread) ? source_if_present(thread, source)
                                           : 0;
}

static void run_dpp(sim_warp* warp, sim_lanes lanes) {
  for (sim_lanes rest = lanes; rest; rest &= rest - 1) {
    sim_thread* thread = &warp->threads[sim_first_lane(rest)];
    sim_lanes source = dpp_partners(thread);
    uint32_t value = sim_operand(thread, 0);
    if (source) {
      value = sim_operand(&warp->threads[sim_first_lane(source)], 1);
    } else if (dpp_writes(thread) && sim_operand(thread, 5)) {
      value = 0;
    }
    sim_set_result(thread, 0, value);
  }
}

const sim_collective sim_dpp = {"a DPP move", dpp_partners, run_dpp};

static void run_elect(sim_warp* warp, sim_lanes lanes) {
  for (sim_lanes rest = lanes; rest; rest &= rest - 1) {
    sim_thread* thread = &warp->threads[sim_first_lane(rest)];
    sim_lanes members = sim_live_lanes_of_mask(thread);
    if (!((members >> thread->lane) & 1)) {
      sim_illegal(thread, "elect.sync by a lane that its mask leaves out");
    }
    sim_set_result(thread, 0, sim_first_lane(members));
    sim_set_result(thread, 1, thread->lane == sim_first_lane(members));
  }
}

const sim_collective sim_elect = {"elect.sync", sim_live_lanes_of_mask,
                                  run_elect};

static sim_lanes lanes_in_favour(const sim_warp* warp, sim_lanes lanes,
                                 size_t word) {
  sim_lanes ayes = 0;
  for (; lanes; lanes &= lanes - 1) {
    uint32_t lane = sim_first_lane(lanes);
    ayes |= (sim_lanes)(sim_operand(&warp->threads[lane], word) != 0) << lane;
  }
  return ayes;
}

static void run_vote(sim_warp* warp, sim_lanes lanes) {
  sim_lanes all_ayes = lanes_in_favour(warp, lanes, 1);
  for (sim_lanes rest = lanes; rest; rest &= rest - 1) {
    sim_thread* thread = &warp->threads[sim_first_lane(rest)];
    uint32_t voters = sim_live_lanes_of_mask(thread);
    uint32_t ayes = all_ayes & voters;
    uint32_t verdicts[] = {[TC_SIM_VOTE_ALL] = ayes == voters,
                           [TC_SIM_VOTE_ANY] = ayes != 0,
                           [TC_SIM_VOTE_UNIFORM] = ayes == voters || ayes == 0,
                           [TC_SIM_VOTE_BALLOT] = ayes};
    sim_set_result(thread, 0, verdicts[thread->modifier]);
  }
}

const sim_collective sim_vote = {"a vote", sim_live_lanes_of_mask, run_vote};

static void run_ballot(sim_warp* warp, sim_lanes lanes) {
  sim_lanes ayes = lanes_in_favour(warp, lanes, 0);
  for (; lanes; lanes &= lanes - 1) {
    sim_set_wide_result(&warp->threads[sim_first_lane(lanes)], ayes);
  }
}

const sim_collective sim_ballot = {"a ballot", sim_no_partners, run_ballot};
