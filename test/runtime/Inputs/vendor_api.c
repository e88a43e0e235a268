// Compiles only if runtime/gpu/gpu_api.h agrees with the vendor's own header.
#include "gpu/gpu_api.h"

#define SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)
#define SAME_LAYOUT(ours, theirs) SAME(sizeof(ours), sizeof(theirs))
// NOLINTBEGIN(bugprone-macro-parentheses): a name and a parameter list
#define HAS_SIGNATURE(function, parameters)                                 \
  _Static_assert(__builtin_types_compatible_p(__typeof__(&function),        \
                                              tc_gpu_result(*) parameters), \
                 #function);
// NOLINTEND(bugprone-macro-parentheses)
#define TEXT(symbol) #symbol
#define EXPANDED_TEXT(symbol) TEXT(symbol)

#ifdef __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>

SAME(TC_GPU_SUCCESS, hipSuccess);
SAME(TC_GPU_ERROR_OUT_OF_MEMORY, hipErrorOutOfMemory);
SAME(TC_GPU_ERROR_NO_DEVICE, hipErrorNoDevice);
SAME(TC_GPU_STREAM_NON_BLOCKING, hipStreamNonBlocking);
SAME(TC_GPU_EVENT_SLEEPS, hipEventBlockingSync);
SAME(TC_GPU_NOT_CAPTURING, hipStreamCaptureStatusNone);
SAME(TC_GPU_EVENT_UNTIMED, hipEventDisableTiming);
SAME(TC_GPU_CAPTURE_THREAD_LOCAL, hipStreamCaptureModeThreadLocal);
SAME(TC_HIP_MULTIPROCESSORS, hipDeviceAttributeMultiprocessorCount);
SAME_LAYOUT(tc_gpu_result, hipError_t);
SAME_LAYOUT(tc_gpu_device, hipDevice_t);
SAME_LAYOUT(tc_gpu_address, hipDeviceptr_t);
SAME_LAYOUT(tc_gpu_module, hipModule_t);
SAME_LAYOUT(tc_gpu_function, hipFunction_t);
SAME_LAYOUT(tc_gpu_stream, hipStream_t);
SAME_LAYOUT(tc_gpu_event, hipEvent_t);
SAME_LAYOUT(tc_gpu_graph, hipGraph_t);
SAME_LAYOUT(tc_gpu_executable, hipGraphExec_t);
SAME_LAYOUT(tc_gpu_capture_mode, hipStreamCaptureMode);
SAME_LAYOUT(tc_gpu_capture_status, hipStreamCaptureStatus);
SAME_LAYOUT(tc_gpu_device_attribute, hipDeviceAttribute_t);
#define tc_gpu_result hipError_t
#define tc_gpu_device hipDevice_t
#define tc_gpu_address hipDeviceptr_t
#define tc_gpu_module hipModule_t
#define tc_gpu_function hipFunction_t
#define tc_gpu_stream hipStream_t
#define tc_gpu_event hipEvent_t
#define tc_gpu_graph hipGraph_t
#define tc_gpu_executable hipGraphExec_t
#define tc_gpu_capture_mode hipStreamCaptureMode
#define tc_gpu_capture_status hipStreamCaptureStatus
#define tc_gpu_device_attribute hipDeviceAttribute_t
#if HIP_VERSION_MAJOR < 7
#define tc_gpu_host_source void*
#endif

#if HIP_VERSION_MAJOR >= 6
SAME_LAYOUT(tc_hip_properties, hipDeviceProp_tR0600);
SAME(offsetof(tc_hip_properties, gcn_arch_name),
     offsetof(hipDeviceProp_tR0600, gcnArchName));
#define tc_hip_properties hipDeviceProp_tR0600
#else
#pragma message \
    "not checked before HIP 6: hipDrvGetErrorString, hipGetDevicePropertiesR0600 and its struct"
hipError_t hipDrvGetErrorString(hipError_t, const char**);
hipError_t hipGetDevicePropertiesR0600(tc_hip_properties*, int);
#endif

#define CHECK_ENTRY(name, suffix, hip_name, parameters) \
  HAS_SIGNATURE(hip##hip_name, parameters)
TC_GPU_COMMON_ENTRIES(CHECK_ENTRY)
TC_GPU_HIP_ENTRIES(CHECK_ENTRY)

int main(void) { return 0; }

#else
#include <cuda.h>
#include <stdio.h>
#include <string.h>

SAME(TC_GPU_SUCCESS, CUDA_SUCCESS);
SAME(TC_GPU_ERROR_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY);
SAME(TC_GPU_ERROR_NO_DEVICE, CUDA_ERROR_NO_DEVICE);
SAME(TC_GPU_STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING);
SAME(TC_CUDA_ERROR_STUB_LIBRARY, CUDA_ERROR_STUB_LIBRARY);
SAME(TC_CUDA_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME(TC_CUDA_CAPABILITY_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME(TC_CUDA_MAX_DYNAMIC_SHARED_BYTES,
     CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
SAME(TC_GPU_EVENT_SLEEPS, CU_EVENT_BLOCKING_SYNC);
SAME(TC_GPU_NOT_CAPTURING, CU_STREAM_CAPTURE_STATUS_NONE);
SAME(TC_GPU_EVENT_UNTIMED, CU_EVENT_DISABLE_TIMING);
SAME(TC_GPU_CAPTURE_THREAD_LOCAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
SAME(TC_CUDA_ERROR_UNSUPPORTED_PTX, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
SAME(TC_CUDA_MULTIPROCESSORS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
SAME(TC_CUDA_MOST_SHARED_BYTES,
     CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
SAME(TC_CUDA_MAP_U8, CU_TENSOR_MAP_DATA_TYPE_UINT8);
SAME(TC_CUDA_MAP_U16, CU_TENSOR_MAP_DATA_TYPE_UINT16);
SAME(TC_CUDA_MAP_U32, CU_TENSOR_MAP_DATA_TYPE_UINT32);
SAME(TC_CUDA_MAP_U64, CU_TENSOR_MAP_DATA_TYPE_UINT64);
SAME(TC_CUDA_MAP_TF32, CU_TENSOR_MAP_DATA_TYPE_TFLOAT32);
SAME(TC_CUDA_NO_INTERLEAVE, CU_TENSOR_MAP_INTERLEAVE_NONE);
SAME(TC_CUDA_SWIZZLE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE);
SAME(TC_CUDA_SWIZZLE_32, CU_TENSOR_MAP_SWIZZLE_32B);
SAME(TC_CUDA_SWIZZLE_64, CU_TENSOR_MAP_SWIZZLE_64B);
SAME(TC_CUDA_SWIZZLE_128, CU_TENSOR_MAP_SWIZZLE_128B);
SAME(TC_CUDA_PROMOTE_128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
SAME(TC_CUDA_FILL_ZEROS, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
SAME(_Alignof(tc_cuda_tensor_map) % _Alignof(CUtensorMap), 0);
SAME(offsetof(tc_cuda_launch_config, grid), offsetof(CUlaunchConfig, gridDimX));
SAME(offsetof(tc_cuda_launch_config, block),
     offsetof(CUlaunchConfig, blockDimX));
SAME(offsetof(tc_cuda_launch_config, shared_bytes),
     offsetof(CUlaunchConfig, sharedMemBytes));
SAME(offsetof(tc_cuda_launch_config, stream),
     offsetof(CUlaunchConfig, hStream));
SAME(offsetof(tc_cuda_launch_config, attributes),
     offsetof(CUlaunchConfig, attrs));
SAME(offsetof(tc_cuda_launch_config, attribute_count),
     offsetof(CUlaunchConfig, numAttrs));
SAME_LAYOUT(tc_gpu_result, CUresult);
SAME_LAYOUT(tc_gpu_device, CUdevice);
SAME_LAYOUT(tc_gpu_device_attribute, CUdevice_attribute);
SAME_LAYOUT(tc_gpu_function_attribute, CUfunction_attribute);
SAME_LAYOUT(tc_gpu_address, CUdeviceptr);
SAME_LAYOUT(tc_gpu_context, CUcontext);
SAME_LAYOUT(tc_gpu_module, CUmodule);
SAME_LAYOUT(tc_gpu_function, CUfunction);
SAME_LAYOUT(tc_gpu_stream, CUstream);
SAME_LAYOUT(tc_gpu_event, CUevent);
SAME_LAYOUT(tc_gpu_graph, CUgraph);
SAME_LAYOUT(tc_gpu_executable, CUgraphExec);
SAME_LAYOUT(tc_gpu_capture_mode, CUstreamCaptureMode);
SAME_LAYOUT(tc_gpu_capture_status, CUstreamCaptureStatus);
SAME_LAYOUT(tc_cuda_tensor_map, CUtensorMap);
SAME_LAYOUT(tc_cuda_launch_config, CUlaunchConfig);
SAME_LAYOUT(tc_cuda_map_type, CUtensorMapDataType);
SAME_LAYOUT(tc_cuda_map_interleave, CUtensorMapInterleave);
SAME_LAYOUT(tc_cuda_map_swizzle, CUtensorMapSwizzle);
SAME_LAYOUT(tc_cuda_map_promotion, CUtensorMapL2promotion);
SAME_LAYOUT(tc_cuda_map_fill, CUtensorMapFloatOOBfill);
#define tc_gpu_result CUresult
#define tc_gpu_device CUdevice
#define tc_gpu_device_attribute CUdevice_attribute
#define tc_gpu_function_attribute CUfunction_attribute
#define tc_gpu_address CUdeviceptr
#define tc_gpu_context CUcontext
#define tc_gpu_module CUmodule
#define tc_gpu_function CUfunction
#define tc_gpu_stream CUstream
#define tc_gpu_event CUevent
#define tc_gpu_graph CUgraph
#define tc_gpu_executable CUgraphExec
#define tc_gpu_capture_mode CUstreamCaptureMode
#define tc_gpu_capture_status CUstreamCaptureStatus
#define tc_cuda_tensor_map CUtensorMap
#define tc_cuda_launch_config CUlaunchConfig
#define tc_cuda_map_type CUtensorMapDataType
#define tc_cuda_map_interleave CUtensorMapInterleave
#define tc_cuda_map_swizzle CUtensorMapSwizzle
#define tc_cuda_map_promotion CUtensorMapL2promotion
#define tc_cuda_map_fill CUtensorMapFloatOOBfill

// Its second version needs CUDA 12.8, and drivers keep the first, which has the
// same parameters.
#ifdef cuEventElapsedTime
#undef cuEventElapsedTime
__typeof__(cuEventElapsedTime_v2) cuEventElapsedTime;
#endif

// cuda.h picks each function's current version with a macro.
#define CHECK_ENTRY(name, suffix, hip_name, parameters)     \
  HAS_SIGNATURE(cu##name, parameters)                       \
  if (strcmp(EXPANDED_TEXT(cu##name), "cu" #name suffix)) { \
    puts("cuda.h has " EXPANDED_TEXT(cu##name));            \
    return 1;                                               \
  }

int main(void) {
  TC_GPU_COMMON_ENTRIES(CHECK_ENTRY)
  TC_GPU_CUDA_ENTRIES(CHECK_ENTRY)
  TC_GPU_HOPPER_ENTRIES(CHECK_ENTRY)
  return 0;
}
#endif
