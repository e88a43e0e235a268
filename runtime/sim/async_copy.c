// cp.async and AMD's loads into LDS. Data arrives as late as it may, at the
// wait that covers it.
#include <string.h>

#include "access.h"
#include "instructions.h"

typedef struct sim_copy {
  uint8_t* to;
  const uint8_t* from;
  uint32_t size;
  uint32_t source_size;  // the rest is filled with zeros
  uint64_t group;
} sim_copy;

void sim_copy_start(sim_thread* thread, uint64_t to, uint32_t size,
                    const uint8_t* from, uint32_t source_size) {
  sim_copy_queue* queue = &thread->copy_queue;
  queue->copies = sim_make_room(thread, queue->copies, queue->count,
                                &queue->capacity, sizeof(sim_copy));
  queue->copies[queue->count++] =
      (sim_copy){sim_begin_async_store(thread, to, size), from, size,
                 source_size, queue->committed_groups};
}

void sim_copy_async(sim_thread* thread) {
  uint32_t size = thread->modifier & TC_SIM_MODIFIER_VALUE;
  uint32_t source_size =
      thread->modifier & TC_SIM_ZERO_FILL ? sim_operand(thread, 4) : size;
  if (source_size > size) {
    sim_fault(thread, SIM_ILLEGAL_INSTRUCTION, "illegal instruction",
              "an asynchronous copy of %u bytes has a source size of %u", size,
              source_size);
  }
  const uint8_t* from =
      sim_load(&thread->registers, sim_address_operand(thread, 2), source_size,
               size, thread->site);
  sim_copy_start(thread, sim_address_operand(thread, 0), size, from,
                 source_size);
}

void sim_copy_commit(sim_thread* thread) {
  thread->copy_queue.committed_groups++;
}

static void land_groups_before(sim_thread* thread, uint64_t group) {
  sim_copy_queue* queue = &thread->copy_queue;
  size_t kept = 0;
  for (size_t i = 0; i < queue->count; i++) {
    sim_copy copy = queue->copies[i];
    if (copy.group >= group) {
      queue->copies[kept++] = copy;
      continue;
    }
    if (copy.source_size) memcpy(copy.to, copy.from, copy.source_size);
    memset(copy.to + copy.source_size, 0, copy.size - copy.source_size);
    sim_end_async_store(thread, copy.to, copy.size);
  }
  queue->count = kept;
}

static void leave_in_flight(sim_thread* thread, uint32_t groups) {
  uint64_t committed = thread->copy_queue.committed_groups;
  if (committed > groups) land_groups_before(thread, committed - groups);
}

void sim_copy_wait(sim_thread* thread) {
  leave_in_flight(thread, sim_operand(thread, 0));
}

void sim_copy_land_all(sim_thread* thread) {
  land_groups_before(thread, UINT64_MAX);
}

// s_waitcnt keeps vmcnt in bits 0 to 3, 14 and 15. Its highest value never
// waits.
void sim_wait_for_counters(sim_thread* thread) {
  uint32_t counters = sim_operand(thread, 0);
  uint32_t loads = (counters & 0xf) | ((counters >> 10) & 0x30);
  if (loads < 0x3f) leave_in_flight(thread, loads);
}
