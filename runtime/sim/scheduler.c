#include "scheduler.h"

#include <stdio.h>

#include "access.h"
#include "counters.h"
#include "instructions.h"

// A loop that tests an mbarrier this often, while nothing else moves, is stuck.
enum { MAX_IDLE_TIMEOUTS = 100 };

sim_lanes sim_whole_warp(sim_thread* thread) {
  return sim_lanes_below(thread->block->warp_size);
}

sim_lanes sim_live_lanes(sim_thread* thread) {
  return thread->warp->present & ~thread->warp->exited;
}

sim_lanes sim_live_lanes_of_mask(sim_thread* thread) {
  return sim_operand(thread, 0) & sim_live_lanes(thread);
}

sim_lanes sim_no_partners(sim_thread* thread) {
  (void)thread;
  return 0;
}

// Passes control to the warp's next runnable lane, or else to the scheduler.
static void run_next_lane(sim_warp* warp, sim_fiber* from) {
  sim_thread* next = NULL;
  if (warp->runnable) next = &warp->threads[sim_first_lane(warp->runnable)];
  warp->runnable &= warp->runnable - 1;
  sim_fiber_switch(from, next ? &next->fiber : &warp->block->cluster->scheduler,
                   next);
}

static void yield(sim_thread* thread) {
  if (thread->rewrite.size) sim_check_rewrite(thread);
  run_next_lane(thread->warp, &thread->fiber);
}

void sim_wait_at_collective(sim_thread* thread,
                            const sim_collective* collective) {
  thread->collective = collective;
  thread->warp->at_collective |= (sim_lanes)1 << thread->lane;
  yield(thread);
}

void sim_wait_until(sim_thread* thread, const sim_wait* wait) {
  if (wait->try_finish(thread)) return;
  sim_suspend(thread->warp, (sim_lanes)1 << thread->lane, wait);
  yield(thread);
}

void sim_suspend(sim_warp* warp, sim_lanes lanes, const sim_wait* wait) {
  warp->suspended |= lanes;
  warp->runnable &= ~lanes;
  for (; lanes; lanes &= lanes - 1) {
    warp->threads[sim_first_lane(lanes)].wait = wait;
  }
}

void sim_resume(sim_warp* warp, sim_lanes lanes) {
  warp->suspended &= ~lanes;
  warp->runnable |= lanes;
}

void sim_run_thread(void* argument) {
  static const tc_sim_calls calls = {sim_load, sim_store, sim_atomic,
                                     sim_execute};
  sim_thread* thread = argument;
  const sim_launch* launch = thread->block->launch;
  launch->function->kernel->run(&thread->registers, &calls, launch->parameters);
  thread->warp->exited |= (sim_lanes)1 << thread->lane;
  yield(thread);
}

static sim_lanes lanes_at_site(const sim_warp* warp, uint32_t site) {
  sim_lanes lanes = 0;
  for (sim_lanes rest = warp->at_collective; rest; rest &= rest - 1) {
    uint32_t lane = sim_first_lane(rest);
    lanes |= (sim_lanes)(warp->threads[lane].site == site) << lane;
  }
  return lanes;
}

// The first thread of `group` that has a partner outside it, or NULL.
static sim_thread* find_stranded(const sim_warp* warp, sim_lanes group) {
  if (group == sim_lanes_below(warp->block->warp_size)) return NULL;
  for (sim_lanes rest = group; rest; rest &= rest - 1) {
    sim_thread* thread = &warp->threads[sim_first_lane(rest)];
    if (thread->collective->partners(thread) & ~group) return thread;
  }
  return NULL;
}

// Of the collectives that can go ahead, takes the earliest in the kernel, so
// that lanes inside a branch catch up with those that wait after it.
static sim_lanes choose_collective(const sim_warp* warp) {
  sim_lanes chosen = 0;
  uint32_t chosen_site = UINT32_MAX;
  for (sim_lanes rest = warp->at_collective; rest;) {
    uint32_t site = warp->threads[sim_first_lane(rest)].site;
    sim_lanes group = lanes_at_site(warp, site);
    if (site < chosen_site && !find_stranded(warp, group)) {
      chosen = group;
      chosen_site = site;
    }
    rest &= ~group;
  }
  return chosen;
}

static void poll_suspended(sim_warp* warp) {
  for (sim_lanes rest = warp->suspended; rest;) {
    sim_thread* thread = &warp->threads[sim_first_lane(rest)];
    const sim_wait* wait = thread->wait;
    sim_lanes lanes = wait->whole_warp ? rest : (sim_lanes)1 << thread->lane;
    if (wait->try_finish && wait->try_finish(thread)) sim_resume(warp, lanes);
    rest &= ~lanes;
  }
}

// Returns whether any lane ran.
static bool run_warp(sim_warp* warp) {
  sim_cluster* cluster = warp->block->cluster;
  for (bool ran = false;; ran = true) {
    poll_suspended(warp);
    if (warp->runnable) {
      run_next_lane(warp, &cluster->scheduler);
    } else {
      sim_lanes group = choose_collective(warp);
      if (!group) return ran;
      warp->at_collective &= ~group;
      warp->runnable = group;
      warp->threads[sim_first_lane(group)].collective->run(warp, group);
    }
    if (cluster->counters) sim_counters_close_requests(cluster->counters);
  }
}

static uint32_t warp_count(const sim_cluster* cluster) {
  return cluster->block_count * cluster->blocks->warp_count;
}

static sim_warp* nth_warp(sim_cluster* cluster, uint32_t n) {
  uint32_t per_block = cluster->blocks->warp_count;
  return &cluster->blocks[n / per_block].warps[n % per_block];
}

static bool time_out_waits(sim_cluster* cluster) {
  if (cluster->idle_timeouts++ >= MAX_IDLE_TIMEOUTS) return false;
  bool any = false;
  for (uint32_t n = 0; n < warp_count(cluster); n++) {
    sim_warp* warp = nth_warp(cluster, n);
    for (sim_lanes rest = warp->suspended; rest; rest &= rest - 1) {
      if (!warp->threads[sim_first_lane(rest)].wait->may_time_out) continue;
      sim_resume(warp, rest & -rest);
      any = true;
    }
  }
  return any;
}

static const char* whereabouts(const sim_warp* warp, uint32_t lane) {
  if (!((warp->present >> lane) & 1)) return "lies beyond the block";
  return (warp->exited >> lane) & 1 ? "has exited" : "is waiting elsewhere";
}

// Returns unless it is the warp's own lanes that keep it from going on.
static void check_divergence(const sim_warp* warp) {
  if (!warp->at_collective || warp->suspended) return;
  uint32_t site = warp->threads[sim_first_lane(warp->at_collective)].site;
  sim_lanes group = lanes_at_site(warp, site);
  sim_thread* thread = find_stranded(warp, group);
  uint32_t lane = sim_first_lane(thread->collective->partners(thread) & ~group);
  if (thread->opcode == TC_SIM_BARRIER) {
    sim_report_divergent_barrier(thread, &warp->threads[lane]);
  }
  sim_fault(thread, SIM_ILLEGAL_INSTRUCTION, "divergent collective",
            "%s needs lane %u, which %s", thread->collective->name, lane,
            whereabouts(warp, lane));
}

// Names a thread for each place in a block where some are waiting.
static _Noreturn void report_deadlock(sim_cluster* cluster) {
  char text[SIM_MESSAGE_SIZE] = "";
  size_t length = 0;
  const sim_thread* first = NULL;
  const sim_thread* last = NULL;
  for (uint32_t n = 0; n < warp_count(cluster) && length < sizeof text; n++) {
    const sim_warp* warp = nth_warp(cluster, n);
    if (!warp->suspended) continue;
    const sim_thread* thread = &warp->threads[sim_first_lane(warp->suspended)];
    if (last && last->block == thread->block && last->site == thread->site) {
      continue;
    }
    sim_phrase who = sim_say("it");
    if (first) {
      who = sim_say("; %s", sim_name_thread(thread).text);
      if (thread->block != first->block) {
        who = sim_say("%s of rank %u", who.text, thread->block->rank);
      }
    }
    length += snprintf(text + length, sizeof text - length, "%s waits for %s",
                       who.text, thread->wait->describe(thread).text);
    first = first ? first : thread;
    last = thread;
  }
  sim_fault(first, SIM_LAUNCH_TIMEOUT, "deadlock", "%s", text);
}

void sim_schedule(sim_cluster* cluster) {
  for (;;) {
    bool ran = false;
    bool finished = true;
    for (uint32_t n = 0; n < warp_count(cluster); n++) {
      sim_warp* warp = nth_warp(cluster, n);
      ran |= run_warp(warp);
      check_divergence(warp);
      finished &= warp->exited == warp->present;
    }
    if (finished) return;
    if (ran || time_out_waits(cluster)) continue;
    for (uint32_t i = 0; i < cluster->block_count; i++) {
      sim_check_barriers_complete(&cluster->blocks[i]);
    }
    report_deadlock(cluster);
  }
}
