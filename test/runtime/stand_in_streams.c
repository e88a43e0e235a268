// The stand-in's streams. Copies and fills happen only when something waits for
// them, so a missing wait gives wrong data.
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "sim/work.h"
#include "stand_in.h"

enum { CAPTURE_UNSUPPORTED = 900 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local tc_gpu_stream capturing, last_captured;
static _Thread_local int captured_count;

tc_gpu_stream stand_in_last_captured(void) { return last_captured; }

static bool is_capturing(tc_gpu_stream stream) {
  return stream && stream == capturing;
}

static tc_gpu_result result_on(tc_gpu_stream stream) {
  if (!stream && !*setting("STAND_IN_NULL_STREAM")) return INVALID_VALUE;
  return result_on_device();
}

// A capture takes only kernels.
static tc_gpu_result result_outside_capture(tc_gpu_stream stream) {
  return is_capturing(stream) ? CAPTURE_UNSUPPORTED : result_on(stream);
}

static tc_gpu_result put_off(tc_gpu_stream stream, sim_work work) {
  tc_gpu_result result = result_outside_capture(stream);
  pthread_mutex_lock(&lock);
  if (!result && !sim_work_put_off(stream, work)) {
    result = TC_GPU_ERROR_OUT_OF_MEMORY;
  }
  pthread_mutex_unlock(&lock);
  return result;
}

static sim_mark mark(tc_gpu_stream stream) {
  pthread_mutex_lock(&lock);
  sim_mark now = sim_work_mark(stream);
  pthread_mutex_unlock(&lock);
  return now;
}

static sim_mark recorded(tc_gpu_event event) {
  pthread_mutex_lock(&lock);
  sim_mark last = *(sim_mark*)event;
  pthread_mutex_unlock(&lock);
  return last;
}

// A wait that is made to fail has still waited, as one that meets a fault has.
static tc_gpu_result wait_for(sim_mark until) {
  if (capturing) return CAPTURE_UNSUPPORTED;
  pthread_mutex_lock(&lock);
  sim_work_wait(until, &lock);
  pthread_mutex_unlock(&lock);
  return result_on_device();
}

static tc_gpu_result free_unused(void* memory) {
  pthread_mutex_lock(&lock);
  if (sim_work_uses(memory, malloc_usable_size(memory))) {
    fputs("stand-in: a copy still uses the memory that is freed\n", stderr);
    abort();
  }
  pthread_mutex_unlock(&lock);
  return destroy(memory);
}

tc_gpu_result MemFree(tc_gpu_address address) {
  return free_unused((void*)address);
}

tc_gpu_result MemFreeHost(void* data) { return free_unused(data); }

tc_gpu_result LaunchKernel(tc_gpu_function function, unsigned grid_x,
                           unsigned grid_y, unsigned grid_z, unsigned block_x,
                           unsigned block_y, unsigned block_z,
                           unsigned shared_bytes, tc_gpu_stream stream,
                           void** parameters, void** extra) {
  if (extra) return INVALID_VALUE;
  if (is_capturing(stream)) {
    captured_count++;
    return result_on_device();
  }
  fprintf(stderr,
          "stand-in: launch %s grid %u,%u,%u block %u,%u,%u shared %u\n",
          (const char*)function, grid_x, grid_y, grid_z, block_x, block_y,
          block_z, shared_bytes);
  long last = strtol(setting("STAND_IN_ASSERT"), NULL, 10);
  if (!last) return result_on(stream);
  return put_off(
      stream,
      (sim_work){.to = *(void**)parameters[last], .value = 7, .size = 1});
}

tc_gpu_result MemcpyHtoDAsync(tc_gpu_address to, tc_gpu_host_source from,
                              size_t size, tc_gpu_stream stream) {
  return put_off(stream,
                 (sim_work){.to = (void*)to, .from = from, .size = size});
}

tc_gpu_result MemcpyDtoHAsync(void* to, tc_gpu_address from, size_t size,
                              tc_gpu_stream stream) {
  fprintf(stderr, "stand-in: read %zu bytes\n", size);
  return put_off(stream,
                 (sim_work){.to = to, .from = (void*)from, .size = size});
}

tc_gpu_result MemcpyDtoDAsync(tc_gpu_address to, tc_gpu_address from,
                              size_t size, tc_gpu_stream stream) {
  return MemcpyHtoDAsync(to, (void*)from, size, stream);
}

tc_gpu_result MemsetD8Async(tc_gpu_address to, unsigned char value, size_t size,
                            tc_gpu_stream stream) {
  return put_off(stream,
                 (sim_work){.to = (void*)to, .value = value, .size = size});
}

tc_gpu_result StreamCreate(tc_gpu_stream* stream, unsigned flags) {
  return flags == TC_GPU_STREAM_NON_BLOCKING ? create((void*)stream, 1)
                                             : INVALID_VALUE;
}

tc_gpu_result StreamDestroy(tc_gpu_stream stream) { return destroy(stream); }

tc_gpu_result StreamSynchronize(tc_gpu_stream stream) {
  return wait_for(mark(stream));
}

tc_gpu_result tcsimStreamPause(tc_gpu_stream stream) {
  return put_off(stream, (sim_work){.is_pause = true});
}

tc_gpu_result tcsimStreamResume(tc_gpu_stream stream) {
  pthread_mutex_lock(&lock);
  sim_work_resume(stream);
  pthread_mutex_unlock(&lock);
  return 0;
}

// An event is the mark that it last recorded.
tc_gpu_result EventCreate(tc_gpu_event* event, unsigned flags) {
  if (flags & ~(TC_GPU_EVENT_UNTIMED | TC_GPU_EVENT_SLEEPS)) {
    return INVALID_VALUE;
  }
  return create((void*)event, sizeof(sim_mark));
}

tc_gpu_result EventDestroy(tc_gpu_event event) { return destroy(event); }

tc_gpu_result EventRecord(tc_gpu_event event, tc_gpu_stream stream) {
  tc_gpu_result result = event ? result_outside_capture(stream) : INVALID_VALUE;
  pthread_mutex_lock(&lock);
  if (!result) *(sim_mark*)event = sim_work_mark(stream);
  pthread_mutex_unlock(&lock);
  return result;
}

tc_gpu_result EventSynchronize(tc_gpu_event event) {
  return event ? wait_for(recorded(event)) : INVALID_VALUE;
}

tc_gpu_result EventElapsedTime(float* ms, tc_gpu_event start,
                               tc_gpu_event end) {
  *ms = 12.5F;
  return start && end ? result_on_device() : INVALID_VALUE;
}

tc_gpu_result StreamWaitEvent(tc_gpu_stream stream, tc_gpu_event event,
                              unsigned flags) {
  if (!event || flags) return INVALID_VALUE;
  return put_off(stream, (sim_work){.after = recorded(event)});
}

tc_gpu_result StreamBeginCapture(tc_gpu_stream stream,
                                 tc_gpu_capture_mode mode) {
  if (sim_is_implicit_stream(stream) || capturing) return CAPTURE_UNSUPPORTED;
  if (mode != TC_GPU_CAPTURE_THREAD_LOCAL) return INVALID_VALUE;
  tc_gpu_result result = result_on_device();
  if (!result) capturing = last_captured = stream;
  captured_count = 0;
  return result;
}

tc_gpu_result StreamIsCapturing(tc_gpu_stream stream,
                                tc_gpu_capture_status* status) {
  *status = is_capturing(stream);
  return result_on(stream);
}

// A graph is the number of its kernels.
static tc_gpu_result create_graph(void* out, int kernel_count) {
  tc_gpu_result result = create(out, sizeof kernel_count);
  if (!result) **(int**)out = kernel_count;
  return result;
}

tc_gpu_result StreamEndCapture(tc_gpu_stream stream, tc_gpu_graph* graph) {
  if (!is_capturing(stream)) return INVALID_VALUE;
  capturing = NULL;
  return create_graph((void*)graph, captured_count);
}

tc_gpu_result GraphInstantiateWithFlags(tc_gpu_executable* executable,
                                        tc_gpu_graph graph,
                                        unsigned long long flags) {
  fprintf(stderr, "stand-in: capture %d\n", *(int*)graph);
  return flags ? INVALID_VALUE : create_graph((void*)executable, *(int*)graph);
}

tc_gpu_result GraphLaunch(tc_gpu_executable executable, tc_gpu_stream stream) {
  fprintf(stderr, "stand-in: replay %d\n", *(int*)executable);
  return result_outside_capture(stream);
}

tc_gpu_result GraphDestroy(tc_gpu_graph graph) { return destroy(graph); }

tc_gpu_result GraphExecDestroy(tc_gpu_executable executable) {
  return destroy(executable);
}
