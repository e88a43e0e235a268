#include "gpu/gpu_transfers.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

// The host fills or empties one slot while the device copies the others.
enum { SLOT_COUNT = 4, SLOT_BYTES = 1 << 20 };

typedef struct {
  char* memory;
  tc_gpu_event copied;
  bool is_busy;
} slot;

struct tc_gpu_transfers {
  tc_gpu_stream stream;
  // These three are read without the lock, so that no call waits for a long
  // copy on another thread.
  tc_gpu_event written;
  atomic_uint_fast64_t write_count, arrived_count;

  pthread_mutex_t lock;
  void* pinned;
  slot slots[SLOT_COUNT];
  size_t next_slot;
};

tc_status tc_gpu_transfers_create(tc_gpu* gpu) {
  const char* action = "preparing for copies";
  tc_gpu_transfers* transfers = calloc(1, sizeof *transfers);
  if (!transfers) return tc_out_of_memory();
  pthread_mutex_init(&transfers->lock, NULL);
  gpu->transfers = transfers;
  GPU_ENTER(gpu);
  GPU_TRY(gpu, action,
          StreamCreate(&transfers->stream, TC_GPU_STREAM_NON_BLOCKING));
  GPU_TRY(gpu, action, EventCreate(&transfers->written, TC_GPU_EVENT_UNTIMED));
  GPU_TRY(gpu, action,
          MemHostAlloc(&transfers->pinned, (size_t)SLOT_COUNT * SLOT_BYTES, 0));
  for (size_t i = 0; i < SLOT_COUNT; i++) {
    slot* made = &transfers->slots[i];
    made->memory = (char*)transfers->pinned + (i * SLOT_BYTES);
    GPU_TRY(gpu, action, EventCreate(&made->copied, TC_GPU_EVENT_UNTIMED));
  }
  return NULL;
}

void tc_gpu_transfers_destroy(tc_gpu* gpu) {
  tc_gpu_transfers* transfers = gpu->transfers;
  if (!transfers) return;
  const tc_gpu_api* api = &gpu->api;
  GPU_VISIT(gpu);
  if (transfers->stream) {
    tc_gpu_finish_writes(gpu);
    api->StreamDestroy(transfers->stream);
  }
  for (size_t i = 0; i < SLOT_COUNT; i++) {
    tc_gpu_event event = transfers->slots[i].copied;
    if (event) api->EventDestroy(event);
  }
  if (transfers->written) api->EventDestroy(transfers->written);
  if (transfers->pinned) api->MemFreeHost(transfers->pinned);
  pthread_mutex_destroy(&transfers->lock);
  free(transfers);
  gpu->transfers = NULL;
}

void tc_gpu_finish_writes(const tc_gpu* gpu) {
  gpu->api.StreamSynchronize(gpu->transfers->stream);
}

// A needless wait would spoil a capture of the caller's.
tc_status tc_gpu_await_writes(tc_device* device) {
  const tc_gpu* gpu = (const tc_gpu*)device;
  GPU_ENTER(gpu);
  uint64_t count = gpu->transfers->write_count;
  if (count == gpu->transfers->arrived_count) return NULL;
  GPU_TRY(gpu, "waiting for copies", StreamSynchronize(gpu->transfers->stream));
  gpu->transfers->arrived_count = count;
  return NULL;
}

void tc_gpu_note_arrival(const tc_gpu* gpu, uint64_t writes_seen) {
  if (writes_seen > gpu->transfers->arrived_count) {
    gpu->transfers->arrived_count = writes_seen;
  }
}

tc_status tc_gpu_follow_writes(const tc_gpu* gpu, tc_gpu_stream stream,
                               uint64_t* writes_seen) {
  uint64_t count = gpu->transfers->write_count;
  if (count == *writes_seen) return NULL;
  GPU_TRY(gpu, "waiting for copies",
          StreamWaitEvent(stream, gpu->transfers->written, 0));
  *writes_seen = count;
  return NULL;
}

static tc_status mark_busy(const tc_gpu* gpu, slot* used, const char* action) {
  GPU_TRY(gpu, action, EventRecord(used->copied, gpu->transfers->stream));
  used->is_busy = true;
  return NULL;
}

static tc_status wait_for(const tc_gpu* gpu, slot* used, const char* action) {
  if (used->is_busy) GPU_TRY(gpu, action, EventSynchronize(used->copied));
  used->is_busy = false;
  return NULL;
}

static tc_status write_pieces(const tc_gpu* gpu, tc_device_address to,
                              const char* from, size_t size) {
  const char* action = "copying to the device";
  tc_gpu_transfers* transfers = gpu->transfers;
  for (size_t done = 0; done < size; done += SLOT_BYTES) {
    size_t bytes = MIN(size - done, SLOT_BYTES);
    slot* next = &transfers->slots[transfers->next_slot++ % SLOT_COUNT];
    TC_TRY(wait_for(gpu, next, action));
    memcpy(next->memory, from + done, bytes);
    GPU_TRY(gpu, action,
            MemcpyHtoDAsync(to + done, next->memory, bytes, transfers->stream));
    TC_TRY(mark_busy(gpu, next, action));
  }
  GPU_TRY(gpu, action, EventRecord(transfers->written, transfers->stream));
  transfers->write_count++;
  return NULL;
}

// The stream orders these copies after the writes that still use their slots.
static tc_status read_pieces(const tc_gpu* gpu, char* to,
                             tc_device_address from, size_t size) {
  const char* action = "copying from the device";
  tc_gpu_transfers* transfers = gpu->transfers;
  size_t asked = 0;
  for (size_t done = 0; done < size; done += SLOT_BYTES) {
    for (; asked < MIN(size, done + ((size_t)SLOT_COUNT * SLOT_BYTES));
         asked += SLOT_BYTES) {
      slot* ahead = &transfers->slots[asked / SLOT_BYTES % SLOT_COUNT];
      GPU_TRY(
          gpu, action,
          MemcpyDtoHAsync(ahead->memory, from + asked,
                          MIN(size - asked, SLOT_BYTES), transfers->stream));
      TC_TRY(mark_busy(gpu, ahead, action));
    }
    slot* oldest = &transfers->slots[done / SLOT_BYTES % SLOT_COUNT];
    TC_TRY(wait_for(gpu, oldest, action));
    memcpy(to + done, oldest->memory, MIN(size - done, SLOT_BYTES));
  }
  return NULL;
}

// A failure may have left a copy in flight that no event follows.
static tc_status unlock(const tc_gpu* gpu, tc_status status) {
  if (status) tc_gpu_finish_writes(gpu);
  pthread_mutex_unlock(&gpu->transfers->lock);
  return status;
}

tc_status tc_gpu_write(tc_device* device, tc_device_address to,
                       const void* from, size_t size) {
  const tc_gpu* gpu = (const tc_gpu*)device;
  GPU_ENTER(gpu);
  pthread_mutex_lock(&gpu->transfers->lock);
  return unlock(gpu, write_pieces(gpu, to, from, size));
}

tc_status tc_gpu_read(tc_device* device, void* to, tc_device_address from,
                      size_t size) {
  const tc_gpu* gpu = (const tc_gpu*)device;
  GPU_ENTER(gpu);
  pthread_mutex_lock(&gpu->transfers->lock);
  return unlock(gpu, read_pieces(gpu, to, from, size));
}

tc_status tc_gpu_copy_within(tc_device* device, tc_device_address to,
                             tc_device_address from, size_t size) {
  const char* action = "copying on the device";
  const tc_gpu* gpu = (const tc_gpu*)device;
  GPU_ENTER(gpu);
  tc_gpu_stream stream = gpu->transfers->stream;
  GPU_TRY(gpu, action, MemcpyDtoDAsync(to, from, size, stream));
  tc_status status = GPU_CALL(gpu, action, StreamSynchronize(stream));
  if (status) tc_gpu_finish_writes(gpu);
  return status;
}
