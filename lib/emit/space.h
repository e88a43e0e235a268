// A kernel's iteration space, and indices as linear functions over it.
//
// The axes are the loops of the kernel's hero. An emitter gathers them into a
// few groups (a matmul's are batch, M, N and K) and counts through each group
// with one number, its position. Where an index is linear in a position, no
// division is emitted, and neighbouring lanes are known to be neighbours.
#ifndef TC_EMIT_SPACE_H_
#define TC_EMIT_SPACE_H_

#include "emit/size.h"

typedef struct {
  int64_t per_axis[MAX_DIMS];
  int64_t constant;
} Index;

// An index for each dimension of a tensor, or each loop of an op.
typedef struct {
  int rank;
  Index dims[MAX_DIMS];
} Coordinates;

// Dimension i is axis i, or 0 where that has extent 1.
Coordinates axis_coordinates(Shape axes);
// False where the map divides.
bool apply_map(MlirAffineMap map, const Coordinates* loops, Coordinates* out);
bool has_linear_maps(const Generic* generic);
// These two are for an op with linear maps, and the second for an operand that
// is one to one. Its reduction loops come out as 0.
Coordinates operand_coordinates(const Generic* generic, int operand_index,
                                const Coordinates* loops);
Coordinates loop_coordinates(const Generic* generic, int operand_index,
                             const Coordinates* element);
// A sum of scaled indices: one for a static tensor, and one more for each
// dynamic stride.
typedef struct {
  int64_t count;
  struct {
    Size scale;
    Index index;
  } parts[MAX_DIMS];
} Offset;

Offset plain_offset(const Index* index);
Offset row_major_offset(Type tensor, const Coordinates* element);
bool same_offset(const Offset* x, const Offset* y);
// What the offset gains along an axis. Where that is a sum of unlike terms, as
// on the diagonal of a dynamic matrix, its symbol is unnamed.
Size axis_stride(const Offset* offset, int axis);

enum { MAX_GROUPS = 4 };

typedef struct {
  int count;
  int axes[MAX_DIMS];  // outermost first
} Group;

// Dynamic extents that are known to be multiples of `unit`.
enum { MAX_ALIGNED_SYMBOLS = 64 };
typedef struct {
  uint64_t symbols;  // a bit for each
  int64_t unit;
} AlignedExtents;

typedef struct {
  Sizes axes;
  Group groups[MAX_GROUPS];
  AlignedExtents aligned;
} Space;

static inline bool is_aligned_symbol(const Space* space, int symbol) {
  return symbol < MAX_ALIGNED_SYMBOLS && space->aligned.symbols >> symbol & 1;
}

// Keeps the group in falling order of the axes' strides in `layout`. An axis of
// extent 1 joins nothing.
void add_axis(Space* space, int group, int axis, const Offset* layout);
Size group_extent(const Space* space, int group);

// Neighbouring axes of a group over which an offset grows evenly.
typedef struct {
  Size extent;
  Size stride;
  int axis;  // the innermost
} Run;

// Innermost first. Returns their count.
int find_runs(const Space* space, const Offset* offset, int group,
              Run runs[MAX_DIMS]);

// A place in the space, and with it `lanes` consecutive positions of one group,
// starting at a multiple of `lanes`.
typedef struct {
  Value position[MAX_GROUPS];
  int lane_group;
  int lanes;
  bool clipped;  // lanes may lie past the group's end
} Point;

// What the offset gains from one lane to the next, or one of these two marks.
#define UNEVEN_STEP INT64_MIN
#define DYNAMIC_STEP (INT64_MAX / 2)
int64_t lane_step(const Space* space, const Offset* offset, int group,
                  int lanes);
// The largest power of two up to `lanes` that divides the offset at the first
// lane, where the step is 1.
int lane_alignment(const Space* space, const Offset* offset, int group,
                   int lanes);
// The most lanes, up to `limit`, that are contiguous, aligned and never
// clipped.
int aligned_lanes(const Space* space, const Offset* offset, int group,
                  int limit);

#endif  // TC_EMIT_SPACE_H_
