// Encodes tensor maps, and keeps the latest.
#ifndef TC_RUNTIME_GPU_GPU_TENSOR_MAPS_H_
#define TC_RUNTIME_GPU_GPU_TENSOR_MAPS_H_

#include "gpu/gpu_device.h"

// It has one user at a time, and ends with free().
typedef struct tc_gpu_map_cache tc_gpu_map_cache;

// Maps of empty tensors will cover TC_EMPTY_TENSOR_BYTES at `zeros`. NULL when
// out of memory.
tc_gpu_map_cache* tc_gpu_map_cache_create(const tc_gpu* gpu,
                                          tc_device_address zeros);

// `words` are those that tc_file_map_words counts.
tc_status tc_gpu_encode_map(tc_gpu_map_cache* cache,
                            const tc_file_tensor_map* record,
                            tc_device_address tensor, const uint64_t* words,
                            tc_cuda_tensor_map* out);

#endif  // TC_RUNTIME_GPU_GPU_TENSOR_MAPS_H_
