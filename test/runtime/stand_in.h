// What the files of the stand-in driver share.
#ifndef TC_TEST_RUNTIME_STAND_IN_H_
#define TC_TEST_RUNTIME_STAND_IN_H_

#include <stdbool.h>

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
TC_GPU_HOPPER_ENTRIES(DECLARE)
#endif
TC_GPU_COMMON_ENTRIES(DECLARE)

// Makes call `number` from now fail, or with 0 none. Unlike STAND_IN_FAIL, it
// counts those that select a device or destroy something, which they still do.
TC_API void stand_in_fail_call(long number, tc_gpu_result error);
TC_API bool stand_in_has_failed(void);
TC_API int stand_in_live_objects(void);
// By this thread.
TC_API tc_gpu_stream stand_in_last_captured(void);

// As the simulator's.
TC_API tc_gpu_result tcsimStreamPause(tc_gpu_stream stream);
TC_API tc_gpu_result tcsimStreamResume(tc_gpu_stream stream);

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, NO_BINARY = 209 };

// Empty where it is not set.
const char* setting(const char* name);
// Counts a call that needs a current device, and says how it ends.
tc_gpu_result result_on_device(void);
// Memory of all ones, which counts as a leak until it is destroyed.
tc_gpu_result create(void* out, size_t size);
tc_gpu_result destroy(void* object);

#endif  // TC_TEST_RUNTIME_STAND_IN_H_
