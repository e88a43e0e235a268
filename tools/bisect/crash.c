#include "bisect/crash.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/flags.h"

static const char* _Atomic running_launch;

static void say(const char* text) {
  if (write(STDOUT_FILENO, text, strlen(text)) < 0) _exit(TC_EXIT_FAILURE);
}

// Of threads that crash together, one speaks.
static void report_crash(int number) {
  (void)number;
  const char* launch = atomic_exchange(&running_launch, NULL);
  while (!launch) pause();
  say("wrong kernel: ");
  say(launch);
  say("\n  it crashed\n");
  _exit(TC_EXIT_FAILURE);
}

void blame_crashes_on(const char* launch) {
  static const int numbers[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
  fflush(stdout);
  running_launch = launch;
  struct sigaction action = {.sa_handler = launch ? report_crash : SIG_DFL};
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
    sigaction(numbers[i], &action, NULL);
}
