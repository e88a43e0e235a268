// A line on standard error that shows how far a long job has come. It appears
// only on a terminal, and only after a second.
#ifndef TC_TOOLS_PROGRESS_BAR_H_
#define TC_TOOLS_PROGRESS_BAR_H_

#include <stdbool.h>
#include <stddef.h>

typedef struct {
  bool is_wanted, is_shown;
  double next_time;
} tc_progress_bar;

tc_progress_bar tc_progress_bar_start(void);
void tc_progress_bar_show(tc_progress_bar* bar, const char* what, size_t done,
                          size_t total);
// Call this before other output, and at the end.
void tc_progress_bar_erase(tc_progress_bar* bar);

#endif  // TC_TOOLS_PROGRESS_BAR_H_
