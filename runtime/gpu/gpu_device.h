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
  bool restores_current_device;
  tc_gpu_transfers* transfers;
  char arch[64];  // "sm_86", "gfx942"; empty where the simulator takes any
  int multiprocessors;
  int most_shared_bytes;  // of a block; read on CUDA alone
} tc_gpu;

// The vendors keep a current device for each thread, which the caller or
// another library may have changed.
typedef struct {
  tc_gpu_result result;
  const tc_gpu* gpu;  // NULL unless the next two are to be current again
  tc_gpu_context context;
  int ordinal;
} tc_gpu_visit;

tc_gpu_visit tc_gpu_arrive(const tc_gpu* gpu);
void tc_gpu_depart(const tc_gpu_visit* visit);

// These make the device current, at least to the end of the block. The first is
// for what must go on even if that fails.
#define GPU_VISIT(gpu)                                                 \
  __attribute__((cleanup(tc_gpu_depart), unused)) tc_gpu_visit visit = \
      tc_gpu_arrive(gpu)
#define GPU_ENTER(gpu) \
  GPU_VISIT(gpu);      \
  TC_TRY(tc_gpu_status(&(gpu)->api, visit.result, "selecting the device"))

#endif  // TC_RUNTIME_GPU_GPU_DEVICE_H_
