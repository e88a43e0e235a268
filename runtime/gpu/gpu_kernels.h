// A target's kernels, loaded on a GPU.
#ifndef TC_RUNTIME_GPU_GPU_KERNELS_H_
#define TC_RUNTIME_GPU_GPU_KERNELS_H_

#include "gpu/gpu_device.h"

// More would not fit the 4 KiB of a kernel's parameters.
enum { TC_GPU_MOST_ARGUMENTS = 511 };

typedef struct {
  tc_gpu_function function;
  const tc_file_kernel* record;
  const char* name;
  size_t first_map, map_count;  // in TC_SECTION_TENSOR_MAPS
  size_t word_count;            // its arguments, and the words of its maps
  int64_t resident_blocks;      // of a persistent kernel
} tc_gpu_kernel;

typedef struct {
  const tc_gpu* gpu;
  const tc_module* module;
  tc_gpu_module* code_of_section;
  bool has_maps;
  tc_gpu_kernel kernels[];
} tc_gpu_kernel_set;

// These are entries of tc_device_ops.
tc_status tc_gpu_rank_target(const tc_device* device, const tc_module* module,
                             const tc_file_target* target, int* out_rank);
tc_status tc_gpu_load_kernels(tc_device* device, const tc_module* module,
                              const tc_file_target* target,
                              const tc_host_code* host_code,
                              tc_kernel_set** out);
void tc_gpu_unload_kernels(tc_kernel_set* handle);

#endif  // TC_RUNTIME_GPU_GPU_KERNELS_H_
