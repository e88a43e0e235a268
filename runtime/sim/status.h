// Error numbers, which are CUDA's, and the message behind the latest one.
#ifndef TC_RUNTIME_SIM_STATUS_H_
#define TC_RUNTIME_SIM_STATUS_H_

typedef enum {
  SIM_SUCCESS = 0,
  SIM_INVALID_VALUE = 1,
  SIM_OUT_OF_MEMORY = 2,
  SIM_INVALID_DEVICE = 101,
  SIM_INVALID_IMAGE = 200,
  SIM_INVALID_CONTEXT = 201,
  SIM_OPERATING_SYSTEM = 304,
  SIM_INVALID_HANDLE = 400,
  SIM_ILLEGAL_STATE = 401,
  SIM_NOT_FOUND = 500,
  SIM_ILLEGAL_ADDRESS = 700,
  SIM_LAUNCH_TIMEOUT = 702,
  SIM_ILLEGAL_INSTRUCTION = 715,
  SIM_MISALIGNED_ADDRESS = 716,
  SIM_LAUNCH_FAILED = 719,
  SIM_CAPTURE_UNSUPPORTED = 900,
  SIM_CAPTURE_INVALIDATED = 901,
  SIM_CAPTURE_WRONG_THREAD = 908,
} sim_status;

enum { SIM_MESSAGE_SIZE = 1024 };

// Records the calling thread's message for `status`, and returns `status`.
sim_status sim_fail(sim_status status, const char* format, ...)
    __attribute__((format(printf, 2, 3)));

// Valid until the calling thread's next failure.
const char* sim_status_message(sim_status status);

#endif  // TC_RUNTIME_SIM_STATUS_H_
