#include "work.h"

#include <stdlib.h>
#include <string.h>

enum { LEGACY_STREAM = 1, PER_THREAD_STREAM = 2 };

typedef struct entry {
  struct entry* next;
  sim_mark place;
  sim_work work;
} entry;

// Of all streams, oldest first.
static entry* pending;
static uint64_t entry_count;
static pthread_cond_t resumed = PTHREAD_COND_INITIALIZER;

bool sim_is_implicit_stream(const void* handle) {
  return (uintptr_t)handle <= PER_THREAD_STREAM;
}

const void* sim_work_stream(const void* handle) {
  static _Thread_local char this_threads;
  if ((uintptr_t)handle == PER_THREAD_STREAM) return &this_threads;
  return handle ? handle : (const void*)LEGACY_STREAM;
}

sim_mark sim_work_mark(const void* handle) {
  return (sim_mark){sim_work_stream(handle), entry_count};
}

bool sim_work_put_off(const void* handle, sim_work work) {
  entry** link = &pending;
  while (*link) link = &(*link)->next;
  *link = malloc(sizeof **link);
  if (!*link) return false;
  entry_count++;
  **link = (entry){NULL, sim_work_mark(handle), work};
  return true;
}

bool sim_work_uses(const void* data, size_t size) {
  for (const entry* at = pending; at; at = at->next) {
    if ((uintptr_t)at->work.to - (uintptr_t)data < size ||
        (uintptr_t)at->work.from - (uintptr_t)data < size) {
      return true;
    }
  }
  return false;
}

static entry** find_first(sim_mark mark) {
  for (entry** link = &pending; *link; link = &(*link)->next) {
    sim_mark place = (*link)->place;
    if (place.stream == mark.stream && place.last <= mark.last) return link;
  }
  return NULL;
}

static int perform(const sim_work* work) {
  if (work->from) {
    memmove(work->to, work->from, work->size);
  } else if (work->to) {
    memset(work->to, work->value, work->size);
  }
  return work->run ? work->run(work->data) : 0;
}

bool sim_work_run(sim_mark mark, int* error) {
  for (entry** link; (link = find_first(mark));) {
    entry* first = *link;
    if (first->work.is_pause) return false;
    if (find_first(first->work.after)) {
      if (!sim_work_run(first->work.after, error)) return false;
      continue;
    }
    *link = first->next;
    int result = perform(&first->work);
    if (!*error) *error = result;
    free(first->work.data);
    free(first);
  }
  return true;
}

int sim_work_wait(sim_mark mark, pthread_mutex_t* lock) {
  int error = 0;
  while (!sim_work_run(mark, &error)) pthread_cond_wait(&resumed, lock);
  return error;
}

void sim_work_resume(const void* handle) {
  for (entry* at = pending; at; at = at->next) {
    if (at->place.stream == sim_work_stream(handle)) at->work.is_pause = false;
  }
  pthread_cond_broadcast(&resumed);
}
