#include "tour.h"

#include <setjmp.h>
#include <string.h>

#include "../require.h"
#include "faults.h"
#include "tc/runtime.h"

enum {
  WIDTH = 4,
  // Enough for several tasks, and for a block from a region.
  LONG_LENGTH = 1 << 18,
  MOST_BUFFERS = 32,
  MOST_EVENTS = 16
};

static struct {
  tc_module *from_file, *module;
  tc_device* device;
  tc_prepared_module* prepared;
  tc_context *context, *lender;
  tc_buffer* buffers[MOST_BUFFERS];
  tc_event* events[MOST_EVENTS];
  int buffer_count, event_count;
} made;

static bool gives_up_at_failure, has_failed;
static jmp_buf exit_of_tour;
static float values[LONG_LENGTH];

// Takes the status, and says whether to take the step again.
static bool failed(tc_status status, const char* step) {
  if (!status) return false;
  if (!fault_has_struck() || has_failed) {
    fprintf(stderr, "%s: %s\n", step, tc_status_message(status));
    exit(EXIT_FAILURE);
  }
  REQUIRE(tc_status_get_code(status) != TC_STATUS_OK);
  REQUIRE(*tc_status_message(status) != '\0');
  tc_status_free(status);
  has_failed = true;
  if (gives_up_at_failure) longjmp(exit_of_tour, 1);
  return true;
}

#define STEP(call) \
  do {             \
  } while (failed(call, #call))

static tc_buffer** new_buffer(void) {
  REQUIRE(made.buffer_count < MOST_BUFFERS);
  return &made.buffers[made.buffer_count++];
}

static tc_event** new_event(void) {
  REQUIRE(made.event_count < MOST_EVENTS);
  return &made.events[made.event_count++];
}

static tc_tensor_type vector(int64_t length) {
  return (tc_tensor_type){TC_F32, 1, {length}};
}

static tc_buffer* filled(int64_t length, float value) {
  tc_tensor_type type = vector(length);
  tc_buffer** buffer = new_buffer();
  for (int64_t i = 0; i < length; i++) values[i] = value;
  STEP(tc_buffer_create(made.device, &type, buffer));
  STEP(tc_buffer_write(*buffer, values, (size_t)length * sizeof(float)));
  return *buffer;
}

static void expect_copied(const tc_buffer* buffer, float value) {
  int64_t length = tc_buffer_type(buffer)->dims[0];
  memset(values, 0, (size_t)length * sizeof(float));
  STEP(tc_buffer_read(buffer, values, (size_t)length * sizeof(float)));
  for (int64_t i = 0; i < length; i++) REQUIRE(values[i] == value);
}

static bool is_stand_in(void) {
  tc_driver_kind kind = tc_device_kind(made.device);
  return kind == TC_DRIVER_CUDA || kind == TC_DRIVER_ROCM;
}

// A stand-in runs no kernel.
static void expect_computed(const tc_buffer* buffer, float value) {
  if (!is_stand_in()) expect_copied(buffer, value);
}

static const tc_function* function_named(const char* name) {
  const tc_function* function = NULL;
  STEP(tc_module_find_function(made.module, name, &function));
  return function;
}

static tc_status call(const char* name, tc_buffer* argument,
                      tc_buffer** result) {
  const tc_function* function = function_named(name);
  return tc_context_call(made.context, function, &argument, 1, result,
                         function->result_count);
}

static void load(const tour_plan* plan) {
  STEP(tc_module_open(plan->module, NULL, &made.from_file));
  size_t size = 0;
  const void* bytes = tc_module_bytes(made.from_file, &size);
  STEP(tc_module_from_bytes(bytes, size, NULL, &made.module));
  tc_device_options threads = {.size = sizeof threads, .thread_count = 3};
  STEP(tc_device_open(plan->device, &threads, &made.device));

  static const float ones[WIDTH] = {1, 1, 1, 1};
  tc_parameter bias = {.key = "bias", .type = vector(WIDTH), .data = ones};
  tc_prepare_options weights = {
      .size = sizeof weights,
      .parameters = (const char*[]){plan->parameters, "random"},
      .parameter_count = 2,
      .memory_parameters = &bias,
      .memory_parameter_count = 1};
  STEP(tc_module_prepare(made.module, made.device, &weights, &made.prepared));
  STEP(tc_context_create(made.prepared, NULL, &made.context));
}

// On a GPU: launched one by one, captured, and replayed.
static void repeat_a_call(void) {
  tc_buffer* x = filled(WIDTH, 3);
  tc_buffer** y = new_buffer();
  for (int i = 0; i < 3; i++) STEP(call("layer", x, y));
  expect_computed(*y, 14);
}

static void grow_a_result(void) {
  bool is_cpu = tc_device_kind(made.device) == TC_DRIVER_CPU;
  tc_buffer* shorter = filled(WIDTH, 2);
  tc_buffer* longer = filled(is_cpu ? LONG_LENGTH : 100, 3);
  tc_buffer** y = new_buffer();
  STEP(call("thrice", shorter, y));
  expect_computed(*y, 6);
  STEP(call("thrice", longer, y));
  expect_computed(*y, 9);
}

static void keep_state(void) {
  tc_buffer* x = filled(7, 5);
  tc_buffer** y = new_buffer();
  STEP(call("store", x, NULL));
  STEP(call("load", x, y));
  expect_copied(*y, 5);
}

// Out of alignment, so that even the CPU copies it.
static void use_host_memory(void) {
  static _Alignas(float) char memory[1 + (WIDTH * sizeof(float))];
  tc_tensor_type type = vector(WIDTH);
  tc_buffer** wrapped = new_buffer();
  tc_buffer** lazy = new_buffer();
  tc_buffer* x = filled(WIDTH, 8);
  STEP(tc_buffer_wrap(NULL, &type, memory + 1, NULL, wrapped));
  STEP(tc_buffer_create_lazy(NULL, &type, lazy));
  STEP(tc_buffer_copy(*wrapped, x));
  STEP(call("same", *wrapped, lazy));
  expect_copied(*lazy, 8);
}

static bool read_operand(void* data, const tc_launch* launch) {
  (void)data;
  const tc_tensor_type* type = &launch->operands[0].type;
  tc_status status =
      tc_launch_read(launch, 0, values, (size_t)tc_tensor_type_bytes(type));
  tc_status_free(status);
  return !status;
}

static void observe_and_time(void) {
  tc_observer observer = {.size = sizeof observer, .before = read_operand};
  tc_buffer* x = filled(WIDTH, 1);
  tc_buffer** y = new_buffer();
  STEP(tc_context_observe(made.context, &observer));
  STEP(call("layer", x, y));
  STEP(tc_context_observe(made.context, NULL));
  if (tc_device_kind(made.device) == TC_DRIVER_CPU) return;
  double ms = 0;
  STEP(tc_context_time_calls(made.context, 64));
  STEP(call("layer", x, y));
  STEP(tc_context_last_call_ms(made.context, &ms));
}

static void signal_event(void* event, tc_status status) {
  tc_status_free(status);
  tc_status_free(tc_event_signal(event, NULL));
}

// One step, since a failure may show only at the end.
static tc_status call_asynchronously(tc_buffer* x, float* out) {
  static const float sixes[WIDTH] = {6, 6, 6, 6};
  tc_buffer** y = new_buffer();
  tc_event** written = new_event();
  tc_event** called = new_event();
  tc_event** read = new_event();
  tc_event** told = new_event();
  tc_status status =
      tc_buffer_write_async(x, sixes, sizeof sixes, NULL, 0, written);
  if (!status) {
    status = tc_context_call_async(made.context, function_named("same"), &x, 1,
                                   y, 1, written, 1, called);
  }
  if (!status) {
    status = tc_buffer_read_async(*y, out, sizeof sixes, called, 1, read);
  }
  if (!status) status = tc_event_create(told);
  if (!status) status = tc_event_add_callback(*read, signal_event, *told);
  if (!status) status = tc_event_wait(*told, TC_FOREVER);
  if (!status) return tc_event_wait(*read, TC_FOREVER);
  for (tc_event** event = written; event <= read && *event; event++) {
    tc_status_free(tc_event_wait(*event, TC_FOREVER));
  }
  return status;
}

static void use_events(void) {
  tc_buffer* x = filled(WIDTH, 0);
  float got[WIDTH] = {0};
  STEP(call_asynchronously(x, got));
  REQUIRE(got[0] == 6 && got[WIDTH - 1] == 6);
}

// A failure of the device may show only in the event.
static tc_status enqueue(tc_buffer* x, tc_buffer** y) {
  tc_event** done = new_event();
  tc_status status = tc_context_enqueue(made.context, function_named("layer"),
                                        &x, 1, y, 1, done);
  return status ? status : tc_event_wait(*done, TC_FOREVER);
}

// The first context lends its stream to a second.
static void borrow_a_stream(void) {
  tc_buffer* x = filled(WIDTH, 1);
  tc_buffer** y = new_buffer();
  made.lender = made.context;
  tc_context_options options = {.size = sizeof options,
                                .stream = tc_context_stream(made.lender)};
  STEP(tc_context_create(made.prepared, &options, &made.context));
  STEP(enqueue(x, y));
  tc_context_use_own_stream(made.context);
  STEP(enqueue(x, y));
  expect_computed(*y, 6);
}

// The deleter's place in DLManagedTensorVersioned.
typedef struct exported {
  uint32_t version[2];
  void* manager;
  void (*deleter)(struct DLManagedTensorVersioned* self);
} exported;

static tc_status pass_through_dlpack(tc_buffer* x, tc_buffer** out) {
  struct DLManagedTensorVersioned* tensor = NULL;
  tc_status status = tc_buffer_to_dlpack(x, &tensor);
  if (!status) status = tc_buffer_from_dlpack(made.device, tensor, out);
  if (status && tensor) ((exported*)tensor)->deleter(tensor);
  return status;
}

static void exchange_a_tensor(void) {
  tc_buffer* x = filled(WIDTH, 4);
  tc_buffer** imported = new_buffer();
  STEP(pass_through_dlpack(x, imported));
  expect_copied(*imported, 4);
}

// Making a message takes memory too.
static void make_mistakes(void) {
  tc_buffer* x = filled(WIDTH + 1, 0);
  tc_buffer* y = NULL;
  tc_status status = call("layer", x, &y);
  REQUIRE(status && !y && *tc_status_message(status));
  tc_status_free(status);
  status = call("refuse", x, NULL);
  REQUIRE(status && *tc_status_message(status));
  tc_status_free(status);
}

bool tour(const tour_plan* plan, bool gives_up) {
  gives_up_at_failure = gives_up;
  if (setjmp(exit_of_tour) == 0) {
    load(plan);
    repeat_a_call();
    grow_a_result();
    keep_state();
    use_host_memory();
    exchange_a_tensor();
    use_events();
    borrow_a_stream();
    observe_and_time();
    make_mistakes();
  }
  for (int i = 0; i < made.event_count; i++) tc_event_free(made.events[i]);
  for (int i = 0; i < made.buffer_count; i++) tc_buffer_free(made.buffers[i]);
  tc_context_free(made.context);
  tc_context_free(made.lender);
  tc_prepared_module_free(made.prepared);
  tc_device_free(made.device);
  tc_module_free(made.module);
  tc_module_free(made.from_file);
  return has_failed;
}
