// The barriers of a warp, a block and a cluster, and the proxy fence.
#include <sys/param.h>

#include "instructions.h"
#include "scheduler.h"

static void run_warp_barrier(sim_warp* warp, sim_lanes lanes) {
  (void)lanes;
  sim_clock_learn(warp->clock, warp->agent, warp->time++);
}

// AMD's has no mask, and makes do with whichever lanes are active.
static sim_lanes warp_barrier_partners(sim_thread* thread) {
  return thread->modifier & TC_SIM_COUNTED ? sim_live_lanes_of_mask(thread) : 0;
}

const sim_collective sim_warp_barrier = {
    "a warp barrier", warp_barrier_partners, run_warp_barrier};

// It covers whatever is ordered before it, whichever thread wrote that.
void sim_proxy_fence(sim_thread* thread) {
  sim_warp* warp = thread->warp;
  sim_clock* clock = warp->clock;
  for (uint32_t i = 0; i < warp->block->cluster->timeline.agent_count; i++) {
    clock->of[i].fenced = MAX(clock->of[i].fenced, clock->of[i].known);
  }
  clock->of[warp->agent].fenced = warp->time++;
}

void sim_report_divergent_barrier(const sim_thread* waiter,
                                  const sim_thread* other) {
  bool exited = (other->warp->exited >> other->lane) & 1;
  sim_fault(waiter, SIM_ILLEGAL_INSTRUCTION, "divergent barrier",
            "it waits for %s, which %s", sim_name_thread(other).text,
            exited ? "has exited" : "is at another barrier");
}

static uint32_t barrier_id(const sim_thread* thread) {
  bool has_ids =
      thread->block->launch->function->architecture->vendor == SIM_NVIDIA;
  return has_ids ? sim_operand(thread, 0) : 0;
}

static sim_phrase describe_barrier(const sim_thread* thread) {
  const sim_named_barrier* barrier =
      &thread->block->barriers[barrier_id(thread)];
  return sim_say("barrier %u, which has %u of %u threads", barrier_id(thread),
                 barrier->arrived, barrier->expected);
}

static const sim_wait barrier_wait = {.describe = describe_barrier,
                                      .whole_warp = true};

// A barrier counts whole warps, however few lanes they have.
static uint32_t expected_threads(const sim_thread* thread) {
  const sim_block* block = thread->block;
  uint32_t all = block->warp_count * block->warp_size;
  if (!(thread->modifier & TC_SIM_COUNTED)) return all;
  uint32_t count = sim_operand(thread, 1);
  if (count == 0 || count > all || count % block->warp_size) {
    sim_illegal(thread,
                "a barrier for %u threads, expected whole warps of the "
                "block's %u",
                count, all);
  }
  return count;
}

static void check_same_barrier(const sim_named_barrier* barrier,
                               const sim_thread* thread) {
  const sim_thread* first = barrier->first;
  if (barrier->expected != expected_threads(thread)) {
    sim_fault(thread, SIM_ILLEGAL_INSTRUCTION, "divergent barrier",
              "it expects %u threads at barrier %u, and %s expects %u",
              expected_threads(thread), barrier_id(thread),
              sim_name_thread(first).text, barrier->expected);
  }
  if (thread->opcode == TC_SIM_BARRIER && first->opcode == TC_SIM_BARRIER &&
      thread->site != first->site) {
    sim_report_divergent_barrier(first, thread);
  }
}

static void complete(sim_block* block, sim_named_barrier* barrier) {
  for (uint32_t rest = barrier->waiting_warps; rest; rest &= rest - 1) {
    sim_warp* warp = &block->warps[__builtin_ctz(rest)];
    sim_acquire(warp, barrier->clock);
    sim_resume(warp, warp->suspended);
  }
  sim_clock_clear(&block->cluster->timeline, barrier->clock);
  *barrier = (sim_named_barrier){.clock = barrier->clock};
  block->cluster->idle_timeouts = 0;
}

static void run_barrier(sim_warp* warp, sim_lanes lanes) {
  sim_block* block = warp->block;
  const sim_thread* thread = &warp->threads[sim_first_lane(lanes)];
  uint32_t id = barrier_id(thread);
  if (id >= SIM_NAMED_BARRIERS) {
    sim_illegal(thread, "barrier %u, expected 0 to %d", id,
                SIM_NAMED_BARRIERS - 1);
  }
  sim_named_barrier* barrier = &block->barriers[id];
  if (!barrier->clock) barrier->clock = sim_new_clock(thread);
  if (barrier->first) {
    check_same_barrier(barrier, thread);
  } else {
    barrier->first = thread;
    barrier->expected = expected_threads(thread);
  }
  // Or a warp that does not wait could fill the barrier on its own.
  if ((barrier->arrived_warps >> warp->index) & 1) {
    sim_fault(thread, SIM_ILLEGAL_INSTRUCTION, "divergent barrier",
              "its warp arrives again at %s", describe_barrier(thread).text);
  }
  barrier->arrived_warps |= 1U << warp->index;
  sim_release(warp, barrier->clock);
  if (!(thread->modifier & TC_SIM_ARRIVE)) {
    barrier->waiting_warps |= 1U << warp->index;
    sim_suspend(warp, lanes, &barrier_wait);
  }
  barrier->arrived += block->warp_size;
  if (barrier->arrived == barrier->expected) complete(block, barrier);
}

static sim_lanes barrier_partners(sim_thread* thread) {
  return thread->opcode == TC_SIM_BARRIER ? thread->warp->present
                                          : sim_live_lanes(thread);
}

const sim_collective sim_barrier = {"a barrier", barrier_partners, run_barrier};

void sim_check_barriers_complete(const sim_block* block) {
  for (int id = 0; id < SIM_NAMED_BARRIERS; id++) {
    const sim_thread* waiter = block->barriers[id].first;
    if (!waiter || waiter->opcode != TC_SIM_BARRIER) continue;
    for (uint32_t i = 0; i < block->warp_count; i++) {
      const sim_warp* warp = &block->warps[i];
      if (warp->exited != warp->present) continue;
      sim_report_divergent_barrier(waiter, warp->threads);
    }
  }
}

static void run_cluster_arrive(sim_warp* warp, sim_lanes lanes) {
  sim_thread* thread = &warp->threads[sim_first_lane(lanes)];
  sim_cluster* cluster = warp->block->cluster;
  if (warp->cluster_arrivals != warp->cluster_waits) {
    sim_illegal(thread, "two arrivals at the cluster's barrier with no wait");
  }
  sim_clock** clock = &cluster->barrier_clocks[warp->cluster_arrivals++ % 2];
  if (!*clock) *clock = sim_new_clock(thread);
  sim_release(warp, *clock);
  bool relaxed = thread->modifier;
  if (!relaxed) sim_mbarrier_publish(thread);
  cluster->idle_timeouts = 0;
}

const sim_collective sim_cluster_arrive = {"a cluster barrier", sim_live_lanes,
                                           run_cluster_arrive};

// A warp that has neither exited nor arrived for the phase that `waiter` is in.
static const sim_warp* find_latecomer(const sim_warp* waiter) {
  const sim_cluster* cluster = waiter->block->cluster;
  for (uint32_t rank = 0; rank < cluster->block_count; rank++) {
    const sim_block* block = &cluster->blocks[rank];
    for (uint32_t i = 0; i < block->warp_count; i++) {
      const sim_warp* warp = &block->warps[i];
      if (warp->cluster_arrivals <= waiter->cluster_waits &&
          warp->exited != warp->present) {
        return warp;
      }
    }
  }
  return NULL;
}

static bool try_cluster_wait(sim_thread* thread) {
  sim_warp* warp = thread->warp;
  if (find_latecomer(warp)) return false;
  sim_acquire(warp,
              warp->block->cluster->barrier_clocks[warp->cluster_waits++ % 2]);
  return true;
}

static sim_phrase describe_cluster_wait(const sim_thread* thread) {
  const sim_warp* late = find_latecomer(thread->warp);
  return sim_say("the cluster's barrier, which lacks warp %u of rank %u",
                 late->index, late->block->rank);
}

static void run_cluster_wait(sim_warp* warp, sim_lanes lanes) {
  static const sim_wait wait = {try_cluster_wait, describe_cluster_wait,
                                .whole_warp = true};
  sim_suspend(warp, lanes, &wait);
}

const sim_collective sim_cluster_wait = {"a cluster barrier", sim_live_lanes,
                                         run_cluster_wait};
