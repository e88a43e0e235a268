#include "common/progress_bar.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/timing.h"

#define ERASE_LINE "\r\033[K"

static const double quiet_seconds = 1;
static const double redraw_seconds = 0.1;
static const char full_bar[] = "##############################";

tc_progress_bar tc_progress_bar_start(void) {
  const char* terminal = getenv("TERM");
  return (tc_progress_bar){.is_wanted = isatty(STDERR_FILENO) && terminal &&
                                        strcmp(terminal, "dumb") != 0,
                           .next_time = tc_seconds_now() + quiet_seconds};
}

void tc_progress_bar_show(tc_progress_bar* bar, const char* what, size_t done,
                          size_t total) {
  if (!bar->is_wanted || total == 0 || tc_seconds_now() < bar->next_time)
    return;
  int width = (int)strlen(full_bar);
  (void)fprintf(stderr, ERASE_LINE "[%-*.*s] %zu of %zu %s", width,
                (int)(width * done / total), full_bar, done, total, what);
  bar->is_shown = true;
  bar->next_time = tc_seconds_now() + redraw_seconds;
}

void tc_progress_bar_erase(tc_progress_bar* bar) {
  if (bar->is_shown) (void)fputs(ERASE_LINE, stderr);
  bar->is_shown = false;
}
