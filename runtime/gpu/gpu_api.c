#include "gpu/gpu_api.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "core/failure.h"

typedef struct {
  const char* symbol;  // NULL ends a list
  size_t offset;
} entry;

#define CUDA_ENTRY(name, suffix, hip, parameters) \
  {"cu" #name suffix, offsetof(tc_gpu_api, name)},
#define HIP_ENTRY(name, suffix, hip, parameters) \
  {"hip" #hip, offsetof(tc_gpu_api, name)},
#define SIM_ENTRY(name, suffix, hip, parameters) \
  {"tcsim" #name, offsetof(tc_gpu_api, name)},

static const entry cuda_entries[] = {TC_GPU_COMMON_ENTRIES(CUDA_ENTRY)
                                         TC_GPU_CUDA_ENTRIES(CUDA_ENTRY){0}};
static const entry hip_entries[] = {TC_GPU_COMMON_ENTRIES(HIP_ENTRY)
                                        TC_GPU_HIP_ENTRIES(HIP_ENTRY){0}};
static const entry sim_entries[] = {TC_GPU_COMMON_ENTRIES(SIM_ENTRY)
                                        TC_GPU_CUDA_ENTRIES(SIM_ENTRY){0}};
static const entry optional_cuda_entries[] = {
    TC_GPU_HOPPER_ENTRIES(CUDA_ENTRY){0}};
static const entry optional_sim_entries[] = {
    TC_GPU_HOPPER_ENTRIES(SIM_ENTRY){0}};
static const entry no_entries[] = {{0}};

typedef struct {
  const char* name;
  const char* libraries[4];  // tried in order, up to a NULL
  const entry* entries;
  const entry* optional_entries;
  const char* advice;
} vendor_info;

static const vendor_info vendors[] = {
    [TC_DRIVER_CUDA] = {"CUDA",
                        {"libcuda.so.1"},
                        cuda_entries,
                        optional_cuda_entries,
                        "install NVIDIA's driver"},
    [TC_DRIVER_ROCM] = {"ROCm",
                        {"libamdhip64.so.7", "libamdhip64.so.6",
                         "libamdhip64.so"},
                        hip_entries,
                        no_entries,
                        "install ROCm 6 or later"},
    [TC_DRIVER_SIM] = {"simulator",
                       {"libtc_sim.so"},
                       sim_entries,
                       optional_sim_entries,
                       "put libtc_sim.so beside libtc_runtime.so"},
};

static tc_status no_driver(const vendor_info* vendor, const char* reason,
                           const char* detail) {
  return tc_fail(TC_STATUS_UNAVAILABLE, "no %s driver (%s%s); %s", vendor->name,
                 reason, detail, vendor->advice);
}

// "$ORIGIN/name" would not do: under a sanitizer, dlopen's caller is another
// library.
static void* open_beside_runtime(const char* name) {
  Dl_info runtime = {.dli_fname = ""};
  dladdr(vendors, &runtime);
  const char* slash = strrchr(runtime.dli_fname, '/');
  int folder_length = slash ? (int)(slash + 1 - runtime.dli_fname) : 0;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*s%s", folder_length, runtime.dli_fname, name);
  return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static void* open_library(tc_driver_kind driver) {
  const char* const* names = vendors[driver].libraries;
  if (driver == TC_DRIVER_SIM) return open_beside_runtime(names[0]);
  void* library = NULL;
  for (; *names && !library; names++) {
    library = dlopen(*names, RTLD_NOW | RTLD_LOCAL);
  }
  return library;
}

static bool resolve(void* library, const entry* wanted, tc_gpu_api* api) {
  void* address = dlsym(library, wanted->symbol);
  memcpy((char*)api + wanted->offset, (const void*)&address, sizeof address);
  return address != NULL;
}

tc_status tc_gpu_api_load(tc_driver_kind driver, tc_gpu_api* api) {
  const vendor_info* vendor = &vendors[driver];
  *api = (tc_gpu_api){.vendor = vendor->name};
  void* library = open_library(driver);
  if (!library) return no_driver(vendor, dlerror(), "");
  for (const entry* wanted = vendor->entries; wanted->symbol; wanted++) {
    if (!resolve(library, wanted, api)) {
      return no_driver(vendor, "the library lacks ", wanted->symbol);
    }
  }
  for (const entry* wanted = vendor->optional_entries; wanted->symbol;
       wanted++) {
    resolve(library, wanted, api);
  }
  // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): the loop has set it
  tc_gpu_result result = api->Init(0);
  if (result == TC_GPU_SUCCESS) return NULL;
  if (driver == TC_DRIVER_CUDA && result == TC_CUDA_ERROR_STUB_LIBRARY) {
    return no_driver(vendor, vendor->libraries[0], " is the toolkit's stub");
  }
  if (result == TC_GPU_ERROR_NO_DEVICE) {
    return tc_fail(TC_STATUS_UNAVAILABLE, "the %s driver finds no device",
                   vendor->name);
  }
  tc_status cause = tc_gpu_status(api, result, "starting the driver");
  tc_status status =
      tc_fail(TC_STATUS_UNAVAILABLE, "%s", tc_status_message(cause));
  tc_status_free(cause);
  return status;
}

tc_status tc_gpu_status(const tc_gpu_api* api, tc_gpu_result result,
                        const char* action) {
  if (result == TC_GPU_SUCCESS) return NULL;
  const char* text = NULL;
  if (api->GetErrorString(result, &text) != TC_GPU_SUCCESS || !text) {
    text = "unknown error";
  }
  return tc_fail(result == TC_GPU_ERROR_OUT_OF_MEMORY ? TC_STATUS_OUT_OF_MEMORY
                                                      : TC_STATUS_DEVICE_ERROR,
                 "%s: %s error %d: %s", action, api->vendor, result, text);
}
