// The threads that run asynchronous calls and callbacks.
//
// A task that is ready never waits for one that runs, except in a lane: there
// is always another thread. So a callback may block on any later work. Threads
// start one at a time while tasks are waiting, and leave when they are idle.
//
// Unless it says otherwise, all here needs tc_lock.
#ifndef TC_RUNTIME_CORE_WORKERS_H_
#define TC_RUNTIME_CORE_WORKERS_H_

#include <stddef.h>
#include <sys/queue.h>

#include "core/threads.h"
#include "tc/status.h"

typedef struct tc_lane tc_lane;

typedef struct tc_task {
  // Has the lock when it starts and ends, and lets go of it for its work. It
  // may free the task. NULL where a thread waits at `is_ready` instead.
  void (*run)(struct tc_task* task);
  tc_latch is_ready;
  tc_lane* lane;  // NULL for none
  size_t obstacles;
  STAILQ_ENTRY(tc_task) link;
} tc_task;
typedef STAILQ_HEAD(, tc_task) tc_task_list;

// A lane limits how many of its tasks run at once. There is one for each
// tc_driver_kind. Needs no lock.
tc_lane* tc_lane_of(unsigned kind);

// Promises a thread for one task, which must then come to run. Needs no lock.
tc_status tc_workers_reserve(void);
// Takes that promise back. Needs no lock.
void tc_workers_cancel(void);

// Removes an obstacle. With the last one, the task is ready.
void tc_task_unblock(tc_task* task);
// Calls a thread to the ready tasks, and unlocks.
void tc_workers_unlock(void);

// As tc_latch_wait, for a latch that a task opens. Without the lock.
bool tc_workers_wait(tc_latch* latch, int64_t deadline);

#endif  // TC_RUNTIME_CORE_WORKERS_H_
