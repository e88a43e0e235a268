// The part of the CUDA driver API that tc uses. HIP and the simulator have the
// same functions under other names, so one table serves all three, and nothing
// links to any of them.
#ifndef TC_RUNTIME_GPU_GPU_API_H_
#define TC_RUNTIME_GPU_GPU_API_H_

#include <stddef.h>
#include <stdint.h>

#include "tc/module_format.h"
#include "tc/status.h"

// A name for each type that the vendors spell differently, so that a test can
// put theirs in its place.
typedef int tc_gpu_result;
typedef int tc_gpu_device;
typedef int tc_gpu_device_attribute;
typedef int tc_gpu_function_attribute;
typedef int tc_gpu_capture_mode;
typedef int tc_gpu_capture_status;
typedef int tc_cuda_map_type;
typedef int tc_cuda_map_interleave;
typedef int tc_cuda_map_swizzle;
typedef int tc_cuda_map_promotion;
typedef int tc_cuda_map_fill;
typedef uint64_t tc_gpu_address;
typedef const void* tc_gpu_host_source;
typedef struct tc_gpu_context_data* tc_gpu_context;
typedef struct tc_gpu_module_data* tc_gpu_module;
typedef struct tc_gpu_function_data* tc_gpu_function;
typedef struct tc_gpu_stream_data* tc_gpu_stream;
typedef struct tc_gpu_event_data* tc_gpu_event;
typedef struct tc_gpu_graph_data* tc_gpu_graph;
typedef struct tc_gpu_executable_data* tc_gpu_executable;

typedef struct {
  _Alignas(128) uint64_t opaque[16];
} tc_cuda_tensor_map;

typedef struct {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  tc_gpu_stream stream;
  void* attributes;
  unsigned attribute_count;
} tc_cuda_launch_config;

// hipDeviceProp_tR0600, which HIP has had since version 6.
typedef struct {
  _Alignas(8) char before[1160];
  char gcn_arch_name[256];
  char after[56];
} tc_hip_properties;

enum {
  TC_GPU_SUCCESS = 0,
  TC_GPU_ERROR_OUT_OF_MEMORY = 2,
  TC_GPU_ERROR_NO_DEVICE = 100,
  TC_GPU_STREAM_NON_BLOCKING = 1,
  TC_GPU_EVENT_SLEEPS = 1,
  TC_GPU_EVENT_UNTIMED = 2,
  TC_GPU_NOT_CAPTURING = 0,
  TC_GPU_CAPTURE_THREAD_LOCAL = 1,
  TC_HIP_MULTIPROCESSORS = 63,
  TC_CUDA_ERROR_STUB_LIBRARY = 34,
  TC_CUDA_ERROR_UNSUPPORTED_PTX = 222,
  TC_CUDA_MULTIPROCESSORS = 16,
  TC_CUDA_MOST_SHARED_BYTES = 97,
  TC_CUDA_CAPABILITY_MAJOR = 75,
  TC_CUDA_CAPABILITY_MINOR = 76,
  TC_CUDA_MAX_DYNAMIC_SHARED_BYTES = 8,
};

// For tensor maps.
enum {
  TC_CUDA_MAP_U8 = 0,
  TC_CUDA_MAP_U16 = 1,
  TC_CUDA_MAP_U32 = 2,
  TC_CUDA_MAP_U64 = 4,
  TC_CUDA_MAP_TF32 = 11,
  TC_CUDA_NO_INTERLEAVE = 0,
  TC_CUDA_SWIZZLE_NONE = 0,
  TC_CUDA_SWIZZLE_32 = 1,
  TC_CUDA_SWIZZLE_64 = 2,
  TC_CUDA_SWIZZLE_128 = 3,
  TC_CUDA_PROMOTE_128 = 2,
  TC_CUDA_FILL_ZEROS = 0,
};

// X(name, CUDA's version suffix, HIP's name, parameters). The symbols are "cu"
// + name + suffix, "tcsim" + name, and "hip" + HIP's name.
// clang-format off
#define TC_GPU_COMMON_ENTRIES(X)                                               \
  X(Init, "", Init, (unsigned))                                                \
  X(GetErrorString, "", DrvGetErrorString, (tc_gpu_result, const char**))      \
  X(DeviceGetCount, "", GetDeviceCount, (int*))                                \
  X(DeviceGet, "", DeviceGet, (tc_gpu_device*, int))                           \
  X(DeviceGetName, "", DeviceGetName, (char*, int, tc_gpu_device))             \
  X(ModuleLoadData, "", ModuleLoadData, (tc_gpu_module*, const void*))         \
  X(ModuleGetFunction, "", ModuleGetFunction,                                  \
    (tc_gpu_function*, tc_gpu_module, const char*))                            \
  X(ModuleUnload, "", ModuleUnload, (tc_gpu_module))                           \
  X(LaunchKernel, "", ModuleLaunchKernel,                                      \
    (tc_gpu_function, unsigned, unsigned, unsigned, unsigned, unsigned,        \
     unsigned, unsigned, tc_gpu_stream, void**, void**))                       \
  X(MemAlloc, "_v2", Malloc, (tc_gpu_address*, size_t))                        \
  X(MemFree, "_v2", Free, (tc_gpu_address))                                    \
  X(MemcpyHtoDAsync, "_v2", MemcpyHtoDAsync,                                   \
    (tc_gpu_address, tc_gpu_host_source, size_t, tc_gpu_stream))               \
  X(MemcpyDtoHAsync, "_v2", MemcpyDtoHAsync,                                   \
    (void*, tc_gpu_address, size_t, tc_gpu_stream))                            \
  X(MemcpyDtoDAsync, "_v2", MemcpyDtoDAsync,                                   \
    (tc_gpu_address, tc_gpu_address, size_t, tc_gpu_stream))                   \
  X(MemsetD8Async, "", MemsetD8Async,                                          \
    (tc_gpu_address, unsigned char, size_t, tc_gpu_stream))                    \
  X(StreamCreate, "", StreamCreateWithFlags, (tc_gpu_stream*, unsigned))       \
  X(StreamDestroy, "_v2", StreamDestroy, (tc_gpu_stream))                      \
  X(StreamSynchronize, "", StreamSynchronize, (tc_gpu_stream))                 \
  X(DeviceGetAttribute, "", DeviceGetAttribute,                                \
    (int*, tc_gpu_device_attribute, tc_gpu_device))                            \
  X(OccupancyMaxActiveBlocksPerMultiprocessor, "",                             \
    ModuleOccupancyMaxActiveBlocksPerMultiprocessor,                           \
    (int*, tc_gpu_function, int, size_t))                                      \
  X(MemHostAlloc, "", HostMalloc, (void**, size_t, unsigned))                  \
  X(MemFreeHost, "", HostFree, (void*))                                        \
  X(EventCreate, "", EventCreateWithFlags, (tc_gpu_event*, unsigned))          \
  X(EventDestroy, "_v2", EventDestroy, (tc_gpu_event))                         \
  X(EventRecord, "", EventRecord, (tc_gpu_event, tc_gpu_stream))               \
  X(EventSynchronize, "", EventSynchronize, (tc_gpu_event))                    \
  X(EventElapsedTime, "", EventElapsedTime,                                    \
    (float*, tc_gpu_event, tc_gpu_event))                                      \
  X(StreamWaitEvent, "", StreamWaitEvent,                                      \
    (tc_gpu_stream, tc_gpu_event, unsigned))                                   \
  X(StreamBeginCapture, "_v2", StreamBeginCapture,                             \
    (tc_gpu_stream, tc_gpu_capture_mode))                                      \
  X(StreamEndCapture, "", StreamEndCapture, (tc_gpu_stream, tc_gpu_graph*))    \
  X(StreamIsCapturing, "", StreamIsCapturing,                                  \
    (tc_gpu_stream, tc_gpu_capture_status*))                                   \
  X(GraphInstantiateWithFlags, "", GraphInstantiateWithFlags,                  \
    (tc_gpu_executable*, tc_gpu_graph, unsigned long long))                    \
  X(GraphLaunch, "", GraphLaunch, (tc_gpu_executable, tc_gpu_stream))          \
  X(GraphDestroy, "", GraphDestroy, (tc_gpu_graph))                            \
  X(GraphExecDestroy, "", GraphExecDestroy, (tc_gpu_executable))

// CUDA and the simulator alone.
#define TC_GPU_CUDA_ENTRIES(X)                                                 \
  X(DevicePrimaryCtxRetain, "", , (tc_gpu_context*, tc_gpu_device))            \
  X(DevicePrimaryCtxRelease, "_v2", , (tc_gpu_device))                         \
  X(CtxSetCurrent, "", , (tc_gpu_context))                                     \
  X(CtxGetCurrent, "", , (tc_gpu_context*))                                    \
  X(FuncSetAttribute, "", , (tc_gpu_function, tc_gpu_function_attribute, int))

// Those that a driver from before CUDA 12 may lack.
#define TC_GPU_HOPPER_ENTRIES(X)                                               \
  X(OccupancyMaxActiveClusters, "", ,                                          \
    (int*, tc_gpu_function, const tc_cuda_launch_config*))                     \
  X(TensorMapEncodeTiled, "", ,                                                \
    (tc_cuda_tensor_map*, tc_cuda_map_type, uint32_t, void*, const uint64_t*,  \
     const uint64_t*, const uint32_t*, const uint32_t*,                        \
     tc_cuda_map_interleave, tc_cuda_map_swizzle, tc_cuda_map_promotion,       \
     tc_cuda_map_fill))

// HIP alone.
#define TC_GPU_HIP_ENTRIES(X)                                                  \
  X(SetDevice, "", SetDevice, (int))                                           \
  X(GetDevice, "", GetDevice, (int*))                                          \
  X(GetDeviceProperties, "", GetDevicePropertiesR0600,                         \
    (tc_hip_properties*, int))
// clang-format on

typedef struct {
  const char* vendor;  // "CUDA", "ROCm" or "simulator"
// NOLINTBEGIN(bugprone-macro-parentheses): these are declarators
#define TC_GPU_FIELD(name, suffix, hip, parameters) \
  tc_gpu_result(*name) parameters;
  // NOLINTEND(bugprone-macro-parentheses)
  TC_GPU_COMMON_ENTRIES(TC_GPU_FIELD)
  TC_GPU_CUDA_ENTRIES(TC_GPU_FIELD)
  TC_GPU_HOPPER_ENTRIES(TC_GPU_FIELD)
  TC_GPU_HIP_ENTRIES(TC_GPU_FIELD)
#undef TC_GPU_FIELD
} tc_gpu_api;

// Loads and initializes the vendor's library, which stays loaded: drivers start
// threads, and do not survive dlclose. Entries that it does not have are NULL.
tc_status tc_gpu_api_load(tc_driver_kind driver, tc_gpu_api* api);

// Success, or "ACTION: " and what the driver says about `result`.
tc_status tc_gpu_status(const tc_gpu_api* api, tc_gpu_result result,
                        const char* action);

#endif  // TC_RUNTIME_GPU_GPU_API_H_
