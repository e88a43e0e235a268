// What the runtime's threads start, sleep and lock with.
#ifndef TC_RUNTIME_CORE_THREADS_H_
#define TC_RUNTIME_CORE_THREADS_H_

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define TC_NO_DEADLINE INT64_MAX

// The clock of all deadlines.
int64_t tc_nanoseconds_now(void);

// Returns an errno. The thread blocks signals, which belong to the application.
int tc_thread_start(pthread_t* out, void* (*run)(void*), void* argument);

// Sleeps if the word holds `value`, and may wake for no reason.
void tc_futex_wait(_Atomic uint32_t* word, uint32_t value, int64_t deadline);
void tc_futex_wake(_Atomic uint32_t* word);

// A zeroed one is closed. It may be freed as soon as it is seen to be open.
typedef struct {
  _Atomic uint32_t state;
} tc_latch;

void tc_latch_open(tc_latch* latch);
bool tc_latch_is_open(const tc_latch* latch);
// False if the deadline came first.
bool tc_latch_wait(tc_latch* latch, int64_t deadline);

// The process's one lock for events, tasks and turns. It is held for moments,
// never while a driver or the user's code runs, and never across a fork.
void tc_lock(void);
void tc_unlock(void);

// From 1, and one more in a child of fork() than in its parent. What an earlier
// generation's threads were doing will never end.
uint32_t tc_fork_generation(void);

#endif  // TC_RUNTIME_CORE_THREADS_H_
