// Calls the functions of Inputs/async.mlir on vectors of consecutive multiples.
#ifndef TC_TEST_RUNTIME_ASYNC_FIXTURE_H_
#define TC_TEST_RUNTIME_ASYNC_FIXTURE_H_

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "require.h"
#include "tc/runtime.h"

enum { WIDE = 262144, MOMENT_NS = 2000000 };

typedef struct {
  tc_module* module;
  tc_device* device;
  tc_prepared_module* prepared;
} fixture;

static inline fixture open_fixture(const char* path, const char* device,
                                   tc_device_options options) {
  fixture made;
  options.size = sizeof options;
  REQUIRE_OK(tc_module_open(path, NULL, &made.module));
  REQUIRE_OK(tc_device_open(device, &options, &made.device));
  REQUIRE_OK(tc_module_prepare(made.module, made.device, NULL, &made.prepared));
  return made;
}

static inline void free_fixture(const fixture* f) {
  tc_module_free(f->module);
  tc_device_free(f->device);
  tc_prepared_module_free(f->prepared);
}

static inline tc_context* new_context(const fixture* f) {
  tc_context* context = NULL;
  REQUIRE_OK(tc_context_create(f->prepared, NULL, &context));
  return context;
}

static inline const tc_function* function(const fixture* f, const char* name) {
  const tc_function* found = NULL;
  REQUIRE_OK(tc_module_find_function(f->module, name, &found));
  return found;
}

static inline tc_tensor_type vector_type(size_t count) {
  return (tc_tensor_type){
      .element_type = TC_I32, .rank = 1, .dims = {(int64_t)count}};
}

// `step`, twice that, and so on. The caller frees them.
static inline int32_t* multiples(size_t count, int32_t step) {
  int32_t* values = malloc((count + 1) * sizeof *values);
  REQUIRE(values);
  for (size_t i = 0; i < count; i++) values[i] = (int32_t)(i + 1) * step;
  return values;
}

static inline tc_buffer* new_vector(tc_device* device, size_t count,
                                    int32_t step) {
  tc_tensor_type type = vector_type(count);
  tc_buffer* buffer = NULL;
  int32_t* values = multiples(count, step);
  REQUIRE_OK(tc_buffer_create(device, &type, &buffer));
  REQUIRE_OK(tc_buffer_write(buffer, values, count * sizeof *values));
  free(values);
  return buffer;
}

static inline bool holds(const tc_buffer* buffer, size_t count, int32_t step) {
  int32_t* want = multiples(count, step);
  int32_t* got = multiples(count, ~step);
  REQUIRE_OK(tc_buffer_read(buffer, got, count * sizeof *got));
  bool is_equal = !memcmp(got, want, count * sizeof *got);
  free(want);
  free(got);
  return is_equal;
}

static inline tc_status call(const fixture* f, tc_context* context,
                             const char* name, tc_buffer* x, tc_buffer** y) {
  return tc_context_call(context, function(f, name), &x, x != NULL, y,
                         y != NULL);
}

// `after` may be NULL.
static inline tc_event* submit(const fixture* f, tc_context* context,
                               const char* name, tc_buffer* x, tc_buffer** y,
                               tc_event* after) {
  tc_event* event = NULL;
  REQUIRE_OK(tc_context_call_async(context, function(f, name), &x, x != NULL, y,
                                   y != NULL, &after, after != NULL, &event));
  return event;
}

static inline tc_event* new_event(void) {
  tc_event* event = NULL;
  REQUIRE_OK(tc_event_create(&event));
  return event;
}

static inline void signal_and_free(tc_event* event) {
  REQUIRE_OK(tc_event_signal(event, NULL));
  tc_event_free(event);
}

static inline tc_status finish(tc_event* event) {
  tc_status status = tc_event_wait(event, TC_FOREVER);
  tc_event_free(event);
  return status;
}

// Takes the status.
static inline bool fails_with(tc_status status, tc_status_code code,
                              const char* words) {
  bool matches = tc_status_get_code(status) == code &&
                 strstr(tc_status_message(status), words);
  if (!matches) fprintf(stderr, "got '%s'\n", tc_status_message(status));
  tc_status_free(status);
  return matches;
}

static inline bool stays_pending(tc_event* event) {
  return fails_with(tc_event_wait(event, MOMENT_NS), TC_STATUS_TIMED_OUT, "") &&
         !tc_event_is_done(event);
}

// An allocator for the CPU. `data` is an atomic_long of the blocks in use.
static inline void* counted_allocate(void* data, const tc_device* device,
                                     size_t bytes, size_t alignment) {
  (void)device;
  void* memory = NULL;
  REQUIRE(posix_memalign(&memory, alignment, bytes) == 0);
  ++*(atomic_long*)data;
  return memory;
}

static inline void counted_release(void* data, const tc_device* device,
                                   void* memory, size_t bytes) {
  (void)device, (void)bytes;
  free(memory);
  --*(atomic_long*)data;
}

// A number from /proc/self/status.
static inline long process_status(const char* key) {
  FILE* file = fopen("/proc/self/status", "r");
  REQUIRE(file);
  char line[256] = "";
  while (fgets(line, sizeof line, file) && strstr(line, key) != line) continue;
  fclose(file);
  return strtol(line + strlen(key), NULL, 10);
}

#endif  // TC_TEST_RUNTIME_ASYNC_FIXTURE_H_
