#include "streams.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "driver.h"
#include "graphs.h"
#include "memory.h"

enum { EVENT_UNTIMED = 2 };

struct sim_event {
  sim_mark mark;
  bool is_timed, is_recorded;
  struct timespec time;
};

typedef struct pinned_block {
  struct pinned_block* next;
  size_t size;
  _Alignas(16) char bytes[];
} pinned_block;

static pinned_block* pinned_blocks;

static sim_status out_of_memory(void) {
  return sim_fail(SIM_OUT_OF_MEMORY, "out of memory");
}

static sim_status put_off(sim_stream* stream, sim_work work) {
  if (sim_work_put_off(stream, work)) return SIM_SUCCESS;
  free(work.data);
  return out_of_memory();
}

static int run_launch(void* launch) { return sim_launch_run(launch); }

sim_status sim_stream_launch(sim_stream* stream, const sim_launch* launch) {
  int error = 0;
  if (sim_work_run(sim_work_mark(stream), &error)) {
    return error ? (sim_status)error : sim_launch_run(launch);
  }
  sim_launch* copy = NULL;
  sim_status status =
      error ? (sim_status)error : sim_launch_copy(launch, &copy);
  if (status != SIM_SUCCESS) return status;
  return put_off(stream, (sim_work){.run = run_launch, .data = copy});
}

// For what cannot be captured, which `what` names. Takes the lock, even on
// failure.
static sim_status enter_stream(sim_stream* stream, const char* what) {
  sim_status status = sim_enter();
  if (status != SIM_SUCCESS || !sim_is_capturing(stream)) return status;
  return sim_capture_refuse(stream, what);
}

sim_status tcsimStreamCreate(sim_stream** stream, unsigned flags) {
  (void)flags;
  sim_status status = sim_leave(sim_enter());
  if (status != SIM_SUCCESS) return status;
  *stream = calloc(1, sizeof **stream);
  return *stream ? SIM_SUCCESS : out_of_memory();
}

sim_status tcsimStreamDestroy(sim_stream* stream) {
  if (sim_is_implicit_stream(stream)) {
    return sim_fail(SIM_INVALID_HANDLE, "the stream was not created");
  }
  sim_status status = enter_stream(stream, "destroying the stream");
  if (status == SIM_SUCCESS) status = sim_wait_for(sim_work_mark(stream));
  if (status == SIM_SUCCESS) free(stream);
  return sim_leave(status);
}

sim_status tcsimStreamSynchronize(sim_stream* stream) {
  sim_status status = enter_stream(stream, "waiting for the stream");
  if (status == SIM_SUCCESS) status = sim_check_not_capturing("a wait");
  if (status == SIM_SUCCESS) status = sim_wait_for(sim_work_mark(stream));
  return sim_leave(status);
}

sim_status tcsimStreamPause(sim_stream* stream) {
  sim_status status = enter_stream(stream, "a pause");
  if (status != SIM_SUCCESS) return sim_leave(status);
  return sim_leave(put_off(stream, (sim_work){.is_pause = true}));
}

sim_status tcsimStreamResume(sim_stream* stream) {
  sim_status status = sim_enter();
  if (status == SIM_SUCCESS) sim_work_resume(stream);
  return sim_leave(status);
}

static bool holds(const pinned_block* block, const void* data) {
  return (uintptr_t)data - (uintptr_t)block->bytes < block->size;
}

static bool is_pinned(const void* data) {
  const pinned_block* block = pinned_blocks;
  while (block && !holds(block, data)) block = block->next;
  return block != NULL;
}

sim_status tcsimMemHostAlloc(void** data, size_t size, unsigned flags) {
  (void)flags;
  sim_status status = sim_enter();
  if (status == SIM_SUCCESS) status = sim_check_not_capturing("pinning memory");
  if (status != SIM_SUCCESS) return sim_leave(status);
  pinned_block* block = malloc(sizeof *block + size);
  if (!block) return sim_leave(out_of_memory());
  *block = (pinned_block){pinned_blocks, size};
  pinned_blocks = block;
  *data = block->bytes;
  return sim_leave(SIM_SUCCESS);
}

static sim_status free_pinned(const void* data) {
  pinned_block** link = &pinned_blocks;
  while (*link && (*link)->bytes != data) link = &(*link)->next;
  pinned_block* block = *link;
  if (!block) return sim_fail(SIM_INVALID_VALUE, "the memory is not pinned");
  if (sim_work_uses(block->bytes, block->size)) {
    return sim_fail(SIM_INVALID_VALUE, "a copy still uses the pinned memory");
  }
  *link = block->next;
  free(block);
  return SIM_SUCCESS;
}

sim_status tcsimMemFreeHost(void* data) {
  sim_status status = sim_enter();
  return sim_leave(status == SIM_SUCCESS ? free_pinned(data) : status);
}

sim_status sim_check_no_copy_uses(uint64_t address) {
  const sim_allocation* allocation = sim_memory_find(address);
  if (allocation && sim_work_uses(allocation->data, allocation->size)) {
    return sim_fail(SIM_INVALID_VALUE, "a copy still uses the memory");
  }
  return SIM_SUCCESS;
}

// One of `to` and `from` is NULL, and stands for the device's side. As in CUDA,
// the host waits for a copy from or to memory that is not pinned.
static sim_status transfer(sim_stream* stream, uint64_t address, void* to,
                           const void* from, size_t size) {
  void* mapped = NULL;
  sim_status status = enter_stream(stream, "a copy");
  if (status == SIM_SUCCESS && size > 0) {
    status = sim_memory_map(address, size, &mapped);
  }
  if (!mapped) return sim_leave(status);
  status = put_off(stream, (sim_work){.to = to ? to : mapped,
                                      .from = from ? from : mapped,
                                      .size = size});
  if (status == SIM_SUCCESS && !is_pinned(to ? to : from)) {
    status = sim_wait_for(sim_work_mark(stream));
  }
  return sim_leave(status);
}

sim_status tcsimMemcpyHtoDAsync(uint64_t to, const void* from, size_t size,
                                sim_stream* stream) {
  return transfer(stream, to, NULL, from, size);
}

sim_status tcsimMemcpyDtoHAsync(void* to, uint64_t from, size_t size,
                                sim_stream* stream) {
  return transfer(stream, from, to, NULL, size);
}

sim_status tcsimMemcpyDtoDAsync(uint64_t to, uint64_t from, size_t size,
                                sim_stream* stream) {
  void* source = NULL;
  sim_work copy = {.size = size};
  sim_status status = enter_stream(stream, "a copy");
  if (status == SIM_SUCCESS && size > 0) {
    status = sim_memory_map(from, size, &source);
  }
  copy.from = source;
  if (source) status = sim_memory_map(to, size, &copy.to);
  return sim_leave(copy.to ? put_off(stream, copy) : status);
}

sim_status tcsimMemsetD8Async(uint64_t to, unsigned char value, size_t size,
                              sim_stream* stream) {
  sim_work fill = {.value = value, .size = size};
  sim_status status = enter_stream(stream, "filling memory");
  if (status == SIM_SUCCESS && size > 0) {
    status = sim_memory_map(to, size, &fill.to);
  }
  return sim_leave(fill.to ? put_off(stream, fill) : status);
}

sim_status tcsimEventCreate(sim_event** event, unsigned flags) {
  sim_status status = sim_leave(sim_enter());
  if (status != SIM_SUCCESS) return status;
  *event = calloc(1, sizeof **event);
  if (!*event) return out_of_memory();
  (*event)->is_timed = !(flags & EVENT_UNTIMED);
  return SIM_SUCCESS;
}

sim_status tcsimEventDestroy(sim_event* event) {
  if (!event) return sim_fail(SIM_INVALID_HANDLE, "the event is null");
  free(event);
  return SIM_SUCCESS;
}

// Takes the lock, even on failure.
static sim_status enter_event(const sim_event* event, sim_stream* stream) {
  sim_status status = enter_stream(stream, "an event");
  if (status != SIM_SUCCESS || event) return status;
  return sim_fail(SIM_INVALID_HANDLE, "the event is null");
}

sim_status tcsimEventRecord(sim_event* event, sim_stream* stream) {
  sim_status status = enter_event(event, stream);
  if (status != SIM_SUCCESS) return sim_leave(status);
  event->mark = sim_work_mark(stream);
  event->is_recorded = true;
  clock_gettime(CLOCK_MONOTONIC, &event->time);
  return sim_leave(SIM_SUCCESS);
}

sim_status tcsimStreamWaitEvent(sim_stream* stream, sim_event* event,
                                unsigned flags) {
  (void)flags;
  sim_status status = enter_event(event, stream);
  if (status != SIM_SUCCESS) return sim_leave(status);
  return sim_leave(put_off(stream, (sim_work){.after = event->mark}));
}

sim_status tcsimEventSynchronize(sim_event* event) {
  sim_status status = enter_event(event, NULL);
  if (status == SIM_SUCCESS) status = sim_check_not_capturing("a wait");
  if (status == SIM_SUCCESS) status = sim_wait_for(event->mark);
  return sim_leave(status);
}

// The host's time, which says nothing about a GPU's.
sim_status tcsimEventElapsedTime(float* ms, sim_event* start, sim_event* end) {
  if (!start || !end || !start->is_timed || !end->is_timed ||
      !start->is_recorded || !end->is_recorded) {
    return sim_fail(SIM_INVALID_HANDLE,
                    "both events must be timed, and have been recorded");
  }
  *ms = ((float)(end->time.tv_sec - start->time.tv_sec) * 1e3F) +
        ((float)(end->time.tv_nsec - start->time.tv_nsec) * 1e-6F);
  return SIM_SUCCESS;
}
