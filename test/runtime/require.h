#ifndef TC_TEST_RUNTIME_REQUIRE_H_
#define TC_TEST_RUNTIME_REQUIRE_H_

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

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

#endif  // TC_TEST_RUNTIME_REQUIRE_H_
