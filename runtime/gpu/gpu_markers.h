// Points in a stream's work. These are entries of tc_device_ops.
#ifndef TC_RUNTIME_GPU_GPU_MARKERS_H_
#define TC_RUNTIME_GPU_GPU_MARKERS_H_

#include "gpu/gpu_device.h"

tc_status tc_gpu_mark(tc_device* device, void* stream, tc_marker** out);
tc_status tc_gpu_await_marker(tc_device* device, tc_marker* marker);
void tc_gpu_free_marker(tc_device* device, tc_marker* marker);

// Needs the device to be current.
tc_status tc_gpu_is_capturing(const tc_gpu* gpu, tc_gpu_stream stream,
                              bool* out);

#endif  // TC_RUNTIME_GPU_GPU_MARKERS_H_
