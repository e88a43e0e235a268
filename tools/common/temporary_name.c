#include "common/temporary_name.h"

#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

// Only for the handler, so that a program without it shares nothing.
static tc_temporary_name* _Atomic names;
static bool lists_names;
// The handler may be walking the names, on any thread.
static _Atomic bool is_ending;

// The name is short, so that any valid path has a valid one beside it.
tc_temporary_name* tc_temporary_name_new(const char* folder) {
  uint64_t number = 0;
  if (getrandom(&number, sizeof number, 0) < 0) return NULL;
  size_t size = strlen(folder) + sizeof "/.tc-" + (2 * sizeof number);
  tc_temporary_name* name = malloc(sizeof *name + size);
  if (!name) return NULL;
  snprintf(name->path, size, "%s/.tc-%016" PRIx64, folder, number);
  if (lists_names) {
    name->next = names;
    names = name;
  }
  return name;
}

void tc_temporary_name_free(tc_temporary_name* name) {
  if (!name) return;
  if (lists_names) {
    tc_temporary_name* _Atomic* link = &names;
    while (*link != name) link = &(*link)->next;
    *link = name->next;
  }
  if (!is_ending) free(name);
}

static void remove_files_and_end(int number) {
  is_ending = true;
  for (tc_temporary_name* name = names; name; name = name->next)
    unlink(name->path);
  signal(number, SIG_DFL);
  raise(number);
}

void tc_remove_temporaries_on_signals(void) {
  static const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGPIPE,
                                SIGALRM, SIGTERM, SIGXCPU};
  lists_names = true;
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
    struct sigaction action;
    sigaction(numbers[i], NULL, &action);
    if (action.sa_handler != SIG_DFL) continue;
    action.sa_handler = remove_files_and_end;
    sigaction(numbers[i], &action, NULL);
  }
}
