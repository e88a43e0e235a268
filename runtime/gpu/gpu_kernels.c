#include "gpu/gpu_kernels.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

// 86 for "sm_86", and what follows the number.
static long capability_of(const char* arch, const char** out_suffix) {
  char* suffix = NULL;
  long capability = strtol(arch + strcspn(arch, "0123456789"), &suffix, 10);
  *out_suffix = suffix;
  return capability;
}

// A cubin runs on later minor versions, and its PTX on any later device, but
// code with a suffix (sm_90a) on its own alone.
static tc_status rank_cuda_arch(const char* device_arch, const char* arch,
                                int* out_rank) {
  enum { CUBIN_FITS = 1 << 16, OLDEST_CAPABILITY = 80 };
  const char* suffix = NULL;
  long device = capability_of(device_arch, &suffix);
  long code = capability_of(arch, &suffix);
  if (*suffix ? code != device : code > device) {
    return tc_fail(TC_STATUS_UNAVAILABLE, "does not run on %s%s", device_arch,
                   device >= OLDEST_CAPABILITY
                       ? " (cuda:sm_80 is the portable target)"
                       : "");
  }
  *out_rank = (code / 10 == device / 10 ? CUBIN_FITS : 0) + (2 * (int)code) +
              (*suffix != '\0');
  return NULL;
}

// A later GPU may have less of it than the one that the code was made for.
static tc_status check_shared_memory(const tc_gpu* gpu, const tc_module* module,
                                     const tc_file_target* target) {
  for (size_t i = 0; i < target->kernel_count; i++) {
    const tc_file_kernel* kernel = tc_target_kernel(module, target, i);
    uint64_t bytes =
        (uint64_t)kernel->shared_bytes + kernel->dynamic_shared_bytes;
    if (bytes <= (uint64_t)gpu->most_shared_bytes) continue;
    return tc_fail(TC_STATUS_UNAVAILABLE,
                   "needs %" PRIu64
                   " bytes of shared memory for kernel '%s', and %s has %d",
                   bytes, tc_module_string(module, kernel->name), gpu->arch,
                   gpu->most_shared_bytes);
  }
  return NULL;
}

tc_status tc_gpu_rank_target(const tc_device* device, const tc_module* module,
                             const tc_file_target* target, int* out_rank) {
  const tc_gpu* gpu = (const tc_gpu*)device;
  const char* arch = tc_module_string(module, target->arch);
  if (device->driver == TC_DRIVER_CUDA) {
    TC_TRY(rank_cuda_arch(gpu->arch, arch, out_rank));
    return check_shared_memory(gpu, module, target);
  }
  *out_rank = 0;
  if (!gpu->arch[0] || !strcmp(gpu->arch, arch)) return NULL;
  return tc_fail(TC_STATUS_UNAVAILABLE, "does not run on %s", gpu->arch);
}

// A driver refuses a cubin that is for an older GPU or from a newer toolkit.
static tc_status load_code(const tc_gpu* gpu, const tc_module* module,
                           const tc_file_kernel* record, tc_gpu_module* out) {
  tc_gpu_module code = NULL;
  tc_gpu_result result = gpu->api.ModuleLoadData(
      &code, tc_module_section_bytes(module, record->code));
  if (result != TC_GPU_SUCCESS && record->portable_code != TC_FILE_NO_SECTION) {
    result = gpu->api.ModuleLoadData(
        &code, tc_module_section_bytes(module, record->portable_code));
  }
  if (result == TC_GPU_SUCCESS) *out = code;
  return tc_gpu_status(&gpu->api, result,
                       result == TC_CUDA_ERROR_UNSUPPORTED_PTX
                           ? "its code needs a newer NVIDIA driver"
                           : "loading its code");
}

// The driver knows how clusters fit the chip's groups of multiprocessors. 0
// where it does not say.
static int count_resident_clusters(const tc_gpu* gpu,
                                   const tc_gpu_kernel* kernel) {
  const tc_file_kernel* record = kernel->record;
  tc_cuda_launch_config config = {.grid = {record->cluster_size, 1, 1},
                                  .block = {record->block_size, 1, 1},
                                  .shared_bytes = record->dynamic_shared_bytes};
  int count = 0;
  bool is_known =
      record->cluster_size > 1 && gpu->api.OccupancyMaxActiveClusters &&
      gpu->api.OccupancyMaxActiveClusters(&count, kernel->function, &config) ==
          TC_GPU_SUCCESS;
  return is_known ? count : 0;
}

static tc_status count_resident_blocks(const tc_gpu* gpu,
                                       tc_gpu_kernel* kernel) {
  const tc_file_kernel* record = kernel->record;
  int64_t cluster_size = MAX(record->cluster_size, 1);
  int64_t clusters = count_resident_clusters(gpu, kernel);
  if (clusters == 0) {
    int blocks = 0;
    GPU_TRY(gpu, "reading its occupancy",
            OccupancyMaxActiveBlocksPerMultiprocessor(
                &blocks, kernel->function, (int)record->block_size,
                record->dynamic_shared_bytes));
    clusters = (int64_t)blocks * gpu->multiprocessors / cluster_size;
  }
  kernel->resident_blocks = MAX(clusters, 1) * cluster_size;
  return NULL;
}

static tc_status load_kernel(tc_gpu_kernel_set* set, tc_gpu_kernel* kernel) {
  const tc_gpu* gpu = set->gpu;
  const tc_file_kernel* record = kernel->record;
  if (record->argument_count > TC_GPU_MOST_ARGUMENTS) {
    return tc_fail(TC_STATUS_BAD_MODULE, "it has too many arguments");
  }
  if (kernel->map_count > 0 && !gpu->api.TensorMapEncodeTiled) {
    return tc_fail(TC_STATUS_UNAVAILABLE,
                   "its tensor maps need a driver for CUDA 12 or later");
  }
  tc_gpu_module* code = &set->code_of_section[record->code];
  if (!*code) TC_TRY(load_code(gpu, set->module, record, code));
  GPU_TRY(gpu, "finding it",
          ModuleGetFunction(&kernel->function, *code, kernel->name));
  // CUDA wants to be asked for more than 48 KiB.
  if (record->dynamic_shared_bytes > 0 && gpu->api.FuncSetAttribute) {
    GPU_TRY(gpu, "reserving its shared memory",
            FuncSetAttribute(kernel->function, TC_CUDA_MAX_DYNAMIC_SHARED_BYTES,
                             (int)record->dynamic_shared_bytes));
  }
  if (!(record->flags & TC_KERNEL_PERSISTENT)) return NULL;
  return count_resident_blocks(gpu, kernel);
}

static void find_maps(tc_gpu_kernel_set* set, const tc_file_target* target) {
  size_t count = tc_module_record_count(set->module, TC_SECTION_TENSOR_MAPS);
  for (size_t i = 0; i < count; i++) {
    const tc_file_tensor_map* map =
        tc_module_record(set->module, TC_SECTION_TENSOR_MAPS, i);
    uint32_t index = map->kernel - target->first_kernel;
    if (index >= target->kernel_count) continue;
    tc_gpu_kernel* kernel = &set->kernels[index];
    if (kernel->map_count++ == 0) kernel->first_map = i;
    kernel->word_count += tc_file_map_words(map);
    set->has_maps = true;
  }
}

tc_status tc_gpu_load_kernels(tc_device* device, const tc_module* module,
                              const tc_file_target* target,
                              const tc_host_code* host_code,
                              tc_kernel_set** out) {
  (void)host_code;
  tc_gpu_kernel_set* set =
      calloc(1, sizeof *set + (target->kernel_count * sizeof(tc_gpu_kernel)));
  if (!set) return tc_out_of_memory();
  *out = (tc_kernel_set*)set;
  set->gpu = (const tc_gpu*)device;
  set->module = module;
  set->code_of_section =
      (tc_gpu_module*)calloc(module->section_count, sizeof(tc_gpu_module));
  if (!set->code_of_section) return tc_out_of_memory();
  find_maps(set, target);
  GPU_ENTER(set->gpu);
  for (size_t i = 0; i < target->kernel_count; i++) {
    tc_gpu_kernel* kernel = &set->kernels[i];
    kernel->record = tc_target_kernel(module, target, i);
    kernel->name = tc_module_string(module, kernel->record->name);
    kernel->word_count += kernel->record->argument_count;
    tc_status status = load_kernel(set, kernel);
    if (status) return tc_add_context(status, "kernel '%s'", kernel->name);
  }
  return NULL;
}

void tc_gpu_unload_kernels(tc_kernel_set* handle) {
  tc_gpu_kernel_set* set = (tc_gpu_kernel_set*)handle;
  GPU_VISIT(set->gpu);
  for (size_t i = 0; set->code_of_section && i < set->module->section_count;
       i++) {
    tc_gpu_module code = set->code_of_section[i];
    if (code) set->gpu->api.ModuleUnload(code);
  }
  free((void*)set->code_of_section);
  free(set);
}
