#include "emit/rows.h"

Value unshaped(Value tensor) {
  while (only_reshapes(defining_op(tensor))) {
    tensor = operand(defining_op(tensor), 0);
  }
  return tensor;
}

const RowStep* step_behind(const Rows* rows, Value tensor) {
  Op op = defining_op(unshaped(tensor));
  for (int i = 0; i < rows->step_count; i++) {
    if (same_op(rows->steps[i].generic.op, op)) return &rows->steps[i];
  }
  return NULL;
}

Offset offset_of_operand(const RowStep* step, int index) {
  Coordinates element =
      operand_coordinates(&step->generic, index, &step->loops);
  return row_major_offset(type_of(operand(step->generic.op, index)), &element);
}

Offset offset_of_result(const RowStep* step, Value tensor) {
  int index = (int)mlirOpResultGetResultNumber(unshaped(tensor));
  return offset_of_operand(step, step->generic.input_count + index);
}

static bool moves_along(const Rows* rows, const Offset* offset, int group) {
  const Group* axes = &rows->space.groups[group];
  for (int i = 0; i < axes->count; i++) {
    if (!size_is(axis_stride(offset, axes->axes[i]), 0)) return true;
  }
  return false;
}

// Reading the region.

static bool read_step(Rows* rows, Op op, const Coordinates* axes) {
  Attr map = get_attr(op, AXES_ATTR);
  if (rows->step_count == MAX_STEPS || !mlirAttributeIsAAffineMap(map) ||
      mlirAffineMapGetNumDims(mlirAffineMapAttrGetValue(map)) != axes->rank) {
    return false;
  }
  RowStep* step = &rows->steps[rows->step_count++];
  return match_generic(op, &step->generic) && is_fusable(&step->generic) &&
         apply_map(mlirAffineMapAttrGetValue(map), axes, &step->loops) &&
         step->loops.rank == step->generic.loops.rank &&
         (!step->generic.has_reduction ||
          match_combining(&step->generic, &step->combining));
}

static Op find_first_reduction(Op kernel, Shape* extents) {
  FOR_EACH_OP(op, body_of(kernel)) {
    Attr attr = get_attr(op, AXIS_EXTENTS_ATTR);
    if (!attr.ptr || !mlirAttributeIsADenseI64Array(attr) ||
        mlirDenseArrayGetNumElements(attr) > MAX_DIMS) {
      continue;
    }
    extents->rank = (int)mlirDenseArrayGetNumElements(attr);
    for (int i = 0; i < extents->rank; i++) {
      extents->dims[i] = mlirDenseI64ArrayGetElement(attr, i);
    }
    return op;
  }
  return (Op){0};
}

static void find_layout(Rows* rows, const RowStep* step, int64_t* largest) {
  for (int i = 0; i < step->generic.input_count; i++) {
    Value input = operand(step->generic.op, i);
    if (!is_tensor(input)) continue;
    const RowStep* producer = step_behind(rows, input);
    int64_t size = estimate(total_size(type_of(input)));
    if (!producer && size > *largest) {
      *largest = size;
      rows->layout = offset_of_operand(step, i);
    }
  }
}

// A selection's ties go by position, so its terms keep the order of the axes.
static bool group_axes(Rows* rows, const RowStep* first, Shape extents) {
  int64_t largest = 0;
  Offset unordered = plain_offset(&(Index){0});
  const Offset* term_order = &rows->layout;
  rows->layout = unordered;
  for (int i = 0; i < rows->step_count; i++) {
    find_layout(rows, &rows->steps[i], &largest);
    if (rows->steps[i].combining.selection.count) term_order = &unordered;
  }
  Sizes sizes = loop_sizes(&first->generic);
  Space* space = &rows->space;
  space->axes.rank = extents.rank;
  int64_t nearest = INT64_MAX;
  for (int axis = 0, loop = 0; axis < extents.rank; axis++) {
    while (loop < sizes.rank && !first->loops.dims[loop].per_axis[axis]) loop++;
    if (loop == sizes.rank ||
        (extents.dims[axis] < 1 && extents.dims[axis] != DYNAMIC)) {
      return false;
    }
    space->axes.dims[axis] = extents.dims[axis] == DYNAMIC
                                 ? sizes.dims[loop]
                                 : known_size(extents.dims[axis]);
    bool is_reduced = first->generic.is_reduction[loop];
    if (axis == rows->part_axis) continue;
    add_axis(space, is_reduced ? TERMS : ROWS, axis,
             is_reduced ? term_order : &rows->layout);
    int64_t stride = llabs(estimate(axis_stride(&rows->layout, axis)));
    if (stride == 0 || stride >= nearest) continue;
    nearest = stride;
    rows->is_across = !is_reduced;
  }
  if (rows->part_axis >= 0) {
    Group* group = &space->groups[ROWS];
    memmove(group->axes + 1, group->axes, group->count++ * sizeof(int));
    group->axes[0] = rows->part_axis;
  }
  return space->groups[TERMS].count > 0;
}

static bool read_steps(Rows* rows) {
  Shape extents = {0};
  Op first = find_first_reduction(rows->kernel, &extents);
  if (!first.ptr || result_count(first) == 0) return false;
  rows->part_axis = get_attr(first, IN_PARTS_ATTR).ptr ? extents.rank - 1 : -1;
  Coordinates axes = axis_coordinates(extents);
  FOR_EACH_OP(op, body_of(rows->kernel)) {
    if (get_attr(op, AXES_ATTR).ptr && !read_step(rows, op, &axes)) {
      return false;
    }
  }
  const RowStep* step = step_behind(rows, result(first, 0));
  return step && group_axes(rows, step, extents);
}

// What a scalar depends on.

typedef struct {
  int ready;
  bool varies;  // along a row
} Needs;

static Needs needs_of(const Rows* rows, Scalar scalar) {
  Op op = scalar.step->generic.op;
  PointerMap needed = find_needed(&scalar.step->generic, VALUES(scalar.value));
  Needs needs = {0};
  for (int i = 0; i < operand_count(op); i++) {
    if (!map_find(&needed, argument(body_of(op), i).ptr) ||
        !is_tensor(operand(op, i))) {
      continue;
    }
    const RowStep* producer = step_behind(rows, operand(op, i));
    Offset offset = offset_of_operand(scalar.step, i);
    needs.varies |= moves_along(rows, &offset, TERMS);
    if (producer) needs.ready = (int)max64(needs.ready, producer->ready);
  }
  FOR_EACH_OP(inner, body_of(op)) {
    needs.varies |=
        op_is(inner, "linalg.index") && map_find(&needed, result(inner, 0).ptr);
  }
  map_free(&needed);
  return needs;
}

// Follows a body's argument into the wide steps that compute it.
static Scalar origin_of(const Rows* rows, Scalar scalar) {
  while (mlirValueIsABlockArgument(scalar.value) &&
         defined_inside(scalar.value, scalar.step->generic.op)) {
    Value tensor = operand(scalar.step->generic.op,
                           (int)mlirBlockArgumentGetArgNumber(scalar.value));
    const RowStep* producer = step_behind(rows, tensor);
    if (!producer || !producer->is_wide) break;
    int index = (int)mlirOpResultGetResultNumber(unshaped(tensor));
    scalar = (Scalar){producer, yielded_for(&producer->generic, index)};
  }
  return scalar;
}

Scalar origin_of_operand(const Rows* rows, Scalar user, int index) {
  return origin_of(
      rows, (Scalar){user.step, operand(defining_op(user.value), index)});
}

static bool is_square(const Rows* rows, Scalar scalar) {
  Op op = defining_op(scalar.value);
  if (op_is(op, "arith.mulf")) {
    return same_value(origin_of_operand(rows, scalar, 0).value,
                      origin_of_operand(rows, scalar, 1).value);
  }
  int64_t whole;
  if (op_is(op, "math.fpowi")) {
    return match_int(operand(op, 1), &whole) && whole == 2;
  }
  if (!op_is(op, "math.powf")) return false;
  Attr power = constant_attr(operand(op, 1));
  return power.ptr && mlirFloatAttrGetValueDouble(power) == 2;
}

// Matches sum + exp(x - shift) or sum + (x - shift)^2, where the shift is one
// for the whole row, and settles later than anything that x needs.
static bool match_shifted(const Rows* rows, Reducer* reducer) {
  Op sum = defining_op(reducer->term.value);
  Value held = accumulator_for(&reducer->step->generic, reducer->result);
  if (!op_is(sum, "arith.addf") || bit_width(type_of(held)) < 32) return false;
  int side = same_value(operand(sum, 1), held);
  Scalar term = origin_of_operand(rows, reducer->term, 1 - side);
  bool is_power = op_is(defining_op(term.value), "math.exp");
  if (!same_value(operand(sum, side), held) ||
      (!is_power && !is_square(rows, term))) {
    return false;
  }
  Scalar gap = origin_of_operand(rows, term, 0);
  if (!op_is(defining_op(gap.value), "arith.subf")) return false;
  Scalar x = origin_of_operand(rows, gap, 0);
  Scalar shift = origin_of_operand(rows, gap, 1);
  Needs needs = needs_of(rows, shift);
  if (needs.varies || needs.ready <= needs_of(rows, x).ready) return false;
  reducer->how.kind = is_power ? POWERS : SQUARES;
  reducer->term = x;
  reducer->shift = shift;
  reducer->power = term.value;
  return true;
}

// Planning the passes.

// Whether it counts the terms, as an argmax's index does.
static bool is_position(const Rows* rows, const RowStep* step, Value payload) {
  Op op = defining_op(payload);
  if (op_is(op, "arith.index_cast")) op = defining_op(operand(op, 0));
  if (!op_is(op, "linalg.index")) return false;
  int64_t loop = indexed_loop(op);
  Offset index = plain_offset(&step->loops.dims[loop]);
  Run runs[MAX_DIMS];
  return find_runs(&rows->space, &index, TERMS, runs) == 1 &&
         size_is(runs[0].stride, 1);
}

static Reducer selecting_reducer(const Rows* rows, const RowStep* step) {
  const Selection* selection = &step->combining.selection;
  Size terms = group_extent(&rows->space, TERMS);
  Type position = mlirIntegerTypeGet(
      context_of(rows->kernel),
      is_known(terms) && terms.factor <= INT32_MAX / 2 ? 32 : 64);
  Reducer reducer = {.how = {.kind = SELECTED,
                             .selection = selection,
                             .term_size = SELECTED_PAYLOADS,
                             .term_types = {type_of(selection->key), position}},
                     .step = step,
                     .term = {step, selection->key}};
  for (int i = 0; i < selection->count; i++) {
    Value payload = selection->payloads[i];
    reducer.payload_at[i] = SELECTED_POSITION;
    if (is_position(rows, step, payload)) continue;
    reducer.payload_at[i] = reducer.how.term_size;
    reducer.how.term_types[reducer.how.term_size++] = type_of(payload);
  }
  return reducer;
}

static bool add_reducer(Rows* rows, const Reducer* reducer) {
  if (rows->reducer_count == MAX_REDUCED_RESULTS) return false;
  rows->reducers[rows->reducer_count++] = *reducer;
  return true;
}

// `step->ready` comes in as that of its operands.
static bool plan_reduction(Rows* rows, RowStep* step, bool online) {
  bool shares_pass = false;
  for (int i = 0; i < result_count(step->generic.op); i++) {
    Value yielded = yielded_for(&step->generic, i);
    Reducer reducer = {.how = {.combiner = step->combining.combiners[i],
                               .term_size = 1,
                               .term_types = {type_of(yielded)}},
                       .step = step,
                       .result = i,
                       .term = {step, yielded}};
    if (!reducer.how.combiner) continue;
    shares_pass = online && result_count(step->generic.op) == 1 &&
                  match_shifted(rows, &reducer);
    if (!add_reducer(rows, &reducer)) return false;
  }
  step->ready += !shares_pass;
  rows->passes = (int)max64(rows->passes, step->ready);
  if (step->combining.selection.count == 0) return true;
  Reducer reducer = selecting_reducer(rows, step);
  return add_reducer(rows, &reducer);
}

static void add_access(Rows* rows, Access access) {
  for (int i = 0; i < rows->accesses.count; i++) {
    const Access* other = &rows->accesses.items[i];
    if (same_value(other->tensor, access.tensor) &&
        same_offset(&other->offset, &access.offset)) {
      return;
    }
  }
  PUSH(rows->accesses, access);
}

static bool plan_step(Rows* rows, RowStep* step, bool online) {
  Op op = step->generic.op;
  Offset written = offset_of_result(step, result(op, 0));
  step->is_wide = moves_along(rows, &written, TERMS);
  for (int i = 0; i < operand_count(op); i++) {
    Value tensor = operand(op, i);
    if (!is_tensor(tensor)) continue;
    const RowStep* producer = step_behind(rows, tensor);
    Offset offset = offset_of_operand(step, i);
    if (producer) {
      step->ready = (int)max64(step->ready, producer->ready);
    } else if (mlirValueIsABlockArgument(tensor) &&
               has_uses(argument(body_of(op), i)) &&
               (step->is_wide || step->generic.has_reduction)) {
      add_access(rows, (Access){tensor, offset});
    }
  }
  return !step->generic.has_reduction || plan_reduction(rows, step, online);
}

static bool is_costly(const RowStep* step) {
  FOR_EACH_OP(op, body_of(step->generic.op)) {
    if ((op_in_dialect(op, "math") && !op_is(op, "math.absf") &&
         !op_is(op, "math.fma")) ||
        op_is(op, "tensor.extract")) {
      return true;
    }
  }
  return false;
}

static void note_need(Rows* rows, Value tensor, unsigned passes) {
  const RowStep* step = step_behind(rows, tensor);
  if (step) rows->steps[step - rows->steps].needed_in |= passes;
}

static void choose_kept_steps(Rows* rows) {
  for (int i = rows->step_count - 1; i >= 0; i--) {
    RowStep* step = &rows->steps[i];
    unsigned passes = step->needed_in;
    step->is_kept =
        step->is_wide && !is_power_of_two(passes) && passes && is_costly(step);
    if (step->is_kept) passes &= -passes;
    if (step->generic.has_reduction) passes = 1U << (step->ready - 1);
    for (int j = 0; j < operand_count(step->generic.op); j++) {
      if (!has_uses(argument(body_of(step->generic.op), j))) continue;
      note_need(rows, operand(step->generic.op, j), passes);
    }
  }
}

static bool plan_results(Rows* rows) {
  Op yield = terminator_of(rows->kernel);
  for (int i = 0; i < operand_count(yield); i++) {
    Value tensor = operand(yield, i);
    const RowStep* step = step_behind(rows, tensor);
    if (!step) return false;
    if (!step->is_wide) continue;
    rows->has_wide_results = true;
    note_need(rows, tensor, 1U << rows->passes);
    PUSH(rows->accesses,
         (Access){result(rows->kernel, i), offset_of_result(step, tensor)});
  }
  return true;
}

Rows* read_rows(Op kernel, bool online) {
  Rows* rows = NEW(Rows, 1);
  rows->kernel = kernel;
  bool valid = read_steps(rows);
  for (int i = 0; valid && i < rows->step_count; i++) {
    valid = plan_step(rows, &rows->steps[i], online);
  }
  if (!valid || rows->passes == 0 || !plan_results(rows)) {
    error_at(location_of(kernel),
             "these ops are not reductions over the same rows, as "
             "tc-fuse-rows leaves them");
    free_rows(rows);
    return NULL;
  }
  if (!online) choose_kept_steps(rows);
  return rows;
}

void free_rows(Rows* rows) {
  free(rows->accesses.items);
  free(rows);
}

const char* rows_kind(const Rows* rows) {
  const char* kind = rows->part_axis >= 0 ? "reduce_parts" : "reduce";
  for (int i = 0; i < rows->reducer_count; i++) {
    const Reducer* reducer = &rows->reducers[i];
    const Selection* selection = reducer->how.selection;
    if (rows->has_wide_results && reducer->how.kind == POWERS) return "softmax";
    if (selection && !same_value(selection->payloads[selection->count - 1],
                                 selection->key)) {
      kind = selection->seeks == SEEKS_LEAST ? "argmin" : "argmax";
    }
  }
  return rows->has_wide_results ? "norm" : kind;
}
