// Lines up the loops of ops that walk the same rows. Each loop is a run of
// shared axes. A reshape keeps the order of a tensor's axes, and where it cuts
// through one, that is split in two.
#ifndef TC_GRAPH_ROW_AXES_H_
#define TC_GRAPH_ROW_AXES_H_

#include "emit/rows.h"

// Outermost first. No axis has an extent of 1.
typedef struct {
  int count;
  int8_t axes[MAX_DIMS];
} AxisList;

typedef struct {
  Generic generic;  // of a reshape, only the op
  bool is_reshape;
  AxisList loops[MAX_DIMS];  // of a reshape, its result's dimensions
  bool is_dependent;         // it is a reduction, or is computed from one
  bool is_dropped;
} Placed;

typedef struct {
  int axis_count;
  int64_t extents[MAX_DIMS];
  unsigned reduced;  // a bit for each axis
  unsigned parts;    // the bit of the axis that counts parts, if any
  int count;
  Placed ops[MAX_STEPS];  // the first gives the axes
} Placement;

void begin_placement(Placement* p, const Generic* reduction);
// Null where `op` is not placed, or was dropped.
Placed* find_placed(Placement* p, Op op);

// These add `op`, or return null where it does not line up with the others. The
// first goes by its operands, and the second by a placed op's use of it.
Placed* place_consumer(Placement* p, Op op);
Placed* place_producer(Placement* p, const Placed* user, int operand_index);

// Whether the user takes each element of this operand where it is made.
bool reads_in_place(Placement* p, const Placed* user, int operand_index);
// The axes along which an operand is laid out; false where its map is no
// projection. For a reshape, those of its result.
bool operand_layout(const Placed* placed, int operand_index, AxisList* out);
// Whether the op steps along the reduced axes.
bool walks_terms(const Placement* p, const Placed* placed);

// Writes the attributes that emit/rows.h reads.
void mark_axes(const Placement* p, const Placed* placed, Op copy);

#endif  // TC_GRAPH_ROW_AXES_H_
