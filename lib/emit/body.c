// Evaluates the ops of a generic's body. What all lanes share is computed as a
// scalar. An index that nearly always advances evenly, such as a clamped one,
// is also followed as a line with a scalar guard: where that holds,
// tensor.extract is a plain load, and a selection loads only its chosen side.
#include "emit/lanes.h"

typedef struct {
  // At most one of these three is set; with none, the line is exact.
  Value scalar;
  Value vector;
  Op deferred;  // an extract, or a select of one, that is yet to be loaded

  // The lanes are line + shift where the guard holds. A condition has only a
  // shift. The shift and the guard may be null.
  bool has_line;
  Index line;
  Value shift;
  Value guard;
} Term;

typedef struct {
  Evaluator* evaluator;
  Builder* b;
  Facts facts;
  Term* terms;  // one for each fact
} Body;

static Term* term_of(const Body* body, Value value) {
  return &body->terms[fact_of(&body->facts, value) - body->facts.all.items];
}

static bool is_evaluated(const Term* term) {
  return term->scalar.ptr || term->vector.ptr || term->deferred.ptr ||
         term->has_line;
}

static bool is_condition(Type type) {
  return mlirTypeIsAInteger(type) && bit_width(type) == 1;
}

static bool is_word(Type type) {
  return !is_float(type) && bit_width(type) == 64;
}

static Value to_word(Builder* b, Value x) {
  return convert(b, x, int_type(b, 64));
}

static Term scalar_term(Builder* b, Value scalar) {
  Term term = {.scalar = scalar};
  Type type = type_of(scalar);
  term.has_line = is_condition(type) || is_word(type);
  if (term.has_line) term.shift = is_word(type) ? to_word(b, scalar) : scalar;
  return term;
}

static Term lanes_term(Builder* b, Value lanes) {
  Op op = defining_op(lanes);
  if (op_is(op, "vector.broadcast") &&
      !mlirTypeIsAVector(type_of(operand(op, 0)))) {
    return scalar_term(b, operand(op, 0));
  }
  return mlirTypeIsAVector(type_of(lanes)) ? (Term){.vector = lanes}
                                           : scalar_term(b, lanes);
}

static bool can_follow(const Body* body, const Index* line) {
  const Evaluator* evaluator = body->evaluator;
  return bit_width(evaluator->e->index) == 64 ||
         fits_bits(interval_of(line, &evaluator->domain), 31);
}

static int64_t line_step(const Body* body, const Term* term) {
  Offset offset = plain_offset(&term->line);
  return step_of(body->evaluator, &offset);
}

// An i64, or a condition.
static Value first_on_line(Body* body, const Term* term) {
  if (term->shift.ptr && is_condition(type_of(term->shift))) return term->shift;
  Offset offset = plain_offset(&term->line);
  Value first = to_word(body->b, first_index(body->evaluator, &offset));
  return term->shift.ptr ? add(body->b, first, term->shift) : first;
}

static Term line_term(Body* body, const Index* line, Type type) {
  Term term = {.has_line = true, .line = *line};
  if (line_step(body, &term) == 0) {
    term.scalar = convert(body->b, first_on_line(body, &term), type);
  }
  return term;
}

// Of a value that is not deferred. It may be called within a branch, so it
// keeps nothing.
static Value lanes_of(Body* body, Value value) {
  const Term* term = term_of(body, value);
  if (term->vector.ptr) return term->vector;
  Type type = lanes_type(body->evaluator, type_of(value));
  if (!term->scalar.ptr) {
    Offset offset = plain_offset(&term->line);
    return convert(body->b, index_lanes(body->evaluator, &offset),
                   element_of(type));
  }
  Attr known = constant_attr(term->scalar);
  return known.ptr && mlirTypeIsAVector(type)
             ? constant(body->b, mlirDenseElementsAttrSplatGet(type, known))
             : spread(body->evaluator, term->scalar);
}

static Size stride_of(Value tensor, int dim) {
  Sizes sizes = sizes_of(type_of(tensor));
  Size stride = known_size(1);
  for (int i = dim + 1; i < sizes.rank; i++) {
    stride = size_times(stride, sizes.dims[i]);
  }
  return stride;
}

static const Term* index_term(const Body* body, Op extract, int dim) {
  return term_of(body, operand(extract, 1 + dim));
}

static bool is_on_line(const Term* term, bool trusts_guard) {
  return term->has_line && (trusts_guard || !term->guard.ptr);
}

// Leaves out the indices that are not on a line.
static Place extract_place(Body* body, Op extract, bool trusts_guards) {
  Emitter* e = body->evaluator->e;
  Place place = {.tensor = operand(extract, 0)};
  Coordinates element = {.rank = operand_count(extract) - 1};
  for (int dim = 0; dim < element.rank; dim++) {
    const Term* index = index_term(body, extract, dim);
    if (!is_on_line(index, trusts_guards)) continue;
    element.dims[dim] = index->line;
    if (!index->shift.ptr) continue;
    Size stride = stride_of(place.tensor, dim);
    Value shift = mul(body->b, convert(body->b, index->shift, e->index),
                      size_value(e, stride));
    place.shift = place.shift.ptr ? add(body->b, place.shift, shift) : shift;
    place.shift_unit |= stride.factor;
  }
  place.offset = row_major_offset(type_of(place.tensor), &element);
  return place;
}

static bool reads_on_line(const Body* body, Op extract, bool trusts_guards) {
  for (int dim = 0; dim + 1 < operand_count(extract); dim++) {
    if (!is_on_line(index_term(body, extract, dim), trusts_guards)) {
      return false;
    }
  }
  return true;
}

// Indices are in range, so they are as narrow as the tensor is small.
static Value extract_exactly(Body* body, Op extract) {
  Builder* b = body->b;
  Evaluator* evaluator = body->evaluator;
  Place place = extract_place(body, extract, false);
  Size size = total_size(type_of(place.tensor));
  Type type = int_type(b, is_known(size) && size.factor <= INT32_MAX ? 32 : 64);
  Value distances = {0};
  for (int dim = 0; dim + 1 < operand_count(extract); dim++) {
    if (is_on_line(index_term(body, extract, dim), false)) continue;
    Value stride = size_value(evaluator->e, stride_of(place.tensor, dim));
    Value distance =
        mul(b, convert(b, lanes_of(body, operand(extract, 1 + dim)), type),
            spread(evaluator, convert(b, stride, type)));
    distances = distances.ptr ? add(b, distances, distance) : distance;
  }
  return distances.ptr ? gather_lanes(evaluator, &place, distances)
                       : load_lanes(evaluator, &place);
}

static Value or_true(Builder* b, Value condition) {
  return condition.ptr ? condition : int_constant(b, int_type(b, 1), 1);
}

// Under which load_deferred may trust the guards; null for always.
static Value deferred_guard(Body* body, Value value) {
  Builder* b = body->b;
  Op op = term_of(body, value)->deferred;
  Value guard = {0};
  if (op_is(op, "arith.select")) {
    const Term* condition = term_of(body, operand(op, 0));
    Value first = deferred_guard(body, operand(op, 1));
    Value second = deferred_guard(body, operand(op, 2));
    if (first.ptr || second.ptr) {
      guard =
          choose(b, condition->shift, or_true(b, first), or_true(b, second));
    }
    return both(b, condition->guard, guard);
  }
  if (!op.ptr || !reads_on_line(body, op, true)) return guard;
  for (int dim = 0; dim + 1 < operand_count(op); dim++) {
    guard = both(b, guard, index_term(body, op, dim)->guard);
  }
  return guard;
}

static Value load_deferred(Body* body, Value value, bool trusts_guards) {
  Builder* b = body->b;
  Op op = term_of(body, value)->deferred;
  if (!op.ptr) return lanes_of(body, value);
  if (op_is(op, "tensor.extract")) {
    if (!trusts_guards || !reads_on_line(body, op, true)) {
      return extract_exactly(body, op);
    }
    Place place = extract_place(body, op, true);
    return load_lanes(body->evaluator, &place);
  }
  const Term* condition = term_of(body, operand(op, 0));
  if (!is_on_line(condition, trusts_guards)) {
    Value first = load_deferred(body, operand(op, 1), false);
    Value second = load_deferred(body, operand(op, 2), false);
    return choose(b, lanes_of(body, operand(op, 0)), first, second);
  }
  Branch branch = begin_choice(b, condition->shift,
                               lanes_type(body->evaluator, type_of(value)));
  otherwise(b, &branch, load_deferred(body, operand(op, 1), trusts_guards));
  return end_choice(b, &branch,
                    load_deferred(body, operand(op, 2), trusts_guards));
}

static void load_now(Body* body, Value value) {
  Builder* b = body->b;
  if (!term_of(body, value)->deferred.ptr) return;
  Value guard = deferred_guard(body, value);
  Value lanes;
  if (guard.ptr) {
    Branch branch =
        begin_choice(b, guard, lanes_type(body->evaluator, type_of(value)));
    otherwise(b, &branch, load_deferred(body, value, true));
    lanes = end_choice(b, &branch, load_deferred(body, value, false));
  } else {
    lanes = load_deferred(body, value, true);
  }
  *term_of(body, value) = lanes_term(b, lanes);
}

// The ends of a line that advances by a known step, and a guard that it does
// not wrap around between them.
typedef struct {
  Value lowest, highest;
  Value guard;
} Ends;

static bool find_ends(Body* body, const Term* term, Ends* out) {
  int64_t step = line_step(body, term);
  if (step == UNEVEN_STEP || llabs(step) > INT32_MAX) return false;
  Value first = first_on_line(body, term);
  Value last =
      add_const(body->b, first, step * (body->evaluator->point.lanes - 1));
  *out = (Ends){step < 0 ? last : first, step < 0 ? first : last, term->guard};
  if (term->shift.ptr ||
      !fits_bits(interval_of(&term->line, &body->evaluator->domain), 64)) {
    out->guard = both(body->b, out->guard,
                      compare(body->b, LESS_EQUAL, out->lowest, out->highest));
  }
  return true;
}

// A minimum or maximum is taken to leave `x` as it is, and a comparison to
// come out alike in all lanes.
static void follow_bound(Body* body, Op op, const Term* x, const Term* y,
                         Term* out) {
  Builder* b = body->b;
  Comparison comparison = EQUAL;
  bool is_order = match_comparison(op, &comparison) && comparison >= LESS;
  bool is_minimum = op_is(op, "arith.minsi");
  Ends ends;
  if ((!is_order && !is_minimum && !op_is(op, "arith.maxsi")) ||
      line_step(body, y) != 0 || !find_ends(body, x, &ends)) {
    return;
  }
  Value bound = first_on_line(body, y);
  Value holds;
  if (is_order) {
    out->shift = compare(b, comparison, ends.lowest, bound);
    holds = compare(b, EQUAL, out->shift,
                    compare(b, comparison, ends.highest, bound));
  } else {
    out->line = x->line;
    out->shift = x->shift;
    holds = is_minimum ? compare(b, LESS_EQUAL, ends.highest, bound)
                       : compare(b, GREATER_EQUAL, ends.lowest, bound);
  }
  out->has_line = true;
  out->guard = both(b, both(b, ends.guard, y->guard), holds);
}

static void follow_sum(Body* body, const Term* x, const Term* y, int64_t scale,
                       Term* out) {
  Builder* b = body->b;
  if (!combine_lines(&x->line, &y->line, scale, &out->line) ||
      !can_follow(body, &out->line)) {
    return;
  }
  out->has_line = true;
  out->shift = x->shift;
  if (y->shift.ptr) {
    Value shift = mul_const(b, y->shift, scale);
    out->shift = x->shift.ptr ? add(b, x->shift, shift) : shift;
  }
  out->guard = both(b, x->guard, y->guard);
}

// Gives the term of the op's result a line, where its operands' lines lead to
// one.
static void follow_line(Body* body, Op op, Term* out) {
  int count = operand_count(op);
  Type type = type_of(operand(op, 0));
  const Term* x = term_of(body, operand(op, 0));
  const Term* y = term_of(body, operand(op, count - 1));
  if (count > 2 || !x->has_line || !y->has_line) return;
  int64_t factor;
  if (is_condition(type)) {
    if (!op_is(op, "arith.andi") && !op_is(op, "arith.ori")) return;
    out->has_line = true;
    out->shift = binary(body->b, op_name(op), x->shift, y->shift);
    out->guard = both(body->b, x->guard, y->guard);
  } else if (!is_word(type)) {
    return;
  } else if (op_is(op, "arith.addi") || op_is(op, "arith.subi")) {
    follow_sum(body, x, y, op_is(op, "arith.addi") ? 1 : -1, out);
  } else if (op_is(op, "arith.muli") && match_int(operand(op, 1), &factor)) {
    follow_sum(body, &(Term){0}, x, factor, out);
  } else if (op_is(op, "arith.index_cast") && is_word(type_of(result(op, 0)))) {
    follow_sum(body, &(Term){0}, x, 1, out);
  } else if (count == 2) {
    follow_bound(body, op, x, y, out);
  }
}

static void copy_op(Body* body, Op op) {
  bool is_uniform = true;
  for (int i = 0; i < operand_count(op); i++) {
    is_uniform &= term_of(body, operand(op, i))->scalar.ptr != NULL;
  }
  Op copy = mlirOperationClone(op);
  for (int i = 0; i < operand_count(op); i++) {
    Value input = operand(op, i);
    mlirOperationSetOperand(
        copy, i,
        is_uniform ? term_of(body, input)->scalar : lanes_of(body, input));
  }
  insert_op(body->b, copy);
  for (int i = 0; i < result_count(op); i++) {
    Value made = result(copy, i);
    Term* term = term_of(body, result(op, i));
    if (is_uniform) {
      *term = scalar_term(body->b, made);
      continue;
    }
    mlirValueSetType(made, lanes_type(body->evaluator, type_of(made)));
    term->vector = made;
    if (!is_float(type_of(made))) follow_line(body, op, term);
  }
}

static bool defers_select(Body* body, Op op) {
  if (!op_is(op, "arith.select")) return false;
  load_now(body, operand(op, 0));
  return term_of(body, operand(op, 0))->has_line &&
         (term_of(body, operand(op, 1))->deferred.ptr ||
          term_of(body, operand(op, 2))->deferred.ptr);
}

// Anything from outside the body but a tensor is a constant or a kernel's
// scalar.
static void evaluate_leaf(Body* body, Value value) {
  Term* term = term_of(body, value);
  if (is_tensor(value) || is_evaluated(term)) return;
  Attr known = constant_attr(value);
  *term =
      scalar_term(body->b, known.ptr ? constant(body->b, known)
                                     : address_of(body->evaluator->e, value));
  const Fact* fact = fact_of(&body->facts, value);
  if (is_word(type_of(value)) && is_settled(fact) &&
      can_follow(body, &fact->line)) {
    term->line = fact->line;
    term->shift = (Value){0};
  }
}

static void evaluate_op(Body* body, Op op) {
  Builder* b = body->b;
  Value made = result(op, 0);
  Type type = type_of(made);
  const Fact* fact = fact_of(&body->facts, made);
  Term* term = term_of(body, made);
  for (int i = 0; i < operand_count(op); i++) {
    evaluate_leaf(body, fact->same_as.ptr ? fact->same_as : operand(op, i));
  }
  if (fact->kind == EXACT_LINE && is_condition(type)) {
    *term = scalar_term(b, int_constant(b, type, fact->line.constant));
  } else if (op_is(op, "linalg.index") ||
             (fact->kind == EXACT_LINE && can_follow(body, &fact->line))) {
    *term = line_term(body, &fact->line, type);
  } else if (fact->same_as.ptr) {
    *term = *term_of(body, fact->same_as);
  } else if (defers_select(body, op)) {
    term->deferred = op;
  } else {
    for (int i = 0; i < operand_count(op); i++) load_now(body, operand(op, i));
    if (!op_is(op, "tensor.extract")) {
      copy_op(body, op);
    } else if (mlirValueIsABlockArgument(operand(op, 0))) {
      term->deferred = op;
    } else {  // of a tensor.empty
      *term = scalar_term(b, zero(b, type));
    }
  }
  if (!has_one_use(made)) load_now(body, made);
}

// Returns the values that `wanted` are computed from, as keys. That leaves out
// what the facts make needless, and what only `given` values need.
static PointerMap find_live(const Body* body, Op generic, Values wanted,
                            const PointerMap* given) {
  PointerMap live = {0};
  ValueArray pending = {0};
  for (int i = 0; i < wanted.count; i++) PUSH(pending, wanted.items[i]);
  while (pending.count > 0) {
    Value value = pending.items[--pending.count];
    if (map_insert(&live, value.ptr)->number++ > 0) continue;
    Op op = defining_op(value);
    if (!op.ptr || map_find(given, value.ptr) ||
        !defined_inside(value, generic)) {
      continue;
    }
    Value same_as = fact_of(&body->facts, value)->same_as;
    for (int i = 0; i < operand_count(op); i++) {
      PUSH(pending, same_as.ptr ? same_as : operand(op, i));
    }
  }
  free(pending.items);
  return live;
}

// Whether the value is live and has to be computed; otherwise takes it from
// `given`.
static bool must_compute(Body* body, Value value, const PointerMap* live,
                         const PointerMap* given) {
  if (!map_find(live, value.ptr)) return false;
  const MapItem* item = map_find(given, value.ptr);
  if (item) *term_of(body, value) = lanes_term(body->b, item->value);
  return !item;
}

void evaluate_body(Evaluator* evaluator, const Generic* generic,
                   const Coordinates* loops, Values wanted,
                   PointerMap* values) {
  Builder* b = &evaluator->e->b;
  Body body = {evaluator, b, find_facts(generic, loops, &evaluator->domain),
               NULL};
  body.terms = NEW(Term, body.facts.all.count);
  PointerMap live = find_live(&body, generic->op, wanted, values);
  MlirBlock block = body_of(generic->op);
  for (int i = 0; i < argument_count(block); i++) {
    if (!must_compute(&body, argument(block, i), &live, values)) continue;
    Coordinates at = operand_coordinates(generic, i, loops);
    *term_of(&body, argument(block, i)) =
        lanes_term(b, evaluate(evaluator, operand(generic->op, i), &at));
  }
  MlirLocation outer = b->loc;
  FOR_EACH_OP(op, block) {
    bool is_needed = false;
    for (int i = 0; i < result_count(op); i++) {
      is_needed |= must_compute(&body, result(op, i), &live, values);
    }
    b->loc = location_of(op);
    if (is_needed && !op_is(op, "arith.constant")) evaluate_op(&body, op);
  }
  b->loc = outer;
  for (int i = 0; i < wanted.count; i++) {
    evaluate_leaf(&body, wanted.items[i]);
    load_now(&body, wanted.items[i]);
    map_value(values, wanted.items[i], lanes_of(&body, wanted.items[i]));
  }
  map_free(&live);
  free(body.terms);
  free_facts(&body.facts);
}
