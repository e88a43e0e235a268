// --trace: prints each launch with its operands, and flags NaN and infinity
// where they first appear.
#ifndef TC_TOOLS_RUN_TRACE_H_
#define TC_TOOLS_RUN_TRACE_H_

#include "run/launch.h"

enum {
  SPECIAL_NAN,
  SPECIAL_PLUS_INFINITY,
  SPECIAL_MINUS_INFINITY,
  SPECIAL_KINDS
};

// Starts zeroed, but for `stream`.
typedef struct {
  FILE* stream;
  size_t launch_count;
  // Each of these has a bit for each kind of special value.
  unsigned in_inputs;  // of the launch that is running
  unsigned seen;
  unsigned* flagged;  // by kernel
  bool has_missed_operands;
  char* first_nan;  // the flag's text
} trace;

// These print their errors and return false.
bool trace_start(trace* t, const tc_module* module);
bool trace_before(trace* t, const tc_launch* launch);
bool trace_after(trace* t, const tc_launch* launch);
// Repeats where the first NaN appeared, and frees what the trace holds.
void trace_finish(trace* t);

#endif  // TC_TOOLS_RUN_TRACE_H_
