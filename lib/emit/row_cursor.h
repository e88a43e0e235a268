// Computes the steps of a row kernel at one point. The CPU's and the GPU's
// emitters differ only in how they move these cursors, and merge the tallies.
#ifndef TC_EMIT_ROW_CURSOR_H_
#define TC_EMIT_ROW_CURSOR_H_

#include "emit/lanes.h"
#include "emit/rows.h"

// Like an evaluator, it serves one point in one block.
typedef struct {
  const Rows* rows;
  Evaluator evaluator;
  PointerMap known;           // the lanes of steps' results
  const PointerMap* settled;  // more of those, or their scalars; may be null
  Value counts;               // which lanes hold terms; null where all do
} Cursor;

Cursor cursor_at(Emitter* e, const Rows* rows, Point point,
                 const PointerMap* settled);
void free_cursor(Cursor* cursor);
// Of a step's result.
Value lanes_at(Cursor* cursor, Value tensor);
// Stores those of the kernel's results that are wide, or else the others.
void store_rows(Cursor* cursor, bool wide);
// Computes them, so that storing computes nothing that is not remembered.
void compute_rows(Cursor* cursor, bool wide);

// The tallies of one pass, side by side so that a loop can carry them.
typedef struct {
  const Rows* rows;
  int pass;
  int count;
  Value values[MAX_REDUCED_RESULTS * MAX_TALLY_VALUES];
} Tallies;

Tallies empty_tallies(Builder* b, const Rows* rows, int pass, int lanes);
// Adds the terms at up to MAX_BATCH cursors, which lie in order after any that
// the tallies stand for. With `first` there are none of those.
void add_terms(Tallies* tallies, Cursor* cursors, int count, bool first);
void merge_in(Builder* b, Tallies* tallies, const Tallies* other);
// As merge_lanes.
Tallies merge_rows(Builder* b, const Tallies* each, int count);

// Given whole rows' tallies, makes the cursor know the results that this pass
// settles. Its lanes lie along ROWS.
void settle(Cursor* cursor, const Tallies* tallies);

// The positions in a group of terms that the part at `point` takes, or all of
// them where there are no parts. `begin` is a multiple of `unit`.
typedef struct {
  Value begin, end;
} Share;
Share share_of_terms(Emitter* e, const Rows* rows, const Point* point,
                     int group, int64_t unit);

#endif  // TC_EMIT_ROW_CURSOR_H_
