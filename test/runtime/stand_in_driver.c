// Stands in for libcuda or libamdhip64. Memory is the host's, and kernels are
// logged to standard error instead of run. The environment sets it up:
//   STAND_IN_ARCH   "86" for CUDA's 8.6, or HIP's name for the architecture
//   STAND_IN_FAIL   "N:E" makes call number N return error E
//   STAND_IN_NO_ELF refuses cubins
//   STAND_IN_ASSERT a kernel's last parameter, which is its error word
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/gpu_api.h"

// Each function has the table's name here, and the vendor's as its symbol.
#ifdef STAND_IN_FOR_HIP
#define DECLARE(name, suffix, hip, parameters) \
  TC_API tc_gpu_result name parameters __asm__("hip" #hip);
TC_GPU_HIP_ENTRIES(DECLARE)
#else
#define DECLARE(name, suffix, hip, parameters) \
  TC_API tc_gpu_result name parameters __asm__("cu" #name suffix);
TC_GPU_CUDA_ENTRIES(DECLARE)
#endif
TC_GPU_COMMON_ENTRIES(DECLARE)

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, NO_BINARY = 209 };

static long call_count;
static int live_objects;
static _Thread_local bool is_current;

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

tc_gpu_result DeviceGetAttribute(int* value, tc_gpu_device_attribute attribute,
                                 tc_gpu_device device) {
  int capability = (int)strtol(setting("STAND_IN_ARCH"), NULL, 10);
  *value =
      attribute == TC_CUDA_CAPABILITY_MAJOR ? capability / 10 : capability % 10;
  return device < 2 ? next_result() : INVALID_VALUE;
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
