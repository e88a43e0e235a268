#include "block.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "access.h"
#include "counters.h"
#include "instructions.h"
#include "memory.h"

// The site of a thread that has returned.
static const uint32_t exit_site = UINT32_MAX;

uint32_t sim_thread_id(const sim_thread* thread, uint32_t axis) {
  const uint32_t* size = thread->block->launch->block;
  uint32_t index = thread->index;
  for (uint32_t i = 0; i < axis; i++) index /= size[i];
  return index % size[axis];
}

sim_thread_name sim_name_thread(const sim_thread* thread) {
  sim_thread_name name;
  snprintf(name.text, sizeof name.text, "thread (%u, %u, %u)",
           sim_thread_id(thread, 0), sim_thread_id(thread, 1),
           sim_thread_id(thread, 2));
  return name;
}

static _Noreturn void leave_block(sim_block* block) {
  sim_fiber abandoned;
  sim_fiber_switch(&abandoned, &block->caller, NULL);
  __builtin_unreachable();
}

void sim_fault(const sim_thread* thread, sim_status status, const char* kind,
               const char* format, ...) {
  char detail[SIM_MESSAGE_SIZE / 2];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(detail, sizeof detail, format, arguments);
  va_end(arguments);
  sim_block* block = thread->block;
  snprintf(block->report, sizeof block->report,
           "%s in kernel %.256s, block (%u, %u, %u), %s: %s", kind,
           block->launch->function->kernel->name, block->id[0], block->id[1],
           block->id[2], sim_name_thread(thread).text, detail);
  block->status = status;
  leave_block(block);
}

// Passes control to the warp's next runnable lane, or else to the scheduler.
static void run_next_lane(sim_block* block, sim_fiber* from) {
  sim_thread* next = NULL;
  if (block->runnable) next = &block->warp[sim_first_lane(block->runnable)];
  block->runnable &= block->runnable - 1;
  sim_fiber_switch(from, next ? &next->fiber : &block->scheduler, next);
}

void sim_wait_at_barrier(sim_thread* thread) {
  run_next_lane(thread->block, &thread->fiber);
}

void sim_wait_at_collective(sim_thread* thread,
                            const sim_collective* collective) {
  thread->collective = collective;
  thread->block->at_collective |= (sim_lanes)1 << thread->lane;
  run_next_lane(thread->block, &thread->fiber);
}

static void run_thread(void* argument) {
  static const tc_sim_calls calls = {sim_load, sim_store, sim_atomic,
                                     sim_execute};
  sim_thread* thread = argument;
  sim_block* block = thread->block;
  block->launch->function->kernel->run(&thread->registers, &calls,
                                       block->launch->parameters);
  thread->site = exit_site;
  block->exited |= (sim_lanes)1 << thread->lane;
  run_next_lane(block, &thread->fiber);
}

static sim_lanes lanes_at_site(const sim_block* block, uint32_t site) {
  sim_lanes lanes = 0;
  for (sim_lanes rest = block->at_collective; rest; rest &= rest - 1) {
    uint32_t lane = sim_first_lane(rest);
    lanes |= (sim_lanes)(block->warp[lane].site == site) << lane;
  }
  return lanes;
}

// The first thread of `group` that has a partner outside it, or NULL.
static sim_thread* find_stranded(const sim_block* block, sim_lanes group) {
  if (group == sim_lanes_below(block->warp_size)) return NULL;
  for (sim_lanes rest = group; rest; rest &= rest - 1) {
    sim_thread* thread = &block->warp[sim_first_lane(rest)];
    if (thread->collective->partners(thread) & ~group) return thread;
  }
  return NULL;
}

static const char* whereabouts(const sim_block* block, uint32_t lane) {
  if (!((block->present >> lane) & 1)) return "lies beyond the block";
  return (block->exited >> lane) & 1 ? "has exited" : "is waiting elsewhere";
}

static _Noreturn void report_divergent_collective(const sim_block* block) {
  uint32_t site = block->warp[sim_first_lane(block->at_collective)].site;
  sim_lanes group = lanes_at_site(block, site);
  sim_thread* thread = find_stranded(block, group);
  uint32_t lane = sim_first_lane(thread->collective->partners(thread) & ~group);
  sim_fault(thread, SIM_ILLEGAL_INSTRUCTION, "divergent collective",
            "%s needs lane %u, which %s", thread->collective->name, lane,
            whereabouts(block, lane));
}

// Of the collectives that can go ahead, takes the earliest in the kernel, so
// that lanes inside a branch catch up with those that wait after it.
static sim_lanes choose_collective(const sim_block* block) {
  sim_lanes chosen = 0;
  uint32_t chosen_site = exit_site;
  for (sim_lanes rest = block->at_collective; rest;) {
    uint32_t site = block->warp[sim_first_lane(rest)].site;
    sim_lanes group = lanes_at_site(block, site);
    if (site < chosen_site && !find_stranded(block, group)) {
      chosen = group;
      chosen_site = site;
    }
    rest &= ~group;
  }
  if (!chosen) report_divergent_collective(block);
  return chosen;
}

// Runs a warp until each of its lanes has exited or reached a barrier.
static void run_warp(sim_block* block, uint32_t first_thread) {
  block->warp = &block->threads[first_thread];
  block->present = sim_lanes_below(
      MIN(block->warp_size, block->thread_count - first_thread));
  block->runnable = block->present;
  block->at_collective = 0;
  block->exited = 0;
  for (;;) {
    run_next_lane(block, &block->scheduler);
    if (block->counters) sim_counters_close_requests(block->counters);
    if (!block->at_collective) return;
    sim_lanes group = choose_collective(block);
    block->warp[sim_first_lane(group)].collective->run(block->warp, group);
    if (block->counters) sim_counters_close_requests(block->counters);
    block->at_collective &= ~group;
    block->runnable = group;
  }
}

static void check_all_at_same_site(const sim_block* block) {
  for (uint32_t i = 1; i < block->thread_count; i++) {
    if (block->threads[i].site == block->threads[0].site) continue;
    bool first_waits = block->threads[0].site != exit_site;
    const sim_thread* waiter = &block->threads[first_waits ? 0 : i];
    const sim_thread* other = &block->threads[first_waits ? i : 0];
    sim_fault(
        waiter, SIM_ILLEGAL_INSTRUCTION, "divergent barrier",
        "it waits for %s, which %s", sim_name_thread(other).text,
        other->site == exit_site ? "has exited" : "is at another barrier");
  }
}

static void schedule(void* argument) {
  sim_block* block = argument;
  for (;;) {
    for (uint32_t i = 0; i < block->thread_count; i += block->warp_size) {
      run_warp(block, i);
    }
    check_all_at_same_site(block);
    if (block->threads[0].site == exit_site) leave_block(block);
    sim_order_shared_accesses(block);
  }
}

static bool start_fibers(sim_block* block) {
  for (uint32_t i = 0; i < block->thread_count; i++) {
    block->threads[i].copy_queue.count = 0;
    if (!sim_fiber_start(&block->threads[i].fiber, run_thread)) return false;
  }
  return sim_fiber_start(&block->scheduler, schedule);
}

static size_t private_bytes(const sim_block* block) {
  return block->thread_count * block->launch->function->private_bytes;
}

bool sim_block_run(sim_block* block, uint64_t index) {
  block->index = index;
  for (int axis = 0; axis < 3; axis++) {
    block->id[axis] = index % block->launch->grid[axis];
    index /= block->launch->grid[axis];
  }
  block->iterations = 0;
  block->deadline = 0;
  memset(block->private_memory, SIM_POISON, private_bytes(block));
  sim_forget_shared_accesses(block);
  start_fibers(block);  // cannot fail: preparing has mapped their stacks
  sim_fiber_switch(&block->caller, &block->scheduler, block);
  return block->status == SIM_SUCCESS;
}

static void free_launch_buffers(sim_block* block) {
  free(block->shared_memory);
  free(block->shared_history);
  free(block->private_memory);
  sim_counters_destroy(block->counters);
}

bool sim_block_prepare(sim_block* block, const sim_launch* launch,
                       double timeout_seconds, bool counting) {
  const sim_function* function = launch->function;
  block->launch = launch;
  block->warp_size = function->architecture->warp_size;
  block->thread_count = launch->block[0] * launch->block[1] * launch->block[2];
  block->shared_bytes =
      function->static_shared_bytes + launch->dynamic_shared_bytes;
  block->timeout_seconds = timeout_seconds;
  block->status = SIM_SUCCESS;

  free_launch_buffers(block);
  block->shared_memory = malloc(block->shared_bytes + 1);
  block->shared_history = calloc(block->shared_bytes + 1, sizeof(uint16_t));
  block->private_memory = malloc(private_bytes(block) + 1);
  block->counters =
      counting ? sim_counters_create(function->kernel->site_count) : NULL;
  if (!block->threads) {
    block->threads = calloc(SIM_MAX_THREADS, sizeof(sim_thread));
  }
  if (!block->shared_memory || !block->shared_history ||
      !block->private_memory || !block->threads ||
      (counting && !block->counters)) {
    return false;
  }
  for (uint32_t i = 0; i < block->thread_count; i++) {
    block->threads[i].block = block;
    block->threads[i].index = i;
    block->threads[i].lane = i % block->warp_size;
  }
  return start_fibers(block);
}

void sim_block_destroy(sim_block* block) {
  for (uint32_t i = 0; block->threads && i < SIM_MAX_THREADS; i++) {
    sim_fiber_destroy(&block->threads[i].fiber);
    free(block->threads[i].copy_queue.copies);
  }
  sim_fiber_destroy(&block->scheduler);
  free(block->threads);
  free_launch_buffers(block);
  *block = (sim_block){0};
}
