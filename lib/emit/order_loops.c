#include "emit/order_loops.h"

#include "ir/control.h"
#include "ir/extents.h"
#include "ir/order.h"

typedef struct {
  Builder b;
  Op op;
  Value inputs[(2 * MAX_ORDERED) + 1];  // memrefs
  Value results[MAX_ORDERED];
  Extents extents;  // of the first input
  Value at[MAX_DIMS];
  Loop loops[MAX_DIMS];
} Nest;

static Value number(Builder* b, int64_t value) {
  return int_constant(b, index_type(b), value);
}

static Type memref_like(Shape shape, Type element) {
  return mlirMemRefTypeContiguousGet(element, shape.rank, shape.dims,
                                     mlirAttributeGetNull());
}

static Value buffer_of(Builder* b, Value tensor) {
  Type type = type_of(tensor);
  return BUILD_VALUE(
      b, memref_like(shape_of(type), element_of(type)),
      "bufferization.to_buffer", .operands = VALUES(tensor),
      .attrs = ATTRS({"read_only", mlirUnitAttrGet(b->context)}));
}

static Value new_buffer(Builder* b, Shape shape, const Value* extents,
                        Type element) {
  Value dynamic[MAX_DIMS];
  int32_t segments[] = {0, 0};
  for (int dim = 0; dim < shape.rank; dim++) {
    if (shape.dims[dim] == DYNAMIC) dynamic[segments[0]++] = extents[dim];
  }
  return BUILD_VALUE(b, memref_like(shape, element), "memref.alloc",
                     .operands = {segments[0], dynamic},
                     .attrs = ATTRS({"operandSegmentSizes",
                                     i32_array_attr(b->context, 2, segments)}));
}

static Value get(Builder* b, Value buffer, const Value* at) {
  int rank = shape_of(type_of(buffer)).rank;
  Value operands[1 + MAX_DIMS] = {buffer};
  for (int dim = 0; dim < rank; dim++) operands[1 + dim] = at[dim];
  return BUILD_VALUE(b, element_of(type_of(buffer)), "memref.load",
                     .operands = {1 + rank, operands});
}

static void put(Builder* b, Value buffer, const Value* at, Value element) {
  int rank = shape_of(type_of(buffer)).rank;
  Value operands[2 + MAX_DIMS] = {
      convert(b, element, element_of(type_of(buffer))), buffer};
  for (int dim = 0; dim < rank; dim++) operands[2 + dim] = at[dim];
  BUILD(b, "memref.store", .operands = {2 + rank, operands});
}

// A loop for each dimension of the first input but `skipped`.
static void begin_nest(Nest* n, int skipped) {
  for (int dim = 0; dim < n->extents.rank; dim++) {
    if (dim == skipped) continue;
    n->loops[dim] = begin_for(&n->b, number(&n->b, 0), n->extents.dims[dim], 1);
    n->at[dim] = n->loops[dim].index;
  }
}

static void end_nest(Nest* n, int skipped) {
  for (int dim = n->extents.rank - 1; dim >= 0; dim--) {
    if (dim != skipped) end_for(&n->b, &n->loops[dim]);
  }
}

static void lower_scan(Nest* n) {
  Builder* b = &n->b;
  Scan scan = read_scan(n->op);
  Value length = n->extents.dims[scan.axis];
  begin_nest(n, scan.axis);
  Value row[MAX_DIMS];
  for (int dim = 0; dim + 1 < n->extents.rank; dim++) {
    row[dim] = n->at[dim + (dim >= scan.axis)];
  }
  Value running[MAX_ORDERED];
  for (int i = 0; i < scan.count; i++) {
    Type type = type_of(argument(body_of(n->op), 2 * i));
    running[i] = scan.exclusive
                     ? convert(b, get(b, n->inputs[scan.count + i], row), type)
                     : zero(b, type);
  }
  Loop steps =
      begin_for_carrying(b, number(b, 0), length, 1, scan.count, running);
  n->at[scan.axis] = scan.reverse
                         ? sub(b, add_const(b, length, -1), steps.index)
                         : steps.index;
  Value next[MAX_ORDERED];
  Value combined[MAX_ORDERED];
  for (int i = 0; i < scan.count; i++) {
    next[i] = convert(b, get(b, n->inputs[i], n->at), type_of(running[i]));
  }
  inline_region(b, n->op, running, next, combined);
  for (int i = 0; i < scan.count; i++) {
    if (!scan.exclusive) {
      combined[i] = choose(b, compare_const(b, EQUAL, steps.index, 0), next[i],
                           combined[i]);
    }
    put(b, n->results[i], n->at, scan.exclusive ? running[i] : combined[i]);
    running[i] = combined[i];
  }
  end_for(b, &steps);
  end_nest(n, scan.axis);
}

// A heap sort of the positions in a row.

static Value precedes(Nest* n, const Sort* sort, Value first, Value second) {
  Builder* b = &n->b;
  Value elements[2][MAX_ORDERED] = {0};
  for (int side = 0; side < 2; side++) {
    n->at[sort->axis] = side ? second : first;
    for (int i = 0; i < sort->count; i++) {
      elements[side][i] = get(b, n->inputs[i], n->at);
    }
  }
  Value ahead[2];
  for (int side = 0; side < 2; side++) {
    if (sort->has_comparator) {
      inline_region(b, n->op, elements[side], elements[!side], &ahead[side]);
    } else {
      ahead[side] =
          key_precedes(b, sort->order, elements[side][0], elements[!side][0]);
    }
  }
  return choose(b, compare(b, EQUAL, ahead[0], ahead[1]),
                compare(b, LESS, first, second), ahead[0]);
}

static Value in_heap(Builder* b, Value heap, Value slot) {
  return get(b, heap, (Value[MAX_DIMS]){slot});
}

static void exchange(Builder* b, Value heap, Value first, Value second) {
  Value was_first = in_heap(b, heap, first);
  put(b, heap, (Value[MAX_DIMS]){first}, in_heap(b, heap, second));
  put(b, heap, (Value[MAX_DIMS]){second}, was_first);
}

// No parent in the heap precedes its children.
static void sift_down(Nest* n, const Sort* sort, Value heap, Value parent,
                      Value end) {
  Builder* b = &n->b;
  Loop loop = begin_while(b, 1, &parent);
  continue_if(b, &loop,
              compare(b, LESS, add_const(b, mul_const(b, parent, 2), 1), end));
  Value left = add_const(b, mul_const(b, parent, 2), 1);
  Value right = minimum(b, add_const(b, left, 1), add_const(b, end, -1));
  Value in_left = in_heap(b, heap, left);
  Value child = choose(b, precedes(n, sort, in_left, in_heap(b, heap, right)),
                       right, left);
  Value in_parent = in_heap(b, heap, parent);
  Value sinks = precedes(n, sort, in_parent, in_heap(b, heap, child));
  exchange(b, heap, parent, choose(b, sinks, child, parent));
  parent = choose(b, sinks, child, end);
  end_for(b, &loop);
}

static void heap_sort(Nest* n, const Sort* sort, Value heap, Value length) {
  Builder* b = &n->b;
  Value last = add_const(b, length, -1);
  Loop build = begin_for(b, number(b, 0), length, 1);
  Value parent = sub(b, last, build.index);
  put(b, heap, (Value[MAX_DIMS]){parent}, parent);
  sift_down(n, sort, heap, parent, length);
  end_for(b, &build);
  Loop shrink = begin_for(b, number(b, 0), length, 1);
  Value end = sub(b, last, shrink.index);
  exchange(b, heap, number(b, 0), end);
  sift_down(n, sort, heap, number(b, 0), end);
  end_for(b, &shrink);
}

static void lower_sort(Nest* n) {
  Builder* b = &n->b;
  Sort sort = read_sort(n->op);
  Value length = n->extents.dims[sort.axis];
  Value kept =
      minimum(b, length, extent_of(b, operand(n->op, sort.count), sort.axis));
  Extents heap_extents = {1, {length}};
  Value heap = new_buffer(b, shape_with(&heap_extents), heap_extents.dims,
                          index_type(b));
  begin_nest(n, sort.axis);
  heap_sort(n, &sort, heap, length);
  Loop ranks = begin_for(b, number(b, 0), kept, 1);
  Value position = in_heap(b, heap, ranks.index);
  for (int i = 0; i < result_count(n->op); i++) {
    n->at[sort.axis] = position;
    Value element = i < sort.count ? get(b, n->inputs[i], n->at) : position;
    n->at[sort.axis] = ranks.index;
    put(b, n->results[i], n->at, element);
  }
  end_for(b, &ranks);
  end_nest(n, sort.axis);
}

// Returns whether the place is in range; null where it must be.
static Value find_place(Nest* n, const Scatter* scatter, Value* place) {
  Builder* b = &n->b;
  const ScatterLayout* layout = &scatter->layout;
  for (int axis = 0; axis < MAX_DIMS; axis++) place[axis] = number(b, 0);
  for (int dim = 0; dim < n->extents.rank; dim++) {
    if (layout->window_axes[dim] != NO_AXIS)
      place[layout->window_axes[dim]] = n->at[dim];
  }
  Value index_at[MAX_DIMS + 1];
  for (int dim = 0; dim < layout->index_rank; dim++) {
    index_at[dim] = n->at[layout->index_dims[dim]];
  }
  Value in_range = {0};
  for (int i = 0; i < layout->depth; i++) {
    int axis = (int)layout->index_axes[i];
    index_at[layout->index_rank] = number(b, i);
    Value index =
        convert(b, get(b, n->inputs[scatter->count], index_at), index_type(b));
    Value extent = extent_of(b, operand(n->op, scatter->count + 1), axis);
    in_range = both(b, in_range, compare_const(b, GREATER_EQUAL, index, 0));
    in_range =
        both(b, in_range, compare(b, LESS, index, sub(b, extent, place[axis])));
    place[axis] = add(b, place[axis], index);
  }
  return in_range;
}

static void lower_scatter(Nest* n) {
  Builder* b = &n->b;
  Scatter scatter = read_scatter(n->op);
  for (int i = 0; i < scatter.count; i++) {
    Value target = buffer_of(b, operand(n->op, scatter.count + 1 + i));
    BUILD(b, "memref.copy", .operands = VALUES(target, n->results[i]));
  }
  begin_nest(n, NO_AXIS);
  Value place[MAX_DIMS];
  Branch in_range = begin_if(b, find_place(n, &scatter, place));
  Value incoming[MAX_ORDERED];
  Value present[MAX_ORDERED];
  for (int i = 0; i < scatter.count; i++) {
    incoming[i] = get(b, n->inputs[i], n->at);
    present[i] = get(b, n->results[i], place);
  }
  inline_region(b, n->op, incoming, present, present);
  for (int i = 0; i < scatter.count; i++)
    put(b, n->results[i], place, present[i]);
  end_if(b, &in_range);
  end_nest(n, NO_AXIS);
}

static void lower(Op op) {
  Nest n = {.b = builder_before(op), .op = op};
  Builder* b = &n.b;
  int inputs = operand_count(op) - result_count(op);
  n.extents = extents_of(b, operand(op, 0));
  for (int i = 0; i < inputs; i++) n.inputs[i] = buffer_of(b, operand(op, i));
  for (int i = 0; i < result_count(op); i++) {
    Type type = type_of(result(op, i));
    n.results[i] = new_buffer(b, shape_of(type),
                              extents_of(b, operand(op, inputs + i)).dims,
                              element_of(type));
  }
  if (op_is(op, "tc.scan")) {
    lower_scan(&n);
  } else {
    (op_is(op, "tc.scatter") ? lower_scatter : lower_sort)(&n);
  }
  for (int i = 0; i < result_count(op); i++) {
    mlirValueReplaceAllUsesOfWith(
        result(op, i),
        BUILD_VALUE(b, type_of(result(op, i)), "bufferization.to_tensor",
                    .operands = VALUES(n.results[i]),
                    .attrs = ATTRS({"restrict", mlirUnitAttrGet(b->context)})));
  }
  mlirOperationDestroy(op);
}

bool lower_order_ops(Op function) {
  FOR_EACH_OP(op, body_of(function)) {
    if (!is_order_op(op)) continue;
    if (!verify_order_op(op)) return false;
    lower(op);
  }
  return true;
}
