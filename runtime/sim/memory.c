#include "memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
  SLOT_SHIFT = 40,
  SLOT_COUNT = 1 << 18,
  // Past the host's addresses, so that the two are never taken for each other.
  FIRST_SLOT = 1 << 20,
};

static sim_allocation slots[SLOT_COUNT];
// Slots are taken in rotation, so a freed address stays invalid for long.
static uint64_t next_slot;
static uint64_t live_count;
static uint64_t live_bytes;

sim_status sim_memory_allocate(uint64_t size, uint64_t* address) {
  if (size == 0) return sim_fail(SIM_INVALID_VALUE, "cannot allocate 0 bytes");
  // Poisoning touches every page, so memory that is only promised will not do.
  uint64_t capacity = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();
  bool fits =
      live_count < SLOT_COUNT && sim_range_fits(live_bytes, size, capacity);
  uint8_t* data = fits ? malloc(size) : NULL;
  if (!data) {
    return sim_fail(SIM_OUT_OF_MEMORY,
                    "out of memory allocating %" PRIu64 " bytes", size);
  }
  memset(data, SIM_POISON, size);
  while (slots[next_slot].data) next_slot = (next_slot + 1) % SLOT_COUNT;
  *address = ((2 * (FIRST_SLOT + next_slot)) + 1) << (SLOT_SHIFT - 1);
  slots[next_slot] = (sim_allocation){*address, size, data};
  next_slot = (next_slot + 1) % SLOT_COUNT;
  live_count++;
  live_bytes += size;
  return SIM_SUCCESS;
}

static sim_allocation* find_slot(uint64_t address) {
  uint64_t slot = (address >> SLOT_SHIFT) - FIRST_SLOT;
  return slot < SLOT_COUNT && slots[slot].data ? &slots[slot] : NULL;
}

const sim_allocation* sim_memory_find(uint64_t address) {
  return find_slot(address);
}

sim_status sim_memory_free(uint64_t address) {
  if (address == 0) return SIM_SUCCESS;
  sim_allocation* allocation = find_slot(address);
  if (!allocation || allocation->address != address) {
    return sim_fail(SIM_INVALID_VALUE,
                    "0x%" PRIx64 " is not the start of an allocation", address);
  }
  live_count--;
  live_bytes -= allocation->size;
  free(allocation->data);
  *allocation = (sim_allocation){0};
  return SIM_SUCCESS;
}

sim_status sim_memory_map(uint64_t address, uint64_t size, void** data) {
  const sim_allocation* allocation = find_slot(address);
  if (!allocation ||
      !sim_range_fits(address - allocation->address, size, allocation->size)) {
    return sim_fail(SIM_INVALID_VALUE,
                    "%" PRIu64 " bytes at 0x%" PRIx64
                    " do not lie within an allocation",
                    size, address);
  }
  *data = allocation->data + (address - allocation->address);
  return SIM_SUCCESS;
}
