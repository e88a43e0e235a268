// AMD's raw buffer resources, and its loads straight into LDS.
#include <inttypes.h>
#include <sys/param.h>

#include "access.h"
#include "instructions.h"

enum { DWORD = 4 };

// To a kernel it is its place in the thread's table, plus one.
typedef struct sim_buffer {
  uint64_t base;
  uint64_t size;
} sim_buffer;

static void check_resource(const sim_thread* thread, uint32_t stride,
                           uint64_t size, uint32_t flags) {
  enum { DATA_FORMAT = 0xf << 15, ADD_THREAD_ID = 1 << 23, TYPE_SHIFT = 30 };
  // With bit 14 it is only a hint, on how to spread the buffer over the cache.
  enum { CACHE_SWIZZLE = 1 << 14, SWIZZLE = 1 << 15 };
  if ((stride && (stride & (CACHE_SWIZZLE | SWIZZLE)) != CACHE_SWIZZLE) ||
      (flags & ADD_THREAD_ID) || flags >> TYPE_SHIFT) {
    sim_illegal(thread,
                "a buffer with stride 0x%x and flags 0x%x is not modelled",
                stride, flags);
  }
  if (!(flags & DATA_FORMAT)) {
    sim_illegal(thread, "a buffer's flags 0x%x give it no data format", flags);
  }
  if (size > UINT32_MAX) {
    sim_illegal(thread, "a buffer of %" PRIu64 " bytes; its size has 32 bits",
                size);
  }
}

void sim_make_buffer(sim_thread* thread) {
  sim_buffer buffer = {sim_address_operand(thread, 0),
                       sim_address_operand(thread, 3)};
  check_resource(thread, sim_operand(thread, 2), buffer.size,
                 sim_operand(thread, 5));
  sim_buffer_table* table = &thread->buffer_table;
  table->buffers = sim_make_room(thread, table->buffers, table->count,
                                 &table->capacity, sizeof buffer);
  table->buffers[table->count++] = buffer;
  sim_set_wide_result(thread, table->count);
}

// The part of an access that the range check lets through.
typedef struct {
  uint8_t* data;
  uint32_t size;
} in_range;

// Each dword is checked on its own. AMD's documents disagree on one that
// straddles the end, and on whether the scalar offset counts, so an access that
// depends on either is a fault.
static in_range check_range(sim_thread* thread, sim_access_kind kind,
                            uint64_t handle, uint64_t offset,
                            uint64_t scalar_offset, uint32_t size) {
  if (handle - 1 >= thread->buffer_table.count) {
    sim_illegal(thread, "a buffer resource that this thread has not made");
  }
  sim_buffer buffer = thread->buffer_table.buffers[handle - 1];
  if (offset >= buffer.size) return (in_range){0};
  uint32_t unit = size % DWORD ? size & -size : DWORD;
  uint32_t kept = MIN(size, roundup(buffer.size - offset, unit));
  if (offset + scalar_offset + kept > buffer.size) {
    sim_fault(thread, SIM_ILLEGAL_ADDRESS, "out-of-bounds access",
              "%u bytes at offset %" PRIu64 " and scalar offset %" PRIu64
              " of a buffer resource of %" PRIu64
              " bytes may or may not pass its range check",
              size, offset, scalar_offset, buffer.size);
  }
  uint64_t address = buffer.base + offset + scalar_offset;
  return (in_range){sim_access_global(thread, kind, address, kept, unit), kept};
}

static in_range check_operands(sim_thread* thread, sim_access_kind kind,
                               size_t word) {
  return check_range(thread, kind, sim_address_operand(thread, word),
                     sim_operand(thread, word + 2),
                     sim_operand(thread, word + 3), thread->modifier);
}

void sim_buffer_load(sim_thread* thread) {
  in_range part = check_operands(thread, SIM_READ, 0);
  memset(thread->registers.results, 0, thread->modifier);
  if (part.size) memcpy(thread->registers.results, part.data, part.size);
  sim_copy_commit(thread);  // vmcnt counts it
}

void sim_buffer_store(sim_thread* thread) {
  in_range part =
      check_operands(thread, SIM_WRITE, howmany(thread->modifier, DWORD));
  if (part.size) memcpy(part.data, thread->registers.operands, part.size);
}

// The lanes' dwords go side by side. The immediate offset moves both ends.
static void start_copy(sim_thread* thread, uint32_t immediate, in_range from) {
  uint32_t size = sim_operand(thread, 4);
  if (size != DWORD) {
    sim_illegal(thread, "a load of %u bytes into LDS is not modelled", size);
  }
  uint32_t to = sim_operand(thread, 2) + immediate + (DWORD * thread->lane);
  sim_copy_start(thread, to, DWORD, from.data, from.size);
  sim_copy_commit(thread);
}

void sim_buffer_to_shared(sim_thread* thread) {
  uint32_t immediate = sim_operand(thread, 7);
  start_copy(thread, immediate,
             check_range(thread, SIM_READ, sim_address_operand(thread, 0),
                         (uint64_t)sim_operand(thread, 5) + immediate,
                         sim_operand(thread, 6), DWORD));
}

void sim_global_to_shared(sim_thread* thread) {
  uint32_t immediate = sim_operand(thread, 5);
  uint64_t from = sim_address_operand(thread, 0) + (int32_t)immediate;
  uint8_t* data = sim_access_global(thread, SIM_READ, from, DWORD, DWORD);
  start_copy(thread, immediate, (in_range){data, DWORD});
}
