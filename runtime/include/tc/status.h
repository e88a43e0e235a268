// How the runtime reports failure. Nothing in it aborts or prints.
#ifndef TC_STATUS_H_
#define TC_STATUS_H_

#define TC_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  TC_STATUS_OK = 0,
  TC_STATUS_INVALID_ARGUMENT = 1,
  TC_STATUS_NOT_FOUND = 2,     // no such function or parameter
  TC_STATUS_SYSTEM_ERROR = 3,  // the operating system refused
  TC_STATUS_BAD_MODULE = 4,    // damaged, or newer than this runtime
  TC_STATUS_UNAVAILABLE = 5,   // no driver, no device, or no target that fits
  TC_STATUS_OUT_OF_MEMORY = 6,
  TC_STATUS_DEVICE_ERROR = 7,
  TC_STATUS_ASSERT_FAILED = 8,
  TC_STATUS_CHECK_FAILED = 9,
  TC_STATUS_TIMED_OUT = 10,  // the event is still pending
  TC_STATUS_CANCELLED = 11   // by the user's event, or by fork()
} tc_status_code;

// NULL is success. The caller frees any other status.
typedef struct tc_failure* tc_status;

TC_API tc_status_code tc_status_get_code(tc_status status);
// Lives as long as the status. Empty for success.
TC_API const char* tc_status_message(tc_status status);
TC_API void tc_status_free(tc_status status);

#ifdef __cplusplus
}
#endif

#endif  // TC_STATUS_H_
