#include "gpu/gpu_queue.h"

#include <stdlib.h>

#include "gpu/gpu_markers.h"
#include "gpu/gpu_replay.h"
#include "gpu/gpu_transfers.h"

// Past this, a call is a long loop, and the device had better start on it.
enum { MOST_HELD_COMMANDS = 1 << 13 };

typedef struct {
  tc_gpu_address flush_memory;
  size_t flush_bytes;
  tc_gpu_event start, end;  // NULL unless calls are timed
  bool has_ended;
} call_timer;

typedef struct {
  tc_gpu_launcher launcher;
  uint64_t writes_seen;
  bool may_have_failed;  // since the error word was last read
  bool is_captured;      // by the caller
  // Follows the work that was flushed, until the queue is known to be idle.
  tc_gpu_event tail;
  bool has_tail;

  // A call's commands are held until its end, unless it waits for the device.
  tc_gpu_replay** holder;  // the function's own, or NULL if none are held
  tc_gpu_recording held;
  tc_gpu_replay** replays;  // by function
  call_timer timer;
} gpu_queue;

tc_status tc_gpu_create_queue(const tc_kernel_set* kernels, tc_queue** out) {
  const tc_gpu_kernel_set* set = (const tc_gpu_kernel_set*)kernels;
  GPU_ENTER(set->gpu);
  gpu_queue* queue = calloc(1, sizeof *queue);
  if (!queue) return tc_out_of_memory();
  *out = (tc_queue*)queue;
  TC_TRY(tc_gpu_launcher_init(&queue->launcher, set));
  queue->replays = (tc_gpu_replay**)calloc(set->module->function_count + 1,
                                           sizeof(tc_gpu_replay*));
  return queue->replays ? NULL : tc_out_of_memory();
}

static void destroy_timer(const tc_gpu_api* api, call_timer* timer) {
  if (timer->flush_memory) api->MemFree(timer->flush_memory);
  if (timer->start) api->EventDestroy(timer->start);
  if (timer->end) api->EventDestroy(timer->end);
  *timer = (call_timer){0};
}

void tc_gpu_destroy_queue(tc_queue* handle) {
  gpu_queue* queue = (gpu_queue*)handle;
  const tc_gpu* gpu = queue->launcher.gpu;
  size_t function_count = queue->launcher.set->module->function_count;
  GPU_VISIT(gpu);
  tc_gpu_launcher_destroy(&queue->launcher);
  for (size_t i = 0; queue->replays && i < function_count; i++) {
    tc_gpu_replay_free(queue->replays[i], gpu);
  }
  destroy_timer(&gpu->api, &queue->timer);
  if (queue->tail) gpu->api.EventDestroy(queue->tail);
  tc_gpu_recording_free(&queue->held);
  free((void*)queue->replays);
  free(queue);
}

// A capture cannot wait for work outside it.
static tc_status follow_writes(gpu_queue* queue) {
  const tc_gpu_launcher* launcher = &queue->launcher;
  if (queue->is_captured) return NULL;
  return tc_gpu_follow_writes(launcher->gpu, launcher->stream,
                              &queue->writes_seen);
}

// Submits what is held, and holds nothing more in this call. Needs the device
// to be current.
static tc_status stop_holding(gpu_queue* queue, bool is_whole_call) {
  tc_gpu_replay** holder = queue->holder;
  queue->holder = NULL;
  TC_TRY(follow_writes(queue));
  if (!holder) return NULL;
  return is_whole_call
             ? tc_gpu_replay_call(holder, &queue->launcher, &queue->held)
             : tc_gpu_submit_entries(&queue->launcher, &queue->held, 0,
                                     queue->held.count);
}

static tc_status enqueue(gpu_queue* queue, tc_gpu_command command,
                         const uint64_t* leading, const uint64_t* arguments) {
  if (queue->holder && queue->held.count < MOST_HELD_COMMANDS) {
    return tc_gpu_record(&queue->held, command, leading, arguments,
                         tc_gpu_argument_words(&queue->launcher, command));
  }
  GPU_ENTER(queue->launcher.gpu);
  TC_TRY(stop_holding(queue, false));
  return tc_gpu_submit(&queue->launcher, command, leading, arguments);
}

tc_status tc_gpu_launch(tc_queue* handle, size_t kernel, const int64_t* grid,
                        const uint64_t* arguments) {
  gpu_queue* queue = (gpu_queue*)handle;
  const tc_file_kernel* record = queue->launcher.set->kernels[kernel].record;
  if (!(record->flags & TC_KERNEL_NEVER_FAILS)) {
    if (queue->is_captured) return tc_cannot_capture("waits for the device");
    queue->may_have_failed = true;
  }
  return enqueue(queue, (tc_gpu_command){TC_GPU_LAUNCH, (uint32_t)kernel},
                 (const uint64_t*)grid, arguments);
}

tc_status tc_gpu_copy(tc_queue* handle, tc_device_address to,
                      tc_device_address from, size_t size) {
  return enqueue((gpu_queue*)handle, (tc_gpu_command){.kind = TC_GPU_COPY},
                 (const uint64_t[]){to, from, size}, NULL);
}

tc_status tc_gpu_clear(tc_queue* handle, tc_device_address address,
                       size_t size) {
  return enqueue((gpu_queue*)handle, (tc_gpu_command){.kind = TC_GPU_CLEAR},
                 (const uint64_t[]){address, 0, size}, NULL);
}

static tc_status take_error_word(gpu_queue* queue, uint32_t* out) {
  const char* action = "reading the error word";
  const tc_gpu_launcher* launcher = &queue->launcher;
  GPU_TRY(launcher->gpu, action,
          MemcpyDtoHAsync(out, launcher->error_word, sizeof *out,
                          launcher->stream));
  GPU_TRY(
      launcher->gpu, action,
      MemsetD8Async(launcher->error_word, 0, sizeof *out, launcher->stream));
  queue->may_have_failed = false;
  return NULL;
}

tc_status tc_gpu_finish(tc_queue* handle, uint32_t* out_error_word) {
  gpu_queue* queue = (gpu_queue*)handle;
  *out_error_word = 0;
  if (queue->is_captured) return tc_cannot_capture("waits for the device");
  const tc_gpu* gpu = queue->launcher.gpu;
  GPU_VISIT(gpu);
  tc_status status =
      tc_gpu_status(&gpu->api, visit.result, "selecting the device");
  if (!status) status = stop_holding(queue, false);
  queue->holder = NULL;
  if (!status && queue->may_have_failed) {
    status = take_error_word(queue, out_error_word);
  }
  // Earlier work must end even after a failure: its memory may go next.
  status = tc_first_failure(
      status, GPU_CALL(gpu, "running on the device",
                       StreamSynchronize(queue->launcher.stream)));
  if (status) return status;
  queue->has_tail = false;
  tc_gpu_note_arrival(gpu, queue->writes_seen);
  return NULL;
}

void* tc_gpu_own_stream(const tc_queue* handle) {
  return ((const gpu_queue*)handle)->launcher.own_stream;
}

// Equal handles need not be one stream, so it follows the tail in any case.
tc_status tc_gpu_use_stream(tc_queue* handle, void* stream, tc_marker* after,
                            bool* out_is_captured) {
  const char* action = "ordering the streams";
  gpu_queue* queue = (gpu_queue*)handle;
  const tc_gpu* gpu = queue->launcher.gpu;
  queue->launcher.stream = stream;
  *out_is_captured = queue->is_captured = false;
  GPU_ENTER(gpu);
  TC_TRY(tc_gpu_is_capturing(gpu, stream, &queue->is_captured));
  *out_is_captured = queue->is_captured;
  if (queue->is_captured) return NULL;
  if (queue->has_tail) {
    GPU_TRY(gpu, action, StreamWaitEvent(stream, queue->tail, 0));
  }
  if (!after) return NULL;
  return GPU_CALL(gpu, action, StreamWaitEvent(stream, (tc_gpu_event)after, 0));
}

tc_status tc_gpu_flush(tc_queue* handle, tc_marker** out) {
  const char* action = "marking the stream";
  gpu_queue* queue = (gpu_queue*)handle;
  const tc_gpu* gpu = queue->launcher.gpu;
  queue->timer.has_ended = false;
  if (queue->is_captured) return NULL;
  if (queue->may_have_failed) {
    return tc_device_wait((tc_device*)&gpu->base, handle);
  }
  GPU_ENTER(gpu);
  TC_TRY(follow_writes(queue));
  if (!queue->tail) {
    GPU_TRY(gpu, action, EventCreate(&queue->tail, TC_GPU_EVENT_UNTIMED));
  }
  GPU_TRY(gpu, action, EventRecord(queue->tail, queue->launcher.stream));
  queue->has_tail = true;
  return tc_gpu_mark((tc_device*)&gpu->base, queue->launcher.stream, out);
}

// While the device flushes its caches the host runs ahead, so the launches are
// waiting when the clock starts.
static tc_status start_timer(gpu_queue* queue) {
  const char* action = "timing the call";
  const tc_gpu_launcher* launcher = &queue->launcher;
  call_timer* timer = &queue->timer;
  timer->has_ended = false;
  GPU_ENTER(launcher->gpu);
  TC_TRY(follow_writes(queue));
  if (timer->flush_bytes > 0) {
    GPU_TRY(launcher->gpu, action,
            MemsetD8Async(timer->flush_memory, 0, timer->flush_bytes,
                          launcher->stream));
  }
  return GPU_CALL(launcher->gpu, action,
                  EventRecord(timer->start, launcher->stream));
}

tc_status tc_gpu_begin_call(tc_queue* handle, size_t function) {
  gpu_queue* queue = (gpu_queue*)handle;
  if (queue->timer.start) TC_TRY(start_timer(queue));
  tc_gpu_recording_clear(&queue->held);
  queue->holder = &queue->replays[function];
  return NULL;
}

tc_status tc_gpu_end_call(tc_queue* handle) {
  gpu_queue* queue = (gpu_queue*)handle;
  GPU_ENTER(queue->launcher.gpu);
  TC_TRY(stop_holding(queue, true));
  if (!queue->timer.end) return NULL;
  GPU_TRY(queue->launcher.gpu, "timing the call",
          EventRecord(queue->timer.end, queue->launcher.stream));
  queue->timer.has_ended = true;
  return NULL;
}

static tc_status create_timer(const tc_gpu* gpu, call_timer* timer) {
  const char* action = "preparing to time calls";
  if (timer->flush_bytes > 0) {
    GPU_TRY(gpu, action, MemAlloc(&timer->flush_memory, timer->flush_bytes));
  }
  GPU_TRY(gpu, action, EventCreate(&timer->start, 0));
  return GPU_CALL(gpu, action, EventCreate(&timer->end, 0));
}

tc_status tc_gpu_time_calls(tc_queue* handle, size_t flush_bytes) {
  gpu_queue* queue = (gpu_queue*)handle;
  const tc_gpu* gpu = queue->launcher.gpu;
  GPU_ENTER(gpu);
  destroy_timer(&gpu->api, &queue->timer);
  queue->timer.flush_bytes = flush_bytes;
  tc_status status = create_timer(gpu, &queue->timer);
  if (status) destroy_timer(&gpu->api, &queue->timer);
  return status;
}

tc_status tc_gpu_last_call_ms(tc_queue* handle, double* out_ms) {
  const gpu_queue* queue = (const gpu_queue*)handle;
  const call_timer* timer = &queue->timer;
  if (!timer->has_ended) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "the context's last call was not timed");
  }
  float ms = 0;
  GPU_ENTER(queue->launcher.gpu);
  GPU_TRY(queue->launcher.gpu, "timing the call",
          EventElapsedTime(&ms, timer->start, timer->end));
  *out_ms = ms;
  return NULL;
}
