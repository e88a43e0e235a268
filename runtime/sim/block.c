#include "block.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "access.h"
#include "counters.h"
#include "memory.h"
#include "scheduler.h"

uint32_t sim_thread_id(const sim_thread* thread, uint32_t axis) {
  const uint32_t* size = thread->block->launch->block;
  uint32_t index = thread->index;
  for (uint32_t i = 0; i < axis; i++) index /= size[i];
  return index % size[axis];
}

sim_phrase sim_say(const char* format, ...) {
  sim_phrase phrase;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
  va_end(arguments);
  return phrase;
}

sim_phrase sim_name_thread(const sim_thread* thread) {
  return sim_say("thread (%u, %u, %u)", sim_thread_id(thread, 0),
                 sim_thread_id(thread, 1), sim_thread_id(thread, 2));
}

static _Noreturn void leave_cluster(sim_cluster* cluster) {
  sim_fiber abandoned;
  sim_fiber_switch(&abandoned, &cluster->caller, NULL);
  __builtin_unreachable();
}

void sim_fault(const sim_thread* thread, sim_status status, const char* kind,
               const char* format, ...) {
  const sim_block* block = thread->block;
  sim_cluster* cluster = block->cluster;
  int length =
      snprintf(cluster->report, sizeof cluster->report,
               "%s in kernel %.256s, block (%u, %u, %u), %s: ", kind,
               block->launch->function->kernel->name, block->id[0],
               block->id[1], block->id[2], sim_name_thread(thread).text);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cluster->report + length, sizeof cluster->report - length, format,
            arguments);
  va_end(arguments);
  cluster->status = status;
  leave_cluster(cluster);
}

void* sim_make_room(const sim_thread* thread, void* items, size_t count,
                    size_t* capacity, size_t item_size) {
  if (count < *capacity) return items;
  void* grown = reallocarray(items, (2 * count) + 8, item_size);
  if (!grown) {
    sim_fault(thread, SIM_OUT_OF_MEMORY, "out of memory",
              "cannot keep track of an instruction");
  }
  *capacity = (2 * count) + 8;
  return grown;
}

sim_clock* sim_new_clock(const sim_thread* thread) {
  sim_clock* clock = sim_timeline_new_clock(&thread->block->cluster->timeline);
  if (clock) return clock;
  sim_fault(thread, SIM_OUT_OF_MEMORY, "out of memory", "cannot add a clock");
}

uint32_t sim_new_agent(const sim_block* block, sim_agent_kind kind,
                       uint32_t number) {
  sim_timeline* timeline = &block->cluster->timeline;
  if (timeline->agent_count == SIM_MAX_AGENTS) {
    sim_fault(block->threads, SIM_OUT_OF_MEMORY, "out of memory",
              "over %d warps, mbarriers and threads that store in bulk",
              SIM_MAX_AGENTS);
  }
  timeline->agents[timeline->agent_count] =
      (sim_agent){kind, block->rank, number};
  return timeline->agent_count++;
}

void sim_release(sim_warp* warp, sim_clock* clock) {
  sim_clock_join(&warp->block->cluster->timeline, clock, warp->clock);
  sim_clock_learn(clock, warp->agent, warp->time++);
}

void sim_acquire(sim_warp* warp, const sim_clock* clock) {
  sim_clock_join(&warp->block->cluster->timeline, warp->clock, clock);
}

static size_t private_bytes(const sim_block* block) {
  return block->thread_count * block->launch->function->private_bytes;
}

static void start_warp(sim_block* block, uint32_t index) {
  uint32_t first = index * block->warp_size;
  sim_lanes present =
      sim_lanes_below(MIN(block->warp_size, block->thread_count - first));
  block->warps[index] =
      (sim_warp){.threads = &block->threads[first],
                 .block = block,
                 .index = index,
                 .present = present,
                 .runnable = present,
                 .agent = sim_new_agent(block, SIM_WARP, first),
                 .time = 1,
                 .clock = sim_new_clock(block->threads)};
}

static void start_block(sim_block* block) {
  const sim_launch* launch = block->launch;
  uint64_t index = block->cluster->index;
  uint32_t rank = block->rank;
  for (int axis = 0; axis < 3; axis++) {
    uint32_t size = launch->function->cluster[axis];
    uint32_t clusters = launch->grid[axis] / size;
    block->id[axis] = (index % clusters * size) + (rank % size);
    index /= clusters;
    rank /= size;
  }
  memset(block->private_memory, SIM_POISON, private_bytes(block));
  sim_history_forget(&block->history);
  memset(block->warpgroups, 0, sizeof block->warpgroups);
  memset(block->barriers, 0, sizeof block->barriers);
  block->spare_registers = 0;
  block->visitors = NULL;
  block->mbarrier_count = 0;
  for (uint32_t i = 0; i < block->warp_count; i++) start_warp(block, i);
  for (uint32_t i = 0; i < block->thread_count; i++) {
    sim_thread* thread = &block->threads[i];
    thread->failed_last_test = false;
    thread->copy_queue.count = 0;
    thread->buffer_table.count = 0;
    thread->bulk_agent = 0;
    thread->bulk_groups = 0;
    thread->rewrite.size = 0;
    // This cannot fail: preparing has mapped the stack.
    sim_fiber_start(&thread->fiber, sim_run_thread);
  }
}

static void run_cluster(void* argument) {
  sim_cluster* cluster = argument;
  for (uint32_t i = 0; i < cluster->block_count; i++) {
    start_block(&cluster->blocks[i]);
  }
  sim_schedule(cluster);
  for (uint32_t i = 0; i < cluster->block_count; i++) {
    sim_check_visitors_left(&cluster->blocks[i]);
  }
  leave_cluster(cluster);
}

bool sim_cluster_run(sim_cluster* cluster, uint64_t index) {
  cluster->index = index;
  cluster->iterations = 0;
  cluster->deadline = 0;
  cluster->idle_timeouts = 0;
  sim_timeline_reset(&cluster->timeline);
  cluster->barrier_clocks[0] = cluster->barrier_clocks[1] = NULL;
  sim_fiber_start(&cluster->scheduler, run_cluster);
  sim_fiber_switch(&cluster->caller, &cluster->scheduler, cluster);
  return cluster->status == SIM_SUCCESS;
}

static bool prepare_block(sim_cluster* cluster, uint32_t rank) {
  const sim_launch* launch = cluster->launch;
  sim_block* block = &cluster->blocks[rank];
  block->cluster = cluster;
  block->launch = launch;
  block->rank = rank;
  block->warp_size = launch->function->architecture->warp_size;
  block->thread_count = launch->block[0] * launch->block[1] * launch->block[2];
  block->warp_count = howmany(block->thread_count, block->warp_size);
  block->shared_bytes =
      launch->function->static_shared_bytes + launch->dynamic_shared_bytes;
  block->counters = cluster->counters;

  free(block->shared_memory);
  free(block->private_memory);
  block->shared_memory = malloc(block->shared_bytes + 1);
  block->private_memory = malloc(private_bytes(block) + 1);
  if (!block->threads) {
    block->threads = calloc(SIM_MAX_THREADS, sizeof(sim_thread));
  }
  if (!block->shared_memory || !block->private_memory || !block->threads) {
    return false;
  }
  for (uint32_t i = 0; i < block->thread_count; i++) {
    sim_thread* thread = &block->threads[i];
    thread->block = block;
    thread->warp = &block->warps[i / block->warp_size];
    thread->index = i;
    thread->lane = i % block->warp_size;
    if (!sim_fiber_start(&thread->fiber, sim_run_thread)) return false;
  }
  return sim_history_prepare(&block->history, block->shared_bytes);
}

bool sim_cluster_prepare(sim_cluster* cluster, const sim_launch* launch,
                         double timeout_seconds, bool counting) {
  cluster->launch = launch;
  cluster->block_count = launch->function->cluster[0] *
                         launch->function->cluster[1] *
                         launch->function->cluster[2];
  cluster->timeout_seconds = timeout_seconds;
  cluster->status = SIM_SUCCESS;
  sim_counters_destroy(cluster->counters);
  cluster->counters = counting ? sim_counters_create(launch->function) : NULL;
  if (counting && !cluster->counters) return false;
  for (uint32_t rank = 0; rank < cluster->block_count; rank++) {
    if (!prepare_block(cluster, rank)) return false;
  }
  return sim_fiber_start(&cluster->scheduler, run_cluster);
}

static void destroy_block(sim_block* block) {
  for (uint32_t i = 0; block->threads && i < SIM_MAX_THREADS; i++) {
    sim_fiber_destroy(&block->threads[i].fiber);
    free(block->threads[i].copy_queue.copies);
    free(block->threads[i].buffer_table.buffers);
  }
  free(block->threads);
  free(block->shared_memory);
  free(block->private_memory);
  sim_history_destroy(&block->history);
}

void sim_cluster_destroy(sim_cluster* cluster) {
  if (!cluster) return;
  for (int i = 0; i < SIM_MAX_CLUSTER_BLOCKS; i++) {
    destroy_block(&cluster->blocks[i]);
  }
  sim_fiber_destroy(&cluster->scheduler);
  sim_timeline_destroy(&cluster->timeline);
  sim_counters_destroy(cluster->counters);
  free(cluster);
}
