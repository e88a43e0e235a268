// Copies between the host and a GPU, through pinned memory and on a stream of
// their own. Any thread may call these.
#ifndef TC_RUNTIME_GPU_GPU_TRANSFERS_H_
#define TC_RUNTIME_GPU_GPU_TRANSFERS_H_

#include "gpu/gpu_device.h"

// These set and free `gpu->transfers`. Destroy it after a failure too.
tc_status tc_gpu_transfers_create(tc_gpu* gpu);
void tc_gpu_transfers_destroy(tc_gpu* gpu);

// Returns once `from` has been read, which is before the data arrives.
tc_status tc_gpu_write(tc_device* device, tc_device_address to,
                       const void* from, size_t size);
tc_status tc_gpu_read(tc_device* device, void* to, tc_device_address from,
                      size_t size);
tc_status tc_gpu_copy_within(tc_device* device, tc_device_address to,
                             tc_device_address from, size_t size);
tc_status tc_gpu_await_writes(tc_device* device);
// Says that a stream which has seen so many writes has been waited for.
void tc_gpu_note_arrival(const tc_gpu* gpu, uint64_t writes_seen);

// The next two need the device to be current.

// Makes the stream's later work follow the writes so far. `*writes_seen` is the
// stream's own, and starts at 0.
tc_status tc_gpu_follow_writes(const tc_gpu* gpu, tc_gpu_stream stream,
                               uint64_t* writes_seen);
// Waits for them. A failure shows again in the next call to the driver.
void tc_gpu_finish_writes(const tc_gpu* gpu);

#endif  // TC_RUNTIME_GPU_GPU_TRANSFERS_H_
