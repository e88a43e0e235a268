// Stands in for libcuda or libamdhip64. Memory is the host's, and kernels are
// logged to standard error instead of run. The environment sets it up:
//   STAND_IN_ARCH   "86" for CUDA's 8.6, or HIP's name for the architecture
//   STAND_IN_FAIL   "N:E" makes call number N return error E
//   STAND_IN_SHARED the most shared memory of a block, by default 227 KiB
//   STAND_IN_NO_ELF refuses cubins, and STAND_IN_NO_CODE their PTX too
//   STAND_IN_ASSERT a kernel's last parameter, which is its error word
//   STAND_IN_NULL_STREAM allows the default stream, which tc never picks itself
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

#ifdef STAND_IN_FOR_HIP
#define MULTIPROCESSORS_ATTRIBUTE TC_HIP_MULTIPROCESSORS
#else
#define MULTIPROCESSORS_ATTRIBUTE TC_CUDA_MULTIPROCESSORS
#endif

enum { MULTIPROCESSORS = 10, BLOCKS_PER_MULTIPROCESSOR = 2 };

static atomic_long call_count;
static atomic_long calls_until_failure;
static atomic_int armed_error;
static atomic_int live_objects;
static _Thread_local int current_device = -1;

__attribute__((destructor)) static void report(void) {
  fprintf(stderr, "stand-in: %ld calls, %d leaks\n", (long)call_count,
          (int)live_objects);
}

const char* setting(const char* name) {
  const char* value = getenv(name);
  return value ? value : "";
}

void stand_in_fail_call(long number, tc_gpu_result error) {
  armed_error = error;
  calls_until_failure = number;
}

bool stand_in_has_failed(void) { return calls_until_failure <= 0; }

int stand_in_live_objects(void) { return live_objects; }

static tc_gpu_result armed_result(void) {
  return --calls_until_failure == 0 ? armed_error : 0;
}

static tc_gpu_result next_result(void) {
  char* end = NULL;
  long failing_call = strtol(setting("STAND_IN_FAIL"), &end, 10);
  return ++call_count == failing_call ? (int)strtol(end + 1, NULL, 10)
                                      : armed_result();
}

static tc_gpu_result make_current(int device) {
  tc_gpu_result result = armed_result();
  if (!result) current_device = device;
  return result;
}

tc_gpu_result result_on_device(void) {
  return current_device >= 0 ? next_result() : INVALID_CONTEXT;
}

tc_gpu_result create(void* out, size_t size) {
  tc_gpu_result result = size ? result_on_device() : INVALID_VALUE;
  if (result) return result;
  *(void**)out = memset(malloc(size), 0xff, size);
  live_objects++;
  return 0;
}

tc_gpu_result destroy(void* object) {
  free(object);
  live_objects--;
  return armed_result();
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

tc_gpu_result MemAlloc(tc_gpu_address* address, size_t size) {
  return create(address, size);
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

#ifdef STAND_IN_FOR_HIP

tc_gpu_result SetDevice(int ordinal) {
  return ordinal < 2 ? make_current(ordinal) : INVALID_VALUE;
}

tc_gpu_result GetDevice(int* ordinal) {
  *ordinal = current_device < 0 ? 0 : current_device;
  return armed_result();
}

tc_gpu_result GetDeviceProperties(tc_hip_properties* properties, int ordinal) {
  snprintf(properties->gcn_arch_name, sizeof properties->gcn_arch_name, "%s",
           setting("STAND_IN_ARCH"));
  return ordinal < 2 ? next_result() : INVALID_VALUE;
}

#else

static char contexts[2];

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
  *context = (tc_gpu_context)&contexts[device];
  live_objects++;
  return 0;
}

tc_gpu_result DevicePrimaryCtxRelease(tc_gpu_device device) {
  return device < 2 ? destroy(NULL) : INVALID_VALUE;
}

tc_gpu_result CtxSetCurrent(tc_gpu_context context) {
  return make_current(context ? (int)((char*)context - contexts) : -1);
}

tc_gpu_result CtxGetCurrent(tc_gpu_context* context) {
  *context =
      current_device < 0 ? NULL : (tc_gpu_context)&contexts[current_device];
  return armed_result();
}

tc_gpu_result FuncSetAttribute(tc_gpu_function function,
                               tc_gpu_function_attribute attribute, int value) {
  fprintf(stderr, "stand-in: attribute %d of %s is %d\n", attribute,
          (const char*)function, value);
  return result_on_device();
}

#endif
