// Counts memory traffic as a GPU sees it: in requests, each made of the lanes
// of a warp that execute the same access together.
#ifndef TC_RUNTIME_SIM_COUNTERS_H_
#define TC_RUNTIME_SIM_COUNTERS_H_

#include <stdbool.h>
#include <stdint.h>

#include "launch.h"
#include "memory.h"
#include "status.h"

typedef struct sim_counters sim_counters;

// One lane's access to global or shared memory.
typedef struct {
  const sim_allocation* allocation;  // NULL for shared memory
  uint64_t address;
  uint64_t size;
  uint32_t alignment;
  uint32_t site;
  uint32_t lane;
  bool write;
} sim_traffic;

// Returns NULL if memory runs out.
sim_counters* sim_counters_create(const sim_function* function);
void sim_counters_destroy(sim_counters* counters);

// Lanes record one after another; each one's nth access at a site joins the
// same request. Returns false if memory runs out.
bool sim_counters_record(sim_counters* counters, const sim_traffic* traffic);

// Bytes that belong to no request. `allocation` is NULL for shared memory.
void sim_counters_add_bytes(sim_counters* counters,
                            const sim_allocation* allocation, uint64_t bytes,
                            bool write);

// Counts the open requests, once every lane has had its turn.
void sim_counters_close_requests(sim_counters* counters);

void sim_counters_add(sim_counters* sum, const sim_counters* other);

// Appends one line of JSON to the file at `path`.
sim_status sim_counters_write(const sim_counters* counters,
                              const sim_launch* launch, const char* path);

#endif  // TC_RUNTIME_SIM_COUNTERS_H_
