// --profile: a table of each kernel's time and rates, and a Perfetto trace.
#ifndef TC_TOOLS_RUN_PROFILE_H_
#define TC_TOOLS_RUN_PROFILE_H_

#include "common/output_file.h"
#include "tc/runtime.h"

typedef struct {
  const char* name;
  size_t launches;
  double ms, operations, bytes;
  bool is_described;
} profile_row;

// Starts zeroed, but for `path`.
typedef struct {
  const char* path;
  tc_output_file file;
  double start_seconds;
  double last_end_us;
  profile_row* rows;  // by kernel
  size_t row_count;
  profile_row prepare;
  bool has_warmed_up;
} profile;

// Those that return false have printed the error.
bool profile_start(profile* p, const tc_module* module);
void profile_add(profile* p, const tc_launch* launch);
// Takes the calls so far out of the table. They stay in the file.
void profile_end_warm_up(profile* p);
// Prints the table, and gives the file its name.
bool profile_report(profile* p, const char* target, FILE* stream);
void profile_free(profile* p);

#endif  // TC_TOOLS_RUN_PROFILE_H_
