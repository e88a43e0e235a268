// The observer that holds each launch to its reference, and ends the call at
// the first that differs.
#ifndef TC_TOOLS_BISECT_CHECKER_H_
#define TC_TOOLS_BISECT_CHECKER_H_

#include "bisect/replays.h"
#include "tc/runtime.h"

// An output that a later launch's check depends on.
typedef struct handover {
  uint64_t address;
  host_tensor unpacked;   // what a packing kernel was given
  char* unchecked_maker;  // its launch, if that had no reference of its own
  struct handover* next;
} handover;

// The launch that is running.
typedef struct {
  char* title;  // NULL between launches
  replay *own, *meant;
  size_t input_count, output_count;
  // One array, with `output_count` of each but the first.
  host_tensor *inputs, *got, *expected, *bounds;
} open_launch;

// The tool sets the first part, and the rest starts zeroed.
typedef struct {
  const replay_table* program;
  const replay_table* references;  // which may be the same
  oracle oracle;
  double atol, rtol;  // negative where not given
  const char* folder;
  bool verbose;

  open_launch launch;
  handover* handovers;
  size_t launch_count, unchecked_count;
  bool has_ended;  // the call, after printing why
} checker;

tc_observer checker_observer(checker* c);
// Takes the status of what was observed, and prints the verdict or the error.
// True where all that could be checked agrees.
bool checker_report(checker* c, tc_status status);
void checker_free(checker* c);

#endif  // TC_TOOLS_BISECT_CHECKER_H_
