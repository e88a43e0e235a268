// tc-run's observer, which serves --trace and --profile.
#ifndef TC_TOOLS_RUN_WATCH_H_
#define TC_TOOLS_RUN_WATCH_H_

#include "run/profile.h"
#include "run/trace.h"

// Starts zeroed, but for the first two fields and the profile's path.
typedef struct {
  bool traces, profiles;
  FILE* stream;
  trace trace;
  profile profile;
  tc_observer observer;
} watch;

// These print their errors and return false. Finish it after a failure too;
// `prepared` is then NULL, and no profile is reported.
bool watch_start(watch* w, const tc_module* module, FILE* stream);
bool watch_finish(watch* w, const tc_prepared_module* prepared);

#endif  // TC_TOOLS_RUN_WATCH_H_
