#include "driver.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "graphs.h"
#include "launch.h"
#include "memory.h"

enum { FUNCTION_MAX_DYNAMIC_SHARED_BYTES = 8, DEVICE_MULTIPROCESSORS = 16 };

// So few that small problems too go round the loop of a persistent kernel.
enum { DEFAULT_MULTIPROCESSORS = 6, MOST_MULTIPROCESSORS = 1 << 16 };

// One device runs every architecture's images, each under its own limits. It
// describes itself as the largest NVIDIA one.
static const struct {
  int attribute;
  int value;
} device_attributes[] = {
    {1, SIM_MAX_THREADS},  // threads in a block
    {8, 48 * 1024},        // shared bytes in a block
    {10, 32},              // warp size
    {75, 9},               // compute capability, major
    {76, 0},               // and minor
    {97, 227 * 1024},      // shared bytes in a block, after opting in
};

// The lock guards memory and launches: the device does one thing at a time.
static struct {
  pthread_mutex_t lock;
  int references;
} primary_context = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local void* current_context;

// A missing context is an error here as it is in CUDA, so that a caller who
// forgets it finds out without a GPU.
sim_status sim_enter(void) {
  pthread_mutex_lock(&primary_context.lock);
  if (current_context && primary_context.references > 0) return SIM_SUCCESS;
  return sim_fail(SIM_INVALID_CONTEXT, "the thread has no current context");
}

sim_status sim_leave(sim_status status) {
  pthread_mutex_unlock(&primary_context.lock);
  return status;
}

sim_status sim_wait_for(sim_mark mark) {
  return (sim_status)sim_work_wait(mark, &primary_context.lock);
}

static sim_status check_device(int device) {
  if (device == 0) return SIM_SUCCESS;
  return sim_fail(SIM_INVALID_DEVICE, "the simulator has no device %d", device);
}

static sim_status null_handle(const char* kind) {
  return sim_fail(SIM_INVALID_HANDLE, "the %s is null", kind);
}

sim_status tcsimInit(unsigned flags) {
  if (flags == 0) return SIM_SUCCESS;
  return sim_fail(SIM_INVALID_VALUE, "expected flags 0, got %u", flags);
}

sim_status tcsimGetErrorString(sim_status status, const char** message) {
  *message = sim_status_message(status);
  return SIM_SUCCESS;
}

sim_status tcsimDeviceGetCount(int* count) {
  *count = 1;
  return SIM_SUCCESS;
}

sim_status tcsimDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return check_device(ordinal);
}

sim_status tcsimDeviceGetName(char* name, int capacity, int device) {
  if (capacity > 0) snprintf(name, capacity, "tc simulator");
  return check_device(device);
}

static sim_status count_multiprocessors(int* count) {
  const char* text = getenv("TC_SIM_MULTIPROCESSORS");
  *count = DEFAULT_MULTIPROCESSORS;
  if (!text || !*text) return SIM_SUCCESS;
  char* end;
  long given = strtol(text, &end, 10);
  if (*end || given < 1 || given > MOST_MULTIPROCESSORS) {
    return sim_fail(SIM_INVALID_VALUE,
                    "TC_SIM_MULTIPROCESSORS: expected 1 to %d, got '%s'",
                    MOST_MULTIPROCESSORS, text);
  }
  *count = (int)given;
  return SIM_SUCCESS;
}

sim_status tcsimDeviceGetAttribute(int* value, int attribute, int device) {
  if (attribute == DEVICE_MULTIPROCESSORS && device == 0) {
    return count_multiprocessors(value);
  }
  size_t count = sizeof device_attributes / sizeof *device_attributes;
  for (size_t i = 0; i < count; i++) {
    if (device_attributes[i].attribute != attribute) continue;
    *value = device_attributes[i].value;
    return check_device(device);
  }
  return sim_fail(SIM_INVALID_VALUE, "unknown device attribute %d", attribute);
}

sim_status tcsimDevicePrimaryCtxRetain(void** context, int device) {
  sim_status status = check_device(device);
  if (status != SIM_SUCCESS) return status;
  pthread_mutex_lock(&primary_context.lock);
  primary_context.references++;
  *context = &primary_context;
  return sim_leave(SIM_SUCCESS);
}

sim_status tcsimDevicePrimaryCtxRelease(int device) {
  sim_status status = check_device(device);
  if (status != SIM_SUCCESS) return status;
  pthread_mutex_lock(&primary_context.lock);
  if (primary_context.references == 0) {
    return sim_leave(
        sim_fail(SIM_INVALID_CONTEXT, "the context is not retained"));
  }
  if (--primary_context.references == 0) sim_launch_free_workers();
  return sim_leave(SIM_SUCCESS);
}

sim_status tcsimCtxSetCurrent(void* context) {
  if (context && context != &primary_context) {
    return sim_fail(SIM_INVALID_CONTEXT, "not the simulator's context");
  }
  current_context = context;
  return SIM_SUCCESS;
}

sim_status tcsimCtxGetCurrent(void** context) {
  *context = current_context;
  return SIM_SUCCESS;
}

sim_status tcsimModuleLoadData(sim_module** module, const void* image) {
  sim_status status = sim_enter();
  return sim_leave(status == SIM_SUCCESS ? sim_module_load(image, module)
                                         : status);
}

sim_status tcsimModuleGetFunction(sim_function** function, sim_module* module,
                                  const char* name) {
  if (!module) return null_handle("module");
  return sim_module_find(module, name, function);
}

sim_status tcsimModuleUnload(sim_module* module) {
  if (!module) return null_handle("module");
  pthread_mutex_lock(&primary_context.lock);
  sim_module_unload(module);
  return sim_leave(SIM_SUCCESS);
}

sim_status tcsimFuncSetAttribute(sim_function* function, int attribute,
                                 int value) {
  if (!function) return null_handle("function");
  if (attribute != FUNCTION_MAX_DYNAMIC_SHARED_BYTES) {
    return sim_fail(SIM_INVALID_VALUE, "unknown function attribute %d",
                    attribute);
  }
  pthread_mutex_lock(&primary_context.lock);
  return sim_leave(sim_function_allow_dynamic_shared(function, value));
}

// Each multiprocessor holds one block, if its shared memory is allowed.
sim_status tcsimOccupancyMaxActiveBlocksPerMultiprocessor(
    int* count, sim_function* function, int block_size, size_t shared_bytes) {
  if (!function) return null_handle("function");
  *count = block_size <= SIM_MAX_THREADS &&
           shared_bytes <= function->max_dynamic_shared_bytes;
  return sim_leave(sim_enter());
}

sim_status tcsimLaunchKernel(sim_function* function, unsigned grid_x,
                             unsigned grid_y, unsigned grid_z, unsigned block_x,
                             unsigned block_y, unsigned block_z,
                             unsigned shared_bytes, sim_stream* stream,
                             void** parameters, void** extra) {
  if (!function) return null_handle("function");
  if (extra) {
    return sim_fail(SIM_INVALID_VALUE,
                    "the simulator takes kernelParams, not extra");
  }
  sim_launch launch = {function,
                       {grid_x, grid_y, grid_z},
                       {block_x, block_y, block_z},
                       shared_bytes,
                       parameters};
  sim_status status = sim_enter();
  if (status != SIM_SUCCESS) return sim_leave(status);
  return sim_leave(sim_is_capturing(stream)
                       ? sim_capture_launch(stream, &launch)
                       : sim_stream_launch(stream, &launch));
}

sim_status tcsimMemAlloc(uint64_t* address, size_t size) {
  sim_status status = sim_enter();
  if (status == SIM_SUCCESS) status = sim_check_not_capturing("allocating");
  if (status == SIM_SUCCESS) status = sim_memory_allocate(size, address);
  return sim_leave(status);
}

sim_status tcsimMemFree(uint64_t address) {
  pthread_mutex_lock(&primary_context.lock);
  sim_status status = sim_check_not_capturing("freeing");
  if (status == SIM_SUCCESS) status = sim_check_no_copy_uses(address);
  return sim_leave(status == SIM_SUCCESS ? sim_memory_free(address) : status);
}
