// Lets threads and tasks use something one at a time, in the order they came.
// A thread that finds it free pays for two atomic operations.
#ifndef TC_RUNTIME_CORE_TURNS_H_
#define TC_RUNTIME_CORE_TURNS_H_

#include "core/workers.h"

// Zeroed, it is free.
typedef struct {
  _Atomic uint32_t state;
  _Atomic pthread_t holder;  // 0 unless a thread is at work in its turn
  tc_task_list line;
} tc_turns;

// Without tc_lock. This waits for the thread's turn, unless it would forever.
tc_status tc_turns_take(tc_turns* turns);
void tc_turns_end(tc_turns* turns);

// Fails in a child of fork() if the parent had the turn. Needs no lock.
tc_status tc_turns_check(const tc_turns* turns);
// Makes the turn an obstacle of the task. Needs the lock.
void tc_turns_join(tc_turns* turns, tc_task* task);
// A task calls these around its work, with the lock.
void tc_turns_hold(tc_turns* turns);
void tc_turns_pass(tc_turns* turns);

#endif  // TC_RUNTIME_CORE_TURNS_H_
