// Runs a grid of blocks to its end, on several OS threads.
#ifndef TC_RUNTIME_SIM_LAUNCH_H_
#define TC_RUNTIME_SIM_LAUNCH_H_

#include <stdint.h>

#include "module.h"
#include "status.h"

enum { SIM_MAX_THREADS = 1024, SIM_MAX_LANES = 64, SIM_MAX_CLUSTER_BLOCKS = 8 };

typedef struct {
  const sim_function* function;
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t dynamic_shared_bytes;
  void* const* parameters;
} sim_launch;

// One launch at a time. Of several faults, the lowest cluster's is reported.
sim_status sim_launch_run(const sim_launch* launch);

// With its parameters' values, in one allocation that the caller frees.
sim_status sim_launch_copy(const sim_launch* launch, sim_launch** out);

// Frees the stacks and buffers that are kept from one launch to the next.
void sim_launch_free_workers(void);

#endif  // TC_RUNTIME_SIM_LAUNCH_H_
