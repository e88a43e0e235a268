// Looks for faster configs, the costliest kernel first. From the cost model's
// config it changes one key at a time, and goes on from each change that wins.
#ifndef TC_TOOLS_TUNE_SEARCH_H_
#define TC_TOOLS_TUNE_SEARCH_H_

#include "tune/contender.h"

typedef struct {
  double seconds;
  long candidates;  // the most that are run for each kernel
  bool pin_all;     // also where the cost model's config stays best
  bool verbose;
} search_options;

// Reports on standard error. Returns a spec, which the caller frees, or NULL
// after an error.
char* tune(workload* work, const search_options* options);

#endif  // TC_TOOLS_TUNE_SEARCH_H_
