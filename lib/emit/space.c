#include "emit/space.h"

Coordinates axis_coordinates(Shape axes) {
  Coordinates coordinates = {.rank = axes.rank};
  for (int i = 0; i < axes.rank; i++) {
    coordinates.dims[i].per_axis[i] = axes.dims[i] != 1;
  }
  return coordinates;
}

static void add_scaled(Index* sum, const Index* term, int64_t scale) {
  for (int i = 0; i < MAX_DIMS; i++) {
    sum->per_axis[i] += scale * term->per_axis[i];
  }
  sum->constant += scale * term->constant;
}

static bool add_expression(Index* sum, MlirAffineExpr expr, int64_t scale,
                           const Coordinates* loops) {
  if (mlirAffineExprIsADim(expr)) {
    add_scaled(sum, &loops->dims[mlirAffineDimExprGetPosition(expr)], scale);
    return true;
  }
  if (mlirAffineExprIsAConstant(expr)) {
    sum->constant += scale * mlirAffineConstantExprGetValue(expr);
    return true;
  }
  if (!mlirAffineExprIsAAdd(expr) && !mlirAffineExprIsAMul(expr)) return false;
  MlirAffineExpr left = mlirAffineBinaryOpExprGetLHS(expr);
  MlirAffineExpr right = mlirAffineBinaryOpExprGetRHS(expr);
  if (mlirAffineExprIsAAdd(expr)) {
    return add_expression(sum, left, scale, loops) &&
           add_expression(sum, right, scale, loops);
  }
  // MLIR keeps a product's constant on the right.
  return mlirAffineExprIsAConstant(right) &&
         add_expression(sum, left,
                        scale * mlirAffineConstantExprGetValue(right), loops);
}

bool apply_map(MlirAffineMap map, const Coordinates* loops, Coordinates* out) {
  *out = (Coordinates){.rank = (int)mlirAffineMapGetNumResults(map)};
  for (int i = 0; i < out->rank; i++) {
    MlirAffineExpr expr = mlirAffineMapGetResult(map, i);
    if (!add_expression(&out->dims[i], expr, 1, loops)) return false;
  }
  return true;
}

bool has_linear_maps(const Generic* generic) {
  Coordinates loops = axis_coordinates(generic->loops);
  Coordinates element;
  for (int i = 0; i < operand_count(generic->op); i++) {
    if (!apply_map(indexing_map(generic->op, i), &loops, &element)) {
      return false;
    }
  }
  return true;
}

Coordinates operand_coordinates(const Generic* generic, int operand_index,
                                const Coordinates* loops) {
  Coordinates element;
  apply_map(indexing_map(generic->op, operand_index), loops, &element);
  return element;
}

Coordinates loop_coordinates(const Generic* generic, int operand_index,
                             const Coordinates* element) {
  Coordinates loops = {.rank = generic->loops.rank};
  Projection projection;
  match_projection(generic, operand_index, &projection);
  for (int dim = 0; dim < projection.rank; dim++) {
    int loop = projection.loop[dim];
    if (loop != NO_LOOP) loops.dims[loop] = element->dims[dim];
  }
  return loops;
}

Index row_major_offset(Type tensor, const Coordinates* element) {
  Shape shape = shape_of(tensor);
  Index offset = {0};
  int64_t stride = 1;
  for (int dim = shape.rank - 1; dim >= 0; dim--) {
    add_scaled(&offset, &element->dims[dim], stride);
    stride *= shape.dims[dim];
  }
  return offset;
}

void add_axis(Space* space, int group, int axis, const Index* layout) {
  if (space->axes.dims[axis] == 1) return;
  Group* members = &space->groups[group];
  int at = members->count++;
  for (; at > 0 &&
         layout->per_axis[members->axes[at - 1]] < layout->per_axis[axis];
       at--) {
    members->axes[at] = members->axes[at - 1];
  }
  members->axes[at] = axis;
}

int64_t group_extent(const Space* space, int group) {
  int64_t extent = 1;
  for (int i = 0; i < space->groups[group].count; i++) {
    extent *= space->axes.dims[space->groups[group].axes[i]];
  }
  return extent;
}

// Neighbouring axes of a group over which an index grows evenly.
typedef struct {
  int64_t extent;
  int64_t stride;
} Run;

// Innermost first. Returns their count.
static int find_runs(const Space* space, const Index* index, int group,
                     Run runs[MAX_DIMS]) {
  int count = 0;
  for (int i = space->groups[group].count - 1; i >= 0; i--) {
    int axis = space->groups[group].axes[i];
    Run next = {space->axes.dims[axis], index->per_axis[axis]};
    if (count > 0 &&
        next.stride == runs[count - 1].stride * runs[count - 1].extent) {
      runs[count - 1].extent *= next.extent;
    } else {
      runs[count++] = next;
    }
  }
  return count;
}

int64_t lane_step(const Space* space, const Index* index, int group,
                  int lanes) {
  Run runs[MAX_DIMS];
  int count = find_runs(space, index, group, runs);
  if (count == 0) return 0;
  return count == 1 || runs[0].extent % lanes == 0 ? runs[0].stride
                                                   : UNEVEN_STEP;
}

int lane_alignment(const Space* space, const Index* index, int group,
                   int lanes) {
  int64_t bits = index->constant | lanes;
  for (int other = 0; other < MAX_GROUPS; other++) {
    Run runs[MAX_DIMS];
    int count = find_runs(space, index, other, runs);
    for (int i = other == group; i < count; i++) bits |= runs[i].stride;
  }
  return (int)(bits & -bits);
}

int aligned_lanes(const Space* space, const Index* index, int group,
                  int limit) {
  int lanes = limit;
  while (lanes > 1 && (group_extent(space, group) % lanes != 0 ||
                       lane_step(space, index, group, lanes) != 1 ||
                       lane_alignment(space, index, group, lanes) != lanes)) {
    lanes /= 2;
  }
  return lanes;
}

Value index_value(Builder* b, Type type, const Space* space, const Index* index,
                  const Point* point) {
  Value sum = int_constant(b, type, index->constant);
  for (int group = 0; group < MAX_GROUPS; group++) {
    Run runs[MAX_DIMS];
    int count = find_runs(space, index, group, runs);
    int64_t divisor = 1;
    for (int i = 0; i < count; divisor *= runs[i++].extent) {
      if (runs[i].stride == 0) continue;
      Value digit = div_const(b, point->position[group], divisor);
      if (i + 1 < count) digit = mod_const(b, digit, runs[i].extent);
      sum = add(b, sum, mul_const(b, digit, runs[i].stride));
    }
  }
  return sum;
}
