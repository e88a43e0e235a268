// Making and passing on statuses.
#ifndef TC_RUNTIME_CORE_FAILURE_H_
#define TC_RUNTIME_CORE_FAILURE_H_

#include <stddef.h>

#include "tc/status.h"

#define TC_COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define TC_TRY(expression)           \
  do {                               \
    tc_status tried = (expression);  \
    if (tried != NULL) return tried; \
  } while (0)

// For the API's pointers. The second also sets `*out` to NULL.
#define TC_REQUIRE(pointer)                                                 \
  do {                                                                      \
    if (!(pointer)) {                                                       \
      return tc_fail(TC_STATUS_INVALID_ARGUMENT, "'%s' is NULL", #pointer); \
    }                                                                       \
  } while (0)
#define TC_CLEAR_OUT(out) \
  do {                    \
    TC_REQUIRE(out);      \
    *(out) = NULL;        \
  } while (0)

__attribute__((format(printf, 2, 3), returns_nonnull, cold)) tc_status
tc_fail(tc_status_code code, const char* format, ...);

__attribute__((returns_nonnull, cold)) tc_status tc_out_of_memory(void);

// "WHAT: " and errno's text.
__attribute__((returns_nonnull, cold)) tc_status
tc_system_failure(const char* what);

// Takes a failure, and returns it with "CONTEXT: " before its message.
__attribute__((format(printf, 2, 3), returns_nonnull, cold)) tc_status
tc_add_context(tc_status status, const char* format, ...);

// Takes both, either of which may be success, and returns one with the first
// one's code and both messages.
tc_status tc_join_failures(tc_status first, tc_status second);

// Takes both, and returns the first that is a failure.
tc_status tc_first_failure(tc_status first, tc_status second);

// Refuses options that have no size or that set a field past `known_size`.
tc_status tc_check_options(const void* options, size_t known_size);
// Copies options of any release, whose first had `least_size` bytes, and zeroes
// the fields that they lack. A struct's padding may hold anything, so a new
// field must start at or past the size that the struct had.
tc_status tc_read_options(const void* options, size_t least_size, void* out,
                          size_t size);

#endif  // TC_RUNTIME_CORE_FAILURE_H_
