#include "gpu/gpu_driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/device.h"
#include "core/failure.h"
#include "gpu/gpu_api.h"

// Returns a failure of one of the device's entry points, named by `action`.
#define GPU_TRY(gpu, action, call) \
  TC_TRY(tc_gpu_status(&(gpu)->api, (gpu)->api.call, action))

typedef struct {
  tc_device base;
  tc_gpu_api api;
  int ordinal;
  tc_gpu_device handle;
  tc_gpu_context context;  // NULL on HIP
  tc_gpu_stream transfer_stream;
  char arch[64];  // "sm_86", "gfx942"; empty where the simulator takes any
} gpu_device;

typedef struct {
  tc_gpu_function function;
  const tc_file_kernel* record;
} gpu_kernel;

typedef struct {
  gpu_device* gpu;
  tc_gpu_module* code_of_section;
  size_t section_count;
  size_t most_arguments;
  gpu_kernel kernels[];
} gpu_kernel_set;

typedef struct {
  gpu_device* gpu;
  const gpu_kernel_set* set;
  tc_gpu_stream stream;
  tc_gpu_address error_word;
  uint32_t fetched_error_word;
  void* parameters[];
} gpu_queue;

// The vendors keep a current device for each thread, which the caller or
// another library may have changed.
static tc_gpu_result make_current(const gpu_device* gpu) {
  return gpu->api.SetDevice ? gpu->api.SetDevice(gpu->ordinal)
                            : gpu->api.CtxSetCurrent(gpu->context);
}

static tc_status enter(const gpu_device* gpu) {
  return tc_gpu_status(&gpu->api, make_current(gpu), "selecting the device");
}

static void destroy(tc_device* device) {
  gpu_device* gpu = (gpu_device*)device;
  if (gpu->transfer_stream) {
    make_current(gpu);
    gpu->api.StreamDestroy(gpu->transfer_stream);
  }
  if (gpu->context) gpu->api.DevicePrimaryCtxRelease(gpu->handle);
  free(gpu);
}

// 86 for "sm_86", and what follows the number.
static long capability_of(const char* arch, const char** out_suffix) {
  char* suffix = NULL;
  long capability = strtol(arch + strcspn(arch, "0123456789"), &suffix, 10);
  *out_suffix = suffix;
  return capability;
}

// Negative if the code cannot run. A cubin runs on later minor versions, and
// its PTX on any later device, but code with a suffix (sm_90a) on its own
// alone.
static int rank_cuda_arch(const char* device_arch, const char* arch) {
  enum { CUBIN_FITS = 1 << 16 };
  const char* suffix = NULL;
  long device = capability_of(device_arch, &suffix);
  long code = capability_of(arch, &suffix);
  if (*suffix ? code != device : code > device) return -1;
  return (code / 10 == device / 10 ? CUBIN_FITS : 0) + (2 * (int)code) +
         (*suffix != '\0');
}

static tc_status rank_target(const tc_device* device, const char* arch,
                             int* out_rank) {
  const gpu_device* gpu = (const gpu_device*)device;
  if (device->driver == TC_DRIVER_CUDA) {
    *out_rank = rank_cuda_arch(gpu->arch, arch);
  } else {
    *out_rank = !gpu->arch[0] || !strcmp(gpu->arch, arch) ? 0 : -1;
  }
  if (*out_rank >= 0) return NULL;
  return tc_fail(TC_STATUS_UNAVAILABLE, "does not run on %s", gpu->arch);
}

static tc_status allocate(tc_device* device, size_t size,
                          tc_device_address* out) {
  const gpu_device* gpu = (const gpu_device*)device;
  TC_TRY(enter(gpu));
  GPU_TRY(gpu, "on the device", MemAlloc(out, size));
  return NULL;
}

static void release(tc_device* device, tc_device_address address, size_t size) {
  (void)size;
  const gpu_device* gpu = (const gpu_device*)device;
  make_current(gpu);
  gpu->api.MemFree(address);
}

static tc_status write_memory(tc_device* device, tc_device_address to,
                              const void* from, size_t size) {
  const gpu_device* gpu = (const gpu_device*)device;
  const char* action = "copying to the device";
  TC_TRY(enter(gpu));
  GPU_TRY(gpu, action, MemcpyHtoDAsync(to, from, size, gpu->transfer_stream));
  GPU_TRY(gpu, action, StreamSynchronize(gpu->transfer_stream));
  return NULL;
}

static tc_status read_on_stream(const gpu_device* gpu, tc_gpu_stream stream,
                                const char* action, void* to,
                                tc_device_address from, size_t size) {
  TC_TRY(enter(gpu));
  tc_status status = tc_gpu_status(
      &gpu->api, gpu->api.MemcpyDtoHAsync(to, from, size, stream), action);
  // Earlier work must end even if the copy was refused: its memory may go next.
  return tc_first_failure(
      status,
      tc_gpu_status(&gpu->api, gpu->api.StreamSynchronize(stream), action));
}

static tc_status read_memory(tc_device* device, void* to,
                             tc_device_address from, size_t size) {
  const gpu_device* gpu = (const gpu_device*)device;
  return read_on_stream(gpu, gpu->transfer_stream, "copying from the device",
                        to, from, size);
}

// A driver refuses a cubin that is for an older GPU or from a newer toolkit.
static tc_status load_code(const gpu_device* gpu, const tc_module* module,
                           const tc_file_kernel* record, tc_gpu_module* out) {
  tc_gpu_module code = NULL;
  tc_gpu_result result = gpu->api.ModuleLoadData(
      &code, tc_module_section_bytes(module, record->code));
  if (result != TC_GPU_SUCCESS && record->portable_code != TC_FILE_NO_SECTION) {
    result = gpu->api.ModuleLoadData(
        &code, tc_module_section_bytes(module, record->portable_code));
  }
  if (result == TC_GPU_SUCCESS) *out = code;
  return tc_gpu_status(&gpu->api, result, "loading its code");
}

static tc_status load_kernel(gpu_kernel_set* set, const tc_module* module,
                             gpu_kernel* kernel) {
  const gpu_device* gpu = set->gpu;
  const tc_file_kernel* record = kernel->record;
  tc_gpu_module* code = &set->code_of_section[record->code];
  if (!*code) TC_TRY(load_code(gpu, module, record, code));
  GPU_TRY(gpu, "finding it",
          ModuleGetFunction(&kernel->function, *code,
                            tc_module_string(module, record->name)));
  // CUDA wants to be asked for more than 48 KiB.
  if (record->dynamic_shared_bytes > 0 && gpu->api.FuncSetAttribute) {
    GPU_TRY(gpu, "reserving its shared memory",
            FuncSetAttribute(kernel->function, TC_CUDA_MAX_DYNAMIC_SHARED_BYTES,
                             (int)record->dynamic_shared_bytes));
  }
  if (record->argument_count > set->most_arguments) {
    set->most_arguments = record->argument_count;
  }
  return NULL;
}

static tc_status load_kernels(tc_device* device, const tc_module* module,
                              const tc_file_target* target,
                              const tc_host_code* host_code,
                              tc_kernel_set** out) {
  (void)host_code;
  gpu_kernel_set* set =
      calloc(1, sizeof *set + (target->kernel_count * sizeof(gpu_kernel)));
  if (!set) return tc_out_of_memory();
  *out = (tc_kernel_set*)set;
  set->gpu = (gpu_device*)device;
  set->code_of_section =
      (tc_gpu_module*)calloc(module->section_count, sizeof(tc_gpu_module));
  if (!set->code_of_section) return tc_out_of_memory();
  set->section_count = module->section_count;
  TC_TRY(enter(set->gpu));
  for (size_t i = 0; i < target->kernel_count; i++) {
    gpu_kernel* kernel = &set->kernels[i];
    kernel->record = tc_target_kernel(module, target, i);
    tc_status status = load_kernel(set, module, kernel);
    if (status) {
      return tc_add_context(status, "kernel '%s'",
                            tc_module_string(module, kernel->record->name));
    }
  }
  return NULL;
}

static void unload_kernels(tc_kernel_set* handle) {
  gpu_kernel_set* set = (gpu_kernel_set*)handle;
  make_current(set->gpu);
  for (size_t i = 0; i < set->section_count; i++) {
    tc_gpu_module code = set->code_of_section[i];
    if (code) set->gpu->api.ModuleUnload(code);
  }
  free((void*)set->code_of_section);
  free(set);
}

static tc_status create_stream(const gpu_device* gpu, tc_gpu_stream* out) {
  TC_TRY(enter(gpu));
  GPU_TRY(gpu, "creating a stream",
          StreamCreate(out, TC_GPU_STREAM_NON_BLOCKING));
  return NULL;
}

static tc_status clear_error_word(const gpu_queue* queue) {
  GPU_TRY(queue->gpu, "clearing the error word",
          MemsetD8Async(queue->error_word, 0, sizeof(uint32_t), queue->stream));
  return NULL;
}

static tc_status create_queue(const tc_kernel_set* handle, tc_queue** out) {
  const gpu_kernel_set* set = (const gpu_kernel_set*)handle;
  gpu_queue* queue =
      calloc(1, sizeof *queue + ((set->most_arguments + 1) * sizeof(void*)));
  if (!queue) return tc_out_of_memory();
  *out = (tc_queue*)queue;
  queue->gpu = set->gpu;
  queue->set = set;
  TC_TRY(create_stream(set->gpu, &queue->stream));
  GPU_TRY(set->gpu, "allocating the error word",
          MemAlloc(&queue->error_word, sizeof(uint32_t)));
  return clear_error_word(queue);
}

static void destroy_queue(tc_queue* handle) {
  gpu_queue* queue = (gpu_queue*)handle;
  const tc_gpu_api* api = &queue->gpu->api;
  if (queue->stream) {
    make_current(queue->gpu);
    api->StreamSynchronize(queue->stream);
    api->StreamDestroy(queue->stream);
  }
  if (queue->error_word) api->MemFree(queue->error_word);
  free(queue);
}

static tc_status launch(tc_queue* handle, size_t index, const int64_t* grid,
                        const uint64_t* arguments) {
  gpu_queue* queue = (gpu_queue*)handle;
  const gpu_kernel* kernel = &queue->set->kernels[index];
  const tc_file_kernel* record = kernel->record;
  if ((grid[0] | grid[1] | grid[2]) > INT32_MAX) {
    return tc_fail(TC_STATUS_DEVICE_ERROR,
                   "the launch has 2^31 blocks or more along one axis");
  }
  for (size_t i = 0; i < record->argument_count; i++) {
    queue->parameters[i] = (void*)&arguments[i];
  }
  queue->parameters[record->argument_count] = &queue->error_word;
  TC_TRY(enter(queue->gpu));
  GPU_TRY(queue->gpu, "launching it",
          LaunchKernel(kernel->function, (unsigned)grid[0], (unsigned)grid[1],
                       (unsigned)grid[2], record->block_size, 1, 1,
                       record->dynamic_shared_bytes, queue->stream,
                       queue->parameters, NULL));
  return NULL;
}

static tc_status copy(tc_queue* handle, tc_device_address to,
                      tc_device_address from, size_t size) {
  const gpu_queue* queue = (const gpu_queue*)handle;
  TC_TRY(enter(queue->gpu));
  GPU_TRY(queue->gpu, "copying on the device",
          MemcpyDtoDAsync(to, from, size, queue->stream));
  return NULL;
}

static tc_status clear(tc_queue* handle, tc_device_address address,
                       size_t size) {
  const gpu_queue* queue = (const gpu_queue*)handle;
  TC_TRY(enter(queue->gpu));
  GPU_TRY(queue->gpu, "clearing memory on the device",
          MemsetD8Async(address, 0, size, queue->stream));
  return NULL;
}

static tc_status finish(tc_queue* handle, uint32_t* out_error_word) {
  gpu_queue* queue = (gpu_queue*)handle;
  TC_TRY(read_on_stream(queue->gpu, queue->stream, "running on the device",
                        &queue->fetched_error_word, queue->error_word,
                        sizeof(uint32_t)));
  *out_error_word = queue->fetched_error_word;
  return *out_error_word ? clear_error_word(queue) : NULL;
}

static const tc_device_ops gpu_ops = {
    .destroy = destroy,
    .rank_target = rank_target,
    .allocate = allocate,
    .release = release,
    .write = write_memory,
    .read = read_memory,
    .load_kernels = load_kernels,
    .unload_kernels = unload_kernels,
    .create_queue = create_queue,
    .destroy_queue = destroy_queue,
    .launch = launch,
    .copy = copy,
    .clear = clear,
    .finish = finish,
};

static tc_status read_cuda_arch(gpu_device* gpu) {
  const char* action = "reading the device's capability";
  int major = 0;
  int minor = 0;
  GPU_TRY(gpu, action,
          DeviceGetAttribute(&major, TC_CUDA_CAPABILITY_MAJOR, gpu->handle));
  GPU_TRY(gpu, action,
          DeviceGetAttribute(&minor, TC_CUDA_CAPABILITY_MINOR, gpu->handle));
  snprintf(gpu->arch, sizeof gpu->arch, "sm_%d%d", major, minor);
  return NULL;
}

static tc_status read_hip_arch(gpu_device* gpu) {
  tc_hip_properties properties = {0};
  GPU_TRY(gpu, "reading the device's properties",
          GetDeviceProperties(&properties, gpu->ordinal));
  // As in "gfx942:sramecc+:xnack-".
  const char* name = properties.gcn_arch_name;
  snprintf(gpu->arch, sizeof gpu->arch, "%.*s", (int)strcspn(name, ":"), name);
  return NULL;
}

static tc_status identify(gpu_device* gpu, const char* simulated_arch) {
  tc_device* base = &gpu->base;
  if (base->driver == TC_DRIVER_SIM) {
    snprintf(gpu->arch, sizeof gpu->arch, "%s",
             simulated_arch ? simulated_arch : "");
    snprintf(base->description, sizeof base->description, "sim%s%s",
             simulated_arch ? ":" : "", gpu->arch);
    return NULL;
  }
  GPU_TRY(gpu, "reading the device's name",
          DeviceGetName(base->description, sizeof base->description - 1,
                        gpu->handle));
  return base->driver == TC_DRIVER_CUDA ? read_cuda_arch(gpu)
                                        : read_hip_arch(gpu);
}

static tc_status connect_device(gpu_device* gpu, const char* simulated_arch) {
  TC_TRY(tc_gpu_api_load(gpu->base.driver, &gpu->api));
  int count = 0;
  GPU_TRY(gpu, "counting devices", DeviceGetCount(&count));
  if (gpu->ordinal >= count) {
    return tc_fail(TC_STATUS_UNAVAILABLE,
                   "there is no %s device %d: the driver finds %d",
                   gpu->api.vendor, gpu->ordinal, count);
  }
  GPU_TRY(gpu, "opening the device", DeviceGet(&gpu->handle, gpu->ordinal));
  TC_TRY(identify(gpu, simulated_arch));
  if (gpu->api.DevicePrimaryCtxRetain) {
    GPU_TRY(gpu, "opening the device",
            DevicePrimaryCtxRetain(&gpu->context, gpu->handle));
  }
  return create_stream(gpu, &gpu->transfer_stream);
}

tc_status tc_gpu_device_open(tc_driver_kind driver, int ordinal,
                             const char* simulated_arch, tc_device** out) {
  gpu_device* gpu = malloc(sizeof *gpu);
  if (!gpu) return tc_out_of_memory();
  *gpu = (gpu_device){
      .base = {.ops = &gpu_ops, .driver = driver, .thread_count = 1},
      .ordinal = ordinal};
  tc_status status = connect_device(gpu, simulated_arch);
  if (status) {
    destroy(&gpu->base);
    return status;
  }
  *out = &gpu->base;
  return NULL;
}
