// Each thread has a share: a range of tasks in one atomic word. It takes tasks
// from the front of its own, and when that is empty it moves the back half of
// another's into it. A launch ends when its tasks have run, whoever ran them,
// so it never waits for a thread that is asleep or has not been scheduled.
//
// A worker reads its job only after it has taken a task, and reports its tasks
// only when it is done with the job. The launch cannot end in between, which is
// all that keeps one launch apart from the next.
#include "cpu/thread_pool.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "core/failure.h"
#include "core/threads.h"
#include "cpu/host_memory.h"
#include "cpu/processors.h"

enum {
  // How long an idle worker stays awake. Between calls, that spans the gaps in
  // a loop of them. Within one, waking costs nothing beside so long a kernel.
  AWAKE_BETWEEN_CALLS_NS = 200000,
  AWAKE_WITHIN_CALL_NS = 50000000,
  // A caller that waits longer may be keeping its worker from running.
  JOIN_BEFORE_YIELD_NS = 500000,
  SPINS_BETWEEN_CHECKS = 64,
};

// Callers that are in a call, and the workers of their pools, in the process.
static atomic_int threads_in_calls;

typedef struct {
  // One cache line brings a worker the news of a launch and all that it needs.
  alignas(TC_FALSE_SHARING_BYTES) _Atomic uint64_t share;
  tc_cpu_job job;
  uint32_t thread_count;  // that take part in this launch
  bool may_steal;

  alignas(TC_FALSE_SHARING_BYTES) _Atomic uint32_t asleep;  // a futex
  uint32_t index;
  tc_thread_pool* pool;
  pthread_t thread;
} worker;

struct tc_thread_pool {
  uint32_t thread_count;
  uint32_t started_count;
  _Atomic uint32_t generation;  // of the process that started them
  int processor_count;
  atomic_bool stopping;
  atomic_int caller_processor;  // at the latest launch

  alignas(TC_FALSE_SHARING_BYTES) atomic_int call_count;  // now running

  alignas(TC_FALSE_SHARING_BYTES) atomic_bool busy;
  // These two count the tasks that other threads than the caller's run, over
  // all launches. They wrap around together.
  uint32_t tasks_awaited;
  alignas(TC_FALSE_SHARING_BYTES) _Atomic uint32_t tasks_reported;

  worker workers[];  // the first stands for the caller
};

static uint64_t make_share(uint32_t first, uint32_t end) {
  return (uint64_t)end << 32 | first;
}
static uint32_t share_first(uint64_t share) { return (uint32_t)share; }
static uint32_t share_end(uint64_t share) { return (uint32_t)(share >> 32); }
static uint32_t share_size(uint64_t share) {
  return share_end(share) - share_first(share);
}

static bool take_own_task(worker* self, uint32_t* out_task) {
  uint64_t share = atomic_load(&self->share);
  while (share_size(share) > 0) {
    if (atomic_compare_exchange_weak(&self->share, &share, share + 1)) {
      *out_task = share_first(share);
      return true;
    }
  }
  return false;
}

static bool steal_tasks(worker* self, worker* victim, uint32_t* out_task) {
  uint64_t share = atomic_load(&victim->share);
  while (share_size(share) > 0) {
    uint32_t middle = share_first(share) + (share_size(share) / 2);
    if (atomic_compare_exchange_weak(&victim->share, &share,
                                     make_share(share_first(share), middle))) {
      atomic_store_explicit(&self->share,
                            make_share(middle + 1, share_end(share)),
                            memory_order_release);
      *out_task = middle;
      return true;
    }
  }
  return false;
}

static bool take_task(worker* self, uint32_t* out_task) {
  if (take_own_task(self, out_task)) return true;
  if (!self->may_steal) return false;
  uint32_t victim = self->index;
  for (uint32_t tried = 1; tried < self->thread_count; tried++) {
    if (++victim == self->thread_count) victim = 0;
    if (steal_tasks(self, &self->pool->workers[victim], out_task)) return true;
  }
  return false;
}

// Runs `task`, then all that it can take. Returns how many it ran.
static uint32_t run_tasks(worker* self, uint32_t task, int64_t previous_task) {
  const tc_cpu_job job = self->job;
  char* scratch = job.scratch + (self->index * job.scratch_stride);
  uint32_t count = 0;
  do {
    job.kernel(job.arguments, task, previous_task, scratch, job.error_word);
    previous_task = task;
    count++;
  } while (take_task(self, &task));
  return count;
}

// Whether a thread that spins may take a processor from one that has work.
static bool is_crowded(const tc_thread_pool* pool) {
  return atomic_load(&threads_in_calls) > pool->processor_count;
}

static bool is_on_callers_processor(const tc_thread_pool* pool) {
  return sched_getcpu() == atomic_load(&pool->caller_processor);
}

// Linux may start or wake a worker on the caller's processor, and leave it
// there for hundreds of milliseconds while another is idle.
static void avoid_caller(const tc_thread_pool* pool) {
  if (!is_crowded(pool) && is_on_callers_processor(pool)) {
    tc_leave_processor(sched_getcpu());
  }
}

typedef struct {
  uint64_t spins;
  int64_t start;
  int64_t elapsed;
} spin_wait;

// One step of a wait. Now and then it updates `elapsed`, and returns true.
static bool spin(spin_wait* wait) {
  tc_relax_processor();
  if (++wait->spins % SPINS_BETWEEN_CHECKS != 0) return false;
  int64_t now = tc_nanoseconds_now();
  if (wait->start == 0) wait->start = now;
  wait->elapsed = now - wait->start;
  return true;
}

static bool is_wanted(worker* self) {
  return share_size(atomic_load(&self->share)) > 0 ||
         atomic_load(&self->pool->stopping);
}

static bool spin_until_wanted(worker* self) {
  const tc_thread_pool* pool = self->pool;
  for (spin_wait wait = {0}; !is_wanted(self);) {
    if (!spin(&wait)) continue;
    bool keeps_processor = atomic_load(&pool->call_count) > 0 &&
                           !is_crowded(pool) && !is_on_callers_processor(pool);
    if (wait.elapsed >
        (keeps_processor ? AWAKE_WITHIN_CALL_NS : AWAKE_BETWEEN_CALLS_NS)) {
      return false;
    }
    if (!keeps_processor) sched_yield();
  }
  return true;
}

static void sleep_unless_wanted(worker* self) {
  atomic_store(&self->asleep, 1);
  if (!is_wanted(self)) tc_futex_wait(&self->asleep, 1, TC_NO_DEADLINE);
  atomic_store(&self->asleep, 0);
}

static void wake(worker* sleeper) {
  if (!atomic_load(&sleeper->asleep)) return;
  atomic_store(&sleeper->asleep, 0);
  tc_futex_wake(&sleeper->asleep);
}

// Stores only a change, so that the workers keep the line in their caches.
static void note_caller(tc_thread_pool* pool) {
  int processor = sched_getcpu();
  if (processor != atomic_load(&pool->caller_processor)) {
    atomic_store(&pool->caller_processor, processor);
  }
}

static void* work(void* argument) {
  worker* self = argument;
  tc_thread_pool* pool = self->pool;
  while (!atomic_load(&pool->stopping)) {
    avoid_caller(pool);
    uint32_t task = 0;
    if (take_own_task(self, &task)) {
      atomic_fetch_add(&pool->tasks_reported, run_tasks(self, task, -1));
    } else if (!spin_until_wanted(self)) {
      sleep_unless_wanted(self);
    }
  }
  return NULL;
}

// A thread's share depends only on the tasks, so that from call to call it
// finds its data in its own cache. The caller has already taken `first`.
static void deal_tasks(tc_thread_pool* pool, const tc_cpu_job* job,
                       uint32_t first, uint32_t end) {
  uint32_t tasks = end - first;
  uint32_t threads = tasks < pool->thread_count ? tasks : pool->thread_count;
  uint32_t quotient = tasks / threads;
  uint32_t remainder = tasks % threads;
  for (uint32_t i = threads; i-- > 0;) {
    worker* member = &pool->workers[i];
    uint32_t start = end - quotient - (i < remainder);
    member->job = *job;
    member->thread_count = threads;
    // With a task each, only a late worker's is left, and the caller takes it.
    member->may_steal = i == 0 || tasks > threads;
    if (i > 0) {
      atomic_store_explicit(&member->share, make_share(start, end),
                            memory_order_release);
    } else {
      // Also orders the stores above before the look for sleepers.
      atomic_store(&member->share, make_share(start + 1, end));
    }
    end = start;
  }
  for (uint32_t i = 1; i < threads; i++) wake(&pool->workers[i]);
}

static void await_tasks(tc_thread_pool* pool, uint32_t count) {
  pool->tasks_awaited += count;
  spin_wait wait = {0};
  while (atomic_load(&pool->tasks_reported) != pool->tasks_awaited) {
    if (spin(&wait) &&
        (wait.elapsed > JOIN_BEFORE_YIELD_NS || is_crowded(pool))) {
      sched_yield();
    }
  }
}

static bool try_to_reserve(tc_thread_pool* pool) {
  return pool->thread_count > 1 &&
         !atomic_load_explicit(&pool->busy, memory_order_relaxed) &&
         !atomic_exchange_explicit(&pool->busy, true, memory_order_acquire);
}

void tc_thread_pool_run(tc_thread_pool* pool, const tc_cpu_job* job,
                        uint32_t task_count) {
  for (uint32_t task = 0; task < task_count; task++) {
    int64_t previous_task = (int64_t)task - 1;
    uint32_t remaining = task_count - task;
    if (remaining > 1 && try_to_reserve(pool)) {
      note_caller(pool);
      deal_tasks(pool, job, task, task_count);
      await_tasks(
          pool, remaining - run_tasks(&pool->workers[0], task, previous_task));
      atomic_store_explicit(&pool->busy, false, memory_order_release);
      return;
    }
    job->kernel(job->arguments, task, previous_task, job->scratch,
                job->error_word);
  }
}

static bool is_inherited(const tc_thread_pool* pool) {
  return pool->generation != tc_fork_generation();
}

// Returns an errno.
static int start_workers(tc_thread_pool* pool) {
  for (pool->started_count = 1; pool->started_count < pool->thread_count;
       pool->started_count++) {
    worker* member = &pool->workers[pool->started_count];
    int error = tc_thread_start(&member->thread, work, member);
    if (error) return error;
  }
  return 0;
}

// A child of fork() has no workers, and a launch may have been under way. The
// caller takes the tasks of any that cannot be started.
static void restart_after_fork(tc_thread_pool* pool) {
  tc_lock();
  if (is_inherited(pool)) {
    for (uint32_t i = 0; i < pool->thread_count; i++) {
      pool->workers[i].share = pool->workers[i].asleep = 0;
    }
    pool->call_count = 0;
    pool->busy = false;
    pool->tasks_reported = pool->tasks_awaited;
    start_workers(pool);
    pool->generation = tc_fork_generation();
  }
  tc_unlock();
}

static void forget_calls(void) { threads_in_calls = 0; }

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_calls);
}

void tc_thread_pool_begin_call(tc_thread_pool* pool) {
  if (is_inherited(pool)) restart_after_fork(pool);
  bool is_first = atomic_fetch_add(&pool->call_count, 1) == 0;
  atomic_fetch_add(&threads_in_calls, is_first ? (int)pool->thread_count : 1);
}

void tc_thread_pool_end_call(tc_thread_pool* pool) {
  bool is_last = atomic_fetch_sub(&pool->call_count, 1) == 1;
  atomic_fetch_sub(&threads_in_calls, is_last ? (int)pool->thread_count : 1);
}

static size_t pool_size(size_t thread_count) {
  return sizeof(tc_thread_pool) + (thread_count * sizeof(worker));
}

tc_status tc_thread_pool_create(size_t thread_count, size_t processor_count,
                                tc_thread_pool** out) {
  *out = NULL;
  tc_thread_pool* pool = tc_host_memory_allocate(pool_size(thread_count));
  if (!pool) return tc_out_of_memory();
  memset(pool, 0, pool_size(thread_count));
  pool->thread_count = (uint32_t)thread_count;
  pool->generation = tc_fork_generation();
  pool->processor_count = (int)processor_count;
  for (uint32_t i = 0; i < pool->thread_count; i++) {
    pool->workers[i].index = i;
    pool->workers[i].pool = pool;
  }
  note_caller(pool);
  int error = start_workers(pool);
  if (error) {
    tc_thread_pool_free(pool);
    errno = error;
    return tc_system_failure("cannot start a thread");
  }
  *out = pool;
  return NULL;
}

void tc_thread_pool_free(tc_thread_pool* pool) {
  if (!pool) return;
  atomic_store(&pool->stopping, true);
  for (uint32_t i = 1; i < pool->started_count && !is_inherited(pool); i++) {
    wake(&pool->workers[i]);
    pthread_join(pool->workers[i].thread, NULL);
  }
  tc_host_memory_free(pool, pool_size(pool->thread_count));
}
