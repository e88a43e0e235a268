// setmaxnreg: the warps of a block trade the registers that it started with.
#include <sys/param.h>

#include "instructions.h"
#include "scheduler.h"

enum { REGISTER_FILE = 65536, STEP = 8, FEWEST = 24, MOST = 256 };

// ptxas gives a kernel that trades registers as many as its bounds allow.
static uint32_t initial_count(const sim_block* block) {
  const sim_function* function = block->launch->function;
  uint64_t threads = MAX(block->thread_count, function->kernel->max_threads);
  uint64_t blocks = MAX(function->details->min_blocks, 1);
  uint64_t count = MIN(REGISTER_FILE / (threads * blocks), MOST);
  uint64_t declared = function->details->max_registers;
  return (declared ? MIN(count, declared) : count) / STEP * STEP;
}

static bool try_resize(sim_thread* thread) {
  sim_warp* warp = thread->warp;
  uint32_t available = warp->block->spare_registers + warp->register_count;
  uint32_t wanted = sim_operand(thread, 0);
  if (wanted > available) return false;
  warp->block->spare_registers = available - wanted;
  warp->register_count = wanted;
  return true;
}

static sim_phrase describe_resize(const sim_thread* thread) {
  return sim_say(
      "%u registers, more than the other warps have left of the %u that each "
      "thread started with",
      sim_operand(thread, 0), initial_count(thread->block));
}

static void run_set_registers(sim_warp* warp, sim_lanes lanes) {
  static const sim_wait wait = {try_resize, describe_resize,
                                .whole_warp = true};
  const sim_thread* thread = warp->threads;
  if (!warp->register_count) warp->register_count = initial_count(warp->block);
  uint32_t wanted = sim_operand(thread, 0);
  if (wanted < FEWEST || wanted > MOST || wanted % STEP) {
    sim_illegal(thread,
                "setmaxnreg to %u, expected a multiple of 8 from %d to %d",
                wanted, FEWEST, MOST);
  }
  bool more = thread->modifier;
  if (more ? wanted < warp->register_count : wanted > warp->register_count) {
    sim_illegal(thread, "setmaxnreg.%s from %u to %u registers",
                more ? "inc" : "dec", warp->register_count, wanted);
  }
  sim_suspend(warp, lanes, &wait);
}

const sim_collective sim_set_registers = {"setmaxnreg", sim_whole_warp,
                                          run_set_registers};
