#include "emit/row_cursor.h"

#include "emit/shuffles.h"

Cursor cursor_at(Emitter* e, const Rows* rows, Point point,
                 const PointerMap* settled) {
  Cursor cursor = {.rows = rows,
                   .evaluator = evaluator_at(e, &rows->space, point),
                   .settled = settled};
  cursor.evaluator.hoists_loads = true;
  return cursor;
}

void free_cursor(Cursor* cursor) {
  free_evaluator(&cursor->evaluator);
  map_free(&cursor->known);
}

static Builder* builder_of(const Cursor* cursor) {
  return &cursor->evaluator.e->b;
}

// `values` holds what is given of the step's body, and gains what is computed.
static Value compute(Cursor* cursor, Scalar scalar, PointerMap* values) {
  const Generic* generic = &scalar.step->generic;
  PointerMap needed = find_needed(generic, VALUES(scalar.value));
  for (int i = 0; i < operand_count(generic->op); i++) {
    Value element = argument(body_of(generic->op), i);
    Value tensor = operand(generic->op, i);
    if (map_find(&needed, element.ptr) && !map_find(values, element.ptr) &&
        step_behind(cursor->rows, tensor)) {
      map_value(values, element, lanes_at(cursor, tensor));
    }
  }
  map_free(&needed);
  evaluate_body(&cursor->evaluator, generic, &scalar.step->loops,
                VALUES(scalar.value), values);
  return mapped_value(values, scalar.value);
}

static Value scalar_lanes(Cursor* cursor, Scalar scalar) {
  PointerMap values = {0};
  Value lanes = compute(cursor, scalar, &values);
  map_free(&values);
  return lanes;
}

Value lanes_at(Cursor* cursor, Value tensor) {
  tensor = unshaped(tensor);
  const MapItem* known = map_find(&cursor->known, tensor.ptr);
  if (known) return known->value;
  if (cursor->settled) known = map_find(cursor->settled, tensor.ptr);
  const RowStep* step = step_behind(cursor->rows, tensor);
  int index = (int)mlirOpResultGetResultNumber(tensor);
  Value lanes =
      known ? spread(&cursor->evaluator, known->value)
            : scalar_lanes(cursor,
                           (Scalar){step, yielded_for(&step->generic, index)});
  map_value(&cursor->known, tensor, lanes);
  return lanes;
}

static void visit_results(Cursor* cursor, bool wide, bool stores) {
  Op kernel = cursor->rows->kernel;
  for (int i = 0; i < result_count(kernel); i++) {
    Value tensor = operand(terminator_of(kernel), i);
    const RowStep* step = step_behind(cursor->rows, tensor);
    if (step->is_wide != wide) continue;
    Value lanes = lanes_at(cursor, tensor);
    if (!stores) continue;
    Place place = {.tensor = result(kernel, i),
                   .offset = offset_of_result(step, tensor)};
    store_lanes(&cursor->evaluator, &place, lanes);
  }
}

void compute_rows(Cursor* cursor, bool wide) {
  visit_results(cursor, wide, false);
}

void store_rows(Cursor* cursor, bool wide) {
  visit_results(cursor, wide, true);
}

// Tallying.

// Of the cursor's first lane, among all of its row's terms.
static Value position_in_row(const Cursor* cursor) {
  Emitter* e = cursor->evaluator.e;
  const Space* space = &cursor->rows->space;
  const Value* position = cursor->evaluator.point.position;
  if (space->groups[OUTER_TERMS].count == 0) return position[TERMS];
  return mul_add(&e->b, position[OUTER_TERMS],
                 size_value(e, group_extent(space, TERMS)), position[TERMS]);
}

// Within a batch, positions count from its first cursor, so most are constants.
static Value from_batch_start(Cursor* first, Value relative) {
  Builder* b = builder_of(first);
  Type type = type_of(relative);
  Value start = convert(b, position_in_row(first), element_of(type));
  start = spread(&first->evaluator, start);
  if (mlirTypeIsAVector(type) && first->evaluator.point.lane_group == TERMS) {
    start = add(b, start, lane_numbers(b, type));
  }
  return add(b, start, relative);
}

static Term term_at(Cursor* cursor, const Cursor* first,
                    const Reducer* reducer) {
  Builder* b = builder_of(cursor);
  const Tallying* how = &reducer->how;
  PointerMap values = {0};
  Scalar scalar = reducer->term;
  Op last = defining_op(scalar.value);
  Value held = accumulator_for(&reducer->step->generic, reducer->result);
  if (how->kind == COMBINED && op_is(last, how->combiner->name) &&
      (same_value(operand(last, 0), held) ||
       same_value(operand(last, 1), held))) {
    scalar.value = operand(last, same_value(operand(last, 0), held));
  } else if (how->kind == COMBINED) {
    // The body's result for the identity is the term, however it is spelled.
    Value identity = identity_of(b, how->combiner, how->term_types[0]);
    map_value(&values, held, spread(&cursor->evaluator, identity));
  }
  Term term = {{compute(cursor, scalar, &values)}, cursor->counts};
  map_free(&values);
  if (how->kind != SELECTED) return term;
  Value distance = sub(b, position_in_row(cursor), position_in_row(first));
  term.values[SELECTED_POSITION] =
      spread(&cursor->evaluator,
             convert(b, distance, how->term_types[SELECTED_POSITION]));
  for (int i = 0; i < how->selection->count; i++) {
    if (reducer->payload_at[i] == SELECTED_POSITION) continue;
    term.values[reducer->payload_at[i]] = scalar_lanes(
        cursor, (Scalar){reducer->step, how->selection->payloads[i]});
  }
  return term;
}

// Steps through the reducers of a pass, and their places among its tallies.
typedef struct {
  const Reducer* reducer;
  int first, count;
} Slot;

static bool next_slot(const Tallies* tallies, Slot* slot) {
  const Rows* rows = tallies->rows;
  const Reducer* next = slot->reducer ? slot->reducer + 1 : rows->reducers;
  for (; next < rows->reducers + rows->reducer_count; next++) {
    if (pass_of(next) != tallies->pass) continue;
    *slot = (Slot){next, slot->first + slot->count, tally_size(&next->how)};
    return true;
  }
  return false;
}

static Tally tally_in(const Tallies* tallies, const Slot* slot) {
  Tally tally = {.count = slot->count};
  memcpy(tally.values, tallies->values + slot->first,
         slot->count * sizeof(Value));
  return tally;
}

static void set_tally(Tallies* tallies, const Slot* slot, Tally tally) {
  memcpy(tallies->values + slot->first, tally.values,
         slot->count * sizeof(Value));
}

Tallies empty_tallies(Builder* b, const Rows* rows, int pass, int lanes) {
  Tallies tallies = {.rows = rows, .pass = pass};
  for (Slot slot = {0}; next_slot(&tallies, &slot);) {
    set_tally(&tallies, &slot, empty_tally(b, &slot.reducer->how, lanes));
    tallies.count += slot.count;
  }
  return tallies;
}

void add_terms(Tallies* tallies, Cursor* cursors, int count, bool first) {
  Builder* b = builder_of(cursors);
  for (Slot slot = {0}; next_slot(tallies, &slot);) {
    const Tallying* how = &slot.reducer->how;
    Term terms[MAX_BATCH];
    for (int i = 0; i < count; i++) {
      terms[i] = term_at(&cursors[i], cursors, slot.reducer);
    }
    Tally tally = tally_terms(b, how, terms, count);
    if (how->kind == SELECTED) {
      Value* position = &tally.values[SELECTED_POSITION];
      *position = from_batch_start(cursors, *position);
    }
    Tally earlier = tally_in(tallies, &slot);
    set_tally(tallies, &slot,
              first ? tally : merge_tallies(b, how, &earlier, &tally, true));
  }
}

void merge_in(Builder* b, Tallies* tallies, const Tallies* other) {
  for (Slot slot = {0}; next_slot(tallies, &slot);) {
    Tally x = tally_in(tallies, &slot);
    Tally y = tally_in(other, &slot);
    set_tally(tallies, &slot,
              merge_tallies(b, &slot.reducer->how, &x, &y, false));
  }
}

Tallies merge_rows(Builder* b, const Tallies* each, int count) {
  Tallies merged = each[0];
  for (Slot slot = {0}; next_slot(&merged, &slot);) {
    Tally tallies[MAX_LANES];
    for (int i = 0; i < count; i++) tallies[i] = tally_in(&each[i], &slot);
    set_tally(&merged, &slot,
              merge_lanes(b, &slot.reducer->how, tallies, count));
  }
  return merged;
}

// Settling.

static void apply_body(Cursor* cursor, const RowStep* step, Value* held) {
  const Generic* generic = &step->generic;
  int count = result_count(generic->op);
  Value next[MAX_REDUCED_RESULTS];
  for (int i = 0; i < count; i++) {
    PointerMap values = {0};
    for (int j = 0; j < count; j++) {
      map_value(&values, accumulator_for(generic, j), held[j]);
    }
    next[i] = compute(cursor, (Scalar){step, yielded_for(generic, i)}, &values);
    map_free(&values);
  }
  memcpy(held, next, count * sizeof *held);
}

// Runs the body itself over the terms, in order, if any lane is in doubt.
static void reduce_in_order(Cursor* cursor, const RowStep* step, Value doubt,
                            Value* held) {
  Emitter* e = cursor->evaluator.e;
  Builder* b = &e->b;
  const Space* space = &cursor->rows->space;
  int count = result_count(step->generic.op);
  Value start = index_constant(e, 0);
  Value outer_end =
      choose(b, any_lane(b, doubt),
             size_value(e, group_extent(space, OUTER_TERMS)), start);
  Loop outer = begin_for_carrying(b, start, outer_end, 1, count, held);
  Loop inner = begin_for_carrying(
      b, start, size_value(e, group_extent(space, TERMS)), 1, count, held);
  Point point = cursor->evaluator.point;
  point.position[OUTER_TERMS] = outer.index;
  point.position[TERMS] = inner.index;
  Cursor term = cursor_at(e, cursor->rows, point, &cursor->known);
  apply_body(&term, step, held);
  free_cursor(&term);
  end_for(b, &inner);
  end_for(b, &outer);
}

// Applies a tally to `results`, and returns the doubt.
static Value apply_tally(Cursor* cursor, const Reducer* reducer,
                         const Tally* tally, const Value* inits,
                         Value* results) {
  Builder* b = builder_of(cursor);
  const Tallying* how = &reducer->how;
  if (how->kind != SELECTED) {
    Value shift = {0};
    if (how->kind != COMBINED) shift = scalar_lanes(cursor, reducer->shift);
    Outcome outcome = outcome_of(b, how, tally, shift);
    results[reducer->result] =
        binary(b, how->combiner->name, inits[reducer->result], outcome.value);
    return outcome.doubt;
  }
  const Selection* selection = how->selection;
  Outcome outcome = outcome_of(b, how, tally, inits[selection->best]);
  for (int i = 0; i < selection->count; i++) {
    Value init = inits[selection->results[i]];
    Value payload = convert(b, tally->values[reducer->payload_at[i]],
                            element_of(type_of(init)));
    results[selection->results[i]] = choose(b, outcome.value, payload, init);
  }
  return outcome.doubt;
}

static void settle_reduction(Cursor* cursor, const RowStep* step,
                             const Tallies* tallies) {
  Emitter* e = cursor->evaluator.e;
  const Generic* generic = &step->generic;
  int count = result_count(generic->op);
  Value inits[MAX_REDUCED_RESULTS];
  Value results[MAX_REDUCED_RESULTS];
  for (int i = 0; i < count; i++) {
    inits[i] = results[i] =
        scalar_lanes(cursor, (Scalar){step, accumulator_for(generic, i)});
  }
  Value doubt = {0};
  for (Slot slot = {0}; next_slot(tallies, &slot);) {
    if (slot.reducer->step != step) continue;
    Tally tally = tally_in(tallies, &slot);
    // Only a step's last reducer can be in doubt.
    doubt = apply_tally(cursor, slot.reducer, &tally, inits, results);
  }
  if (doubt.ptr) {
    doubt = both(&e->b, doubt,
                 lane_mask(e, &cursor->rows->space, &cursor->evaluator.point));
    reduce_in_order(cursor, step, doubt, inits);
  }
  for (int i = 0; i < count; i++) {
    map_value(
        &cursor->known, result(generic->op, i),
        doubt.ptr ? choose(&e->b, doubt, inits[i], results[i]) : results[i]);
  }
}

void settle(Cursor* cursor, const Tallies* tallies) {
  const Rows* rows = cursor->rows;
  for (int i = 0; i < rows->step_count; i++) {
    const RowStep* step = &rows->steps[i];
    if (step->is_wide || step->ready > tallies->pass + 1) continue;
    if (step->generic.has_reduction && step->ready == tallies->pass + 1) {
      settle_reduction(cursor, step, tallies);
    }
    for (int j = 0; j < result_count(step->generic.op); j++) {
      lanes_at(cursor, result(step->generic.op, j));
    }
  }
}

Share share_of_terms(Emitter* e, const Rows* rows, const Point* point,
                     int group, int64_t unit) {
  Builder* b = &e->b;
  const Space* space = &rows->space;
  Value extent = size_value(e, group_extent(space, group));
  int divided = space->groups[OUTER_TERMS].count > 0 ? OUTER_TERMS : TERMS;
  if (rows->part_axis < 0 || group != divided) {
    return (Share){index_constant(e, 0), extent};
  }
  Index index = {0};
  index.per_axis[rows->part_axis] = 1;
  Offset part = plain_offset(&index);
  Value length = round_up_const(
      b, ceil_div_const(b, extent, space->axes.dims[rows->part_axis].factor),
      unit);
  Value begin = mul(b, offset_value(e, space, &part, point), length);
  return (Share){begin, minimum(b, add(b, begin, length), extent)};
}
