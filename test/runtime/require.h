#ifndef TC_TEST_RUNTIME_REQUIRE_H_
#define TC_TEST_RUNTIME_REQUIRE_H_

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void require(bool holds, const char* text, const char* file,
                           int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, text);
  exit(EXIT_FAILURE);
}

// Unlike assert, it stays in a release build.
#define REQUIRE(condition) require(condition, #condition, __FILE__, __LINE__)
#define REQUIRE_OK(call)                                               \
  do {                                                                 \
    tc_status failure = (call);                                        \
    require(!failure, tc_status_message(failure), __FILE__, __LINE__); \
  } while (0)
// The call fails with TC_STATUS_INVALID_ARGUMENT, and says these words.
#define REQUIRE_REFUSED(call, words)                                         \
  do {                                                                       \
    tc_status refusal = (call);                                              \
    const char* said = refusal ? tc_status_message(refusal) : "it succeeds"; \
    require(tc_status_get_code(refusal) == TC_STATUS_INVALID_ARGUMENT &&     \
                strstr(said, words),                                         \
            said, __FILE__, __LINE__);                                       \
    tc_status_free(refusal);                                                 \
  } while (0)

#endif  // TC_TEST_RUNTIME_REQUIRE_H_
