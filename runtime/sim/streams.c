#include "streams.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "driver.h"
#include "graphs.h"
#include "memory.h"

enum { EVENT_UNTIMED = 2 };

typedef struct sim_copy {
  struct sim_copy* next;  // in `pending`
  const sim_stream* stream;
  uint64_t number;
  void* to;
  const void* from;
  size_t size;
  const void* host_side;
  const sim_allocation* device_side;
} sim_copy;

struct sim_event {
  const sim_stream* stream;  // only compared, since it may have been destroyed
  uint64_t last_copy;
  bool is_timed, is_recorded;
  struct timespec time;
};

typedef struct pinned_block {
  struct pinned_block* next;
  size_t size;
  _Alignas(16) char bytes[];
} pinned_block;

// Of all streams, oldest first.
static sim_copy* pending;
static uint64_t copy_count;
static pinned_block* pinned_blocks;

static sim_status out_of_memory(void) {
  return sim_fail(SIM_OUT_OF_MEMORY, "out of memory");
}

static void run_copies(const sim_stream* stream, uint64_t last) {
  for (sim_copy** link = &pending; *link;) {
    sim_copy* copy = *link;
    if (copy->stream != stream || copy->number > last) {
      link = &copy->next;
      continue;
    }
    memcpy(copy->to, copy->from, copy->size);
    *link = copy->next;
    free(copy);
  }
}

sim_status sim_stream_catch_up(sim_stream* stream, const char* what) {
  if (stream && stream->capture) return sim_capture_refuse(stream, what);
  run_copies(stream, UINT64_MAX);
  return SIM_SUCCESS;
}

// Takes the lock, even on failure.
static sim_status enter_stream(sim_stream* stream, const char* what) {
  sim_status status = sim_enter();
  return status == SIM_SUCCESS ? sim_stream_catch_up(stream, what) : status;
}

sim_status tcsimStreamCreate(sim_stream** stream, unsigned flags) {
  (void)flags;
  sim_status status = sim_leave(sim_enter());
  if (status != SIM_SUCCESS) return status;
  *stream = calloc(1, sizeof **stream);
  return *stream ? SIM_SUCCESS : out_of_memory();
}

sim_status tcsimStreamDestroy(sim_stream* stream) {
  if (!stream) return sim_fail(SIM_INVALID_HANDLE, "the stream is null");
  sim_status status = enter_stream(stream, "destroying the stream");
  if (status == SIM_SUCCESS) free(stream);
  return sim_leave(status);
}

sim_status tcsimStreamSynchronize(sim_stream* stream) {
  return sim_leave(enter_stream(stream, "waiting for the stream"));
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
  for (const sim_copy* copy = pending; copy; copy = copy->next) {
    if (!holds(block, copy->host_side)) continue;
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
  for (const sim_copy* copy = pending; copy; copy = copy->next) {
    if (copy->device_side != allocation) continue;
    return sim_fail(SIM_INVALID_VALUE, "a copy still uses the memory");
  }
  return SIM_SUCCESS;
}

static sim_status put_off(sim_copy copy) {
  sim_copy** link = &pending;
  while (*link) link = &(*link)->next;
  *link = malloc(sizeof copy);
  if (!*link) return out_of_memory();
  copy.number = ++copy_count;
  **link = copy;
  return SIM_SUCCESS;
}

// One of `to` and `from` is NULL, and stands for the device's side.
static sim_status transfer(sim_stream* stream, uint64_t address, void* to,
                           const void* from, size_t size) {
  if (stream && stream->capture) return sim_capture_refuse(stream, "a copy");
  if (size == 0) return SIM_SUCCESS;
  void* mapped = NULL;
  sim_status status = sim_memory_map(address, size, &mapped);
  if (status != SIM_SUCCESS) return status;
  sim_copy copy = {.stream = stream,
                   .to = to ? to : mapped,
                   .from = from ? from : mapped,
                   .size = size,
                   .host_side = to ? to : from,
                   .device_side = sim_memory_find(address)};
  if (is_pinned(copy.host_side)) return put_off(copy);
  run_copies(stream, UINT64_MAX);
  memcpy(copy.to, copy.from, size);
  return SIM_SUCCESS;
}

sim_status tcsimMemcpyHtoDAsync(uint64_t to, const void* from, size_t size,
                                sim_stream* stream) {
  sim_status status = sim_enter();
  if (status == SIM_SUCCESS) status = transfer(stream, to, NULL, from, size);
  return sim_leave(status);
}

sim_status tcsimMemcpyDtoHAsync(void* to, uint64_t from, size_t size,
                                sim_stream* stream) {
  sim_status status = sim_enter();
  if (status == SIM_SUCCESS) status = transfer(stream, from, to, NULL, size);
  return sim_leave(status);
}

sim_status tcsimMemcpyDtoDAsync(uint64_t to, uint64_t from, size_t size,
                                sim_stream* stream) {
  void* source = NULL;
  void* target = NULL;
  sim_status status = enter_stream(stream, "a copy");
  if (status == SIM_SUCCESS && size > 0) {
    status = sim_memory_map(from, size, &source);
  }
  if (source) status = sim_memory_map(to, size, &target);
  if (target) memmove(target, source, size);
  return sim_leave(status);
}

sim_status tcsimMemsetD8Async(uint64_t to, unsigned char value, size_t size,
                              sim_stream* stream) {
  void* target = NULL;
  sim_status status = enter_stream(stream, "filling memory");
  if (status == SIM_SUCCESS && size > 0) {
    status = sim_memory_map(to, size, &target);
  }
  if (target) memset(target, value, size);
  return sim_leave(status);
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
  sim_status status = sim_enter();
  if (status != SIM_SUCCESS) return status;
  if (!event) return sim_fail(SIM_INVALID_HANDLE, "the event is null");
  return stream && stream->capture ? sim_capture_refuse(stream, "an event")
                                   : SIM_SUCCESS;
}

sim_status tcsimEventRecord(sim_event* event, sim_stream* stream) {
  sim_status status = enter_event(event, stream);
  if (status != SIM_SUCCESS) return sim_leave(status);
  event->stream = stream;
  event->last_copy = copy_count;
  event->is_recorded = true;
  clock_gettime(CLOCK_MONOTONIC, &event->time);
  return sim_leave(SIM_SUCCESS);
}

sim_status tcsimStreamWaitEvent(sim_stream* stream, sim_event* event,
                                unsigned flags) {
  (void)flags;
  sim_status status = enter_event(event, stream);
  if (status == SIM_SUCCESS) run_copies(event->stream, event->last_copy);
  return sim_leave(status);
}

sim_status tcsimEventSynchronize(sim_event* event) {
  sim_status status = enter_event(event, NULL);
  if (status == SIM_SUCCESS) status = sim_check_not_capturing("a wait");
  if (status == SIM_SUCCESS) run_copies(event->stream, event->last_copy);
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
