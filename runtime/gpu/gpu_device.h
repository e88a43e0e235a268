// What the parts of the GPU driver share.
#ifndef TC_RUNTIME_GPU_GPU_DEVICE_H_
#define TC_RUNTIME_GPU_GPU_DEVICE_H_

#include "core/device.h"
#include "core/failure.h"
#include "gpu/gpu_api.h"

// Calls one of the device's entry points. A failure is named by `action`.
#define GPU_CALL(gpu, action, call) \
  tc_gpu_status(&(gpu)->api, (gpu)->api.call, action)
#define GPU_TRY(gpu, action, call) TC_TRY(GPU_CALL(gpu, action, call))

typedef struct tc_gpu_transfers tc_gpu_transfers;

typedef struct {
  tc_device base;
  tc_gpu_api api;
  tc_gpu_device handle;
  tc_gpu_context context;  // NULL on HIP
  tc_gpu_transfers* transfers;
  char arch[64];  // "sm_86", "gfx942"; empty where the simulator takes any
  int multiprocessors;
  int most_shared_bytes;  // of a block; read on CUDA alone
} tc_gpu;

// The vendors keep a current device for each thread, which the caller or
// another library may have changed.
static inline tc_gpu_result tc_gpu_make_current(const tc_gpu* gpu) {
  return gpu->api.SetDevice ? gpu->api.SetDevice(gpu->base.ordinal)
                            : gpu->api.CtxSetCurrent(gpu->context);
}

static inline tc_status tc_gpu_enter(const tc_gpu* gpu) {
  return tc_gpu_status(&gpu->api, tc_gpu_make_current(gpu),
                       "selecting the device");
}

#endif  // TC_RUNTIME_GPU_GPU_DEVICE_H_
