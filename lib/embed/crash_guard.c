#include "embed/crash_guard.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

#include "bridge/toolchain.h"
#include "ir/support.h"
#include "llvm-c/ErrorHandling.h"

// The handler needs a stack of its own where the thread's has overflowed.
enum { HANDLER_STACK_BYTES = 64 << 10 };

static const struct {
  int number;
  const char* name;
} signals[] = {{SIGSEGV, "SIGSEGV"}, {SIGBUS, "SIGBUS"},
               {SIGILL, "SIGILL"},   {SIGFPE, "SIGFPE"},
               {SIGTRAP, "SIGTRAP"}, {SIGABRT, "SIGABRT"}};

static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER;
static int catchers;
static struct sigaction hosts_actions[COUNT_OF(signals)];

typedef struct {
  sigjmp_buf landing;
  Crash* crash;
} Guard;

// Each thread's Guard. A handler's first access to a _Thread_local may
// allocate, unless that is initial-exec; but then dlopen fails once other
// libraries have taken the little room that glibc keeps for those.
static pthread_key_t guard_key;
static bool has_key;

__attribute__((constructor)) static void create_key(void) {
  has_key = pthread_key_create(&guard_key, NULL) == 0;
}

static Guard* get_guard(void) {
  return has_key ? pthread_getspecific(guard_key) : NULL;
}

static void set_guard(const Guard* guard) {
  if (has_key) pthread_setspecific(guard_key, guard);
}

static void abandon_if_guarded(const char* reason) {
  Guard* guard = get_guard();
  if (!guard) return;
  char* kept = guard->crash->reason;
  size_t length = 0;
  for (; length + 1 < sizeof(Crash) && reason[length] && reason[length] != '\n';
       length++) {
    kept[length] = reason[length];
  }
  kept[length] = '\0';
  siglongjmp(guard->landing, 1);
}

static void on_signal(int number, siginfo_t* info, void* context) {
  int row = 0;
  while (signals[row].number != number) row++;
  // What kill() sends is no crash.
  if (info->si_code != SI_USER) abandon_if_guarded(signals[row].name);
  const struct sigaction* action = &hosts_actions[row];
  if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN ||
      (action->sa_flags & SA_RESETHAND)) {
    sigaction(number, action, NULL);
    raise(number);
  } else if (action->sa_flags & SA_SIGINFO) {
    action->sa_sigaction(number, info, context);
  } else {
    action->sa_handler(number);
  }
}

// LLVM ends the process when this returns, and leaves the last words to it.
static void on_fatal_error(const char* reason) {
  abandon_if_guarded(reason);
  (void)fprintf(stderr, "LLVM ERROR: %s\n", reason);
}

static void on_failed_allocation(void* unused, const char* reason,
                                 bool wants_report) {
  (void)unused, (void)reason, (void)wants_report;
  on_fatal_error("out of memory");
  abort();
}

static bool is_handled_here(int number) {
  struct sigaction now;
  return sigaction(number, NULL, &now) == 0 && now.sa_sigaction == on_signal;
}

void begin_catching_crashes(void) {
  const struct sigaction action = {.sa_sigaction = on_signal,
                                   .sa_flags = SA_SIGINFO | SA_ONSTACK};
  pthread_mutex_lock(&changing);
  if (catchers++ == 0) {
    for (int i = 0; i < COUNT_OF(signals); i++) {
      if (is_handled_here(signals[i].number)) continue;
      sigaction(signals[i].number, &action, &hosts_actions[i]);
    }
    LLVMInstallFatalErrorHandler(on_fatal_error);
    bridge_set_allocation_failure_handler(on_failed_allocation);
  }
  pthread_mutex_unlock(&changing);
}

// A handler that the host has set meanwhile stays.
void end_catching_crashes(void) {
  pthread_mutex_lock(&changing);
  if (--catchers == 0) {
    for (int i = 0; i < COUNT_OF(signals); i++) {
      if (!is_handled_here(signals[i].number)) continue;
      sigaction(signals[i].number, &hosts_actions[i], NULL);
    }
    LLVMResetFatalErrorHandler();
    bridge_set_allocation_failure_handler(NULL);
  }
  pthread_mutex_unlock(&changing);
}

static bool run_until_crash(void (*body)(void* data), void* data, Guard* own) {
  if (sigsetjmp(own->landing, true)) return false;
  set_guard(own);
  body(data);
  return true;
}

bool run_guarded(void (*body)(void* data), void* data, Crash* crash) {
  stack_t stack = {.ss_sp = malloc(HANDLER_STACK_BYTES),
                   .ss_size = HANDLER_STACK_BYTES};
  stack_t outer_stack;
  bool has_stack = stack.ss_sp && sigaltstack(&stack, &outer_stack) == 0;
  Guard* outer = get_guard();
  bool finished = run_until_crash(body, data, &(Guard){.crash = crash});
  set_guard(outer);
  if (has_stack) sigaltstack(&outer_stack, NULL);
  free(stack.ss_sp);
  return finished;
}

bool verify_on_this_thread(MlirOperation op) {
  MlirContext context = mlirOperationGetContext(op);
  bool has_threads = mlirContextGetNumThreads(context) > 1;
  if (has_threads) mlirContextEnableMultithreading(context, false);
  bool ok = mlirOperationVerify(op);
  if (has_threads) mlirContextEnableMultithreading(context, true);
  return ok;
}
