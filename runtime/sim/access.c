#include "access.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "counters.h"
#include "memory.h"

typedef enum { READ, WARP_READ, ATOMIC, WRITE, ASYNC_WRITE } access_kind;

typedef struct {
  sim_thread* thread;
  access_kind kind;
  uint64_t address;
  uint64_t size;
  uint32_t alignment;
  uint32_t site;
} access;

// A byte of shared memory has a history cell: what has happened to it since the
// last barrier, and by which thread. Two accesses conflict whichever runs
// first, so the order of the fibers cannot hide a race.
enum {
  CELL_THREAD = SIM_MAX_THREADS - 1,
  UNWRITTEN = 0 * SIM_MAX_THREADS,
  UNTOUCHED = 1 * SIM_MAX_THREADS,
  READ_BY_ONE = 2 * SIM_MAX_THREADS,
  READ_BY_SEVERAL = 3 * SIM_MAX_THREADS,
  UPDATED_ATOMICALLY = 4 * SIM_MAX_THREADS,
  UPDATED_BY_SEVERAL = 5 * SIM_MAX_THREADS,
  WRITTEN = 6 * SIM_MAX_THREADS,
  IN_FLIGHT = 7 * SIM_MAX_THREADS,
  CONFLICT = UINT16_MAX,
};

// The index of the variable whose window holds `address`, if it is below the
// kernel's count of variables.
static uint64_t variable_index(uint64_t address) {
  return ((address + (TC_SIM_WINDOW_SIZE / 2)) / TC_SIM_WINDOW_SIZE) - 1;
}

static uint64_t variable_size(const sim_launch* launch,
                              const tc_sim_variable* variable) {
  return variable->space == TC_SIM_DYNAMIC_SHARED ? launch->dynamic_shared_bytes
                                                  : variable->size;
}

static void describe_address(const sim_launch* launch, uint64_t address,
                             char* text, size_t capacity) {
  static const char* const spaces[] = {[TC_SIM_SHARED] = "shared",
                                       [TC_SIM_DYNAMIC_SHARED] = "shared",
                                       [TC_SIM_PRIVATE] = "private",
                                       [TC_SIM_CONSTANT] = "constant"};
  const tc_sim_kernel* kernel = launch->function->kernel;
  const sim_allocation* allocation = sim_memory_find(address);
  uint64_t index = variable_index(address);
  if (allocation) {
    snprintf(text, capacity,
             "offset %" PRId64 " of a global buffer of %" PRIu64 " bytes",
             (int64_t)(address - allocation->address), allocation->size);
  } else if (index < kernel->variable_count &&
             kernel->variables[index].space != TC_SIM_UNUSED) {
    const tc_sim_variable* variable = &kernel->variables[index];
    uint64_t start = tc_sim_variable_address(index, variable->alignment);
    snprintf(text, capacity,
             "offset %" PRId64 " of %s array '%.128s' of %" PRIu64
             " bytes aligned to %" PRIu64,
             (int64_t)(address - start), spaces[variable->space],
             variable->name, variable_size(launch, variable),
             variable->alignment);
  } else {
    snprintf(text, capacity, "unallocated address 0x%" PRIx64, address);
  }
}

static _Noreturn void report(const access* a, sim_status status,
                             const char* fault, const char* reason) {
  static const char* const kinds[] = {[READ] = "read",
                                      [WARP_READ] = "matrix read",
                                      [ATOMIC] = "atomic update",
                                      [WRITE] = "write",
                                      [ASYNC_WRITE] = "asynchronous write"};
  char place[256];
  describe_address(a->thread->block->launch, a->address, place, sizeof place);
  sim_fault(a->thread, status, fault, "%s of %" PRIu64 " bytes at %s%s",
            kinds[a->kind], a->size, place, reason);
}

static _Noreturn void report_out_of_bounds(const access* a) {
  report(a, SIM_ILLEGAL_ADDRESS, "out-of-bounds access", "");
}

static _Noreturn void report_misaligned(const access* a) {
  char reason[64];
  snprintf(reason, sizeof reason, " needs an alignment of %u", a->alignment);
  report(a, SIM_MISALIGNED_ADDRESS, "misaligned access", reason);
}

static _Noreturn void report_conflict(const access* a, uint16_t cell) {
  int state = cell & ~CELL_THREAD;
  if (state == UNWRITTEN) {
    report(a, SIM_LAUNCH_FAILED, "read of unwritten shared memory", "");
  }
  const sim_thread* other = &a->thread->block->threads[cell & CELL_THREAD];
  sim_thread_name name = sim_name_thread(other);
  char reason[128];
  if (state == IN_FLIGHT) {
    snprintf(reason, sizeof reason,
             " before %s has waited for its asynchronous copy there",
             name.text);
  } else {
    snprintf(reason, sizeof reason,
             " follows a %s by %s with no barrier between",
             state <= READ_BY_SEVERAL ? "read" : "write",
             other == a->thread ? "another thread" : name.text);
  }
  report(a, SIM_LAUNCH_FAILED, "shared-memory race", reason);
}

// The cell after an access by `thread`, or CONFLICT.
static inline int next_cell(int cell, access_kind kind, int thread) {
  int state = cell & ~CELL_THREAD;
  bool alone =
      state == UNTOUCHED || ((cell & CELL_THREAD) == thread &&
                             (state == READ_BY_ONE ||
                              state == UPDATED_ATOMICALLY || state == WRITTEN));
  switch (kind) {
    case READ:
    case WARP_READ:
      if (state == READ_BY_SEVERAL) return cell;
      if (kind == READ && alone) {
        if (state == UNTOUCHED) return READ_BY_ONE | thread;
        return state == READ_BY_ONE ? cell : WRITTEN | thread;
      }
      return state == UNTOUCHED || state == READ_BY_ONE
                 ? READ_BY_SEVERAL | thread
                 : CONFLICT;
    case ATOMIC:
      if (state == UNTOUCHED) return UPDATED_ATOMICALLY | thread;
      if (alone) return state == UPDATED_ATOMICALLY ? cell : WRITTEN | thread;
      return state == UPDATED_ATOMICALLY || state == UPDATED_BY_SEVERAL
                 ? UPDATED_BY_SEVERAL | thread
                 : CONFLICT;
    default:
      if (state != UNWRITTEN && !alone) return CONFLICT;
      return (kind == WRITE ? WRITTEN : IN_FLIGHT) | thread;
  }
}

static inline void fill_cells(uint16_t* cells, uint64_t count, int cell) {
  for (uint64_t i = 0; i < count; i++) cells[i] = (uint16_t)cell;
}

static uint16_t advance(const access* a, uint16_t cell) {
  int next = next_cell(cell, a->kind, (int)a->thread->index);
  if (next == CONFLICT) report_conflict(a, cell);
  return next;
}

// Nearly always four bytes share a history, and one decision serves them all.
__attribute__((always_inline)) static inline void record_history(
    const access* a, uint16_t* cells) {
  const uint64_t four_times = 0x0001000100010001;
  uint64_t i = 0;
  for (uint64_t four; i + 4 <= a->size; i += 4) {
    memcpy(&four, cells + i, sizeof four);
    // The commonest case of all, in a tile that many threads read.
    if (a->kind == READ &&
        (four & ~(CELL_THREAD * four_times)) == READ_BY_SEVERAL * four_times)
      continue;
    if (four != (uint16_t)four * four_times) break;
    four = advance(a, (uint16_t)four) * four_times;
    memcpy(cells + i, &four, sizeof four);
  }
  for (; i < a->size; i++) cells[i] = advance(a, cells[i]);
}

static void count(const access* a, const sim_allocation* allocation) {
  sim_traffic traffic = {.allocation = allocation,
                         .address = a->address,
                         .size = a->size,
                         .alignment = a->alignment,
                         .site = a->site,
                         .lane = a->thread->lane,
                         .write = a->kind >= ATOMIC};
  if (!sim_counters_record(a->thread->block->counters, &traffic)) {
    report(a, SIM_OUT_OF_MEMORY, "out of memory", " could not be counted");
  }
}

static inline void check_unshared(const access* a) {
  if (a->kind == WARP_READ || a->kind == ASYNC_WRITE) {
    report(a, SIM_ILLEGAL_ADDRESS, "illegal access", " needs shared memory");
  }
}

static inline void check_range(const access* a, uint64_t start, uint64_t size) {
  if (!sim_range_fits(a->address - start, a->size, size)) {
    report_out_of_bounds(a);
  }
  if (a->address & (a->alignment - 1)) report_misaligned(a);
}

static inline uint8_t* access_global(const access* a) {
  const sim_allocation* allocation = sim_memory_find(a->address);
  if (!allocation) report_out_of_bounds(a);
  check_unshared(a);
  check_range(a, allocation->address, allocation->size);
  if (a->thread->block->counters) count(a, allocation);
  return allocation->data + (a->address - allocation->address);
}

// Inlined into each kind's entry point, where most of it folds away.
__attribute__((always_inline)) static inline uint8_t* perform(const access* a) {
  sim_block* block = a->thread->block;
  if (a->size == 0) return block->private_memory;
  const sim_function* function = block->launch->function;
  uint64_t index = variable_index(a->address);
  if (index >= function->kernel->variable_count) return access_global(a);

  const tc_sim_variable* variable = &function->kernel->variables[index];
  uint64_t start = tc_sim_variable_address(index, variable->alignment);
  check_range(a, start, variable_size(block->launch, variable));
  uint64_t offset = function->offsets[index] + (a->address - start);
  if (variable->space == TC_SIM_SHARED ||
      variable->space == TC_SIM_DYNAMIC_SHARED) {
    record_history(a, block->shared_history + offset);
    if (block->counters) count(a, NULL);
    return block->shared_memory + offset;
  }
  check_unshared(a);
  if (variable->space == TC_SIM_PRIVATE) {
    return block->private_memory +
           (a->thread->index * function->private_bytes) + offset;
  }
  if (a->kind != READ) report(a, SIM_ILLEGAL_ADDRESS, "illegal access", "");
  return (uint8_t*)variable->data + offset;
}

void* sim_load(tc_sim_registers* thread, uint64_t address, uint64_t size,
               uint32_t alignment, uint32_t site) {
  return perform(
      &(access){(sim_thread*)thread, READ, address, size, alignment, site});
}

void* sim_store(tc_sim_registers* thread, uint64_t address, uint64_t size,
                uint32_t alignment, uint32_t site) {
  return perform(
      &(access){(sim_thread*)thread, WRITE, address, size, alignment, site});
}

void* sim_atomic(tc_sim_registers* thread, uint64_t address, uint64_t size,
                 uint32_t alignment, uint32_t site) {
  return perform(
      &(access){(sim_thread*)thread, ATOMIC, address, size, alignment, site});
}

const uint8_t* sim_load_for_warp(sim_thread* thread, uint64_t address,
                                 uint32_t size) {
  return perform(
      &(access){thread, WARP_READ, address, size, size, thread->site});
}

uint8_t* sim_begin_async_store(sim_thread* thread, uint64_t address,
                               uint32_t size) {
  return perform(
      &(access){thread, ASYNC_WRITE, address, size, size, thread->site});
}

void sim_end_async_store(sim_thread* thread, const uint8_t* data,
                         uint32_t size) {
  sim_block* block = thread->block;
  fill_cells(block->shared_history + (data - block->shared_memory), size,
             WRITTEN | (int)thread->index);
}

void sim_order_shared_accesses(sim_block* block) {
  uint16_t* cells = block->shared_history;
  for (uint64_t i = 0, size = block->shared_bytes; i < size; i++) {
    bool keep = cells[i] == UNWRITTEN || cells[i] >= IN_FLIGHT;
    cells[i] = keep ? cells[i] : UNTOUCHED;
  }
}

void sim_forget_shared_accesses(sim_block* block) {
  fill_cells(block->shared_history, block->shared_bytes, UNWRITTEN);
}
