// Eight threads make every kind of call on one module, and memory stays flat:
//   stress-test M.tcm DEVICE CALLS
#include <malloc.h>
#include <pthread.h>

#include "async_fixture.h"

enum {
  THREADS = 8,
  LONGEST = 300,
  WIDE_EVERY = 400,
  ALLOWED_GROWTH = 128 << 10
};

static fixture f;
static tc_context* shared_context;
static tc_buffer* ones;
static tc_buffer* wide;  // NULL on a GPU
static atomic_long shared_calls;
static atomic_long blocks;

typedef struct {
  pthread_t thread;
  unsigned seed;
  long calls, wanted_calls;
  tc_context* context;
  int32_t total;  // the step of its global
  tc_buffer* result;
  // Of the round.
  size_t count;
  int32_t step;
  tc_buffer* x;
  tc_event* done;
} caller;

// Each round returns how many calls it has made.

static int call_in_place(caller* c) {
  REQUIRE_OK(call(&f, c->context, "twice", c->x, &c->result));
  REQUIRE(holds(c->result, c->count, 2 * c->step));
  return 1;
}

static int accumulate(caller* c) {
  tc_buffer* sum = NULL;
  tc_event_free(submit(&f, c->context, "accumulate", ones, &sum, NULL));
  REQUIRE_OK(call(&f, c->context, "accumulate", ones, &sum));
  c->total += 2;
  REQUIRE(holds(sum, 4, c->total));
  tc_buffer_free(sum);
  return 2;
}

static int chain_through_the_shared_context(caller* c) {
  tc_buffer* middle = NULL;
  tc_event* first = submit(&f, shared_context, "twice", c->x, &middle, NULL);
  tc_event* second = submit(&f, c->context, "twice", middle, &c->result, first);
  tc_event_free(first);
  tc_buffer_free(middle);
  REQUIRE_OK(finish(second));
  REQUIRE(holds(c->result, c->count, 4 * c->step));
  return 2;
}

static int contend_for_the_shared_context(caller* c) {
  tc_buffer* sum = NULL;
  REQUIRE_OK(call(&f, shared_context, "accumulate", ones, &sum));
  shared_calls++;
  tc_buffer_free(sum);
  (void)c;
  return 1;
}

static void reenter(void* data, tc_status status) {
  REQUIRE_OK(status);
  caller* c = data;
  REQUIRE(holds(c->result, c->count, 2 * c->step));
  accumulate(c);
  REQUIRE_OK(tc_event_signal(c->done, NULL));
}

static int call_back(caller* c) {
  c->done = new_event();
  tc_event* event = submit(&f, c->context, "twice", c->x, &c->result, NULL);
  REQUIRE_OK(tc_event_add_callback(event, reenter, c));
  tc_event_free(event);
  REQUIRE_OK(finish(c->done));
  return 3;
}

static int wrap_and_fill_lazily(caller* c) {
  tc_tensor_type type = vector_type(c->count);
  int32_t* values = multiples(c->count, -c->step);
  tc_buffer_options options = {sizeof options, free, values, true};
  tc_buffer* wrapped = NULL;
  tc_buffer* lazy = NULL;
  REQUIRE_OK(tc_buffer_wrap(NULL, &type, values, &options, &wrapped));
  REQUIRE_OK(tc_buffer_create_lazy(f.device, &type, &lazy));
  tc_event* event = submit(&f, c->context, "twice", wrapped, &lazy, NULL);
  tc_buffer_free(wrapped);
  REQUIRE_OK(finish(event));
  REQUIRE(holds(lazy, c->count, -2 * c->step));
  tc_buffer_free(lazy);
  return 1;
}

static int enqueue_through_dlpack(caller* c) {
  struct DLManagedTensorVersioned* tensor = NULL;
  tc_buffer* imported = NULL;
  tc_event* event = NULL;
  REQUIRE_OK(tc_buffer_to_dlpack(c->x, &tensor));
  REQUIRE_OK(tc_buffer_from_dlpack(f.device, tensor, &imported));
  REQUIRE_OK(tc_context_enqueue(c->context, function(&f, "twice"), &imported, 1,
                                &c->result, 1, &event));
  tc_buffer_free(imported);
  REQUIRE_OK(finish(event));
  REQUIRE(holds(c->result, c->count, 2 * c->step));
  return 1;
}

static int fail(caller* c) {
  tc_buffer* negative = new_vector(f.device, 4, -c->step);
  tc_buffer* y = NULL;
  REQUIRE(fails_with(call(&f, c->context, "twice_wide", c->x, &y),
                     TC_STATUS_INVALID_ARGUMENT, "argument 0"));
  tc_event* failed = submit(&f, c->context, "positive", negative, &y, NULL);
  REQUIRE(
      fails_with(finish(submit(&f, c->context, "accumulate", ones, &y, failed)),
                 TC_STATUS_ASSERT_FAILED, "not positive"));
  tc_event_free(failed);
  tc_buffer_free(negative);
  tc_buffer_free(y);
  return 3;
}

static int replace_the_context(caller* c) {
  tc_event* event = submit(&f, c->context, "twice", c->x, &c->result, NULL);
  tc_context_free(c->context);
  c->context = new_context(&f);
  c->total = 0;
  REQUIRE_OK(finish(event));
  REQUIRE(holds(c->result, c->count, 2 * c->step));
  return 1;
}

static int use_the_pool(caller* c) {
  tc_buffer* y = NULL;
  REQUIRE_OK(call(&f, c->context, "twice_wide", wide, &y));
  REQUIRE(holds(y, WIDE, 2));
  tc_buffer_free(y);
  return 1;
}

static void* make_calls(void* data) {
  static int (*const rounds[])(caller*) = {call_in_place,
                                           accumulate,
                                           chain_through_the_shared_context,
                                           contend_for_the_shared_context,
                                           call_back,
                                           wrap_and_fill_lazily,
                                           enqueue_through_dlpack,
                                           fail,
                                           replace_the_context};
  caller* c = data;
  while (c->calls < c->wanted_calls) {
    c->count = (size_t)rand_r(&c->seed) % LONGEST;
    c->step = 1 + (rand_r(&c->seed) % 1000);
    c->x = new_vector(f.device, c->count, c->step);
    size_t round = (size_t)rand_r(&c->seed) % (sizeof rounds / sizeof *rounds);
    c->calls += rounds[round](c);
    if (wide && rand_r(&c->seed) % WIDE_EVERY == 0) c->calls += use_the_pool(c);
    tc_buffer_free(c->x);
  }
  return NULL;
}

// Returns the bytes that the heap has in use afterwards.
static size_t run_until(caller* callers, long calls) {
  for (caller* c = callers; c < callers + THREADS; c++) {
    c->wanted_calls = calls / THREADS;
    REQUIRE(pthread_create(&c->thread, NULL, make_calls, c) == 0);
  }
  for (caller* c = callers; c < callers + THREADS; c++) {
    pthread_join(c->thread, NULL);
  }
  struct mallinfo2 heap = mallinfo2();
  printf("%ld calls: %zu KiB of heap, %ld KiB resident, %ld threads\n", calls,
         (heap.uordblks + heap.hblkhd) >> 10, process_status("VmRSS:"),
         process_status("Threads:"));
  return heap.uordblks + heap.hblkhd;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 4);
  alarm(600);
  bool is_cpu = !strcmp(argv[2], "cpu");
  long calls = strtol(argv[3], NULL, 10);
  tc_allocator allocator = {sizeof allocator, counted_allocate, counted_release,
                            &blocks};
  f = open_fixture(
      argv[1], argv[2],
      (tc_device_options){.thread_count = 3,
                          .allocator = is_cpu ? &allocator : NULL});
  shared_context = new_context(&f);
  ones = new_vector(f.device, 4, 1);
  if (is_cpu) wide = new_vector(f.device, WIDE, 1);
  caller callers[THREADS];
  for (unsigned i = 0; i < THREADS; i++) {
    callers[i] = (caller){.seed = i, .context = new_context(&f)};
  }
  size_t warm = run_until(callers, calls / 5);
  REQUIRE(run_until(callers, calls) < warm + ALLOWED_GROWTH);

  tc_buffer* sum = NULL;
  REQUIRE_OK(call(&f, shared_context, "accumulate", ones, &sum));
  REQUIRE(holds(sum, 4, (int32_t)shared_calls + 1));
  for (caller* c = callers; c < callers + THREADS; c++) {
    tc_context_free(c->context);
    tc_buffer_free(c->result);
  }
  tc_buffer_free(sum);
  tc_buffer_free(ones);
  tc_buffer_free(wide);
  tc_context_free(shared_context);
  free_fixture(&f);
  REQUIRE(blocks == 0);
  return 0;
}
