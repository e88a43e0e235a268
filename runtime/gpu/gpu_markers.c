#include "gpu/gpu_markers.h"

tc_status tc_gpu_is_capturing(const tc_gpu* gpu, tc_gpu_stream stream,
                              bool* out) {
  tc_gpu_capture_status capture = TC_GPU_NOT_CAPTURING;
  GPU_TRY(gpu, "asking about the stream", StreamIsCapturing(stream, &capture));
  *out = capture != TC_GPU_NOT_CAPTURING;
  return NULL;
}

// A marker is an event. Only workers wait for one, and they should not spin.
tc_status tc_gpu_mark(tc_device* device, void* stream, tc_marker** out) {
  const char* action = "marking the stream";
  const tc_gpu* gpu = (const tc_gpu*)device;
  GPU_ENTER(gpu);
  bool is_capturing = false;
  TC_TRY(tc_gpu_is_capturing(gpu, stream, &is_capturing));
  if (is_capturing) return tc_cannot_capture("is not enqueued");
  tc_gpu_event event = NULL;
  GPU_TRY(gpu, action,
          EventCreate(&event, TC_GPU_EVENT_UNTIMED | TC_GPU_EVENT_SLEEPS));
  tc_status status = GPU_CALL(gpu, action, EventRecord(event, stream));
  if (status) {
    gpu->api.EventDestroy(event);
    return status;
  }
  *out = (tc_marker*)event;
  return NULL;
}

tc_status tc_gpu_await_marker(tc_device* device, tc_marker* marker) {
  const tc_gpu* gpu = (const tc_gpu*)device;
  GPU_VISIT(gpu);
  return GPU_CALL(gpu, "running on the device",
                  EventSynchronize((tc_gpu_event)marker));
}

void tc_gpu_free_marker(tc_device* device, tc_marker* marker) {
  const tc_gpu* gpu = (const tc_gpu*)device;
  GPU_VISIT(gpu);
  gpu->api.EventDestroy((tc_gpu_event)marker);
}
