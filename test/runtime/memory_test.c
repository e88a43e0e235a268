// What calls allocate and copy. Takes the module of memory.mlir, whose tensors
// are vectors of f32.
#include <malloc.h>
#include <string.h>

#include "count_allocations.h"
#include "require.h"
#include "tc/runtime.h"

// The CPU device copies with this.
static atomic_int copy_count;
COUNT_CALLS(copy_count, memmove, (void* dest, const void* src, size_t n),
            (dest, src, n))

enum { LENGTH = 1000, LONGEST = 100000 };

typedef struct {
  tc_module* module;
  tc_device* device;
  tc_prepared_module* prepared;
  tc_context* context;
} session;

static float values[LONGEST];

static tc_buffer* filled(const session* s, int64_t length, float value) {
  tc_buffer* buffer = NULL;
  REQUIRE_OK(tc_buffer_create(s->device, &(tc_tensor_type){TC_F32, 1, {length}},
                              &buffer));
  for (int64_t i = 0; i < length; i++) values[i] = value;
  REQUIRE_OK(tc_buffer_write(buffer, values, (size_t)length * sizeof(float)));
  return buffer;
}

static tc_buffer* number(const session* s, int64_t value) {
  tc_buffer* buffer = NULL;
  REQUIRE_OK(tc_buffer_create(
      s->device, &(tc_tensor_type){.element_type = TC_I64}, &buffer));
  REQUIRE_OK(tc_buffer_write(buffer, &value, sizeof value));
  return buffer;
}

static bool holds(const tc_buffer* buffer, int64_t length, float value) {
  REQUIRE_OK(tc_buffer_read(buffer, values, (size_t)length * sizeof(float)));
  for (int64_t i = 0; i < length; i++) {
    if (values[i] != value) return false;
  }
  return tc_buffer_type(buffer)->dims[0] == length;
}

// Counts the allocations and copies of this call alone.
static tc_status call(const session* s, const char* name,
                      tc_buffer* const* arguments, tc_buffer** results) {
  const tc_function* function = NULL;
  REQUIRE_OK(tc_module_find_function(s->module, name, &function));
  allocation_count = copy_count = 0;
  return tc_context_call(s->context, function, arguments,
                         function->argument_count, results,
                         function->result_count);
}

static void free_buffers(tc_buffer** buffers, int count) {
  for (int i = 0; i < count; i++) tc_buffer_free(buffers[i]);
}

static size_t heap_bytes(void) {
  struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

static void test_a_result_takes_on_its_extents(const session* s) {
  const int64_t lengths[] = {LENGTH, 3, 0, LONGEST, LENGTH, LONGEST};
  tc_buffer* result = filled(s, 7, 0);
  const tc_buffer* first = result;
  for (int i = 0; i < 6; i++) {
    tc_buffer* x = filled(s, lengths[i], 3);
    REQUIRE_OK(call(s, "fourth_power", &x, &result));
    REQUIRE(i < 4 || allocation_count == 0);
    REQUIRE(result == first && holds(result, lengths[i], 81));
    tc_buffer_free(x);
  }
  tc_buffer_free(result);
}

static void test_growing_shapes_leave_little_behind(const session* s) {
  size_t before = heap_bytes();
  tc_buffer* result = NULL;
  for (int64_t length = 1; length <= LONGEST; length += 333) {
    tc_buffer* x = filled(s, length, 1);
    REQUIRE_OK(call(s, "fourth_power", &x, &result));
    tc_buffer_free(x);
  }
  REQUIRE(heap_bytes() < before + (4 * sizeof values));
  tc_buffer_free(result);
}

static void test_a_step_writes_into_its_argument(const session* s) {
  const tc_function* step = NULL;
  REQUIRE_OK(tc_module_find_function(s->module, "step", &step));
  REQUIRE(step->result_count == 0 && step->updated_count == 1);
  REQUIRE(step->updated_arguments[0] == 1);
  REQUIRE(step->arguments[1].dims[0] == TC_DYNAMIC);
  tc_buffer* arguments[] = {filled(s, LENGTH, 2), filled(s, LENGTH, 9)};
  REQUIRE_OK(call(s, "step", arguments, NULL));
  REQUIRE(allocation_count == 0 && copy_count == 0);
  REQUIRE(holds(arguments[0], LENGTH, 2) && holds(arguments[1], LENGTH, 7));

  REQUIRE_OK(call(s, "replace", arguments, NULL));
  REQUIRE(allocation_count == 0 && copy_count == 0);
  REQUIRE(holds(arguments[1], LENGTH, 4));

  tc_status status =
      call(s, "step", (tc_buffer*[]){arguments[0], arguments[0]}, NULL);
  REQUIRE(tc_status_get_code(status) == TC_STATUS_INVALID_ARGUMENT);
  REQUIRE(strstr(tc_status_message(status), "argument 1") != NULL);
  tc_status_free(status);
  free_buffers(arguments, 2);
}

static void test_each_context_steps_its_own_global(const session* s) {
  session other = *s;
  REQUIRE_OK(tc_context_create(s->prepared, NULL, &other.context));
  tc_buffer* buffers[] = {filled(s, LENGTH, 2), NULL};
  for (int i = 0; i < 2; i++) {
    REQUIRE_OK(call(s, "step_global", buffers, NULL));
    REQUIRE(allocation_count == 0 && copy_count == 0);
  }
  REQUIRE_OK(call(s, "read_global", NULL, &buffers[1]));
  REQUIRE(copy_count == 1 && holds(buffers[1], LENGTH, 5));
  REQUIRE_OK(call(&other, "read_global", NULL, &buffers[1]));
  REQUIRE(holds(buffers[1], LENGTH, 9));
  free_buffers(buffers, 2);
  tc_context_free(other.context);
}

static void test_loops_run_in_flat_memory(const session* s) {
  enum { TRIPS = 1000000, FEW = 10 };
  tc_buffer* buffers[] = {filled(s, 4, 1), number(s, TRIPS), NULL};
  REQUIRE_OK(call(s, "count", buffers, &buffers[2]));
  REQUIRE(allocation_count < FEW && copy_count <= 1);
  REQUIRE(holds(buffers[2], 4, TRIPS + 1));
  free_buffers(buffers, 3);
}

static void test_a_cache_is_not_copied(const session* s) {
  tc_buffer* buffers[] = {filled(s, LENGTH, 0), filled(s, 2, 6), NULL};
  REQUIRE_OK(call(s, "fill_copy", buffers, &buffers[2]));
  REQUIRE(copy_count == 2);
  REQUIRE(holds(buffers[0], LENGTH, 0) && holds(buffers[2], LENGTH, 6));
  REQUIRE_OK(call(s, "fill_in_place", buffers, NULL));
  REQUIRE(allocation_count == 0 && copy_count == 0);
  REQUIRE(holds(buffers[0], LENGTH, 6));
  free_buffers(buffers, 3);
}

static void test_shapes_seen_before_need_no_memory(const session* s) {
  enum { WIDTH = 64, SHAPES = 3 };
  const int64_t rows[SHAPES] = {8, 1024, 128};
  tc_buffer* buffers[] = {NULL, filled(s, (int64_t)WIDTH * WIDTH, 1.0F / WIDTH),
                          NULL};
  for (int i = 0; i < 3 * SHAPES; i++) {
    int64_t length = rows[i % SHAPES] * WIDTH;
    buffers[0] = filled(s, length, 1);
    REQUIRE_OK(call(s, "layers", buffers, &buffers[2]));
    REQUIRE((allocation_count == 0) == (i >= SHAPES));
    REQUIRE(holds(buffers[2], length, (float)length));
    tc_buffer_free(buffers[0]);
  }
  free_buffers(buffers + 1, 2);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  void (*const tests[])(const session*) = {
      test_a_result_takes_on_its_extents,
      test_growing_shapes_leave_little_behind,
      test_a_step_writes_into_its_argument,
      test_each_context_steps_its_own_global,
      test_loops_run_in_flat_memory,
      test_a_cache_is_not_copied,
      test_shapes_seen_before_need_no_memory};
  session s = {0};
  tc_device_options options = {.size = sizeof options, .thread_count = 2};
  REQUIRE_OK(tc_module_open(argv[1], NULL, &s.module));
  REQUIRE_OK(tc_device_open("cpu", &options, &s.device));
  REQUIRE_OK(tc_module_prepare(s.module, s.device, NULL, &s.prepared));
  for (size_t i = 0; i < sizeof tests / sizeof tests[0]; i++) {
    REQUIRE_OK(tc_context_create(s.prepared, NULL, &s.context));
    tests[i](&s);
    tc_context_free(s.context);
  }
  tc_prepared_module_free(s.prepared);
  tc_device_free(s.device);
  tc_module_free(s.module);
  return 0;
}
