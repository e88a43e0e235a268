// Loads images: host shared objects that export a tc_sim_image.
#ifndef TC_RUNTIME_SIM_MODULE_H_
#define TC_RUNTIME_SIM_MODULE_H_

#include <stdint.h>

#include "status.h"
#include "tc/simulator_abi.h"

typedef enum { SIM_NVIDIA, SIM_AMD } sim_vendor;

typedef struct {
  const char* name;
  sim_vendor vendor;
  uint32_t warp_size;
  uint32_t max_block_z;
  uint32_t max_grid[3];
  uint64_t max_threads_per_axis;  // of a whole grid
  uint32_t default_shared_bytes;  // also the limit on static arrays
  uint32_t max_shared_bytes;      // for a function that opts in
  uint32_t max_cluster_blocks;
} sim_architecture;

typedef struct {
  const tc_sim_kernel* kernel;
  const unsigned char* parameter_sizes;  // NULL in an older image
  const tc_sim_kernel_details* details;  // zeroed if the image is too old
  const sim_architecture* architecture;
  uint32_t cluster[3];
  uint64_t addresses[TC_SIM_MAX_VARIABLES];
  // Each variable's place in the block's shared memory or the thread's private
  // memory. Dynamic shared memory follows the static.
  uint64_t offsets[TC_SIM_MAX_VARIABLES];
  uint64_t static_shared_bytes;
  uint64_t private_bytes;
  uint64_t max_dynamic_shared_bytes;
} sim_function;

typedef struct sim_module sim_module;

// Copies `elf`. On failure `*module` is NULL.
sim_status sim_module_load(const void* elf, sim_module** module);
void sim_module_unload(sim_module* module);

// The function lives as long as its module.
sim_status sim_module_find(sim_module* module, const char* name,
                           sim_function** function);

sim_status sim_function_allow_dynamic_shared(sim_function* function,
                                             int64_t bytes);

#endif  // TC_RUNTIME_SIM_MODULE_H_
