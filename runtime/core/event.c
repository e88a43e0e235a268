#include "core/event.h"

#include <stdlib.h>

#include "core/failure.h"
#include "core/references.h"

struct tc_event {
  tc_references references;
  bool is_users;
  tc_latch is_done;
  tc_status failure;  // does not change once it is done
  STAILQ_HEAD(, tc_dependency) dependents;
  LIST_ENTRY(tc_event) link;  // in `pending`
};

static LIST_HEAD(, tc_event) pending;

static tc_status copy_failure(tc_status failure) {
  if (!failure) return NULL;
  return tc_fail(tc_status_get_code(failure), "%s", tc_status_message(failure));
}

static tc_status create(bool is_users, tc_event** out) {
  tc_event* event = *out = calloc(1, sizeof *event);
  if (!event) return tc_out_of_memory();
  event->is_users = is_users;
  tc_retain(&event->references);
  STAILQ_INIT(&event->dependents);
  tc_lock();
  LIST_INSERT_HEAD(&pending, event, link);
  tc_unlock();
  return NULL;
}

tc_status tc_event_create(tc_event** out) {
  TC_REQUIRE(out);
  return create(true, out);
}

tc_status tc_event_create_for_work(tc_event** out) {
  return create(false, out);
}

static void release(tc_event* event) {
  if (!tc_release(&event->references)) return;
  tc_status_free(event->failure);
  free(event);
}

static void pass_on_failure(const tc_event* event,
                            const tc_dependency* dependency) {
  if (!*dependency->failure) {
    *dependency->failure = copy_failure(event->failure);
  }
}

void tc_event_finish(tc_event* event, tc_status failure) {
  event->failure = failure;
  LIST_REMOVE(event, link);
  tc_latch_open(&event->is_done);
  tc_dependency* dependency = NULL;
  STAILQ_FOREACH(dependency, &event->dependents, link) {
    pass_on_failure(event, dependency);
    tc_task_unblock(dependency->task);
  }
  release(event);
}

void tc_event_add_dependent(tc_event* event, tc_dependency* dependency) {
  if (tc_event_is_done(event)) {
    pass_on_failure(event, dependency);
    return;
  }
  dependency->task->obstacles++;
  STAILQ_INSERT_TAIL(&event->dependents, dependency, link);
}

// False if it was done already.
static bool signal_once(tc_event* event, const char* failure) {
  tc_lock();
  bool is_pending = !tc_event_is_done(event);
  if (is_pending) {
    tc_event_finish(
        event, failure ? tc_fail(TC_STATUS_CANCELLED, "%s", failure) : NULL);
  }
  tc_workers_unlock();
  return is_pending;
}

tc_status tc_event_signal(tc_event* event, const char* failure) {
  TC_REQUIRE(event);
  if (!event->is_users) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "only an event from tc_event_create can be signaled");
  }
  if (signal_once(event, failure)) return NULL;
  return tc_fail(TC_STATUS_INVALID_ARGUMENT, "the event is done already");
}

void tc_event_free(tc_event* event) {
  if (!event) return;
  if (event->is_users) signal_once(event, "the event was freed unsignaled");
  release(event);
}

bool tc_event_is_done(const tc_event* event) {
  return tc_latch_is_open(&event->is_done);
}

tc_status tc_event_wait(tc_event* event, int64_t timeout_ns) {
  TC_REQUIRE(event);
  int64_t deadline = 0;
  if (timeout_ns < 0 ||
      __builtin_add_overflow(tc_nanoseconds_now(), timeout_ns, &deadline)) {
    deadline = TC_NO_DEADLINE;
  }
  tc_retain(&event->references);  // a callback may free it meanwhile
  tc_status status = tc_workers_wait(&event->is_done, deadline)
                         ? copy_failure(event->failure)
                         : tc_fail(TC_STATUS_TIMED_OUT, "the event is pending");
  release(event);
  return status;
}

typedef struct {
  tc_task task;
  tc_dependency dependency;
  tc_status failure;
  tc_event_callback function;
  void* data;
} callback_task;

static void run_callback(tc_task* task) {
  tc_workers_unlock();
  callback_task callback = *(callback_task*)task;
  free(task);
  callback.function(callback.data, callback.failure);
  tc_lock();
}

tc_status tc_event_add_callback(tc_event* event, tc_event_callback callback,
                                void* data) {
  TC_REQUIRE(event);
  TC_REQUIRE(callback);
  callback_task* added = malloc(sizeof *added);
  if (!added) return tc_out_of_memory();
  tc_status status = tc_workers_reserve();
  if (status) {
    free(added);
    return status;
  }
  *added = (callback_task){
      .task = {.run = run_callback, .obstacles = 1},
      .dependency = {.task = &added->task, .failure = &added->failure},
      .function = callback,
      .data = data};
  tc_lock();
  tc_event_add_dependent(event, &added->dependency);
  tc_task_unblock(&added->task);
  tc_workers_unlock();
  return NULL;
}

// What waited for them is the parent's to run.
static void fail_pending_in_child(void) {
  while (!LIST_EMPTY(&pending)) {
    tc_event* event = LIST_FIRST(&pending);
    STAILQ_INIT(&event->dependents);
    tc_event_finish(event,
                    tc_fail(TC_STATUS_CANCELLED,
                            "the event was pending when the process forked"));
  }
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, fail_pending_in_child);
}
