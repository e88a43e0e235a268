// Stands in for libcuda or libamdhip64. Memory is the host's, and kernels are
// logged to standard error instead of run. The environment sets it up:
//   STAND_IN_ARCH   "86" for CUDA's 8.6, or HIP's name for the architecture
//   STAND_IN_FAIL   "N:E" makes call number N return error E
//   STAND_IN_SHARED the most shared memory of a block, by default 227 KiB
//   STAND_IN_NO_ELF refuses cubins, and STAND_IN_NO_CODE their PTX too
//   STAND_IN_ASSERT a kernel's last parameter, which is its error word
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/gpu_api.h"

// Each function has the table's name here, and the vendor's as its symbol.
#ifdef STAND_IN_FOR_HIP
#define DECLARE(name, suffix, hip, parameters) \
  TC_API tc_gpu_result name parameters __asm__("hip" #hip);
#define MULTIPROCESSORS_ATTRIBUTE TC_HIP_MULTIPROCESSORS
TC_GPU_HIP_ENTRIES(DECLARE)
#else
#define DECLARE(name, suffix, hip, parameters) \
  TC_API tc_gpu_result name parameters __asm__("cu" #name suffix);
#define MULTIPROCESSORS_ATTRIBUTE TC_CUDA_MULTIPROCESSORS
TC_GPU_CUDA_ENTRIES(DECLARE)
TC_GPU_HOPPER_ENTRIES(DECLARE)
#endif
TC_GPU_COMMON_ENTRIES(DECLARE)

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, NO_BINARY = 209 };
enum { MULTIPROCESSORS = 10, BLOCKS_PER_MULTIPROCESSOR = 2 };

static long call_count;
static int live_objects;
static _Thread_local bool is_current;
static _Thread_local bool is_capturing;
static _Thread_local int captured_count;

__attribute__((destructor)) static void report(void) {
  fprintf(stderr, "stand-in: %ld calls, %d leaks\n", call_count, live_objects);
}

static const char* setting(const char* name) {
  const char* value = getenv(name);
  return value ? value : "";
}

static tc_gpu_result next_result(void) {
  char* end = NULL;
  long failing_call = strtol(setting("STAND_IN_FAIL"), &end, 10);
  return ++call_count == failing_call ? (int)strtol(end + 1, NULL, 10) : 0;
}

static tc_gpu_result result_on_device(void) {
  return is_current ? next_result() : INVALID_CONTEXT;
}

static tc_gpu_result create(void* out, size_t size) {
  tc_gpu_result result = size ? result_on_device() : INVALID_VALUE;
  if (result) return result;
  *(void**)out = memset(malloc(size), 0xff, size);
  live_objects++;
  return 0;
}

static tc_gpu_result destroy(void* object) {
  free(object);
  live_objects--;
  return 0;
}

static tc_gpu_result copy(void* to, const void* from, size_t size,
                          tc_gpu_stream stream) {
  tc_gpu_result result = stream ? result_on_device() : INVALID_VALUE;
  if (!result) memcpy(to, from, size);
  return result;
}

tc_gpu_result Init(unsigned flags) {
  return flags ? INVALID_VALUE : next_result();
}

tc_gpu_result GetErrorString(tc_gpu_result result, const char** text) {
  *text = result == NO_BINARY ? "no binary" : "made to fail";
  return 0;
}

tc_gpu_result DeviceGetCount(int* count) {
  *count = 2;
  return next_result();
}

tc_gpu_result DeviceGet(tc_gpu_device* device, int ordinal) {
  *device = ordinal;
  return next_result();
}

tc_gpu_result DeviceGetName(char* name, int capacity, tc_gpu_device device) {
  snprintf(name, (size_t)capacity, "Stand-in %d", device);
  return next_result();
}

tc_gpu_result ModuleLoadData(tc_gpu_module* module, const void* image) {
  bool is_elf = !strncmp(image, "\177ELF", 4);
  if (is_elf && *setting("STAND_IN_NO_ELF")) return NO_BINARY;
  if (*setting("STAND_IN_NO_CODE")) return NO_BINARY;
  fprintf(stderr, "stand-in: load %s\n",
          is_elf ? "ELF" : (strstr(image, ".entry") ? "PTX" : "junk"));
  return create(module, 1);
}

tc_gpu_result ModuleGetFunction(tc_gpu_function* function, tc_gpu_module module,
                                const char* name) {
  *function = (tc_gpu_function)name;
  return module ? result_on_device() : INVALID_VALUE;
}

tc_gpu_result ModuleUnload(tc_gpu_module module) { return destroy(module); }

tc_gpu_result LaunchKernel(tc_gpu_function function, unsigned grid_x,
                           unsigned grid_y, unsigned grid_z, unsigned block_x,
                           unsigned block_y, unsigned block_z,
                           unsigned shared_bytes, tc_gpu_stream stream,
                           void** parameters, void** extra) {
  if (!stream || extra) return INVALID_VALUE;
  if (is_capturing) {
    captured_count++;
    return result_on_device();
  }
  fprintf(stderr,
          "stand-in: launch %s grid %u,%u,%u block %u,%u,%u shared %u\n",
          (const char*)function, grid_x, grid_y, grid_z, block_x, block_y,
          block_z, shared_bytes);
  long last = strtol(setting("STAND_IN_ASSERT"), NULL, 10);
  if (last) **(uint32_t**)parameters[last] = 7;
  return result_on_device();
}

tc_gpu_result MemAlloc(tc_gpu_address* address, size_t size) {
  return create(address, size);
}

tc_gpu_result MemFree(tc_gpu_address address) {
  return destroy((void*)address);
}

tc_gpu_result MemcpyHtoDAsync(tc_gpu_address to, tc_gpu_host_source from,
                              size_t size, tc_gpu_stream stream) {
  return copy((void*)to, from, size, stream);
}

tc_gpu_result MemcpyDtoHAsync(void* to, tc_gpu_address from, size_t size,
                              tc_gpu_stream stream) {
  fprintf(stderr, "stand-in: read %zu bytes\n", size);
  return copy(to, (void*)from, size, stream);
}

tc_gpu_result MemcpyDtoDAsync(tc_gpu_address to, tc_gpu_address from,
                              size_t size, tc_gpu_stream stream) {
  return copy((void*)to, (void*)from, size, stream);
}

tc_gpu_result MemsetD8Async(tc_gpu_address to, unsigned char value, size_t size,
                            tc_gpu_stream stream) {
  memset((void*)to, value, size);
  return stream ? result_on_device() : INVALID_VALUE;
}

tc_gpu_result StreamCreate(tc_gpu_stream* stream, unsigned flags) {
  return flags == TC_GPU_STREAM_NON_BLOCKING ? create(stream, 1)
                                             : INVALID_VALUE;
}

tc_gpu_result StreamDestroy(tc_gpu_stream stream) { return destroy(stream); }

tc_gpu_result StreamSynchronize(tc_gpu_stream stream) {
  return stream ? result_on_device() : INVALID_VALUE;
}

tc_gpu_result DeviceGetAttribute(int* value, tc_gpu_device_attribute attribute,
                                 tc_gpu_device device) {
  int capability = (int)strtol(setting("STAND_IN_ARCH"), NULL, 10);
  int shared_bytes = (int)strtol(setting("STAND_IN_SHARED"), NULL, 10);
  switch (attribute) {
    case TC_CUDA_CAPABILITY_MAJOR:
      *value = capability / 10;
      break;
    case TC_CUDA_CAPABILITY_MINOR:
      *value = capability % 10;
      break;
    case TC_CUDA_MOST_SHARED_BYTES:
      *value = shared_bytes ? shared_bytes : 227 << 10;
      break;
    case MULTIPROCESSORS_ATTRIBUTE:
      *value = MULTIPROCESSORS;
      break;
    default:
      return INVALID_VALUE;
  }
  return device < 2 ? next_result() : INVALID_VALUE;
}

tc_gpu_result OccupancyMaxActiveBlocksPerMultiprocessor(
    int* count, tc_gpu_function function, int block_size, size_t shared_bytes) {
  (void)shared_bytes;
  *count = BLOCKS_PER_MULTIPROCESSOR;
  return function && block_size > 0 ? result_on_device() : INVALID_VALUE;
}

tc_gpu_result MemHostAlloc(void** data, size_t size, unsigned flags) {
  return flags ? INVALID_VALUE : create((void*)data, size);
}

tc_gpu_result MemFreeHost(void* data) { return destroy(data); }

tc_gpu_result EventCreate(tc_gpu_event* event, unsigned flags) {
  return flags & ~TC_GPU_EVENT_UNTIMED ? INVALID_VALUE : create(event, 1);
}

tc_gpu_result EventDestroy(tc_gpu_event event) { return destroy(event); }

tc_gpu_result EventRecord(tc_gpu_event event, tc_gpu_stream stream) {
  return event && stream ? result_on_device() : INVALID_VALUE;
}

tc_gpu_result EventSynchronize(tc_gpu_event event) {
  return event ? result_on_device() : INVALID_VALUE;
}

tc_gpu_result EventElapsedTime(float* ms, tc_gpu_event start,
                               tc_gpu_event end) {
  *ms = 12.5F;
  return start && end ? result_on_device() : INVALID_VALUE;
}

tc_gpu_result StreamWaitEvent(tc_gpu_stream stream, tc_gpu_event event,
                              unsigned flags) {
  return stream && event && !flags ? result_on_device() : INVALID_VALUE;
}

tc_gpu_result StreamBeginCapture(tc_gpu_stream stream,
                                 tc_gpu_capture_mode mode) {
  if (!stream || mode != TC_GPU_CAPTURE_THREAD_LOCAL) return INVALID_VALUE;
  tc_gpu_result result = result_on_device();
  is_capturing = !result;
  captured_count = 0;
  return result;
}

// A graph is the number of its kernels.
static tc_gpu_result create_graph(void* out, int kernel_count) {
  tc_gpu_result result = create(out, sizeof kernel_count);
  if (!result) **(int**)out = kernel_count;
  return result;
}

tc_gpu_result StreamEndCapture(tc_gpu_stream stream, tc_gpu_graph* graph) {
  if (!stream || !is_capturing) return INVALID_VALUE;
  is_capturing = false;
  return create_graph((void*)graph, captured_count);
}

tc_gpu_result GraphInstantiateWithFlags(tc_gpu_executable* executable,
                                        tc_gpu_graph graph,
                                        unsigned long long flags) {
  fprintf(stderr, "stand-in: capture %d\n", *(int*)graph);
  return flags ? INVALID_VALUE : create_graph((void*)executable, *(int*)graph);
}

tc_gpu_result GraphLaunch(tc_gpu_executable executable, tc_gpu_stream stream) {
  fprintf(stderr, "stand-in: replay %d\n", *(int*)executable);
  return stream ? result_on_device() : INVALID_VALUE;
}

tc_gpu_result GraphDestroy(tc_gpu_graph graph) { return destroy(graph); }

tc_gpu_result GraphExecDestroy(tc_gpu_executable executable) {
  return destroy(executable);
}

#ifdef STAND_IN_FOR_HIP

tc_gpu_result SetDevice(int ordinal) {
  is_current = ordinal < 2;
  return 0;
}

tc_gpu_result GetDeviceProperties(tc_hip_properties* properties, int ordinal) {
  snprintf(properties->gcn_arch_name, sizeof properties->gcn_arch_name, "%s",
           setting("STAND_IN_ARCH"));
  return ordinal < 2 ? next_result() : INVALID_VALUE;
}

#else

tc_gpu_result OccupancyMaxActiveClusters(int* count, tc_gpu_function function,
                                         const tc_cuda_launch_config* config) {
  // As if some multiprocessors had no partner.
  *count = (MULTIPROCESSORS / (int)config->grid[0]) - 1;
  return function ? result_on_device() : INVALID_VALUE;
}

tc_gpu_result TensorMapEncodeTiled(
    tc_cuda_tensor_map* map, tc_cuda_map_type type, uint32_t rank,
    void* address, const uint64_t* extents, const uint64_t* strides,
    const uint32_t* box, const uint32_t* steps,
    tc_cuda_map_interleave interleave, tc_cuda_map_swizzle swizzle,
    tc_cuda_map_promotion promotion, tc_cuda_map_fill fill) {
  (void)promotion;
  if ((uintptr_t)map % 64 || (uintptr_t)address % 16 || interleave || fill)
    return INVALID_VALUE;
  fprintf(stderr, "stand-in: map type %d swizzle %d", type, swizzle);
  for (uint32_t i = 0; i < rank; i++) {
    fprintf(stderr, " [%" PRIu64 " by %" PRIu64 ", box %u by %u]", extents[i],
            i ? strides[i - 1] : 0, box[i], steps[i]);
  }
  fputc('\n', stderr);
  *map = (tc_cuda_tensor_map){0};
  return result_on_device();
}

tc_gpu_result DevicePrimaryCtxRetain(tc_gpu_context* context,
                                     tc_gpu_device device) {
  tc_gpu_result result = device < 2 ? next_result() : INVALID_VALUE;
  if (result) return result;
  *context = (tc_gpu_context)&live_objects;
  live_objects++;
  return 0;
}

tc_gpu_result DevicePrimaryCtxRelease(tc_gpu_device device) {
  return device < 2 ? destroy(NULL) : INVALID_VALUE;
}

tc_gpu_result CtxSetCurrent(tc_gpu_context context) {
  is_current = context != NULL;
  return 0;
}

tc_gpu_result FuncSetAttribute(tc_gpu_function function,
                               tc_gpu_function_attribute attribute, int value) {
  fprintf(stderr, "stand-in: attribute %d of %s is %d\n", attribute,
          (const char*)function, value);
  return result_on_device();
}

#endif
