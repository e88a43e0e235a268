// Takes two modules whose `main` maps a vector of f32: to x + x, and to x * x.
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "count_allocations.h"
#include "require.h"
#include "tc/observer.h"

typedef struct {
  float (*reference)(float);
  tc_module* module;
  tc_device* device;
  tc_prepared_module* prepared;
  const tc_function* main;
} program;

typedef struct {
  const program* program;
  tc_context* context;
  tc_buffer* argument;
  tc_buffer* result;
  size_t size;
  float* values;
} caller;

static float doubled(float x) { return x + x; }
static float squared(float x) { return x * x; }

static program load(const char* path, float (*reference)(float),
                    tc_device* device) {
  program loaded = {.reference = reference, .device = device};
  REQUIRE_OK(tc_module_open(path, NULL, &loaded.module));
  REQUIRE_OK(tc_module_find_function(loaded.module, "main", &loaded.main));
  REQUIRE_OK(tc_module_prepare(loaded.module, device, NULL, &loaded.prepared));
  return loaded;
}

static void unload(program* loaded) {
  tc_prepared_module_free(loaded->prepared);
  tc_module_free(loaded->module);
}

static caller make_caller(const program* loaded) {
  const tc_tensor_type* type = &loaded->main->arguments[0];
  caller user = {.program = loaded, .size = (size_t)tc_tensor_type_bytes(type)};
  user.values = malloc(user.size);
  REQUIRE(user.values != NULL);
  REQUIRE_OK(tc_context_create(loaded->prepared, NULL, &user.context));
  REQUIRE_OK(tc_buffer_create(loaded->device, type, &user.argument));
  return user;
}

static void free_caller(caller* user) {
  tc_buffer_free(user->argument);
  tc_buffer_free(user->result);
  tc_context_free(user->context);
  free(user->values);
}

static void call_and_check(caller* user, size_t seed) {
  size_t count = user->size / sizeof(float);
  for (size_t i = 0; i < count; i++) user->values[i] = (float)(seed + i);
  REQUIRE_OK(tc_buffer_write(user->argument, user->values, user->size));
  REQUIRE_OK(tc_context_call(user->context, user->program->main,
                             &user->argument, 1, &user->result, 1));
  REQUIRE_OK(tc_buffer_read(user->result, user->values, user->size));
  for (size_t i = 0; i < count; i++) {
    REQUIRE(user->values[i] == user->program->reference((float)(seed + i)));
  }
}

static void* call_repeatedly(void* loaded) {
  static atomic_size_t next_seed;
  caller user = make_caller(loaded);
  for (int i = 0; i < 10; i++) {
    call_and_check(&user, atomic_fetch_add(&next_seed, 1));
  }
  free_caller(&user);
  return NULL;
}

static void test_threads_share_two_modules(program* first, program* second) {
  pthread_t threads[6];
  for (int i = 0; i < 6; i++) {
    REQUIRE(!pthread_create(&threads[i], NULL, call_repeatedly,
                            i % 2 ? first : second));
  }
  for (int i = 0; i < 6; i++) pthread_join(threads[i], NULL);
}

static void test_steady_state_allocates_nothing(const program* loaded) {
  caller user = make_caller(loaded);
  allocation_count = 0;
  call_and_check(&user, 1);
  REQUIRE(allocation_count > 0);
  const tc_buffer* result = user.result;
  allocation_count = 0;
  call_and_check(&user, 2);
  REQUIRE(allocation_count == 0 && user.result == result);
  free_caller(&user);
}

static void test_wrong_calls(const program* loaded, const program* other) {
  caller user = make_caller(loaded);
  tc_context* context = user.context;
  const tc_function* function = loaded->main;
  tc_buffer** x = &user.argument;
  tc_buffer** y = &user.result;
  tc_buffer* small = NULL;
  REQUIRE_OK(tc_buffer_create(loaded->device,
                              &(tc_tensor_type){TC_F16, 2, {4, 7}}, &small));

  REQUIRE_REFUSED(tc_context_call(context, function, x, 0, y, 1),
                  "expected 1 argument, got 0");
  REQUIRE_REFUSED(tc_context_call(context, function, x, 1, y, 0),
                  "expected 1 result, got 0");
  REQUIRE_REFUSED(tc_context_call(context, function, &small, 1, y, 1),
                  "argument 0: expected 262144xf32, got 4x7xf16");
  REQUIRE_REFUSED(tc_context_call(context, function, x, 1, &small, 1),
                  "result 0: expected 262144xf32, got 4x7xf16");
  REQUIRE_REFUSED(tc_context_call(context, function, y, 1, y, 1), "got NULL");
  REQUIRE_REFUSED(tc_context_call(context, function, x, 1, x, 1),
                  "also an argument");
  REQUIRE_REFUSED(tc_context_call(context, other->main, x, 1, y, 1),
                  "not one of the context's module");
  REQUIRE_REFUSED(tc_buffer_write(small, user.values, 57),
                  "expected 56 bytes for 4x7xf16, got 57");
  REQUIRE_REFUSED(
      tc_buffer_create(loaded->device, &(tc_tensor_type){TC_F32, 1, {-1}}, y),
      "none negative");
  REQUIRE(user.result == NULL);
  call_and_check(&user, 3);

  tc_buffer_free(small);
  free_caller(&user);
}

static void test_options_of_a_later_release(void) {
  struct {
    tc_device_options known;
    size_t later;
  } options = {.known = {.size = sizeof options, .thread_count = 3}};
  tc_device* device = NULL;
  REQUIRE_OK(tc_device_open("cpu", &options.known, &device));
  REQUIRE(tc_device_thread_count(device) == 3);
  tc_device_free(device);
  options.later = 1;
  REQUIRE_REFUSED(tc_device_open("cpu", &options.known, &device), "an option");
  options.known.size = 0;
  REQUIRE_REFUSED(tc_device_open("cpu", &options.known, &device), "size");
  REQUIRE(device == NULL);
}

// Their size ends before the allocator, whatever follows in memory.
static void test_options_of_the_first_release(const program* loaded) {
  tc_allocator malformed = {0};
  tc_device_options options = {offsetof(tc_device_options, allocator), 1,
                               .allocator = &malformed};
  tc_device* device = NULL;
  REQUIRE_OK(tc_device_open("cpu", &options, &device));
  tc_device_free(device);
  tc_context* context = NULL;
  REQUIRE_OK(tc_context_create(
      loaded->prepared,
      &(tc_context_options){.size = sizeof(size_t), .allocator = &malformed},
      &context));
  REQUIRE(!tc_context_has_state(context));
  tc_context_free(context);
}

static void require_failure(tc_status status, tc_status_code code) {
  REQUIRE(tc_status_get_code(status) == code);
  tc_status_free(status);
}

static bool count_and_refuse(void* count, const tc_launch* launch) {
  float value = 0;
  REQUIRE(launch->operand_count == 2 && launch->site == 0);
  REQUIRE_REFUSED(tc_launch_read(launch, 2, &value, sizeof value),
                  "no operand");
  REQUIRE_REFUSED(tc_launch_read(launch, 0, &value, sizeof value), "bytes");
  ++*(int*)count;
  return false;
}

static void test_an_observer_ends_a_call(const program* loaded) {
  caller user = make_caller(loaded);
  int count = 0;
  tc_observer observer = {sizeof observer, count_and_refuse, NULL, &count};
  REQUIRE_OK(tc_context_observe(user.context, &observer));
  require_failure(tc_context_call(user.context, loaded->main, &user.argument, 1,
                                  &user.result, 1),
                  TC_STATUS_CHECK_FAILED);
  REQUIRE_OK(tc_context_observe(user.context, NULL));
  call_and_check(&user, 0);
  REQUIRE(count == 1);
  free_caller(&user);
}

// Their size ends before the observer, whatever follows in memory.
static void test_prepare_options_of_an_earlier_release(const program* loaded) {
  const char* missing = "/no/such/file.safetensors";
  tc_observer malformed = {0};
  tc_prepare_options options = {.size = offsetof(tc_prepare_options, observer),
                                .parameters = &missing,
                                .observer = &malformed};
  tc_prepared_module* prepared = NULL;
  REQUIRE_OK(
      tc_module_prepare(loaded->module, loaded->device, &options, &prepared));
  tc_prepared_module_free(prepared);
  options.parameter_count = 1;
  require_failure(
      tc_module_prepare(loaded->module, loaded->device, &options, &prepared),
      TC_STATUS_SYSTEM_ERROR);
}

static void test_running_out_of_descriptors(const program* loaded) {
  enum { LIMIT = 32 };
  struct rlimit original;
  REQUIRE(getrlimit(RLIMIT_NOFILE, &original) == 0);
  struct rlimit few = {LIMIT, original.rlim_max};
  REQUIRE(setrlimit(RLIMIT_NOFILE, &few) == 0);
  tc_prepared_module* made[LIMIT] = {0};
  tc_status status = NULL;
  for (int i = 0; i < LIMIT && !status; i++) {
    status = tc_module_prepare(loaded->module, loaded->device, NULL, &made[i]);
  }
  REQUIRE(setrlimit(RLIMIT_NOFILE, &original) == 0);
  REQUIRE(tc_status_get_code(status) == TC_STATUS_SYSTEM_ERROR);
  tc_status_free(status);
  for (int i = 0; i < LIMIT; i++) tc_prepared_module_free(made[i]);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  tc_device* device = NULL;
  tc_device_options options = {.size = sizeof options, .thread_count = 3};
  REQUIRE_OK(tc_device_open("cpu", &options, &device));

  // The second module gets the descriptor that this one leaves.
  program first = load(argv[1], doubled, device);
  call_repeatedly(&first);
  unload(&first);

  program second = load(argv[2], squared, device);
  first = load(argv[1], doubled, device);
  test_threads_share_two_modules(&first, &second);
  test_steady_state_allocates_nothing(&first);
  test_wrong_calls(&first, &second);
  test_options_of_a_later_release();
  test_options_of_the_first_release(&first);
  test_prepare_options_of_an_earlier_release(&first);
  test_an_observer_ends_a_call(&first);
  test_running_out_of_descriptors(&first);
  unload(&first);
  unload(&second);
  tc_device_free(device);
  return 0;
}
