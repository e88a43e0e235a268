#include "core/turns.h"

#include "core/failure.h"

// Any other state is the fork generation of whoever has the turn, doubled. With
// HAS_LINE it changes only under the lock.
enum { FREE = 0, HAS_LINE = 1 };

static uint32_t taken(void) { return 2 * tc_fork_generation(); }

static bool change(tc_turns* turns, uint32_t from, uint32_t to) {
  return atomic_compare_exchange_strong(&turns->state, &from, to);
}

static void set_holder(tc_turns* turns, pthread_t holder) {
  atomic_store_explicit(&turns->holder, holder, memory_order_relaxed);
}

tc_status tc_turns_check(const tc_turns* turns) {
  uint32_t state = atomic_load(&turns->state);
  if (state == FREE || (state & ~HAS_LINE) == taken()) return NULL;
  return tc_fail(TC_STATUS_CANCELLED,
                 "the context was in a call when the process forked");
}

void tc_turns_join(tc_turns* turns, tc_task* task) {
  while (!(atomic_load(&turns->state) & HAS_LINE)) {
    if (change(turns, FREE, taken())) return;
    if (change(turns, taken(), taken() | HAS_LINE)) STAILQ_INIT(&turns->line);
  }
  task->obstacles++;
  STAILQ_INSERT_TAIL(&turns->line, task, link);
}

void tc_turns_hold(tc_turns* turns) { set_holder(turns, pthread_self()); }

void tc_turns_pass(tc_turns* turns) {
  set_holder(turns, 0);
  if (atomic_load(&turns->state) != (taken() | HAS_LINE)) {
    atomic_store(&turns->state, FREE);
    return;
  }
  tc_task* next = STAILQ_FIRST(&turns->line);
  STAILQ_REMOVE_HEAD(&turns->line, link);
  if (STAILQ_EMPTY(&turns->line)) atomic_store(&turns->state, taken());
  tc_task_unblock(next);
}

static tc_status wait_in_line(tc_turns* turns) {
  TC_TRY(tc_turns_check(turns));
  if (atomic_load(&turns->holder) == pthread_self()) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "the context is called from within its own call");
  }
  tc_task self = {.obstacles = 1};
  tc_lock();
  tc_turns_join(turns, &self);
  tc_task_unblock(&self);
  tc_unlock();
  tc_workers_wait(&self.is_ready, TC_NO_DEADLINE);
  return NULL;
}

tc_status tc_turns_take(tc_turns* turns) {
  if (!change(turns, FREE, taken())) TC_TRY(wait_in_line(turns));
  tc_turns_hold(turns);
  return NULL;
}

void tc_turns_end(tc_turns* turns) {
  set_holder(turns, 0);
  if (change(turns, taken(), FREE)) return;
  tc_lock();
  tc_turns_pass(turns);
  tc_workers_unlock();
}
