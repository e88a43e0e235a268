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

Offset plain_offset(const Index* index) {
  return (Offset){1, {{known_size(1), *index}}};
}

Offset row_major_offset(Type tensor, const Coordinates* element) {
  Sizes sizes = sizes_of(tensor);
  Offset offset = plain_offset(&(Index){0});
  Size stride = known_size(1);
  for (int dim = sizes.rank - 1; dim >= 0; dim--) {
    add_scaled(&offset.parts[offset.count - 1].index, &element->dims[dim],
               stride.factor);
    stride = size_times(stride, sizes.dims[dim]);
    if (dim == 0 || is_known(sizes.dims[dim])) continue;
    offset.parts[offset.count].scale = stride;
    offset.parts[offset.count++].scale.factor = 1;
  }
  return offset;
}

bool same_offset(const Offset* x, const Offset* y) {
  return x->count == y->count &&
         memcmp(x->parts, y->parts, x->count * sizeof x->parts[0]) == 0;
}

Size axis_stride(const Offset* offset, int axis) {
  Size stride = known_size(0);
  for (int i = 0; i < offset->count; i++) {
    int64_t steps = offset->parts[i].index.per_axis[axis];
    if (steps == 0) continue;
    if (stride.factor != 0) return (Size){1, {UNNAMED_SYMBOL}};
    stride = size_times(offset->parts[i].scale, known_size(steps));
  }
  return stride;
}

void add_axis(Space* space, int group, int axis, const Offset* layout) {
  if (size_is(space->axes.dims[axis], 1)) return;
  Group* members = &space->groups[group];
  int64_t stride = estimate(axis_stride(layout, axis));
  int at = members->count++;
  for (;
       at > 0 && estimate(axis_stride(layout, members->axes[at - 1])) < stride;
       at--) {
    members->axes[at] = members->axes[at - 1];
  }
  members->axes[at] = axis;
}

Size group_extent(const Space* space, int group) {
  Size extent = known_size(1);
  for (int i = 0; i < space->groups[group].count; i++) {
    extent = size_times(extent, space->axes.dims[space->groups[group].axes[i]]);
  }
  return extent;
}

int find_runs(const Space* space, const Offset* offset, int group,
              Run runs[MAX_DIMS]) {
  int count = 0;
  for (int i = space->groups[group].count - 1; i >= 0; i--) {
    int axis = space->groups[group].axes[i];
    Run next = {space->axes.dims[axis], axis_stride(offset, axis), axis};
    Run* last = count > 0 ? &runs[count - 1] : NULL;
    if (last &&
        same_size(next.stride, size_times(last->stride, last->extent))) {
      last->extent = size_times(last->extent, next.extent);
    } else {
      runs[count++] = next;
    }
  }
  return count;
}

// A number that divides the size on every call.
static int64_t known_divisor(const Space* space, Size size) {
  for (int i = 0; i < MAX_DIMS && size.symbols[i]; i++) {
    if (is_aligned_symbol(space, size.symbols[i])) {
      return size.factor * space->aligned.unit;
    }
  }
  return size.factor;
}

int64_t lane_step(const Space* space, const Offset* offset, int group,
                  int lanes) {
  Run runs[MAX_DIMS];
  int count = find_runs(space, offset, group, runs);
  if (count == 0) return 0;
  if (count > 1 && known_divisor(space, runs[0].extent) % lanes != 0)
    return UNEVEN_STEP;
  return is_known(runs[0].stride) ? runs[0].stride.factor : DYNAMIC_STEP;
}

int lane_alignment(const Space* space, const Offset* offset, int group,
                   int lanes) {
  int64_t bits = lanes;
  for (int i = 0; i < offset->count; i++) {
    bits |= offset->parts[i].index.constant;
  }
  for (int other = 0; other < MAX_GROUPS; other++) {
    Run runs[MAX_DIMS];
    int count = find_runs(space, offset, other, runs);
    for (int i = other == group; i < count; i++) {
      bits |= known_divisor(space, runs[i].stride);
    }
  }
  return (int)(bits & -bits);
}

int aligned_lanes(const Space* space, const Offset* offset, int group,
                  int limit) {
  int lanes = limit;
  while (lanes > 1 &&
         (known_divisor(space, group_extent(space, group)) % lanes != 0 ||
          lane_step(space, offset, group, lanes) != 1 ||
          lane_alignment(space, offset, group, lanes) != lanes)) {
    lanes /= 2;
  }
  return lanes;
}
