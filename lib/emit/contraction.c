#include "emit/contraction.h"

static Value accumulator_of(const Generic* generic) {
  return argument(body_of(generic->op), generic->input_count);
}

// The multiply in `yield(accumulator + x * y)`; null for any other body.
static Op find_product(const Generic* generic) {
  if (result_count(generic->op) != 1) return (Op){0};
  Value accumulator = accumulator_of(generic);
  Type type = type_of(accumulator);
  bool floats = is_float(type);
  Op sum = defining_op(operand(terminator_of(generic->op), 0));
  if (!same_type(type, storage_type(type)) ||
      (floats && bit_width(type) < 32) ||
      !op_is(sum, floats ? "arith.addf" : "arith.addi") ||
      !has_one_use(accumulator)) {
    return (Op){0};
  }
  for (int side = 0; side < 2; side++) {
    Op product = defining_op(operand(sum, 1 - side));
    if (same_value(operand(sum, side), accumulator) &&
        op_is(product, floats ? "arith.mulf" : "arith.muli")) {
      return product;
    }
  }
  return (Op){0};
}

static Type exact_type(Value value) {
  Op op = defining_op(value);
  if (op_is(op, "arith.extf") || op_is(op, "arith.extsi") ||
      op_is(op, "arith.negf")) {
    return exact_type(operand(op, 0));
  }
  if (op_is(op, "arith.extui")) {
    return mlirIntegerTypeGet(context_of(op),
                              bit_width(type_of(operand(op, 0))) + 1);
  }
  return type_of(value);
}

static Factor read_factor(const Generic* hero, Value value) {
  Factor factor = {
      .value = value, .exact_type = exact_type(value), .input = -1};
  PointerMap needed = find_needed(hero, VALUES(value));
  Coordinates loops = axis_coordinates(hero->loops);
  int64_t largest = 0;
  for (int i = 0; i < hero->input_count; i++) {
    Type type = type_of(operand(hero->op, i));
    if (!mlirTypeIsATensor(type) ||
        !map_find(&needed, argument(body_of(hero->op), i).ptr))
      continue;
    Coordinates element = operand_coordinates(hero, i, &loops);
    Offset offset = row_major_offset(type, &element);
    unsigned axes = 0;
    for (int axis = 0; axis < loops.rank; axis++) {
      if (!size_is(axis_stride(&offset, axis), 0)) axes |= 1U << axis;
    }
    factor.reads_more |= factor.input >= 0;
    if (estimate(total_size(type)) > largest) {
      largest = estimate(total_size(type));
      factor.input = i;
      factor.offset = offset;
      factor.other_axes = factor.axes;
    } else {
      factor.other_axes |= axes;
    }
    factor.axes |= axes;
  }
  FOR_EACH_OP(op, body_of(hero->op)) {
    if (result_count(op) == 0 || !map_find(&needed, result(op, 0).ptr))
      continue;
    if (op_is(op, "linalg.index")) {
      unsigned axis = 1U << indexed_loop(op);
      factor.axes |= axis;
      factor.other_axes |= axis;
      factor.reads_more = true;
    }
  }
  map_free(&needed);
  return factor;
}

bool is_contraction(const Generic* generic) {
  return generic->has_reduction && is_fusable(generic) &&
         find_product(generic).ptr;
}

static void group_axes(Contraction* c) {
  const Generic* hero = &c->kernel.hero;
  Offset layout = result_offset(&c->kernel, 0);
  c->space = (Space){.axes = loop_sizes(hero)};
  for (int axis = 0; axis < hero->loops.rank; axis++) {
    bool in_lhs = c->lhs.axes >> axis & 1;
    bool in_rhs = c->rhs.axes >> axis & 1;
    if (hero->is_reduction[axis]) {
      add_axis(&c->space, GROUP_K, axis, &c->lhs.offset);
    } else {
      int group = in_lhs == in_rhs ? BATCH : in_lhs ? GROUP_M : GROUP_N;
      add_axis(&c->space, group, axis, &layout);
    }
  }
  c->batch = group_extent(&c->space, BATCH);
  c->m = group_extent(&c->space, GROUP_M);
  c->n = group_extent(&c->space, GROUP_N);
  c->k = group_extent(&c->space, GROUP_K);
  c->lhs.group = GROUP_M;
  c->rhs.group = GROUP_N;
}

// How far apart the group's innermost neighbours lie.
static int64_t distance(const Space* space, const Offset* offset, int group) {
  int64_t step = llabs(lane_step(space, offset, group, 1));
  return step == 0 ? INT64_MAX : step;
}

static void find_orientation(const Space* space, Factor* factor) {
  factor->k_contiguous = distance(space, &factor->offset, GROUP_K) <
                         distance(space, &factor->offset, factor->group);
}

static Contraction analyze(const Kernel* kernel) {
  Op product = find_product(&kernel->hero);
  Contraction c = {.kernel = *kernel,
                   .lhs = read_factor(&kernel->hero, operand(product, 0)),
                   .rhs = read_factor(&kernel->hero, operand(product, 1)),
                   .sum_type = type_of(result(product, 0))};
  group_axes(&c);
  Offset layout = result_offset(kernel, 0);
  if (distance(&c.space, &layout, GROUP_M) <
      distance(&c.space, &layout, GROUP_N)) {
    Factor first = c.lhs;
    c.lhs = c.rhs;
    c.rhs = first;
    group_axes(&c);
  }
  find_orientation(&c.space, &c.lhs);
  find_orientation(&c.space, &c.rhs);
  return c;
}

bool read_contraction(Op kernel, Contraction* out) {
  Kernel view;
  if (!read_kernel(kernel, &view)) return false;
  if (!is_contraction(&view.hero)) {
    error_at(location_of(kernel), "this kernel holds no contraction");
    return false;
  }
  *out = analyze(&view);
  return true;
}

Contraction view_contraction(const Generic* generic) {
  Coordinates loops = axis_coordinates(generic->loops);
  return analyze(&(Kernel){generic->op, *generic, loops, *generic, loops});
}

Value factor_input(const Contraction* c, const Factor* factor) {
  return operand(c->kernel.hero.op, factor->input);
}

Op factor_source(const Contraction* c, const Factor* factor) {
  if (factor->input < 0) return (Op){0};
  return defining_op(factor_input(c, factor));
}

bool may_be_loaded(const Contraction* c, Value tensor) {
  return mlirValueIsABlockArgument(tensor) || !op_is(c->kernel.op, "tc.kernel");
}

bool reads_input(const Contraction* c, Value value, int input) {
  const Generic* hero = &c->kernel.hero;
  PointerMap needed = find_needed(hero, VALUES(value));
  bool reads = map_find(&needed, argument(body_of(hero->op), input).ptr);
  map_free(&needed);
  return reads;
}

Value evaluate_given(Emitter* e, const Contraction* c, Value wanted,
                     Point point, PointerMap* given) {
  Evaluator evaluator = evaluator_at(e, &c->space, point);
  evaluate_body(&evaluator, &c->kernel.hero, &c->kernel.hero_loops,
                VALUES(wanted), given);
  Value lanes = mapped_value(given, wanted);
  map_free(given);
  free_evaluator(&evaluator);
  return lanes;
}

Value evaluate_factor(Emitter* e, const Contraction* c, const Factor* factor,
                      Point point, Value input) {
  PointerMap given = {0};
  if (input.ptr) {
    map_value(&given, argument(body_of(c->kernel.hero.op), factor->input),
              input);
  }
  return evaluate_given(e, c, factor->value, point, &given);
}

static bool is_zero(Value lanes) {
  Attr value = constant_attr(lanes);
  if (value.ptr && mlirAttributeIsADenseElements(value)) {
    value = mlirDenseElementsAttrGetSplatValue(value);
  }
  if (!value.ptr) return false;
  return mlirAttributeIsAFloat(value) ? mlirFloatAttrGetValueDouble(value) == 0
                                      : mlirIntegerAttrGetValueInt(value) == 0;
}

static Value with_init(Evaluator* evaluator, const Contraction* c, Value sum) {
  Value init = evaluate_init(evaluator, &c->kernel, 0);
  return is_zero(init) ? sum : add(&evaluator->e->b, init, sum);
}

Value contraction_result(Emitter* e, const Contraction* c, Point point,
                         Value sum) {
  const Kernel* kernel = &c->kernel;
  Evaluator evaluator = evaluator_at(e, &c->space, point);
  Coordinates element = operand_coordinates(
      &kernel->hero, kernel->hero.input_count, &kernel->hero_loops);
  give_element(&evaluator, result(kernel->hero.op, 0), &element,
               with_init(&evaluator, c, sum));
  Value lanes = evaluate_result(&evaluator, kernel, 0);
  free_evaluator(&evaluator);
  return lanes;
}

void finish_sums(Evaluator* evaluator, const Contraction* c, Value sum) {
  store_results(evaluator, &c->kernel, VALUES(with_init(evaluator, c, sum)));
}

void finish_contraction(Emitter* e, const Contraction* c, Point point,
                        Value sum) {
  Evaluator evaluator = evaluator_at(e, &c->space, point);
  finish_sums(&evaluator, c, sum);
  free_evaluator(&evaluator);
}
