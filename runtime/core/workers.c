#include "core/workers.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/failure.h"
#include "tc/module_format.h"

enum {
  IDLE_NS = 1000000000,
  RETRY_NS = 250000000,
  NARROWEST_LANE = 8,
};

struct tc_lane {
  size_t running;
  tc_task_list waiting;
};

typedef struct sleeper {
  tc_latch is_called;
  LIST_ENTRY(sleeper) link;
} sleeper;

static struct workers {
  tc_task_list ready;
  tc_lane lanes[TC_DRIVER_SIM + 1];
  size_t lane_width;  // 0 until it is needed
  size_t reserved_count;
  size_t thread_count;
  bool is_one_coming;
  LIST_HEAD(, sleeper) sleepers;  // latest first, so that spare ones time out
} workers;

// A child of fork() has none of the threads, and must not repeat the tasks.
static void reset(void) {
  workers = (struct workers){0};
  STAILQ_INIT(&workers.ready);
  for (size_t i = 0; i < TC_COUNT(workers.lanes); i++) {
    STAILQ_INIT(&workers.lanes[i].waiting);
  }
}

__attribute__((constructor)) static void initialize(void) {
  reset();
  pthread_atfork(NULL, NULL, reset);
}

tc_lane* tc_lane_of(unsigned kind) { return &workers.lanes[kind]; }

static tc_task* take_first(tc_task_list* list) {
  tc_task* task = STAILQ_FIRST(list);
  if (task) STAILQ_REMOVE_HEAD(list, link);
  return task;
}

static void enter_lane(tc_lane* lane, tc_task* task) {
  if (lane && lane->running == workers.lane_width) {
    STAILQ_INSERT_TAIL(&lane->waiting, task, link);
    return;
  }
  if (lane) lane->running++;
  STAILQ_INSERT_TAIL(&workers.ready, task, link);
}

static void leave_lane(tc_lane* lane) {
  lane->running--;
  tc_task* next = take_first(&lane->waiting);
  if (next) enter_lane(lane, next);
}

void tc_task_unblock(tc_task* task) {
  if (--task->obstacles > 0) return;
  if (task->run) {
    enter_lane(task->lane, task);
  } else {
    tc_latch_open(&task->is_ready);
  }
}

static void run_ready_tasks(void) {
  workers.is_one_coming = false;
  for (tc_task* task; (task = take_first(&workers.ready));) {
    tc_lane* lane = task->lane;
    task->run(task);
    if (lane) leave_lane(lane);
    workers.reserved_count--;
  }
}

// False if the thread is not needed. The last one stays for what is reserved.
static bool sleep_until_called(void) {
  sleeper self = {0};
  LIST_INSERT_HEAD(&workers.sleepers, &self, link);
  do {
    tc_unlock();
    tc_latch_wait(&self.is_called, tc_nanoseconds_now() + IDLE_NS);
    tc_lock();
  } while (!tc_latch_is_open(&self.is_called) && workers.thread_count == 1 &&
           workers.reserved_count > 0);
  LIST_REMOVE(&self, link);
  return tc_latch_is_open(&self.is_called);
}

static void* work(void* unused) {
  pthread_setname_np(pthread_self(), "tc-async");
  tc_lock();
  do {
    run_ready_tasks();
  } while (sleep_until_called());
  workers.thread_count--;
  tc_unlock();
  return unused;
}

// Returns an errno.
static int start_thread(void) {
  pthread_t thread;
  int error = tc_thread_start(&thread, work, NULL);
  if (error) return error;
  pthread_detach(thread);
  workers.thread_count++;
  workers.is_one_coming = true;
  return 0;
}

tc_status tc_workers_reserve(void) {
  tc_lock();
  if (workers.lane_width == 0) {
    workers.lane_width = MAX(sysconf(_SC_NPROCESSORS_ONLN), NARROWEST_LANE);
  }
  int error = workers.thread_count > 0 ? 0 : start_thread();
  workers.reserved_count += !error;
  tc_unlock();
  if (!error) return NULL;
  errno = error;
  return tc_system_failure("cannot start a thread");
}

void tc_workers_cancel(void) {
  tc_lock();
  workers.reserved_count--;
  tc_unlock();
}

// The one that comes calls the next, if tasks are left when it starts its own.
void tc_workers_unlock(void) {
  if (!STAILQ_EMPTY(&workers.ready) && !workers.is_one_coming) {
    if (LIST_EMPTY(&workers.sleepers)) {
      start_thread();
    } else {
      workers.is_one_coming = true;
      tc_latch_open(&LIST_FIRST(&workers.sleepers)->is_called);
    }
  }
  tc_unlock();
}

// Where a thread could not start, the tasks are left to those that there are.
// They may all be waiting here, so whoever waits tries again.
bool tc_workers_wait(tc_latch* latch, int64_t deadline) {
  for (;;) {
    int64_t retry = tc_nanoseconds_now() + RETRY_NS;
    if (tc_latch_wait(latch, MIN(retry, deadline))) return true;
    tc_lock();
    tc_workers_unlock();
    if (deadline <= retry) return false;
  }
}
