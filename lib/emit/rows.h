// A kernel of reductions and elementwise ops over the same rows, such as a
// softmax. A row is all the terms that one result of a reduction stands for.
// The kernel makes a few passes over each row. A pass tallies some reductions,
// which then settle, along with the ops that have one element to a row.
#ifndef TC_EMIT_ROWS_H_
#define TC_EMIT_ROWS_H_

#include "emit/tally.h"

#define HERO_ROWS "rows"
// On each op that walks the rows: the map from the kernel's axes to its loops.
#define AXES_ATTR "tc.axes"
// On the first reduction: the extents of the axes.
#define AXIS_EXTENTS_ATTR "tc.axis_extents"
// On a reduction whose last loop counts parts. Each part takes only its own
// share of the terms, which the emitter chooses.
#define IN_PARTS_ATTR "tc.in_parts"

enum { MAX_STEPS = 64 };

// An emitter may move outer axes from ROWS and TERMS to the groups before them.
enum { OUTER_ROWS, ROWS, OUTER_TERMS, TERMS };

typedef struct {
  Generic generic;
  Coordinates loops;
  Combining combining;  // of a reduction
  bool is_wide;         // its results have an element for each term
  int ready;            // how many passes must come before its results
  unsigned needed_in;   // a bit for each pass that reads its results
  bool is_kept;         // it is wide, costly and needed in several passes
} RowStep;

// A value in the body of a step.
typedef struct {
  const RowStep* step;
  Value value;
} Scalar;

typedef struct {
  Tallying how;
  const RowStep* step;
  int result;  // unless it is a selection
  Scalar term;
  Scalar shift;  // for SQUARES and POWERS
  Value power;   // the exp or the square itself
  // For each of a selection's results, the tally's value that gives it.
  int payload_at[MAX_REDUCED_RESULTS];
} Reducer;

typedef struct {
  Op kernel;
  Space space;
  Offset layout;   // of the largest input
  bool is_across;  // it is contiguous from row to row, and not along one
  int part_axis;   // or -1
  int step_count, reducer_count;
  RowStep steps[MAX_STEPS];
  Reducer reducers[MAX_REDUCED_RESULTS];
  int passes;  // of tallying; one more stores the wide results, if any
  bool has_wide_results;
  AccessArray accesses;  // of memory, by the passes
} Rows;

// With `online`, a sum of squares or of powers shares a pass with the mean or
// the maximum that it needs, and nothing is kept. Null after an error.
Rows* read_rows(Op kernel, bool online);
void free_rows(Rows* rows);

static inline int pass_of(const Reducer* reducer) {
  return reducer->step->ready - 1;
}
// Looks through reshapes.
Value unshaped(Value tensor);
// The step that makes `tensor`, or null.
const RowStep* step_behind(const Rows* rows, Value tensor);
// Where a step's operand or result lies in its tensor.
Offset offset_of_operand(const RowStep* step, int index);
Offset offset_of_result(const RowStep* step, Value tensor);
// An operand of the op behind `user`, followed into the wide steps that make
// it.
Scalar origin_of_operand(const Rows* rows, Scalar user, int index);
// "softmax", "norm", "argmax" or "reduce".
const char* rows_kind(const Rows* rows);

#endif  // TC_EMIT_ROWS_H_
