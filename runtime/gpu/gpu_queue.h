// One caller's ordered work on a GPU. These are entries of tc_device_ops.
#ifndef TC_RUNTIME_GPU_GPU_QUEUE_H_
#define TC_RUNTIME_GPU_GPU_QUEUE_H_

#include "core/device.h"

tc_status tc_gpu_create_queue(const tc_kernel_set* kernels, tc_queue** out);
void tc_gpu_destroy_queue(tc_queue* handle);

tc_status tc_gpu_launch(tc_queue* handle, size_t kernel, const int64_t* grid,
                        const uint64_t* arguments);
tc_status tc_gpu_copy(tc_queue* handle, tc_device_address to,
                      tc_device_address from, size_t size);
tc_status tc_gpu_clear(tc_queue* handle, tc_device_address address,
                       size_t size);
tc_status tc_gpu_finish(tc_queue* handle, uint32_t* out_error_word);

tc_status tc_gpu_begin_call(tc_queue* handle, size_t function);
tc_status tc_gpu_end_call(tc_queue* handle);
tc_status tc_gpu_time_calls(tc_queue* handle, size_t flush_bytes);
tc_status tc_gpu_last_call_ms(tc_queue* handle, double* out_ms);

void* tc_gpu_own_stream(const tc_queue* handle);
tc_status tc_gpu_use_stream(tc_queue* handle, void* stream, tc_marker* after,
                            bool* out_is_captured);
tc_status tc_gpu_flush(tc_queue* handle, tc_marker** out);

#endif  // TC_RUNTIME_GPU_GPU_QUEUE_H_
