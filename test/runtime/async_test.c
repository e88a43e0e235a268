// Events, callbacks, and asynchronous calls and copies: async-test M.tcm DEVICE
#include <glob.h>
#include <pthread.h>
#include <signal.h>

#include "async_fixture.h"

static const char* module_path;
static const char* device_name;
static fixture f;

// What a callback works with. It signals `done` last.
typedef struct {
  tc_context* context;
  tc_buffer* x;
  tc_buffer* y;
  tc_event* event;
  tc_event* done;
  int count;
  uintptr_t stack_offset;
} job;

static job new_job(void) {
  return (job){.context = new_context(&f),
               .x = new_vector(f.device, 4, 1),
               .done = new_event()};
}

static void free_job(const job* j) {
  tc_context_free(j->context);
  tc_buffer_free(j->x);
  tc_buffer_free(j->y);
  tc_event_free(j->event);
  tc_event_free(j->done);
}

static long count_workers(void) {
  glob_t found;
  REQUIRE(glob("/proc/self/task/*/comm", 0, NULL, &found) == 0);
  long count = 0;
  for (size_t i = 0; i < found.gl_pathc; i++) {
    char name[32] = "";
    FILE* file = fopen(found.gl_pathv[i], "r");
    if (!file) continue;
    count += fgets(name, sizeof name, file) && !strcmp(name, "tc-async\n");
    fclose(file);
  }
  globfree(&found);
  return count;
}

static void test_synchronous_calls_start_no_thread(void) {
  long threads = process_status("Threads:");
  job j = new_job();
  REQUIRE_OK(call(&f, j.context, "twice", j.x, &j.y));
  free_job(&j);
  REQUIRE(process_status("Threads:") <= threads);
}

// No thread can start with the stack that this asks for.
static void allow_threads(bool is_allowed) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, is_allowed ? 8 << 20 : SIZE_MAX / 4);
  REQUIRE(pthread_setattr_default_np(&attributes) == 0);
  pthread_attr_destroy(&attributes);
}

static void hold_thread(void* barrier, tc_status status) {
  REQUIRE_OK(status);
  pthread_barrier_wait(barrier);
  pthread_barrier_wait(barrier);
}

// Comes before any worker has started.
static void test_a_thread_cannot_start(void) {
  static pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, NULL, 2);
  job j = new_job();
  REQUIRE_OK(tc_event_signal(j.done, NULL));
  allow_threads(false);
  REQUIRE(fails_with(tc_event_add_callback(j.done, hold_thread, &barrier),
                     TC_STATUS_SYSTEM_ERROR, "cannot start a thread"));
  allow_threads(true);
  REQUIRE_OK(tc_event_add_callback(j.done, hold_thread, &barrier));
  pthread_barrier_wait(&barrier);
  allow_threads(false);
  j.event = submit(&f, j.context, "twice", j.x, &j.y, NULL);
  REQUIRE(stays_pending(j.event));
  allow_threads(true);
  while (!tc_event_is_done(j.event)) {
    tc_status_free(tc_event_wait(j.event, MOMENT_NS));
  }
  REQUIRE(holds(j.y, 4, 2));
  pthread_barrier_wait(&barrier);
  free_job(&j);
}

static void test_idle_threads_leave(void) {
  job j = new_job();
  j.event = submit(&f, j.context, "twice", j.x, &j.y, j.done);
  while (count_workers() != 1) usleep(20000);
  REQUIRE_OK(tc_event_signal(j.done, NULL));
  REQUIRE_OK(tc_event_wait(j.event, TC_FOREVER));
  free_job(&j);
  while (count_workers() > 0) usleep(20000);
}

static void test_calls_keep_their_order(void) {
  enum { COUNT = 20 };
  job j = new_job();
  tc_buffer* sums[COUNT] = {0};
  tc_event* events[COUNT];
  tc_event* gate = new_event();
  for (int i = 0; i < COUNT; i++) {
    events[i] =
        submit(&f, j.context, "accumulate", j.x, &sums[i], i ? NULL : gate);
  }
  REQUIRE(stays_pending(events[COUNT - 1]));
  signal_and_free(gate);
  REQUIRE_OK(call(&f, j.context, "accumulate", j.x, &j.y));
  REQUIRE(holds(j.y, 4, COUNT + 1));
  for (int i = 0; i < COUNT; i++) {
    REQUIRE(tc_event_is_done(events[i]) && holds(sums[i], 4, i + 1));
    tc_event_free(events[i]);
    tc_buffer_free(sums[i]);
  }
  free_job(&j);
}

// Everything is submitted before anything runs, or any shape is known.
static void test_a_pipeline_across_devices(void) {
  fixture cpu = open_fixture(module_path, "cpu", (tc_device_options){0});
  tc_context* first = new_context(&f);
  tc_context* second = new_context(&f);
  tc_context* third = new_context(&cpu);
  int32_t* values = multiples(7, 3);
  tc_buffer* b[5] = {new_vector(f.device, 7, 0), [3] = new_vector(NULL, 7, 0)};
  tc_event* e[7] = {new_event()};
  size_t size = 7 * sizeof *values;
  REQUIRE_OK(tc_buffer_write_async(b[0], values, size, &e[0], 1, &e[1]));
  e[2] = submit(&f, first, "twice", b[0], &b[1], e[1]);
  e[3] = submit(&f, second, "twice", b[1], &b[2], e[2]);
  REQUIRE_OK(tc_buffer_copy_async(b[3], b[2], e, 4, &e[4]));
  e[5] = submit(&cpu, third, "twice", b[3], &b[4], e[4]);
  REQUIRE_OK(tc_buffer_read_async(b[4], values, size, &e[5], 1, &e[6]));
  REQUIRE(stays_pending(e[6]));
  for (int i = 0; i < 5; i++) tc_buffer_free(b[i]);
  for (int i = 1; i < 6; i++) tc_event_free(e[i]);
  tc_context_free(first);
  tc_context_free(second);
  tc_context_free(third);
  free_fixture(&cpu);
  signal_and_free(e[0]);
  REQUIRE_OK(finish(e[6]));
  for (int i = 0; i < 7; i++) REQUIRE(values[i] == 24 * (i + 1));
  free(values);
}

static void test_failures_reach_dependents_alone(void) {
  job j = new_job();
  tc_buffer* negative = new_vector(f.device, 4, -1);
  tc_event* failed = submit(&f, j.context, "positive", negative, &j.y, NULL);
  tc_event* next = submit(&f, j.context, "accumulate", j.x, &j.y, failed);
  tc_event* last = submit(&f, j.context, "accumulate", j.x, &j.y, next);
  REQUIRE_OK(finish(submit(&f, j.context, "accumulate", j.x, &j.y, NULL)));
  REQUIRE(holds(j.y, 4, 1));
  tc_status cause = finish(failed);
  char expected[512];
  snprintf(expected, sizeof expected, "a dependency failed: %s",
           tc_status_message(cause));
  REQUIRE(fails_with(cause, TC_STATUS_ASSERT_FAILED, "not positive"));
  tc_status status = finish(last);
  REQUIRE(!strcmp(tc_status_message(status), expected));
  tc_status_free(status);
  REQUIRE(fails_with(finish(submit(&f, j.context, "twice", j.x, &j.y, next)),
                     TC_STATUS_ASSERT_FAILED, expected));
  tc_event_free(next);
  tc_buffer_free(negative);
  free_job(&j);
}

static void test_the_users_events(void) {
  job j = new_job();
  tc_event* gate = new_event();
  j.event = submit(&f, j.context, "twice", j.x, &j.y, gate);
  REQUIRE(fails_with(tc_event_signal(j.event, NULL), TC_STATUS_INVALID_ARGUMENT,
                     "tc_event_create"));
  REQUIRE(fails_with(tc_event_wait(gate, 0), TC_STATUS_TIMED_OUT, "pending"));
  REQUIRE_OK(tc_event_signal(gate, "100%s gone"));
  REQUIRE(fails_with(tc_event_signal(gate, NULL), TC_STATUS_INVALID_ARGUMENT,
                     "done already"));
  REQUIRE(fails_with(tc_event_wait(j.event, INT64_MAX), TC_STATUS_CANCELLED,
                     "failed: 100%s gone"));
  tc_event_free(gate);
  gate = new_event();
  tc_event* orphan = submit(&f, j.context, "twice", j.x, &j.y, gate);
  tc_event_free(gate);
  REQUIRE(fails_with(finish(orphan), TC_STATUS_CANCELLED, "unsignaled"));
  free_job(&j);
}

static void test_refusals(void) {
  job j = new_job();
  const tc_function* twice = function(&f, "twice");
  tc_event* none = NULL;
  REQUIRE(fails_with(tc_context_call_async(j.context, twice, &j.x, 0, &j.y, 1,
                                           NULL, 0, &j.event),
                     TC_STATUS_INVALID_ARGUMENT, "expected 1 argument"));
  REQUIRE(fails_with(tc_context_call_async(j.context, twice, &j.x, 1, &j.y, 1,
                                           &none, 1, &j.event),
                     TC_STATUS_INVALID_ARGUMENT, "dependency 0 is NULL"));
  REQUIRE(!j.event && !j.y);
  REQUIRE(
      fails_with(finish(submit(&f, j.context, "twice_wide", j.x, &j.y, NULL)),
                 TC_STATUS_INVALID_ARGUMENT, "got 4xi32"));
  free_job(&j);
}

static void reenter(void* data, tc_status status) {
  REQUIRE_OK(status);
  job* j = data;
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, NULL, &blocked);
  REQUIRE(sigismember(&blocked, SIGINT));
  REQUIRE_OK(tc_event_wait(j->event, TC_FOREVER));  // a later call's
  REQUIRE_OK(call(&f, j->context, "accumulate", j->x, &j->y));
  REQUIRE_OK(finish(submit(&f, j->context, "accumulate", j->x, &j->y, NULL)));
  REQUIRE(holds(j->y, 4, 4));
  REQUIRE_OK(tc_event_signal(j->done, NULL));
}

// More of them block at once than a lane is wide.
static void test_callbacks_call_back(void) {
  enum { COUNT = 40 };
  job jobs[COUNT];
  tc_event* gate = new_event();
  for (job* j = jobs; j < jobs + COUNT; j++) {
    *j = new_job();
    tc_event* first = submit(&f, j->context, "accumulate", j->x, &j->y, NULL);
    j->event = submit(&f, j->context, "accumulate", j->x, &j->y, gate);
    REQUIRE_OK(tc_event_add_callback(first, reenter, j));
    REQUIRE_OK(finish(first));
  }
  signal_and_free(gate);
  for (job* j = jobs; j < jobs + COUNT; j++) {
    REQUIRE_OK(tc_event_wait(j->done, TC_FOREVER));
    free_job(j);
  }
}

// Each link's event is done before its callback is added.
static void extend_chain(void* data, tc_status status) {
  REQUIRE_OK(status);
  job* j = data;
  uintptr_t offset = pthread_self() - (uintptr_t)__builtin_frame_address(0);
  REQUIRE(j->count == 0 || offset == j->stack_offset);
  j->stack_offset = offset;
  if (++j->count == 2000) {
    REQUIRE_OK(tc_event_signal(j->done, NULL));
    return;
  }
  tc_event* event = new_event();
  REQUIRE_OK(tc_event_signal(event, NULL));
  REQUIRE_OK(tc_event_add_callback(event, extend_chain, j));
  tc_event_free(event);
}

static void test_a_chain_does_not_grow_the_stack(void) {
  job j = {.event = new_event(), .done = new_event()};
  REQUIRE_OK(tc_event_add_callback(j.event, extend_chain, &j));
  signal_and_free(j.event);
  REQUIRE_OK(finish(j.done));
}

typedef struct {
  fixture owned;
  job job;
} everything;

static void free_everything(void* data, tc_status status) {
  REQUIRE_OK(status);
  everything* all = data;
  tc_event* done = all->job.done;
  all->job.done = NULL;
  free_fixture(&all->owned);
  free_job(&all->job);
  REQUIRE_OK(tc_event_signal(done, NULL));
}

static void test_a_callback_frees_everything(bool has_later_call) {
  static atomic_long blocks;
  tc_allocator allocator = {sizeof allocator, counted_allocate, counted_release,
                            &blocks};
  bool is_cpu = !strcmp(device_name, "cpu");
  fixture own = open_fixture(
      module_path, device_name,
      (tc_device_options){.allocator = is_cpu ? &allocator : NULL});
  tc_event* done = new_event();
  everything all = {
      own, {new_context(&own), new_vector(own.device, 4, 1), .done = done}};
  job* j = &all.job;
  tc_buffer* sum = new_vector(NULL, 4, 0);
  j->event = submit(&own, j->context, "accumulate", j->x, &j->y, NULL);
  tc_event* later =
      has_later_call ? submit(&own, j->context, "accumulate", j->x, &sum, done)
                     : NULL;
  REQUIRE_OK(tc_event_add_callback(j->event, free_everything, &all));
  REQUIRE_OK(finish(done));
  if (later) REQUIRE_OK(finish(later));
  REQUIRE(holds(sum, 4, later ? 2 : 0) && blocks == 0);
  tc_buffer_free(sum);
}

static bool call_own_context(void* data, const tc_launch* launch) {
  (void)launch;
  job* j = data;
  j->count += fails_with(call(&f, j->context, "keep", j->x, NULL),
                         TC_STATUS_INVALID_ARGUMENT, "within its own call");
  return true;
}

static void test_a_call_within_a_call_is_refused(void) {
  job j = new_job();
  tc_observer observer = {sizeof observer, call_own_context, .data = &j};
  REQUIRE_OK(tc_context_observe(j.context, &observer));
  REQUIRE_OK(call(&f, j.context, "twice", j.x, &j.y));
  REQUIRE_OK(finish(submit(&f, j.context, "twice", j.x, &j.y, NULL)));
  REQUIRE(j.count == 2);
  free_job(&j);
}

static bool count_launch(void* data, const tc_launch* launch) {
  (void)launch;
  ((job*)data)->count++;
  return true;
}

// Each call's misaligned argument needs more of the context's memory.
static void test_a_busy_context_is_inspected(void) {
  enum { COUNT = 30 };
  job j = new_job();
  tc_observer observer = {sizeof observer, count_launch, .data = &j};
  size_t at_first = tc_context_memory_bytes(j.context, TC_MEMORY_WORKING);
  for (size_t i = 1; i <= COUNT; i++) {
    static int32_t zeros[COUNT + 1];
    tc_tensor_type type = vector_type(i);
    tc_buffer* x = NULL;
    REQUIRE_OK(tc_buffer_wrap(NULL, &type, (char*)zeros + 1, NULL, &x));
    tc_event_free(submit(&f, j.context, "twice", x, &j.y, j.done));
    tc_buffer_free(x);
  }
  REQUIRE(tc_context_memory_bytes(j.context, TC_MEMORY_WORKING) == at_first);
  REQUIRE_OK(tc_event_signal(j.done, NULL));
  while (tc_context_memory_bytes(j.context, TC_MEMORY_WORKING) == at_first) {
    sched_yield();
  }
  REQUIRE_OK(tc_context_observe(j.context, &observer));
  REQUIRE_OK(call(&f, j.context, "twice", j.x, &j.y));
  REQUIRE(j.count == 1);
  free_job(&j);
}

static void test_many_contexts_share_few_threads(void) {
  enum { COUNT = 1000 };
  static tc_event* events[COUNT];
  tc_event* gate = new_event();
  tc_buffer* x = new_vector(f.device, 4, 1);
  long threads = process_status("Threads:");
  for (int i = 0; i < COUNT; i++) {
    tc_context* context = new_context(&f);
    events[i] = submit(&f, context, "keep", x, NULL, gate);
    tc_context_free(context);
  }
  REQUIRE(process_status("Threads:") <= threads + 1);
  signal_and_free(gate);
  for (int i = 0; i < COUNT; i++) REQUIRE_OK(finish(events[i]));
  REQUIRE(process_status("Threads:") <=
          threads + 16 + sysconf(_SC_NPROCESSORS_ONLN));
  tc_buffer_free(x);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  alarm(120);  // A deadlock shows as a hang.
  module_path = argv[1];
  device_name = argv[2];
  f = open_fixture(module_path, device_name, (tc_device_options){0});
  test_synchronous_calls_start_no_thread();
  test_a_thread_cannot_start();
  if (!strcmp(device_name, "cpu")) test_many_contexts_share_few_threads();
  test_calls_keep_their_order();
  test_a_pipeline_across_devices();
  test_failures_reach_dependents_alone();
  test_the_users_events();
  test_refusals();
  test_callbacks_call_back();
  test_a_chain_does_not_grow_the_stack();
  test_a_callback_frees_everything(false);
  test_a_callback_frees_everything(true);
  test_a_call_within_a_call_is_refused();
  test_a_busy_context_is_inspected();
  if (!strcmp(device_name, "cpu")) test_idle_threads_leave();
  free_fixture(&f);
  return 0;
}
