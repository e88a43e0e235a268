#include "graph/row_axes.h"

static void append_axes(AxisList* list, const AxisList* more) {
  for (int i = 0; i < more->count && list->count < MAX_DIMS; i++) {
    list->axes[list->count++] = more->axes[i];
  }
}

static bool same_axes(const AxisList* x, const AxisList* y) {
  return x->count == y->count && memcmp(x->axes, y->axes, x->count) == 0;
}

static unsigned axis_bits(const AxisList* list) {
  unsigned bits = 0;
  for (int i = 0; i < list->count; i++) bits |= 1U << list->axes[i];
  return bits;
}

// Those of all its loops, or only of its reduction loops.
static AxisList loop_axes(const Placed* placed, bool only_reduced) {
  AxisList all = {0};
  for (int loop = 0; loop < MAX_DIMS; loop++) {
    if (only_reduced && !placed->generic.is_reduction[loop]) continue;
    append_axes(&all, &placed->loops[loop]);
  }
  return all;
}

void begin_placement(Placement* p, const Generic* reduction) {
  *p = (Placement){.count = 1};
  Placed* first = &p->ops[0];
  *first = (Placed){.generic = *reduction, .is_dependent = true};
  for (int loop = 0; loop < reduction->loops.rank; loop++) {
    if (reduction->loops.dims[loop] == 1) continue;
    if (reduction->is_reduction[loop]) p->reduced |= 1U << p->axis_count;
    first->loops[loop] = (AxisList){1, {(int8_t)p->axis_count}};
    p->extents[p->axis_count++] = reduction->loops.dims[loop];
  }
  if (p->axis_count > 0 && get_attr(reduction->op, IN_PARTS_ATTR).ptr) {
    p->parts = 1U << (p->axis_count - 1);
  }
}

Placed* find_placed(Placement* p, Op op) {
  for (int i = 0; i < p->count; i++) {
    Placed* placed = &p->ops[i];
    if (same_op(placed->generic.op, op) && !placed->is_dropped) return placed;
  }
  return NULL;
}

bool walks_terms(const Placement* p, const Placed* placed) {
  AxisList all = loop_axes(placed, false);
  return axis_bits(&all) & p->reduced;
}

bool operand_layout(const Placed* placed, int operand_index, AxisList* out) {
  if (placed->is_reshape) {
    *out = loop_axes(placed, false);
    return true;
  }
  Projection projection;
  Value tensor = operand(placed->generic.op, operand_index);
  if (!is_tensor(tensor) ||
      !match_projection(&placed->generic, operand_index, &projection)) {
    return false;
  }
  *out = (AxisList){0};
  Shape shape = shape_of(type_of(tensor));
  for (int dim = 0; dim < projection.rank; dim++) {
    if (projection.loop[dim] != NO_LOOP) {
      append_axes(out, &placed->loops[projection.loop[dim]]);
    } else if (shape.dims[dim] != 1) {
      return false;
    }
  }
  return __builtin_popcount(axis_bits(out)) == out->count;
}

static bool result_layout(Placement* p, Value tensor, AxisList* out) {
  const Placed* producer = find_placed(p, defining_op(tensor));
  return producer &&
         operand_layout(producer,
                        producer->generic.input_count +
                            (int)mlirOpResultGetResultNumber(tensor),
                        out);
}

// As a placed op reads it.
static bool shared_layout(const Placement* p, Value tensor, AxisList* out) {
  for (int i = 0; i < p->count; i++) {
    const Placed* user = &p->ops[i];
    for (int j = 0; j < user->generic.input_count; j++) {
      if (same_value(operand(user->generic.op, j), tensor) &&
          operand_layout(user, j, out)) {
        return true;
      }
    }
  }
  return false;
}

bool reads_in_place(Placement* p, const Placed* user, int operand_index) {
  AxisList made;
  AxisList read;
  return result_layout(p, operand(user->generic.op, operand_index), &made) &&
         operand_layout(user, operand_index, &read) && same_axes(&made, &read);
}

// Splitting.

static void insert_after(AxisList* list, int axis, int inner) {
  for (int i = 0; i < list->count; i++) {
    if (list->axes[i] != axis) continue;
    memmove(list->axes + i + 1, list->axes + i, list->count++ - i);
    list->axes[i + 1] = (int8_t)inner;
    return;
  }
}

// The op being placed lies just past the others.
static bool split_axis(Placement* p, int axis, int64_t outer_extent,
                       AxisList* layout) {
  if (p->axis_count == MAX_DIMS || p->extents[axis] % outer_extent != 0) {
    return false;
  }
  int inner = p->axis_count++;
  p->extents[inner] = p->extents[axis] / outer_extent;
  p->extents[axis] = outer_extent;
  p->reduced |= (p->reduced >> axis & 1) << inner;
  insert_after(layout, axis, inner);
  for (int i = 0; i <= p->count; i++) {
    for (int loop = 0; loop < MAX_DIMS; loop++) {
      insert_after(&p->ops[i].loops[loop], axis, inner);
    }
  }
  return true;
}

// Takes the axes from `*next` on that make up `extent`.
static bool take_axes(Placement* p, AxisList* layout, int* next, int64_t extent,
                      AxisList* out) {
  *out = (AxisList){0};
  while (extent != 1) {
    if (*next == layout->count) return false;
    int axis = (uint8_t)layout->axes[(*next)++];
    if (extent == DYNAMIC || p->extents[axis] == DYNAMIC) {
      if (extent != p->extents[axis]) return false;
    } else if (extent == 0 || (extent % p->extents[axis] != 0 &&
                               !split_axis(p, axis, extent, layout))) {
      return false;
    }
    out->axes[out->count++] = (int8_t)axis;
    extent = extent == DYNAMIC ? 1 : extent / p->extents[axis];
  }
  return true;
}

// Gives axes to the loops that index an operand, unless they have some.
static bool adopt_layout(Placement* p, Placed* placed, int operand_index,
                         AxisList layout) {
  Op op = placed->generic.op;
  Value tensor =
      placed->is_reshape ? result(op, 0) : operand(op, operand_index);
  Shape shape = shape_of(type_of(tensor));
  Projection projection = identity_projection(shape.rank);
  if (!placed->is_reshape &&
      !match_projection(&placed->generic, operand_index, &projection)) {
    return false;
  }
  int next = 0;
  for (int dim = 0; dim < shape.rank; dim++) {
    int loop = projection.loop[dim];
    if (loop == NO_LOOP) continue;
    int64_t extent =
        placed->is_reshape ? shape.dims[dim] : placed->generic.loops.dims[loop];
    AxisList axes;
    if (!take_axes(p, &layout, &next, extent, &axes)) return false;
    if (placed->loops[loop].count == 0) placed->loops[loop] = axes;
  }
  return next == layout.count;
}

// Loops that no operand ties down may take any axes of the same static extents.
static bool adopt_other_axes(Placement* p, Placed* placed) {
  AxisList own = loop_axes(placed, false);
  AxisList all = loop_axes(&p->ops[0], false);
  AxisList rest = {0};
  for (int i = 0; i < all.count; i++) {
    if (!(axis_bits(&own) >> all.axes[i] & 1)) {
      rest.axes[rest.count++] = all.axes[i];
    }
  }
  const Shape* loops = &placed->generic.loops;
  for (int loop = 0, next = 0; loop < loops->rank; loop++) {
    if (placed->loops[loop].count > 0) continue;
    AxisList axes;
    if (loops->dims[loop] == DYNAMIC ||
        !take_axes(p, &rest, &next, loops->dims[loop], &axes)) {
      return false;
    }
    placed->loops[loop] = axes;
  }
  return true;
}

// Placing.

static int dynamic_count(Type type) {
  Shape shape = shape_of(type);
  int count = 0;
  for (int dim = 0; dim < shape.rank; dim++)
    count += shape.dims[dim] == DYNAMIC;
  return count;
}

// A view may also change the element, or its dynamic extents.
static bool keeps_elements(Op op) {
  Type from = type_of(operand(op, 0));
  Type to = type_of(result(op, 0));
  return same_type(element_of(from), element_of(to)) &&
         dynamic_count(from) == dynamic_count(to) &&
         (is_static(to) || !op_is(op, "tc.view"));
}

static Placed* begin_op(Placement* p, Op op) {
  if (p->count == MAX_STEPS) return NULL;
  Placed* placed = &p->ops[p->count];
  *placed = (Placed){.generic.op = op, .is_reshape = only_reshapes(op)};
  bool fits = placed->is_reshape ? keeps_elements(op)
                                 : match_generic(op, &placed->generic) &&
                                       is_fusable(&placed->generic);
  return fits ? placed : NULL;
}

// Each axis once, or each but the reduced ones. A reduction also keeps to the
// first one's order, by which ties are broken.
static bool covers_axes(const Placement* p, const Placed* placed) {
  AxisList own = loop_axes(placed, false);
  unsigned bits = axis_bits(&own);
  unsigned all = ((1U << p->axis_count) - 1) & ~p->parts;
  if (__builtin_popcount(bits) != own.count) return false;
  if (!placed->generic.has_reduction) {
    return bits == all || bits == (all & ~p->reduced);
  }
  AxisList reduced = loop_axes(placed, true);
  AxisList wanted = loop_axes(&p->ops[0], true);
  return bits == all && same_axes(&reduced, &wanted);
}

static Placed* finish_op(Placement* p, Placed* placed) {
  Op op = placed->generic.op;
  if (!covers_axes(p, placed)) return NULL;
  placed->is_dependent = placed->generic.has_reduction;
  for (int i = 0; i < operand_count(op); i++) {
    const Placed* producer = find_placed(p, defining_op(operand(op, i)));
    if (!producer || !producer->is_dependent) continue;
    if (!reads_in_place(p, placed, i)) return NULL;
    placed->is_dependent = true;
  }
  p->count++;
  return placed;
}

Placed* place_consumer(Placement* p, Op op) {
  Placed* placed = begin_op(p, op);
  if (!placed) return NULL;
  AxisList layout;
  if (placed->is_reshape) {
    return result_layout(p, operand(op, 0), &layout) &&
                   adopt_layout(p, placed, 0, layout)
               ? finish_op(p, placed)
               : NULL;
  }
  bool is_linked = false;
  for (int i = 0; i < operand_count(op); i++) {
    const Placed* producer = find_placed(p, defining_op(operand(op, i)));
    if (!producer || !producer->is_dependent) continue;
    if (!result_layout(p, operand(op, i), &layout) ||
        !adopt_layout(p, placed, i, layout)) {
      return NULL;
    }
    is_linked = true;
  }
  for (int i = 0; i < placed->generic.input_count; i++) {
    Value input = operand(op, i);
    if ((result_layout(p, input, &layout) ||
         shared_layout(p, input, &layout)) &&
        (axis_bits(&layout) & p->reduced)) {
      is_linked |= adopt_layout(p, placed, i, layout);
    }
  }
  return is_linked && adopt_other_axes(p, placed) ? finish_op(p, placed) : NULL;
}

Placed* place_producer(Placement* p, const Placed* user, int operand_index) {
  Value tensor = operand(user->generic.op, operand_index);
  Placed* placed = begin_op(p, defining_op(tensor));
  AxisList layout;
  if (!placed || placed->generic.has_reduction ||
      !operand_layout(user, operand_index, &layout)) {
    return NULL;
  }
  int output =
      placed->generic.input_count + (int)mlirOpResultGetResultNumber(tensor);
  return adopt_layout(p, placed, output, layout) ? finish_op(p, placed) : NULL;
}

void mark_axes(const Placement* p, const Placed* placed, Op copy) {
  MlirContext context = context_of(copy);
  AxisList order = loop_axes(&p->ops[0], false);
  int number[MAX_DIMS];
  int64_t extents[MAX_DIMS];
  for (int i = 0; i < order.count; i++) {
    number[order.axes[i]] = i;
    extents[i] = p->extents[order.axes[i]];
  }
  MlirAffineExpr loops[MAX_DIMS];
  int rank = placed->generic.loops.rank;
  for (int loop = 0; loop < rank; loop++) {
    const AxisList* list = &placed->loops[loop];
    loops[loop] = mlirAffineConstantExprGet(context, 0);
    for (int64_t i = list->count - 1, stride = 1; i >= 0; i--) {
      loops[loop] = mlirAffineAddExprGet(
          mlirAffineMulExprGet(
              mlirAffineDimExprGet(context, number[list->axes[i]]),
              mlirAffineConstantExprGet(context, stride)),
          loops[loop]);
      if (i > 0) stride *= p->extents[list->axes[i]];
    }
  }
  set_attr(copy, AXES_ATTR,
           mlirAffineMapAttrGet(
               mlirAffineMapGet(context, order.count, 0, rank, loops)));
  if (placed == &p->ops[0]) {
    set_attr(copy, AXIS_EXTENTS_ATTR,
             i64_array_attr(context, order.count, extents));
  }
}
