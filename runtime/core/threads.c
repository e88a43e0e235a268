#include "core/threads.h"

#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { NANOSECONDS_PER_SECOND = 1000000000 };
enum { CLOSED, AWAITED, OPEN };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t generation = 1;

int64_t tc_nanoseconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return ((int64_t)now.tv_sec * NANOSECONDS_PER_SECOND) + now.tv_nsec;
}

int tc_thread_start(pthread_t* out, void* (*run)(void*), void* argument) {
  sigset_t all;
  sigset_t original;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &original);
  int error = pthread_create(out, NULL, run, argument);
  pthread_sigmask(SIG_SETMASK, &original, NULL);
  return error;
}

void tc_futex_wait(_Atomic uint32_t* word, uint32_t value, int64_t deadline) {
  struct timespec until = {deadline / NANOSECONDS_PER_SECOND,
                           deadline % NANOSECONDS_PER_SECOND};
  syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, value,
          deadline == TC_NO_DEADLINE ? NULL : &until, NULL,
          FUTEX_BITSET_MATCH_ANY);
}

void tc_futex_wake(_Atomic uint32_t* word) {
  syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

void tc_latch_open(tc_latch* latch) {
  if (atomic_exchange(&latch->state, OPEN) == AWAITED) {
    tc_futex_wake(&latch->state);
  }
}

bool tc_latch_is_open(const tc_latch* latch) {
  return atomic_load(&latch->state) == OPEN;
}

bool tc_latch_wait(tc_latch* latch, int64_t deadline) {
  while (!tc_latch_is_open(latch)) {
    if (tc_nanoseconds_now() >= deadline) return false;
    atomic_compare_exchange_strong(&latch->state, &(uint32_t){CLOSED}, AWAITED);
    tc_futex_wait(&latch->state, AWAITED, deadline);
  }
  return true;
}

void tc_lock(void) { pthread_mutex_lock(&lock); }

void tc_unlock(void) { pthread_mutex_unlock(&lock); }

uint32_t tc_fork_generation(void) { return generation; }

static void begin_generation(void) {
  generation++;
  tc_unlock();
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(tc_lock, tc_unlock, begin_generation);
}
