#include "gpu/gpu_driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/gpu_kernels.h"
#include "gpu/gpu_markers.h"
#include "gpu/gpu_queue.h"
#include "gpu/gpu_transfers.h"

static void destroy(tc_device* device) {
  tc_gpu* gpu = (tc_gpu*)device;
  tc_gpu_transfers_destroy(gpu);
  if (gpu->context) gpu->api.DevicePrimaryCtxRelease(gpu->handle);
  free(gpu);
}

static tc_status allocate(tc_device* device, size_t size,
                          tc_device_address* out) {
  const tc_gpu* gpu = (const tc_gpu*)device;
  GPU_ENTER(gpu);
  return GPU_CALL(gpu, "on the device", MemAlloc(out, size));
}

static void release(tc_device* device, tc_device_address address, size_t size) {
  (void)size;
  const tc_gpu* gpu = (const tc_gpu*)device;
  GPU_VISIT(gpu);
  tc_gpu_finish_writes(gpu);
  gpu->api.MemFree(address);
}

static const tc_device_ops gpu_ops = {
    .destroy = destroy,
    .rank_target = tc_gpu_rank_target,
    .allocate = allocate,
    .release = release,
    .write = tc_gpu_write,
    .read = tc_gpu_read,
    .copy_within = tc_gpu_copy_within,
    .finish_writes = tc_gpu_await_writes,
    .load_kernels = tc_gpu_load_kernels,
    .unload_kernels = tc_gpu_unload_kernels,
    .create_queue = tc_gpu_create_queue,
    .destroy_queue = tc_gpu_destroy_queue,
    .launch = tc_gpu_launch,
    .copy = tc_gpu_copy,
    .clear = tc_gpu_clear,
    .finish = tc_gpu_finish,
    .begin_call = tc_gpu_begin_call,
    .end_call = tc_gpu_end_call,
    .time_calls = tc_gpu_time_calls,
    .last_call_ms = tc_gpu_last_call_ms,
    .own_stream = tc_gpu_own_stream,
    .use_stream = tc_gpu_use_stream,
    .flush = tc_gpu_flush,
    .mark = tc_gpu_mark,
    .await_marker = tc_gpu_await_marker,
    .free_marker = tc_gpu_free_marker,
};

static tc_status read_cuda_arch(tc_gpu* gpu) {
  const char* action = "reading the device's capability";
  int major = 0;
  int minor = 0;
  GPU_TRY(gpu, action,
          DeviceGetAttribute(&major, TC_CUDA_CAPABILITY_MAJOR, gpu->handle));
  GPU_TRY(gpu, action,
          DeviceGetAttribute(&minor, TC_CUDA_CAPABILITY_MINOR, gpu->handle));
  GPU_TRY(gpu, action,
          DeviceGetAttribute(&gpu->most_shared_bytes, TC_CUDA_MOST_SHARED_BYTES,
                             gpu->handle));
  snprintf(gpu->arch, sizeof gpu->arch, "sm_%d%d", major, minor);
  return NULL;
}

static tc_status read_hip_arch(tc_gpu* gpu) {
  tc_hip_properties properties = {0};
  GPU_TRY(gpu, "reading the device's properties",
          GetDeviceProperties(&properties, gpu->base.ordinal));
  // As in "gfx942:sramecc+:xnack-".
  const char* name = properties.gcn_arch_name;
  snprintf(gpu->arch, sizeof gpu->arch, "%.*s", (int)strcspn(name, ":"), name);
  return NULL;
}

static tc_status identify(tc_gpu* gpu, const char* simulated_arch) {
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

static tc_status connect_device(tc_gpu* gpu, const char* simulated_arch) {
  TC_TRY(tc_gpu_api_load(gpu->base.driver, &gpu->api));
  int count = 0;
  GPU_TRY(gpu, "counting devices", DeviceGetCount(&count));
  if (gpu->base.ordinal >= count) {
    return tc_fail(TC_STATUS_UNAVAILABLE,
                   "there is no %s device %d: the driver finds %d",
                   gpu->api.vendor, gpu->base.ordinal, count);
  }
  GPU_TRY(gpu, "opening the device",
          DeviceGet(&gpu->handle, gpu->base.ordinal));
  TC_TRY(identify(gpu, simulated_arch));
  GPU_TRY(gpu, "counting multiprocessors",
          DeviceGetAttribute(&gpu->multiprocessors,
                             gpu->base.driver == TC_DRIVER_ROCM
                                 ? TC_HIP_MULTIPROCESSORS
                                 : TC_CUDA_MULTIPROCESSORS,
                             gpu->handle));
  if (gpu->api.DevicePrimaryCtxRetain) {
    GPU_TRY(gpu, "opening the device",
            DevicePrimaryCtxRetain(&gpu->context, gpu->handle));
  }
  return tc_gpu_transfers_create(gpu);
}

tc_status tc_gpu_device_open(tc_driver_kind driver, int ordinal,
                             const char* simulated_arch,
                             const tc_device_options* options,
                             tc_device** out) {
  tc_gpu* gpu = malloc(sizeof *gpu);
  if (!gpu) return tc_out_of_memory();
  *gpu = (tc_gpu){.base = {.ops = &gpu_ops,
                           .driver = driver,
                           .ordinal = ordinal,
                           .thread_count = 1},
                  .restores_current_device = options->restores_current_device};
  tc_status status = connect_device(gpu, simulated_arch);
  if (status) {
    destroy(&gpu->base);
    return status;
  }
  *out = &gpu->base;
  return NULL;
}
