#include "gpu/gpu_device.h"

static tc_gpu_result make_current(const tc_gpu* gpu, tc_gpu_context context,
                                  int ordinal) {
  return gpu->api.SetDevice ? gpu->api.SetDevice(ordinal)
                            : gpu->api.CtxSetCurrent(context);
}

tc_gpu_visit tc_gpu_arrive(const tc_gpu* gpu) {
  tc_gpu_visit visit = {0};
  if (gpu->restores_current_device) {
    visit.result = gpu->api.GetDevice ? gpu->api.GetDevice(&visit.ordinal)
                                      : gpu->api.CtxGetCurrent(&visit.context);
    if (visit.result != TC_GPU_SUCCESS) return visit;
    bool is_there = gpu->api.GetDevice ? visit.ordinal == gpu->base.ordinal
                                       : visit.context == gpu->context;
    if (!is_there) visit.gpu = gpu;
  }
  visit.result = make_current(gpu, gpu->context, gpu->base.ordinal);
  return visit;
}

void tc_gpu_depart(const tc_gpu_visit* visit) {
  if (visit->gpu) make_current(visit->gpu, visit->context, visit->ordinal);
}
