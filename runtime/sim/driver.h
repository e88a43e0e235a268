// The simulator's exports: CUDA's driver API, with `tcsim` in place of `cu`.
//
// A kernel ends before its launch returns, so that reports its own fault and
// the device stays usable. GetErrorString then gives the calling thread the
// report. Behind a pause, the call that comes to run the kernel reports it.
#ifndef TC_RUNTIME_SIM_DRIVER_H_
#define TC_RUNTIME_SIM_DRIVER_H_

#include <stddef.h>
#include <stdint.h>

#include "module.h"
#include "status.h"
#include "streams.h"

typedef struct sim_executable sim_executable;

#pragma GCC visibility push(default)

sim_status tcsimInit(unsigned flags);
sim_status tcsimGetErrorString(sim_status status, const char** message);

sim_status tcsimDeviceGetCount(int* count);
sim_status tcsimDeviceGet(int* device, int ordinal);
sim_status tcsimDeviceGetName(char* name, int capacity, int device);
sim_status tcsimDeviceGetAttribute(int* value, int attribute, int device);
sim_status tcsimDevicePrimaryCtxRetain(void** context, int device);
sim_status tcsimDevicePrimaryCtxRelease(int device);
sim_status tcsimCtxSetCurrent(void* context);
sim_status tcsimCtxGetCurrent(void** context);

sim_status tcsimModuleLoadData(sim_module** module, const void* image);
sim_status tcsimModuleGetFunction(sim_function** function, sim_module* module,
                                  const char* name);
sim_status tcsimModuleUnload(sim_module* module);
sim_status tcsimFuncSetAttribute(sim_function* function, int attribute,
                                 int value);
sim_status tcsimOccupancyMaxActiveBlocksPerMultiprocessor(
    int* count, sim_function* function, int block_size, size_t shared_bytes);
sim_status tcsimLaunchKernel(sim_function* function, unsigned grid_x,
                             unsigned grid_y, unsigned grid_z, unsigned block_x,
                             unsigned block_y, unsigned block_z,
                             unsigned shared_bytes, sim_stream* stream,
                             void** parameters, void** extra);

sim_status tcsimMemAlloc(uint64_t* address, size_t size);
sim_status tcsimMemFree(uint64_t address);
sim_status tcsimMemHostAlloc(void** data, size_t size, unsigned flags);
sim_status tcsimMemFreeHost(void* data);
sim_status tcsimMemcpyHtoDAsync(uint64_t to, const void* from, size_t size,
                                sim_stream* stream);
sim_status tcsimMemcpyDtoHAsync(void* to, uint64_t from, size_t size,
                                sim_stream* stream);
sim_status tcsimMemcpyDtoDAsync(uint64_t to, uint64_t from, size_t size,
                                sim_stream* stream);
sim_status tcsimMemsetD8Async(uint64_t to, unsigned char value, size_t size,
                              sim_stream* stream);

sim_status tcsimStreamCreate(sim_stream** stream, unsigned flags);
sim_status tcsimStreamDestroy(sim_stream* stream);
sim_status tcsimStreamSynchronize(sim_stream* stream);
// Not CUDA's: between these two, the stream is as if in a long kernel.
sim_status tcsimStreamPause(sim_stream* stream);
sim_status tcsimStreamResume(sim_stream* stream);
sim_status tcsimStreamWaitEvent(sim_stream* stream, sim_event* event,
                                unsigned flags);
sim_status tcsimEventCreate(sim_event** event, unsigned flags);
sim_status tcsimEventDestroy(sim_event* event);
sim_status tcsimEventRecord(sim_event* event, sim_stream* stream);
sim_status tcsimEventSynchronize(sim_event* event);
sim_status tcsimEventElapsedTime(float* ms, sim_event* start, sim_event* end);

sim_status tcsimStreamBeginCapture(sim_stream* stream, int mode);
sim_status tcsimStreamEndCapture(sim_stream* stream, sim_graph** graph);
sim_status tcsimStreamIsCapturing(sim_stream* stream, int* capture_status);
sim_status tcsimGraphInstantiateWithFlags(sim_executable** executable,
                                          sim_graph* graph,
                                          unsigned long long flags);
sim_status tcsimGraphLaunch(sim_executable* executable, sim_stream* stream);
sim_status tcsimGraphDestroy(sim_graph* graph);
sim_status tcsimGraphExecDestroy(sim_executable* executable);
// Not CUDA's: how many launches the process has captured, and run from graphs.
sim_status tcsimGraphCounts(uint64_t* captured, uint64_t* replayed);

#pragma GCC visibility pop

#endif  // TC_RUNTIME_SIM_DRIVER_H_
