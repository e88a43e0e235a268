// Times the runtime's own work, for calls.py. Prints rows of a Markdown table.
//
//   call-cost calls MODULE   each function, which takes and gives 4 f32
//   call-cost open MODULE    opening it, and then all up to a first result
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "../runtime/require.h"
#include "tc/runtime.h"

enum { ROUNDS = 101, CALLS_PER_ROUND = 5000, MOST_ARGUMENTS = 16 };

static const tc_tensor_type vector = {TC_F32, 1, {4}};

typedef struct {
  const char* path;
  tc_device* device;
  tc_context* context;
  const tc_function* function;
  tc_buffer* arguments[MOST_ARGUMENTS];
  tc_buffer* result;
} bench;

static double now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return ((double)time.tv_sec * 1e9) + (double)time.tv_nsec;
}

static int by_value(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) -
         (*(const double*)a < *(const double*)b);
}

// `before` may be NULL, and is not timed.
static double median_ns(void (*before)(bench*), void (*work)(bench*), bench* b,
                        int repeats) {
  double times[ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    if (before) before(b);
    double start = now_ns();
    for (int i = 0; i < repeats; i++) work(b);
    times[round] = (now_ns() - start) / repeats;
  }
  qsort(times, ROUNDS, sizeof *times, by_value);
  return times[ROUNDS / 2];
}

static void call(const bench* b, tc_buffer* const* arguments,
                 tc_buffer** result) {
  REQUIRE_OK(tc_context_call(b->context, b->function, arguments,
                             b->function->argument_count, result, 1));
}

static void call_on_kept_buffers(bench* b) {
  call(b, b->arguments, &b->result);
}

static void call_for_a_new_result(bench* b) {
  tc_buffer* result = NULL;
  call(b, b->arguments, &result);
  tc_buffer_free(result);
}

static void wrap_and_call(bench* b) {
  static float values[MOST_ARGUMENTS + 1][4];
  tc_buffer* buffers[MOST_ARGUMENTS + 1];
  size_t count = b->function->argument_count;
  for (size_t i = 0; i <= count; i++) {
    REQUIRE_OK(tc_buffer_wrap(NULL, &vector, values[i], NULL, &buffers[i]));
  }
  call(b, buffers, &buffers[count]);
  for (size_t i = 0; i <= count; i++) tc_buffer_free(buffers[i]);
}

static void submit_and_wait(bench* b) {
  tc_event* event = NULL;
  REQUIRE_OK(tc_context_call_async(b->context, b->function, b->arguments,
                                   b->function->argument_count, &b->result, 1,
                                   NULL, 0, &event));
  REQUIRE_OK(tc_event_wait(event, TC_FOREVER));
  tc_event_free(event);
}

static tc_module* start(bench* b) {
  tc_module* module = NULL;
  tc_prepared_module* prepared = NULL;
  REQUIRE_OK(tc_module_open(b->path, NULL, &module));
  REQUIRE_OK(tc_module_prepare(module, b->device, NULL, &prepared));
  REQUIRE_OK(tc_context_create(prepared, NULL, &b->context));
  tc_prepared_module_free(prepared);
  return module;
}

static void time_calls(bench* b) {
  tc_module* module = start(b);
  for (size_t i = 0; (b->function = tc_module_function(module, i)); i++) {
    REQUIRE(b->function->argument_count <= MOST_ARGUMENTS);
    printf("| `%s` | %.0f ns | %.0f ns | %.0f ns | %.0f ns |\n",
           b->function->name,
           median_ns(NULL, call_on_kept_buffers, b, CALLS_PER_ROUND),
           median_ns(NULL, call_for_a_new_result, b, CALLS_PER_ROUND),
           median_ns(NULL, wrap_and_call, b, CALLS_PER_ROUND),
           median_ns(NULL, submit_and_wait, b, CALLS_PER_ROUND / 50));
  }
  tc_context_free(b->context);
  tc_module_free(module);
}

static void open_module(bench* b) {
  tc_module* module = NULL;
  REQUIRE_OK(tc_module_open(b->path, NULL, &module));
  tc_module_free(module);
}

static void open_and_call(bench* b) {
  tc_module* module = start(b);
  b->function = tc_module_function(module, 0);
  call_for_a_new_result(b);
  tc_context_free(b->context);
  tc_module_free(module);
}

static void evict_file(bench* b) {
  int file = open(b->path, O_RDONLY);
  REQUIRE(file >= 0 && !fdatasync(file));
  REQUIRE(!posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED));
  close(file);
}

static void time_opening(bench* b) {
  printf("| `tc_module_open` | %.2f ms | %.2f ms |\n",
         median_ns(NULL, open_module, b, 1) / 1e6,
         median_ns(evict_file, open_module, b, 1) / 1e6);
  printf("| open, prepare, make a context and call | %.2f ms | %.2f ms |\n",
         median_ns(NULL, open_and_call, b, 1) / 1e6,
         median_ns(evict_file, open_and_call, b, 1) / 1e6);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  bench b = {.path = argv[2]};
  REQUIRE_OK(tc_device_open("cpu", NULL, &b.device));
  for (int i = 0; i < MOST_ARGUMENTS; i++) {
    REQUIRE_OK(tc_buffer_create(b.device, &vector, &b.arguments[i]));
    REQUIRE_OK(tc_buffer_write(b.arguments[i], (float[4]){1, 2, 3, 4}, 16));
  }
  (strcmp(argv[1], "open") ? time_calls : time_opening)(&b);
  for (int i = 0; i < MOST_ARGUMENTS; i++) tc_buffer_free(b.arguments[i]);
  tc_buffer_free(b.result);
  tc_device_free(b.device);
  return 0;
}
