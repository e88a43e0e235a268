// cp.async. Data arrives as late as it may, at the wait that covers it.
#include <stdlib.h>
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

static void enqueue(sim_thread* thread, sim_copy copy) {
  sim_copy_queue* queue = &thread->copy_queue;
  if (queue->count == queue->capacity) {
    size_t capacity = (2 * queue->capacity) + 8;
    sim_copy* grown = reallocarray(queue->copies, capacity, sizeof *grown);
    if (!grown) {
      sim_fault(thread, SIM_OUT_OF_MEMORY, "out of memory",
                "cannot queue an asynchronous copy");
    }
    queue->copies = grown;
    queue->capacity = capacity;
  }
  queue->copies[queue->count++] = copy;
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
  uint8_t* to =
      sim_begin_async_store(thread, sim_address_operand(thread, 0), size);
  enqueue(thread, (sim_copy){to, from, size, source_size,
                             thread->copy_queue.committed_groups});
}

void sim_copy_commit(sim_thread* thread) {
  thread->copy_queue.committed_groups++;
}

void sim_copy_wait(sim_thread* thread, uint32_t groups_left_in_flight) {
  sim_copy_queue* queue = &thread->copy_queue;
  size_t kept = 0;
  for (size_t i = 0; i < queue->count; i++) {
    sim_copy copy = queue->copies[i];
    if (copy.group + groups_left_in_flight >= queue->committed_groups) {
      queue->copies[kept++] = copy;
      continue;
    }
    memcpy(copy.to, copy.from, copy.source_size);
    memset(copy.to + copy.source_size, 0, copy.size - copy.source_size);
    sim_end_async_store(thread, copy.to, copy.size);
  }
  queue->count = kept;
}
