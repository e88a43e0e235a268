// Calls on the caller's streams: stream-test M.tcm sim|cuda|rocm
//
// A paused stream stands for one that is in a long kernel. So a call that waits
// where it must not hangs, and one that fails to wait gives wrong data.
#include <dlfcn.h>
#include <sys/param.h>

#include "async_fixture.h"
#include "gpu/gpu_api.h"

#define DRIVER(call) REQUIRE(api.call == TC_GPU_SUCCESS)
#define PER_THREAD_STREAM ((tc_gpu_stream)2)

static fixture f;
static tc_gpu_api api;
static tc_gpu_result (*pause_stream)(tc_gpu_stream);
static tc_gpu_result (*resume_stream)(tc_gpu_stream);
static tc_gpu_stream (*last_captured)(void);  // NULL on the simulator
static bool runs_kernels;

static void load_driver(void) {
  REQUIRE_OK(tc_gpu_api_load(tc_device_kind(f.device), &api));
  Dl_info info;
  REQUIRE(dladdr((void*)api.Init, &info));
  void* library = dlopen(info.dli_fname, RTLD_NOW);
  pause_stream = (__typeof__(pause_stream))dlsym(library, "tcsimStreamPause");
  resume_stream = (__typeof__(pause_stream))dlsym(library, "tcsimStreamResume");
  last_captured =
      (__typeof__(last_captured))dlsym(library, "stand_in_last_captured");
}

static tc_gpu_stream new_stream(void) {
  tc_gpu_stream stream = NULL;
  DRIVER(StreamCreate(&stream, TC_GPU_STREAM_NON_BLOCKING));
  return stream;
}

static tc_context* context_on(tc_gpu_stream stream) {
  tc_context_options options = {
      .size = sizeof options, .stream = stream, .uses_null_stream = !stream};
  tc_context* context = NULL;
  REQUIRE_OK(tc_context_create(f.prepared, &options, &context));
  REQUIRE(tc_context_stream(context) == stream);
  return context;
}

static tc_gpu_address address_of(tc_buffer* buffer) {
  void* data = NULL;
  REQUIRE_OK(tc_buffer_data(buffer, &data));
  return (uintptr_t)data;
}

// The caller's own work.
static void copy_on(tc_gpu_stream stream, tc_buffer* to, tc_buffer* from) {
  DRIVER(MemcpyDtoDAsync(address_of(to), address_of(from), 4 * sizeof(int32_t),
                         stream));
}

static tc_status enqueue(tc_context* context, const char* name, tc_buffer* x,
                         tc_buffer** y, tc_event** out) {
  return tc_context_enqueue(context, function(&f, name), &x, x != NULL, y,
                            y != NULL, out);
}

// `x` gets the values of `source` from the paused stream.
typedef struct {
  tc_gpu_stream stream;
  tc_context* context;
  tc_buffer *source, *x, *y, *z;
} scene;

static void pause_and_feed(const scene* s) {
  REQUIRE(pause_stream(s->stream) == 0);
  copy_on(s->stream, s->x, s->source);
}

static scene new_scene(tc_gpu_stream stream) {
  return (scene){stream, context_on(stream), new_vector(f.device, 4, 5),
                 new_vector(f.device, 4, 1), .z = new_vector(f.device, 4, 0)};
}

static scene new_scene_on_the_contexts_stream(void) {
  scene s = new_scene(NULL);
  tc_context_free(s.context);
  s.context = new_context(&f);
  s.stream = tc_context_stream(s.context);
  return s;
}

static void free_scene(const scene* s) {
  tc_context_free(s->context);
  tc_buffer_free(s->source);
  tc_buffer_free(s->x);
  tc_buffer_free(s->y);
  tc_buffer_free(s->z);
}

// `data` is the stream, and an event to signal.
static void resume_soon(void* data, tc_status status) {
  REQUIRE_OK(status);
  void** pair = (void**)data;
  usleep(MOMENT_NS / 1000);
  tc_buffer_free(new_vector(f.device, 1, 0));  // makes the device current
  REQUIRE(resume_stream(pair[0]) == 0);
  REQUIRE_OK(tc_event_signal(pair[1], NULL));
}

// Runs a call that must wait for the paused stream, which a callback resumes.
static void run_blocked(scene* s, void (*blocked)(scene*)) {
  tc_event* now = new_event();
  void* pair[] = {s->stream, new_event()};
  REQUIRE_OK(tc_event_add_callback(now, resume_soon, (void*)pair));
  signal_and_free(now);
  blocked(s);
  REQUIRE_OK(finish(pair[1]));
}

static void test_an_enqueued_call_lies_between_the_callers(
    tc_gpu_stream stream) {
  scene s = new_scene(stream);
  pause_and_feed(&s);
  tc_event* event = NULL;
  REQUIRE_OK(enqueue(s.context, runs_kernels ? "four_times" : "copy", s.x, &s.y,
                     &event));
  copy_on(stream, s.z, s.y);
  tc_buffer_free(s.x);
  tc_context_free(s.context);
  s.x = NULL;
  s.context = NULL;
  REQUIRE(stays_pending(event));
  REQUIRE(resume_stream(stream) == 0);
  DRIVER(StreamSynchronize(stream));
  REQUIRE(holds(s.z, 4, runs_kernels ? 20 : 5));
  REQUIRE_OK(finish(event));
  free_scene(&s);
}

static void test_an_asynchronous_call_follows(tc_gpu_stream stream) {
  scene s = new_scene(stream);
  pause_and_feed(&s);
  tc_event* event = submit(&f, s.context, "copy", s.x, &s.y, NULL);
  REQUIRE(stays_pending(event));
  REQUIRE(resume_stream(stream) == 0);
  REQUIRE_OK(finish(event));
  REQUIRE(holds(s.y, 4, 5));
  free_scene(&s);
}

static void call_copy(scene* s) {
  REQUIRE_OK(call(&f, s->context, "copy", s->x, &s->y));
  REQUIRE(holds(s->y, 4, 5));
}

static void test_a_synchronous_call_follows(tc_gpu_stream stream) {
  scene s = new_scene(stream);
  pause_and_feed(&s);
  run_blocked(&s, call_copy);
  // These are captured and replayed.
  for (int i = 0; i < 3; i++) {
    REQUIRE_OK(call(&f, s.context, "four_times", s.x, &s.y));
    REQUIRE(!runs_kernels || holds(s.y, 4, 20));
  }
  free_scene(&s);
}

static void test_state_follows_to_another_stream(tc_gpu_stream stream) {
  scene s = new_scene(stream);
  tc_gpu_stream other = new_stream();
  tc_event* events[2];
  pause_and_feed(&s);
  REQUIRE_OK(enqueue(s.context, "keep", s.x, NULL, &events[0]));
  REQUIRE_OK(tc_context_set_stream(s.context, other));
  REQUIRE_OK(enqueue(s.context, "recall", NULL, &s.y, &events[1]));
  REQUIRE(resume_stream(stream) == 0);
  DRIVER(StreamSynchronize(other));
  REQUIRE(holds(s.y, 4, 5));
  DRIVER(StreamDestroy(other));
  tc_context_use_own_stream(s.context);
  REQUIRE_OK(call(&f, s.context, "recall", NULL, &s.z));
  REQUIRE(holds(s.z, 4, 5));
  for (int i = 0; i < 2; i++) REQUIRE_OK(finish(events[i]));
  free_scene(&s);
}

static void grow_result(scene* s) {
  tc_buffer* longer = new_vector(f.device, 100, 2);
  tc_event* event = NULL;
  REQUIRE_OK(enqueue(s->context, "copy", longer, &s->y, &event));
  REQUIRE_OK(finish(event));
  REQUIRE(holds(s->y, 100, 2));
  tc_buffer_free(longer);
}

static void test_memory_in_use_is_not_replaced(tc_gpu_stream stream) {
  scene s = new_scene(stream);
  pause_and_feed(&s);
  REQUIRE_OK(enqueue(s.context, "copy", s.x, &s.y, NULL));
  copy_on(stream, s.z, s.y);
  run_blocked(&s, grow_result);
  REQUIRE(holds(s.z, 4, 5));
  free_scene(&s);
}

static void enqueue_on_host_buffers(scene* s) {
  tc_event* event = NULL;
  REQUIRE_OK(enqueue(s->context, "copy", s->x, &s->y, &event));
  REQUIRE(holds(s->y, 4, 5));
  REQUIRE_OK(finish(event));
}

static void test_a_host_argument_follows(scene s, void (*blocked)(scene*)) {
  tc_gpu_stream stream = s.stream;
  void* pinned = NULL;
  tc_tensor_type type = vector_type(4);
  DRIVER(MemHostAlloc(&pinned, 4 * sizeof(int32_t), 0));
  tc_buffer_free(s.x);
  REQUIRE_OK(tc_buffer_wrap(NULL, &type, pinned, NULL, &s.x));
  s.y = new_vector(NULL, 4, 0);
  REQUIRE(pause_stream(stream) == 0);
  DRIVER(MemcpyDtoHAsync(pinned, address_of(s.source), 4 * sizeof(int32_t),
                         stream));
  run_blocked(&s, blocked);
  free_scene(&s);
  DRIVER(MemFreeHost(pinned));
}

static void write_multiples(tc_buffer* buffer, int32_t step) {
  int32_t* values = multiples(4, step);
  REQUIRE_OK(tc_buffer_write(buffer, values, 4 * sizeof *values));
  free(values);
}

static void test_a_known_address_sees_later_writes(tc_gpu_stream stream) {
  scene s = new_scene(stream);
  tc_gpu_address from = address_of(s.x);
  tc_gpu_address to = address_of(s.z);
  write_multiples(s.x, 7);
  DRIVER(MemcpyDtoDAsync(to, from, 4 * sizeof(int32_t), stream));
  DRIVER(StreamSynchronize(stream));
  REQUIRE(holds(s.z, 4, 7));
  free_scene(&s);
}

// However many contexts there are whose streams are held up.
static void test_an_event_waits_for_its_own_stream(tc_gpu_stream stream) {
  scene s = new_scene(new_stream());
  tc_buffer* x = new_vector(f.device, 4, 1);
  tc_event* events[256];
  long count = MIN(sysconf(_SC_NPROCESSORS_ONLN) + 8, 256);
  tc_context* contexts[256];
  for (long i = 0; i < count; i++) contexts[i] = context_on(stream);
  REQUIRE(pause_stream(stream) == 0);
  for (long i = 0; i < count; i++) {
    tc_buffer* y = NULL;
    REQUIRE_OK(enqueue(contexts[i], "copy", x, &y, &events[i]));
    tc_buffer_free(y);
    tc_context_free(contexts[i]);
  }
  tc_event* event = NULL;
  REQUIRE_OK(enqueue(s.context, "copy", s.x, &s.y, &event));
  REQUIRE_OK(finish(event));
  REQUIRE(resume_stream(stream) == 0);
  for (long i = 0; i < count; i++) REQUIRE_OK(finish(events[i]));
  tc_buffer_free(x);
  free_scene(&s);
  DRIVER(StreamDestroy(s.stream));
}

// The caller's other threads may be putting work on it.
static void test_tc_captures_on_no_stream_that_it_shares(void) {
  scene s = new_scene_on_the_contexts_stream();
  for (int i = 0; i < 2; i++) {
    REQUIRE_OK(call(&f, s.context, "four_times", s.x, &s.y));
  }
  REQUIRE(last_captured() && last_captured() != s.stream);
  free_scene(&s);
}

static bool is_refused(tc_status status, const char* words) {
  return fails_with(status, TC_STATUS_INVALID_ARGUMENT, words);
}

static void test_the_caller_captures(scene s) {
  tc_gpu_stream stream = s.stream;
  REQUIRE_OK(call(&f, s.context, "four_times", s.x, &s.y));
  DRIVER(StreamBeginCapture(stream, TC_GPU_CAPTURE_THREAD_LOCAL));
  REQUIRE(is_refused(call(&f, s.context, "four_times", s.x, &s.y),
                     "is not enqueued"));
  REQUIRE(is_refused(tc_context_call_async(s.context, function(&f, "copy"),
                                           &s.x, 1, &s.y, 1, NULL, 0, NULL),
                     "is not enqueued"));
  REQUIRE(is_refused(enqueue(s.context, "keep", s.x, NULL, NULL),
                     "moves a global"));
  tc_event* event = NULL;
  REQUIRE_OK(enqueue(s.context, "four_times", s.x, &s.y, &event));
  REQUIRE_OK(finish(event));
  address_of(s.y);  // must not spoil the capture
  tc_gpu_graph graph = NULL;
  tc_gpu_executable executable = NULL;
  DRIVER(StreamEndCapture(stream, &graph));
  DRIVER(GraphInstantiateWithFlags(&executable, graph, 0));
  write_multiples(s.x, 7);
  DRIVER(GraphLaunch(executable, stream));
  DRIVER(StreamSynchronize(stream));
  REQUIRE(!runs_kernels || holds(s.y, 4, 28));
  copy_on(stream, s.x, s.source);
  DRIVER(GraphLaunch(executable, stream));
  DRIVER(StreamSynchronize(stream));
  REQUIRE(!runs_kernels || holds(s.y, 4, 20));
  DRIVER(GraphExecDestroy(executable));
  DRIVER(GraphDestroy(graph));

  DRIVER(StreamBeginCapture(stream, TC_GPU_CAPTURE_THREAD_LOCAL));
  REQUIRE(is_refused(enqueue(s.context, "positive", s.x, &s.y, NULL),
                     "waits for the device"));
  DRIVER(StreamEndCapture(stream, &graph));
  DRIVER(GraphDestroy(graph));
  free_scene(&s);
}

static void enqueue_failing_kernels(scene* s) {
  tc_event* event = NULL;
  REQUIRE(fails_with(enqueue(s->context, "four_times", s->x, &s->y, &event),
                     TC_STATUS_ASSERT_FAILED, "assert number 7"));
  REQUIRE(!event && !s->y);
}

// On a stand-in with STAND_IN_ASSERT, and a module that says that they can.
static void test_kernels_that_can_fail(tc_gpu_stream stream) {
  scene s = new_scene(stream);
  pause_and_feed(&s);
  run_blocked(&s, enqueue_failing_kernels);
  unsetenv("STAND_IN_ASSERT");
  tc_event* event = NULL;
  REQUIRE_OK(enqueue(s.context, "four_times", s.x, &s.y, &event));
  REQUIRE_OK(finish(event));

  // A refusal leaves nothing behind for the next call to wait for.
  tc_gpu_graph graph = NULL;
  DRIVER(StreamBeginCapture(stream, TC_GPU_CAPTURE_THREAD_LOCAL));
  REQUIRE(is_refused(enqueue(s.context, "four_times", s.x, &s.y, NULL),
                     "waits for the device"));
  DRIVER(StreamEndCapture(stream, &graph));
  DRIVER(GraphDestroy(graph));
  pause_and_feed(&s);
  REQUIRE_OK(enqueue(s.context, "copy", s.x, &s.y, &event));
  REQUIRE(resume_stream(stream) == 0);
  REQUIRE_OK(finish(event));
  free_scene(&s);
}

// The test's device is not the first, which HIP starts on.
static bool is_elsewhere(void) {
  int ordinal = -1;
  tc_gpu_context context = NULL;
  if (api.GetDevice) return api.GetDevice(&ordinal) == 0 && ordinal == 0;
  return api.CtxGetCurrent(&context) == 0 && !context;
}

static void test_the_current_device(const char* path, const char* device) {
  REQUIRE((api.SetDevice ? api.SetDevice(0) : api.CtxSetCurrent(NULL)) == 0);
  fixture polite = open_fixture(
      path, device, (tc_device_options){.restores_current_device = true});
  tc_context* context = new_context(&polite);
  tc_buffer* x = new_vector(polite.device, 4, 3);
  tc_buffer* y = NULL;
  tc_event* event = NULL;
  REQUIRE_OK(call(&polite, context, "positive", x, &y));
  REQUIRE_OK(tc_context_enqueue(context, function(&polite, "copy"), &x, 1, &y,
                                1, &event));
  REQUIRE_OK(finish(event));
  REQUIRE(holds(y, 4, 3));
  tc_buffer_free(x);
  tc_buffer_free(y);
  tc_context_free(context);
  free_fixture(&polite);
  REQUIRE(is_elsewhere());
  tc_buffer_free(new_vector(f.device, 4, 3));
  REQUIRE(!is_elsewhere());
}

static void test_streams(tc_gpu_stream created) {
  tc_gpu_stream streams[] = {created, NULL, PER_THREAD_STREAM};
  for (size_t i = 0; i < 3; i++) {
    test_an_enqueued_call_lies_between_the_callers(streams[i]);
    test_an_asynchronous_call_follows(streams[i]);
    test_state_follows_to_another_stream(streams[i]);
    if (streams[i] == PER_THREAD_STREAM) break;  // no callback can resume it
    test_a_synchronous_call_follows(streams[i]);
    test_memory_in_use_is_not_replaced(streams[i]);
    test_a_host_argument_follows(new_scene(streams[i]),
                                 enqueue_on_host_buffers);
  }
  test_a_host_argument_follows(new_scene_on_the_contexts_stream(), call_copy);
  test_a_known_address_sees_later_writes(created);
  test_an_event_waits_for_its_own_stream(created);
  if (last_captured) test_tc_captures_on_no_stream_that_it_shares();
  test_the_caller_captures(new_scene(created));
  test_the_caller_captures(new_scene_on_the_contexts_stream());
}

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  alarm(60);
  f = open_fixture(argv[1], argv[2], (tc_device_options){0});
  runs_kernels = tc_device_kind(f.device) == TC_DRIVER_SIM;
  load_driver();
  tc_gpu_stream created = new_stream();
  if (getenv("STAND_IN_ASSERT")) {
    test_kernels_that_can_fail(created);
  } else {
    test_streams(created);
  }
  test_the_current_device(argv[1], argv[2]);
  DRIVER(StreamDestroy(created));
  free_fixture(&f);
  return 0;
}
