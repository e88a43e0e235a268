#include "instructions.h"

#include <time.h>

#include "access.h"
#include "scheduler.h"

enum { ITERATIONS_PER_CLOCK_READING = 1 << 16 };

// Goes by the processor's time, so that a busy machine does not cause a report.
static void check_for_hang(sim_thread* thread) {
  sim_cluster* cluster = thread->block->cluster;
  if (++cluster->iterations % ITERATIONS_PER_CLOCK_READING != 0) return;
  struct timespec clock;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &clock);
  double now = (double)clock.tv_sec + (1e-9 * (double)clock.tv_nsec);
  if (cluster->deadline == 0)
    cluster->deadline = now + cluster->timeout_seconds;
  if (now <= cluster->deadline) return;
  sim_fault(thread, SIM_LAUNCH_TIMEOUT, "timeout",
            "the block is still looping after %g s (see TC_SIM_TIMEOUT)",
            cluster->timeout_seconds);
}

static uint32_t count_lanes_below(const sim_thread* thread) {
  uint32_t below = sim_lanes_below(thread->lane) >> thread->modifier;
  return sim_operand(thread, 1) +
         __builtin_popcount(sim_operand(thread, 0) & below);
}

// The instructions that have one result and no effect.
static uint32_t compute(const sim_thread* thread) {
  const sim_block* block = thread->block;
  const uint32_t* cluster = block->launch->function->cluster;
  uint32_t axis = thread->modifier;
  switch (thread->opcode) {
    case TC_SIM_THREAD_ID:
      return sim_thread_id(thread, axis);
    case TC_SIM_BLOCK_ID:
      return block->id[axis];
    case TC_SIM_BLOCK_SIZE:
      return block->launch->block[axis];
    case TC_SIM_GRID_SIZE:
      return block->launch->grid[axis];
    case TC_SIM_LANE_ID:
      return thread->lane;
    case TC_SIM_WARP_SIZE:
      return block->warp_size;
    case TC_SIM_COUNT_LANES:
      return count_lanes_below(thread);
    case TC_SIM_CLUSTER_ID:
      return block->id[axis] / cluster[axis];
    case TC_SIM_CLUSTER_COUNT:
      return block->launch->grid[axis] / cluster[axis];
    case TC_SIM_ID_IN_CLUSTER:
      return axis < 3 ? block->id[axis] % cluster[axis] : block->rank;
    case TC_SIM_CLUSTER_SIZE:
      return axis < 3 ? cluster[axis] : block->cluster->block_count;
    default:
      sim_illegal(thread, "unknown opcode %u", thread->opcode);
  }
}

static void trap(sim_thread* thread) {
  sim_fault(thread, SIM_LAUNCH_FAILED, "trap",
            "it reached a trap or unreachable code");
}

static void map_address(sim_thread* thread) {
  sim_set_wide_result(thread,
                      sim_map_address(thread, sim_address_operand(thread, 0),
                                      sim_operand(thread, 2)));
}

// What a thread does alone, or with other lanes.
static const struct {
  void (*run)(sim_thread* thread);
  const sim_collective* collective;
} instructions[] = {
    [TC_SIM_TRAP] = {.run = trap},
    [TC_SIM_LOOP] = {.run = check_for_hang},
    [TC_SIM_MATH] = {.run = sim_math},
    [TC_SIM_COPY_ASYNC] = {.run = sim_copy_async},
    [TC_SIM_COPY_COMMIT] = {.run = sim_copy_commit},
    [TC_SIM_COPY_WAIT] = {.run = sim_copy_wait},
    [TC_SIM_COPY_WAIT_ALL] = {.run = sim_copy_land_all},
    [TC_SIM_PROXY_FENCE] = {.run = sim_proxy_fence},
    [TC_SIM_MBARRIER_INIT] = {.run = sim_mbarrier_init},
    [TC_SIM_MBARRIER_INIT_FENCE] = {.run = sim_mbarrier_publish},
    [TC_SIM_MBARRIER_INVALIDATE] = {.run = sim_mbarrier_invalidate},
    [TC_SIM_MBARRIER_ARRIVE] = {.run = sim_mbarrier_arrive},
    [TC_SIM_MBARRIER_EXPECT] = {.run = sim_mbarrier_expect},
    [TC_SIM_MBARRIER_TEST] = {.run = sim_mbarrier_test},
    [TC_SIM_MBARRIER_WAIT] = {.run = sim_mbarrier_wait},
    [TC_SIM_COPY_ARRIVE] = {.run = sim_mbarrier_arrive_after_copies},
    [TC_SIM_TENSOR_LOAD] = {.run = sim_tensor_load},
    [TC_SIM_BULK_LOAD] = {.run = sim_bulk_load},
    [TC_SIM_TENSOR_STORE] = {.run = sim_tensor_store},
    [TC_SIM_BULK_STORE] = {.run = sim_bulk_store},
    [TC_SIM_BULK_COMMIT] = {.run = sim_bulk_commit},
    [TC_SIM_BULK_WAIT] = {.run = sim_bulk_wait},
    [TC_SIM_WGMMA_FENCE] = {.run = sim_wgmma_fence},
    [TC_SIM_WGMMA_USE] = {.run = sim_wgmma_use},
    [TC_SIM_MAP_ADDRESS] = {.run = map_address},
    [TC_SIM_PRMT] = {.run = sim_permute_bytes},
    [TC_SIM_PERM] = {.run = sim_permute_bytes},
    [TC_SIM_PACK_FLOATS] = {.run = sim_convert},
    [TC_SIM_NARROW_HALVES] = {.run = sim_convert},
    [TC_SIM_WIDEN_TO_HALVES] = {.run = sim_convert},
    [TC_SIM_INSERT_PAIR] = {.run = sim_convert},
    [TC_SIM_EXTRACT_PAIR] = {.run = sim_convert},
    [TC_SIM_EXTRACT_BYTE] = {.run = sim_convert},
    [TC_SIM_MAKE_BUFFER] = {.run = sim_make_buffer},
    [TC_SIM_BUFFER_LOAD] = {.run = sim_buffer_load},
    [TC_SIM_BUFFER_STORE] = {.run = sim_buffer_store},
    [TC_SIM_BUFFER_TO_SHARED] = {.run = sim_buffer_to_shared},
    [TC_SIM_GLOBAL_TO_SHARED] = {.run = sim_global_to_shared},
    [TC_SIM_WAIT_COUNTERS] = {.run = sim_wait_for_counters},
    [TC_SIM_BARRIER] = {.collective = &sim_barrier},
    [TC_SIM_NAMED_BARRIER] = {.collective = &sim_barrier},
    [TC_SIM_WARP_BARRIER] = {.collective = &sim_warp_barrier},
    [TC_SIM_CLUSTER_ARRIVE] = {.collective = &sim_cluster_arrive},
    [TC_SIM_CLUSTER_WAIT] = {.collective = &sim_cluster_wait},
    [TC_SIM_SHUFFLE] = {.collective = &sim_shuffle},
    [TC_SIM_SWIZZLE] = {.collective = &sim_wave_shuffle},
    [TC_SIM_PERMUTE] = {.collective = &sim_wave_shuffle},
    [TC_SIM_READ_LANE] = {.collective = &sim_wave_shuffle},
    [TC_SIM_READ_WIDE_LANE] = {.collective = &sim_wave_shuffle},
    [TC_SIM_READ_FIRST_LANE] = {.collective = &sim_read_first_lane},
    [TC_SIM_DPP] = {.collective = &sim_dpp},
    [TC_SIM_ELECT] = {.collective = &sim_elect},
    [TC_SIM_VOTE] = {.collective = &sim_vote},
    [TC_SIM_BALLOT] = {.collective = &sim_ballot},
    [TC_SIM_LOAD_MATRIX] = {.collective = &sim_load_matrix},
    [TC_SIM_STORE_MATRIX] = {.collective = &sim_store_matrix},
    [TC_SIM_MULTIPLY_MATRIX] = {.collective = &sim_multiply_matrix},
    [TC_SIM_WGMMA] = {.collective = &sim_wgmma},
    [TC_SIM_WGMMA_COMMIT] = {.collective = &sim_wgmma_commit},
    [TC_SIM_WGMMA_WAIT] = {.collective = &sim_wgmma_wait},
    [TC_SIM_SET_REGISTERS] = {.collective = &sim_set_registers},
};

void sim_execute(tc_sim_registers* registers, uint32_t opcode,
                 uint32_t modifier, uint32_t site) {
  sim_thread* thread = (sim_thread*)registers;
  thread->opcode = opcode;
  thread->modifier = modifier;
  thread->site = site;
  bool listed = opcode < sizeof instructions / sizeof *instructions;
  if (listed && instructions[opcode].collective) {
    sim_wait_at_collective(thread, instructions[opcode].collective);
  } else if (listed && instructions[opcode].run) {
    instructions[opcode].run(thread);
  } else {
    sim_set_result(thread, 0, compute(thread));
  }
}
