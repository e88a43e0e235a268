// Runs a launch on its own, and tells the context's watcher how long it took.
#include "core/host_watch.h"

#include <time.h>

#include "core/failure.h"

static double now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return ((double)now.tv_sec * 1e3) + ((double)now.tv_nsec * 1e-6);
}

// To a GPU it is a call of its own, which the device's clock can time.
tc_status tc_host_launch_watched(tc_host_call* call, size_t kernel,
                                 const int64_t* grid,
                                 const uint64_t* arguments) {
  const tc_device_ops* ops = call->device->ops;
  const tc_prepared_module* prepared = call->prepared;
  size_t function = (size_t)(call->function - prepared->module->functions);
  TC_TRY(tc_device_wait(call->device, call->queue));
  double start = now_ms();
  if (ops->begin_call) TC_TRY(ops->begin_call(call->queue, function));
  TC_TRY(ops->launch(call->queue, kernel, grid, arguments));
  if (ops->end_call) TC_TRY(ops->end_call(call->queue));
  TC_TRY(tc_device_wait(call->device, call->queue));
  tc_launch_event event = {.kernel = prepared->target->first_kernel + kernel,
                           .ms = now_ms() - start};
  if (call->has_device_clock) TC_TRY(ops->last_call_ms(call->queue, &event.ms));
  call->watcher(call->watcher_data, &event);
  return NULL;
}
