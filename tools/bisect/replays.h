// A program's distinct kernels, as the compiler reports them, by launch site.
#ifndef TC_TOOLS_BISECT_REPLAYS_H_
#define TC_TOOLS_BISECT_REPLAYS_H_

#include "run/run.h"
#include "tc/compiler.h"

// A program for -O0, which is compiled when it is first run.
typedef struct {
  char* text;  // NULL for none
  tc_module* module;
  tc_prepared_module* prepared;
} routine;

// A copy of a tc_replay.
typedef struct replay {
  char* program;
  routine reference, totals;
  bool* is_packed;
  size_t input_count;
  bool packs, is_checked_by_reader;

  bool has_been_noted;  // as one that cannot be checked
  struct replay* next;
} replay;

// Starts zeroed.
typedef struct {
  replay* first;
  replay** by_site;
  size_t site_count;
} replay_table;

// For tc_compile_options, with a table as its data.
bool replay_table_add(void* table, const tc_replay* given);
void replay_table_free(replay_table* table);

// What references are compiled with and run on.
typedef struct {
  tc_compile_options compile;
  tc_device* cpu;
} oracle;

// Fills the `count` results, whose data the caller frees. Prints the error and
// returns false on failure.
bool run_routine(routine* code, const oracle* with, const host_tensor* inputs,
                 host_tensor* results, size_t count);

#endif  // TC_TOOLS_BISECT_REPLAYS_H_
