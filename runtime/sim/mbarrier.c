// mbarrier objects. A phase completes when its arrivals are all in and the bulk
// loads that were issued on it add up to the bytes that it expects.
#include <inttypes.h>

#include "access.h"
#include "instructions.h"
#include "scheduler.h"

enum { MAX_COUNT = (1 << 20) - 1 };

// The object's 8 bytes hold this plus its index, so an overwrite shows.
static const uint64_t signature = 0x6d62617272690000;

static _Noreturn void misuse(const sim_thread* thread, uint32_t offset,
                             sim_phrase problem) {
  sim_fault(thread, SIM_LAUNCH_FAILED, "mbarrier misuse",
            "the mbarrier at shared offset %u %s", offset, problem.text);
}

static sim_mbarrier* find(sim_thread* thread, uint64_t address) {
  sim_shared_place place = sim_locate_mbarrier(thread, address);
  sim_block* block = place.block;
  uint64_t index;
  memcpy(&index, block->shared_memory + place.offset, sizeof index);
  index -= signature;
  if (index >= block->mbarrier_count ||
      block->mbarriers[index].offset != place.offset) {
    misuse(thread, place.offset,
           sim_say("of rank %u is not initialized, or was overwritten",
                   block->rank));
  }
  sim_mbarrier* barrier = &block->mbarriers[index];
  sim_visit visit = sim_visit_by(thread, sim_stamp_now(thread, SIM_READ));
  if (!sim_follows(&visit, barrier->initialized)) {
    misuse(
        thread, place.offset,
        sim_say("of rank %u is used with no barrier after its initialization",
                block->rank));
  }
  if (block != thread->block && !barrier->published) {
    misuse(thread, place.offset,
           sim_say("of rank %u is used with no fence.mbarrier_init or release "
                   "after its initialization",
                   block->rank));
  }
  return barrier;
}

static sim_mbarrier* slot_at(sim_thread* thread, sim_shared_place place) {
  sim_block* block = place.block;
  for (uint32_t i = 0; i < block->mbarrier_count; i++) {
    if (block->mbarriers[i].offset == place.offset) return &block->mbarriers[i];
  }
  if (block->mbarrier_count == SIM_MAX_MBARRIERS) {
    misuse(thread, place.offset,
           sim_say("is one more than the %d modelled", SIM_MAX_MBARRIERS));
  }
  sim_mbarrier* barrier = &block->mbarriers[block->mbarrier_count++];
  *barrier =
      (sim_mbarrier){.block = block,
                     .offset = place.offset,
                     .agent = sim_new_agent(block, SIM_MBARRIER, place.offset),
                     .arrivals = sim_new_clock(thread),
                     .completed = sim_new_clock(thread)};
  return barrier;
}

void sim_mbarrier_init(sim_thread* thread) {
  sim_shared_place place =
      sim_locate_mbarrier(thread, sim_address_operand(thread, 0));
  uint32_t count = sim_operand(thread, 2);
  if (count == 0 || count > MAX_COUNT) {
    misuse(thread, place.offset,
           sim_say("gets a count of %u, expected 1 to %d", count, MAX_COUNT));
  }
  sim_mbarrier* barrier = slot_at(thread, place);
  barrier->initialized = sim_stamp_now(thread, SIM_WRITE);
  barrier->published = false;
  barrier->count = barrier->pending = count;
  barrier->expected_bytes = barrier->loaded_bytes = 0;
  barrier->initial_time = barrier->time;
  uint64_t value = signature + (barrier - place.block->mbarriers);
  memcpy(place.block->shared_memory + place.offset, &value, sizeof value);
}

void sim_mbarrier_publish(sim_thread* thread) {
  sim_block* block = thread->block;
  for (uint32_t i = 0; i < block->mbarrier_count; i++) {
    sim_mbarrier* barrier = &block->mbarriers[i];
    sim_stamp stamp = barrier->initialized;
    barrier->published |=
        stamp.agent == thread->warp->agent ||
        stamp.time <= thread->warp->clock->of[stamp.agent].known;
  }
}

void sim_mbarrier_invalidate(sim_thread* thread) {
  sim_mbarrier* barrier = find(thread, sim_address_operand(thread, 0));
  memset(barrier->block->shared_memory + barrier->offset, 0, sizeof signature);
}

static uint32_t current_phase(const sim_mbarrier* barrier) {
  return barrier->time - barrier->initial_time;
}

static void complete_if_ready(const sim_thread* thread, sim_mbarrier* barrier) {
  sim_cluster* cluster = thread->block->cluster;
  cluster->idle_timeouts = 0;
  if (barrier->pending || barrier->loaded_bytes < barrier->expected_bytes)
    return;
  if (barrier->loaded_bytes > barrier->expected_bytes) {
    misuse(
        thread, barrier->offset,
        sim_say("expects %" PRId64 " bytes in phase %u, and is sent %" PRId64,
                barrier->expected_bytes, current_phase(barrier),
                barrier->loaded_bytes));
  }
  barrier->pending = barrier->count;
  barrier->expected_bytes = barrier->loaded_bytes = 0;
  sim_clock_join(&cluster->timeline, barrier->completed, barrier->arrivals);
  sim_clock_learn(barrier->completed, barrier->agent, ++barrier->time);
}

static sim_mbarrier* find_to_update(sim_thread* thread) {
  sim_mbarrier* barrier = find(thread, sim_address_operand(thread, 0));
  if (barrier->block != thread->block) {
    sim_add_visitor(barrier->block, sim_stamp_now(thread, SIM_WRITE));
  }
  return barrier;
}

static void arrive(sim_thread* thread, sim_mbarrier* barrier, uint32_t count) {
  if (count > barrier->pending) {
    misuse(thread, barrier->offset,
           sim_say("gets more than its %u arrivals in phase %u", barrier->count,
                   current_phase(barrier)));
  }
  sim_release(thread->warp, barrier->arrivals);
  barrier->pending -= count;
  complete_if_ready(thread, barrier);
}

static void expect(const sim_thread* thread, sim_mbarrier* barrier) {
  barrier->expected_bytes += sim_operand(thread, 2);
  if (barrier->expected_bytes > MAX_COUNT) {
    misuse(thread, barrier->offset,
           sim_say("expects %" PRId64 " bytes, and can count %d",
                   barrier->expected_bytes, MAX_COUNT));
  }
}

void sim_mbarrier_arrive(sim_thread* thread) {
  sim_mbarrier* barrier = find_to_update(thread);
  sim_set_wide_result(thread, current_phase(barrier));
  if (thread->modifier & TC_SIM_EXPECT) expect(thread, barrier);
  arrive(thread, barrier,
         thread->modifier & TC_SIM_COUNTED ? sim_operand(thread, 2) : 1);
}

void sim_mbarrier_expect(sim_thread* thread) {
  expect(thread, find_to_update(thread));
}

void sim_mbarrier_arrive_after_copies(sim_thread* thread) {
  sim_copy_land_all(thread);
  arrive(thread, find_to_update(thread),
         thread->modifier & TC_SIM_COUNTED ? 1 : 0);
}

sim_stamp sim_mbarrier_add_load(sim_thread* thread, uint64_t address,
                                uint64_t bytes) {
  sim_mbarrier* barrier = find(thread, address);
  sim_stamp stamp = {barrier->time + 1, barrier->agent, SIM_SEVERAL_LANES,
                     SIM_BULK_WRITE};
  barrier->loaded_bytes += (int64_t)bytes;
  complete_if_ready(thread, barrier);
  return stamp;
}

static bool try_wait(sim_thread* thread) {
  const sim_mbarrier* barrier = thread->mbarrier;
  uint32_t phase = current_phase(barrier);
  if (phase % 2 == sim_operand(thread, 2) % 2) return false;
  uint32_t known = thread->warp->clock->of[barrier->agent].known;
  if (phase >= 2 && known + 1 < barrier->time) {
    misuse(thread, barrier->offset,
           sim_say("is in phase %u, but nothing orders this wait after phase "
                   "%u, so its parity could match an earlier one",
                   phase, phase - 2));
  }
  if (phase > 0 && known < barrier->time) {
    sim_acquire(thread->warp, barrier->completed);
  }
  thread->failed_last_test = false;
  sim_set_result(thread, 0, true);
  return true;
}

static sim_phrase describe_wait(const sim_thread* thread) {
  const sim_mbarrier* barrier = thread->mbarrier;
  return sim_say(
      "phase %u of the mbarrier at shared offset %u, which has %u of "
      "%u arrivals and %" PRId64 " of %" PRId64 " bytes",
      current_phase(barrier), barrier->offset,
      barrier->count - barrier->pending, barrier->count, barrier->loaded_bytes,
      barrier->expected_bytes);
}

static void find_to_wait(sim_thread* thread) {
  thread->mbarrier = find(thread, sim_address_operand(thread, 0));
  if (thread->mbarrier->block != thread->block) {
    sim_illegal(thread, "a wait on another block's mbarrier");
  }
}

void sim_mbarrier_wait(sim_thread* thread) {
  static const sim_wait wait = {.try_finish = try_wait,
                                .describe = describe_wait};
  find_to_wait(thread);
  sim_wait_until(thread, &wait);
}

// A second failure in a row is taken for a loop, which lets other warps run.
void sim_mbarrier_test(sim_thread* thread) {
  static const sim_wait wait = {try_wait, describe_wait, .may_time_out = true};
  find_to_wait(thread);
  sim_set_result(thread, 0, false);
  if (thread->failed_last_test) {
    sim_wait_until(thread, &wait);
  } else {
    thread->failed_last_test = !try_wait(thread);
  }
}
