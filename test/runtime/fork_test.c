// A child of fork() goes on with what its parent made: fork-test M.tcm
#include <pthread.h>
#include <sys/wait.h>

#include "async_fixture.h"

enum { THREADS = 3, FORKS = 20 };

static fixture f;
static tc_buffer* wide;
static atomic_bool is_over;
static atomic_int callback_count;

static void* keep_busy(void* unused) {
  tc_context* context = new_context(&f);
  tc_buffer* y = NULL;
  while (!is_over) {
    REQUIRE_OK(call(&f, context, "twice_wide", wide, &y));
    REQUIRE_OK(finish(submit(&f, context, "twice_wide", wide, &y, NULL)));
  }
  tc_buffer_free(y);
  tc_context_free(context);
  return unused;
}

static void count_callback(void* done, tc_status status) {
  REQUIRE_OK(status);
  callback_count++;
  REQUIRE_OK(tc_event_signal(done, NULL));
}

static void be_child(tc_context* idle, tc_context* busy, tc_event* pending) {
  alarm(60);
  tc_buffer* y = NULL;
  REQUIRE_OK(call(&f, idle, "twice_wide", wide, &y));
  REQUIRE(holds(y, WIDE, 2) && process_status("Threads:") == THREADS);
  REQUIRE_OK(finish(submit(&f, idle, "twice", wide, &y, NULL)));
  REQUIRE(fails_with(finish(pending), TC_STATUS_CANCELLED, "forked"));
  REQUIRE(fails_with(call(&f, busy, "twice", wide, &y), TC_STATUS_CANCELLED,
                     "forked"));
  REQUIRE(callback_count == 0);
  tc_context_free(busy);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  alarm(120);
  f = open_fixture(argv[1], "cpu",
                   (tc_device_options){.thread_count = THREADS});
  wide = new_vector(f.device, WIDE, 1);
  tc_device* unused = NULL;
  REQUIRE_OK(tc_device_open("cpu", NULL, &unused));
  tc_context* idle = new_context(&f);
  tc_context* busy = new_context(&f);
  tc_buffer* y = NULL;
  tc_event* gate = new_event();
  tc_event* done = new_event();
  tc_event* pending = submit(&f, busy, "twice", wide, &y, gate);
  REQUIRE_OK(tc_event_add_callback(pending, count_callback, done));
  pthread_t other;
  REQUIRE(pthread_create(&other, NULL, keep_busy, NULL) == 0);
  for (int i = 0; i < FORKS; i++) {
    pid_t child = fork();
    if (child == 0) {
      tc_device_free(unused);
      be_child(idle, busy, pending);
      _exit(0);
    }
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
  }
  is_over = true;
  pthread_join(other, NULL);
  signal_and_free(gate);
  REQUIRE_OK(finish(done));
  REQUIRE(holds(y, WIDE, 2) && callback_count == 1);
  tc_event_free(pending);
  tc_buffer_free(y);
  tc_buffer_free(wide);
  tc_context_free(idle);
  tc_context_free(busy);
  tc_device_free(unused);
  free_fixture(&f);
  return 0;
}
