#include "cpu/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

#include "require.h"

enum {
  MAX_THREADS = 5,
  PROCESSORS = 2,
  MAX_TASKS = 200,
  LONGER_THAN_A_SPIN_US = 2000,
};

typedef struct {
  _Alignas(64) int64_t last_task;
  int64_t first_task;
  int task_count;
  long sleeps;  // of the thread, since it started
} worker_scratch;

// The kernels' `arguments` point to one of these.
typedef struct {
  uint64_t meeting_size;
  atomic_uint arrived;
  atomic_uint finished;
  int runs[MAX_TASKS];
  worker_scratch scratch[MAX_THREADS];
} launch_record;

static void count_task(const uint64_t* arguments, int64_t task,
                       int64_t previous_task, void* scratch,
                       uint32_t* error_word) {
  (void)error_word;
  launch_record* record = (launch_record*)arguments;
  worker_scratch* own = scratch;
  REQUIRE(previous_task == (own->task_count ? own->last_task : -1));
  if (own->task_count++ == 0) own->first_task = task;
  own->last_task = task;
  record->runs[task]++;
  atomic_fetch_add(&record->finished, 1);
}

// No thread gets past its first task until all have one.
static void meet(const uint64_t* arguments, int64_t task, int64_t previous_task,
                 void* scratch, uint32_t* error_word) {
  launch_record* record = (launch_record*)arguments;
  if (previous_task < 0) atomic_fetch_add(&record->arrived, 1);
  while (atomic_load(&record->arrived) < record->meeting_size) sched_yield();
  count_task(arguments, task, previous_task, scratch, error_word);
}

static void meet_and_count_sleeps(const uint64_t* arguments, int64_t task,
                                  int64_t previous_task, void* scratch,
                                  uint32_t* error_word) {
  struct rusage usage;
  REQUIRE(getrusage(RUSAGE_THREAD, &usage) == 0);
  ((worker_scratch*)scratch)->sleeps = usage.ru_nvcsw;
  meet(arguments, task, previous_task, scratch, error_word);
}

// The first task lasts until other threads have done all the rest.
static void stall(const uint64_t* arguments, int64_t task,
                  int64_t previous_task, void* scratch, uint32_t* error_word) {
  launch_record* record = (launch_record*)arguments;
  while (task == 0 && atomic_load(&record->finished) < MAX_TASKS - 1) {
    sched_yield();
  }
  count_task(arguments, task, previous_task, scratch, error_word);
}

static void launch(tc_thread_pool* pool, tc_cpu_kernel_fn kernel,
                   uint32_t task_count, launch_record* record) {
  tc_cpu_job job = {.kernel = kernel,
                    .arguments = &record->meeting_size,
                    .scratch = (char*)record->scratch,
                    .scratch_stride = sizeof(worker_scratch)};
  tc_thread_pool_run(pool, &job, task_count);
  for (uint32_t task = 0; task < MAX_TASKS; task++) {
    REQUIRE(record->runs[task] == (task < task_count));
  }
}

static void* launch_many(void* pool) {
  for (uint32_t round = 0; round < 5000; round++) {
    if (round % 100 == 0) tc_thread_pool_begin_call(pool);
    uint32_t task_count = round % 2 ? round % 7 : round % MAX_TASKS;
    launch(pool, count_task, task_count, &(launch_record){0});
    if (round % 100 == 49) tc_thread_pool_end_call(pool);
    if (round % 950 == 0) usleep(LONGER_THAN_A_SPIN_US);
  }
  return NULL;
}

static void test_callers_share_the_pool(tc_thread_pool* pool) {
  pthread_t other;
  REQUIRE(pthread_create(&other, NULL, launch_many, pool) == 0);
  launch_many(pool);
  pthread_join(other, NULL);
}

static void test_one_task_stays_with_the_caller(tc_thread_pool* pool) {
  launch_record record = {0};
  launch(pool, count_task, 1, &record);
  REQUIRE(record.scratch[0].task_count == 1);
}

static void test_sleepers_wake_to_their_own_shares(tc_thread_pool* pool,
                                                   uint32_t threads) {
  enum { SHARE = 7 };
  usleep(LONGER_THAN_A_SPIN_US);
  launch_record record = {.meeting_size = threads};
  launch(pool, meet, threads * SHARE, &record);
  for (int64_t i = 0; i < threads; i++) {
    REQUIRE(record.scratch[i].first_task == i * SHARE);
  }
}

static void test_a_stalled_share_is_stolen(tc_thread_pool* pool) {
  launch_record record = {0};
  launch(pool, stall, MAX_TASKS, &record);
  REQUIRE(record.scratch[0].task_count == 1);
}

// Whether the first worker sleeps in a gap between two launches.
static bool sleeps_in_gap(tc_thread_pool* pool) {
  launch_record before = {.meeting_size = 2};
  launch_record after = {.meeting_size = 2};
  launch(pool, meet_and_count_sleeps, 2, &before);
  usleep(LONGER_THAN_A_SPIN_US);
  launch(pool, meet_and_count_sleeps, 2, &after);
  return after.scratch[1].sleeps > before.scratch[1].sleeps;
}

// A busy machine can stretch a gap or starve the worker, so any try may do.
static bool can_be_seen(tc_thread_pool* pool, bool asleep) {
  for (int tries = 0; tries < 200; tries++) {
    if (sleeps_in_gap(pool) == asleep) return true;
  }
  return false;
}

static void test_workers_stay_awake_within_a_call_alone(void) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
      CPU_COUNT(&allowed) < PROCESSORS) {
    return;
  }
  tc_thread_pool* pool = NULL;
  REQUIRE_OK(tc_thread_pool_create(PROCESSORS, PROCESSORS, &pool));
  tc_thread_pool_begin_call(pool);
  REQUIRE(can_be_seen(pool, false));
  tc_thread_pool_begin_call(pool);  // one caller too many for the processors
  REQUIRE(can_be_seen(pool, true));
  tc_thread_pool_end_call(pool);
  tc_thread_pool_end_call(pool);
  REQUIRE(can_be_seen(pool, true));
  tc_thread_pool_free(pool);
}

int main(void) {
  alarm(120);  // A lost task or wake-up shows as a hang.
  for (uint32_t threads = 1; threads <= MAX_THREADS; threads++) {
    tc_thread_pool* pool = NULL;
    REQUIRE_OK(tc_thread_pool_create(threads, PROCESSORS, &pool));
    launch_many(pool);
    test_callers_share_the_pool(pool);
    test_one_task_stays_with_the_caller(pool);
    test_sleepers_wake_to_their_own_shares(pool, threads);
    if (threads > 1) test_a_stalled_share_is_stolen(pool);
    tc_thread_pool_free(pool);
  }
  test_workers_stay_awake_within_a_call_alone();
  return 0;
}
