// A kernel's iteration space, and indices as linear functions over it.
//
// The axes are the loops of the kernel's hero. An emitter gathers them into a
// few groups (a matmul's are batch, M, N and K) and counts through each group
// with one number, its position. Where an index is linear in a position, no
// division is emitted, and neighbouring lanes are known to be neighbours.
#ifndef TC_EMIT_SPACE_H_
#define TC_EMIT_SPACE_H_

#include "ir/generic.h"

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
Index row_major_offset(Type tensor, const Coordinates* element);

enum { MAX_GROUPS = 4 };

typedef struct {
  int count;
  int axes[MAX_DIMS];  // outermost first
} Group;

typedef struct {
  Shape axes;
  Group groups[MAX_GROUPS];
} Space;

// Keeps the group in falling order of the axes' strides in `layout`. An axis of
// extent 1 joins nothing.
void add_axis(Space* space, int group, int axis, const Index* layout);
int64_t group_extent(const Space* space, int group);

// A place in the space, and with it `lanes` consecutive positions of one group,
// starting at a multiple of `lanes`.
typedef struct {
  Value position[MAX_GROUPS];
  int lane_group;
  int lanes;
  bool clipped;  // lanes may lie past the group's end
} Point;

// What the index gains from one lane to the next.
#define UNEVEN_STEP INT64_MIN
int64_t lane_step(const Space* space, const Index* index, int group, int lanes);
// The largest power of two up to `lanes` that divides the index at the first
// lane, where the step is 1.
int lane_alignment(const Space* space, const Index* index, int group,
                   int lanes);
// The most lanes, up to `limit`, that are contiguous, aligned and never
// clipped.
int aligned_lanes(const Space* space, const Index* index, int group, int limit);

// At the first lane. Groups that the index does not depend on need no position.
Value index_value(Builder* b, Type type, const Space* space, const Index* index,
                  const Point* point);

#endif  // TC_EMIT_SPACE_H_
