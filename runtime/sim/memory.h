// The device's global memory. Its addresses are not host addresses: each
// allocation lies in the middle of a terabyte of its own.
//
// Callers keep allocating and freeing apart from all other use.
#ifndef TC_RUNTIME_SIM_MEMORY_H_
#define TC_RUNTIME_SIM_MEMORY_H_

#include <stdbool.h>
#include <stdint.h>

#include "status.h"

// Fills fresh memory: a NaN in f16, bf16, f32 and f64, and -1 as an integer.
enum { SIM_POISON = 0xff };

typedef struct {
  uint64_t address;
  uint64_t size;
  uint8_t* data;
} sim_allocation;

sim_status sim_memory_allocate(uint64_t size, uint64_t* address);
sim_status sim_memory_free(uint64_t address);

// The live allocation that `address` is in or near, or NULL.
const sim_allocation* sim_memory_find(uint64_t address);

// The host memory behind a range, which must lie within one allocation.
sim_status sim_memory_map(uint64_t address, uint64_t size, void** data);

static inline bool sim_range_fits(uint64_t offset, uint64_t size,
                                  uint64_t capacity) {
  return offset <= capacity && size <= capacity - offset;
}

#endif  // TC_RUNTIME_SIM_MEMORY_H_
