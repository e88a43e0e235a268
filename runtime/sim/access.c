#include "access.h"

#include <string.h>
#include <sys/param.h>

#include "access_reports.h"
#include "counters.h"
#include "memory.h"

// An address in another block of the cluster has that block's rank, plus one,
// in these bits. They lie within the array's window and beyond any array.
enum { RANK_SHIFT = 19, RANK_MASK = 0xf << RANK_SHIFT };

enum { DESCRIPTOR_ADDRESS_MASK = (1 << 18) - 1 };

static inline sim_access access_by(sim_thread* thread, sim_access_kind kind,
                                   uint64_t address, uint64_t size,
                                   uint32_t alignment, uint32_t site) {
  return (sim_access){
      thread, sim_stamp_now(thread, kind), address, size, alignment, site};
}

static inline bool writes(const sim_access* a) {
  return a->stamp.kind >= SIM_ATOMIC;
}

static void count(const sim_access* a, const sim_allocation* allocation,
                  uint32_t width) {
  sim_traffic traffic = {.allocation = allocation,
                         .address = a->address,
                         .size = a->size,
                         .alignment = width,
                         .site = a->site,
                         .lane = a->thread->lane,
                         .write = writes(a)};
  if (!sim_counters_record(a->thread->block->counters, &traffic)) {
    sim_report_access(a, SIM_OUT_OF_MEMORY, "out of memory",
                      " could not be counted");
  }
}

static inline void check_range(const sim_access* a, uint64_t start,
                               uint64_t size) {
  if (!sim_range_fits(a->address - start, a->size, size)) {
    sim_report_out_of_bounds(a);
  }
  if (a->address & (a->alignment - 1)) sim_report_misaligned(a);
}

static inline const sim_allocation* locate_global(const sim_access* a) {
  const sim_allocation* allocation = sim_memory_find(a->address);
  if (!allocation) sim_report_out_of_bounds(a);
  check_range(a, allocation->address, allocation->size);
  return allocation;
}

static inline uint8_t* access_global(const sim_access* a, uint32_t width) {
  const sim_allocation* allocation = locate_global(a);
  if (a->thread->block->counters) count(a, allocation, width);
  return allocation->data + (a->address - allocation->address);
}

static inline bool is_shared(const sim_function* function, uint64_t index) {
  if (index >= function->kernel->variable_count) return false;
  uint64_t space = function->kernel->variables[index].space;
  return space == TC_SIM_SHARED || space == TC_SIM_DYNAMIC_SHARED;
}

// The offset in the block's shared or the thread's private memory.
static inline uint64_t locate_in_variable(const sim_access* a, uint64_t index) {
  const sim_launch* launch = a->thread->block->launch;
  const sim_function* function = launch->function;
  uint64_t start = function->addresses[index];
  check_range(a, start,
              sim_variable_size(launch, &function->kernel->variables[index]));
  return function->offsets[index] + (a->address - start);
}

// Takes the rank out of the access's address.
static inline sim_shared_place locate_shared(sim_access* a) {
  sim_block* block = a->thread->block;
  uint64_t index = sim_variable_index(a->address);
  if (!is_shared(block->launch->function, index)) {
    sim_report_access(a, SIM_ILLEGAL_ADDRESS, "illegal access",
                      " needs shared memory");
  }
  uint32_t rank = ((a->address & RANK_MASK) >> RANK_SHIFT) - 1;
  if (rank < block->cluster->block_count && rank != block->rank) {
    block = &block->cluster->blocks[rank];
    a->address &= ~(uint64_t)RANK_MASK;
  }
  return (sim_shared_place){block, locate_in_variable(a, index)};
}

void sim_add_visitor(sim_block* block, sim_stamp stamp) {
  if (!block->visitors) block->visitors = sim_new_clock(block->threads);
  sim_clock_learn(block->visitors, stamp.agent, stamp.time);
}

// Shared memory lasts until the block's last warp exits.
void sim_check_visitors_left(const sim_block* block) {
  if (!block->visitors) return;
  for (uint32_t i = 0; i < block->cluster->timeline.agent_count; i++) {
    uint32_t known = 0;
    for (uint32_t w = 0; w < block->warp_count; w++) {
      known = MAX(known, block->warps[w].clock->of[i].known);
    }
    if (known < block->visitors->of[i].known) sim_report_early_exit(block, i);
  }
}

void sim_check_rewrite(sim_thread* thread) {
  sim_rewrite* rewrite = &thread->rewrite;
  if (memcmp(rewrite->old_bytes, rewrite->new_bytes, rewrite->size) != 0) {
    sim_access a =
        access_by(thread, SIM_WRITE, rewrite->address, rewrite->size, 1, 0);
    thread->block->history.conflict = rewrite->other;
    sim_report_verdict(&a, thread->block, SIM_RACE);
  }
  rewrite->size = 0;
}

// Threads may store the same value at once. A store's value is not known yet,
// so it is diverted and compared later.
__attribute__((cold)) static uint8_t* divert_or_report(const sim_access* a,
                                                       sim_shared_place place,
                                                       sim_verdict verdict) {
  sim_thread* thread = a->thread;
  sim_history* history = &place.block->history;
  sim_stamp other = history->conflict;
  if (verdict != SIM_RACE || a->stamp.kind != SIM_WRITE ||
      a->stamp.lane == SIM_SEVERAL_LANES || place.block != thread->block ||
      (other.kind != SIM_WRITE && other.kind != SIM_REWRITE) ||
      a->size > sizeof thread->rewrite.old_bytes) {
    sim_report_verdict(a, place.block, verdict);
  }
  sim_check_rewrite(thread);
  sim_visit visit = sim_visit_by(thread, sim_stamp_now(thread, SIM_REWRITE));
  verdict = sim_history_read(history, place.offset, a->size, &visit);
  if (verdict != SIM_ORDERED) sim_report_verdict(a, place.block, verdict);
  thread->rewrite =
      (sim_rewrite){.address = a->address, .size = a->size, .other = other};
  memcpy(thread->rewrite.old_bytes, place.block->shared_memory + place.offset,
         a->size);
  return thread->rewrite.new_bytes;
}

static inline uint8_t* visit_shared(const sim_access* a, sim_shared_place place,
                                    const sim_visit* visit) {
  sim_history* history = &place.block->history;
  sim_verdict verdict =
      a->stamp.kind > SIM_ATOMIC
          ? sim_history_write(history, place.offset, a->size, visit)
          : sim_history_read(history, place.offset, a->size, visit);
  if (verdict != SIM_ORDERED) return divert_or_report(a, place, verdict);
  return place.block->shared_memory + place.offset;
}

static inline uint8_t* access_shared(sim_access* a) {
  sim_shared_place place = locate_shared(a);
  if (place.block != a->thread->block) sim_add_visitor(place.block, a->stamp);
  sim_visit visit = sim_visit_by(a->thread, a->stamp);
  visit.lane = a->stamp.lane;
  if (place.block->counters) count(a, NULL, a->alignment);
  return visit_shared(a, place, &visit);
}

// Inlined into each kind's entry point, where most of it folds away.
__attribute__((always_inline)) static inline uint8_t* perform(sim_access a) {
  sim_block* block = a.thread->block;
  if (a.size == 0) return block->private_memory;
  const sim_function* function = block->launch->function;
  uint64_t index = sim_variable_index(a.address);
  if (index >= function->kernel->variable_count) {
    return access_global(&a, a.alignment);
  }
  if (is_shared(function, index)) return access_shared(&a);
  const tc_sim_variable* variable = &function->kernel->variables[index];
  uint64_t offset = locate_in_variable(&a, index);
  if (variable->space == TC_SIM_PRIVATE) {
    return block->private_memory + (a.thread->index * function->private_bytes) +
           offset;
  }
  if (writes(&a))
    sim_report_access(&a, SIM_ILLEGAL_ADDRESS, "illegal access", "");
  uint8_t* data = variable->space == TC_SIM_PARAMETER
                      ? block->launch->parameters[variable->parameter]
                      : variable->data;
  return data + offset;
}

__attribute__((noinline)) static void* load(sim_thread* thread,
                                            uint64_t address, uint64_t size,
                                            uint32_t alignment, uint32_t site) {
  return perform(access_by(thread, SIM_READ, address, size, alignment, site));
}

// Settles a faultless read that changes no history at once.
void* sim_load(tc_sim_registers* registers, uint64_t address, uint64_t size,
               uint32_t alignment, uint32_t site) {
  sim_thread* thread = (sim_thread*)registers;
  const sim_block* block = thread->block;
  const sim_function* function = block->launch->function;
  uint64_t index = sim_variable_index(address);
  if (is_shared(function, index) && !block->counters && size &&
      !(address & (alignment - 1))) {
    uint64_t offset = address - function->addresses[index];
    uint64_t capacity =
        sim_variable_size(block->launch, &function->kernel->variables[index]);
    bool fits = sim_range_fits(offset, size, capacity);
    offset += function->offsets[index];
    if (fits && sim_history_has_read(&block->history, offset, size,
                                     sim_stamp_now(thread, SIM_READ))) {
      return block->shared_memory + offset;
    }
  }
  return load(thread, address, size, alignment, site);
}

void* sim_store(tc_sim_registers* thread, uint64_t address, uint64_t size,
                uint32_t alignment, uint32_t site) {
  return perform(access_by((sim_thread*)thread, SIM_WRITE, address, size,
                           alignment, site));
}

void* sim_atomic(tc_sim_registers* thread, uint64_t address, uint64_t size,
                 uint32_t alignment, uint32_t site) {
  return perform(access_by((sim_thread*)thread, SIM_ATOMIC, address, size,
                           alignment, site));
}

uint8_t* sim_access_for_warp(sim_thread* thread, sim_access_kind kind,
                             uint64_t address) {
  sim_access a = access_by(thread, kind, address, SIM_CHUNK_BYTES,
                           SIM_CHUNK_BYTES, thread->site);
  a.stamp.lane = SIM_SEVERAL_LANES;
  return access_shared(&a);
}

uint8_t* sim_access_global(sim_thread* thread, sim_access_kind kind,
                           uint64_t address, uint32_t size,
                           uint32_t alignment) {
  sim_access a =
      access_by(thread, kind, address, size, alignment, thread->site);
  return access_global(&a, SIM_CHUNK_BYTES);
}

uint8_t* sim_access_global_in_bulk(sim_thread* thread, sim_access_kind kind,
                                   uint64_t address, uint64_t size) {
  sim_access a =
      access_by(thread, kind, address, size, SIM_CHUNK_BYTES, thread->site);
  const sim_allocation* allocation = locate_global(&a);
  sim_counters* counters = thread->block->counters;
  if (counters) sim_counters_add_bytes(counters, allocation, size, writes(&a));
  return allocation->data + (address - allocation->address);
}

const void* sim_read_descriptor(sim_thread* thread, uint64_t address,
                                uint32_t size, uint32_t alignment) {
  sim_access a =
      access_by(thread, SIM_BULK_READ, address, size, alignment, thread->site);
  const tc_sim_kernel* kernel = thread->block->launch->function->kernel;
  uint64_t index = sim_variable_index(address);
  if (index >= kernel->variable_count) {
    const sim_allocation* allocation = locate_global(&a);
    return allocation->data + (address - allocation->address);
  }
  if (kernel->variables[index].space < TC_SIM_CONSTANT) {
    sim_report_access(&a, SIM_ILLEGAL_ADDRESS, "illegal access",
                      ": a tensor map must be a grid constant or global");
  }
  return perform(a);
}

uint8_t* sim_begin_async_store(sim_thread* thread, uint64_t address,
                               uint32_t size) {
  sim_access a =
      access_by(thread, SIM_COPY_IN_FLIGHT, address, size, size, thread->site);
  a.stamp.time = UINT32_MAX;
  return access_shared(&a);
}

void sim_end_async_store(sim_thread* thread, const uint8_t* data,
                         uint32_t size) {
  sim_block* block = thread->block;
  sim_history_restamp(&block->history, data - block->shared_memory, size,
                      sim_stamp_now(thread, SIM_COPY_LANDED));
}

uint8_t* sim_access_shared_as(sim_thread* thread, sim_stamp stamp,
                              uint64_t address, uint64_t size,
                              uint32_t alignment) {
  sim_access a = {thread, stamp, address, size, alignment, thread->site};
  sim_shared_place place = locate_shared(&a);
  sim_add_visitor(place.block, stamp);
  sim_counters* counters = thread->block->counters;
  if (counters) sim_counters_add_bytes(counters, NULL, size, writes(&a));
  sim_visit visit = sim_visit_by(thread, stamp);
  return visit_shared(&a, place, &visit);
}

// The shared array that starts most closely before a descriptor's address.
static uint64_t variable_of_descriptor(sim_thread* thread, uint32_t address) {
  const sim_function* function = thread->block->launch->function;
  uint64_t best = TC_SIM_MAX_VARIABLES;
  uint64_t best_distance = UINT64_MAX;
  for (uint64_t i = 0; i < function->kernel->variable_count; i++) {
    uint64_t distance =
        (address - function->addresses[i]) & DESCRIPTOR_ADDRESS_MASK;
    if (!is_shared(function, i) || distance >= best_distance) continue;
    best = i;
    best_distance = distance;
  }
  if (best == TC_SIM_MAX_VARIABLES) {
    sim_illegal(thread, "wgmma in a kernel that has no shared memory");
  }
  return best;
}

void sim_read_chunks_as(sim_thread* thread, sim_stamp stamp,
                        const uint32_t* addresses, size_t count, uint8_t* out) {
  sim_block* block = thread->block;
  uint64_t index = variable_of_descriptor(thread, addresses[0]);
  uint64_t start = block->launch->function->addresses[index];
  sim_access a = {thread,          stamp,           0,
                  SIM_CHUNK_BYTES, SIM_CHUNK_BYTES, thread->site};
  sim_visit visit = sim_visit_by(thread, stamp);
  visit.lane = SIM_SEVERAL_LANES;
  for (size_t i = 0; i < count; i++) {
    a.address = start + ((addresses[i] - start) & DESCRIPTOR_ADDRESS_MASK);
    sim_shared_place place = {block, locate_in_variable(&a, index)};
    memcpy(out + (i * SIM_CHUNK_BYTES), visit_shared(&a, place, &visit),
           SIM_CHUNK_BYTES);
  }
  sim_add_visitor(block, stamp);
}

sim_shared_place sim_locate_mbarrier(sim_thread* thread, uint64_t address) {
  sim_access a = access_by(thread, SIM_NO_ACCESS, address, sizeof(uint64_t),
                           sizeof(uint64_t), thread->site);
  return locate_shared(&a);
}

// A rank beyond the cluster gives an address that is out of bounds.
uint64_t sim_map_address(const sim_thread* thread, uint64_t address,
                         uint32_t rank) {
  address &= ~(uint64_t)RANK_MASK;
  if (rank == thread->block->rank) return address;
  return address | ((MIN(rank, SIM_MAX_CLUSTER_BLOCKS) + 1) << RANK_SHIFT);
}
