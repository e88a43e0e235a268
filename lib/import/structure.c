// Leaves scf.for, scf.if and scf.while as the only control flow.
#include "import/regions.h"
#include "passes.h"

// Branches between blocks.

static bool has_several_blocks(Op op) {
  for (int i = 0; i < region_count(op); i++) {
    MlirBlock first = region_block(op, i);
    if (first.ptr && mlirBlockGetNextInRegion(first).ptr) return true;
  }
  return false;
}

// A canonicalizer without patterns removes the blocks that nothing reaches,
// which upstream's lifting refuses.
static bool lift_branches(Op function, RunningPass* pass) {
  OpArray ops = collect_ops(function, NULL);
  bool has_branches = has_several_blocks(function);
  for (int i = 0; i < ops.count; i++) {
    has_branches |= has_several_blocks(ops.items[i]);
  }
  free(ops.items);
  return !has_branches ||
         bridge_run_nested(pass, function,
                           "canonicalize{enable-patterns=none},lift-cf-to-scf");
}

// Regions that run once.

static void replace_with_operands_of(Op op, Op terminator) {
  ValueArray values = operands_of(terminator);
  replace_results(op, VALUES_IN(values));
  free(values.items);
}

static void inline_region(Op op) {
  if (has_several_blocks(op)) return;
  Builder b = builder_before(op);
  replace_with_operands_of(op, splice_block(&b, body_of(op), (Values){0}));
}

static void yield_results_of(Builder* b, Op op) {
  ValueArray values = results_of(op);
  BUILD(b, "scf.yield", .operands = VALUES_IN(values));
  free(values.items);
}

// Region 0 is the default. Each case wraps those before it in its else.
static void lower_switch(Op op) {
  Attr cases = get_attr(op, "cases");
  ValueArray results = results_of(op);
  TypeArray types = types_of(VALUES_IN(results));
  Builder b = builder_before(op);
  Op inner =
      BUILD(&b, "scf.execute_region", .results = TYPES_IN(types), .regions = 1);
  Op fallback = inner;
  mlirRegionTakeBody(mlirOperationGetRegion(inner, 0),
                     mlirOperationGetRegion(op, 0));
  for (int i = 1; i < region_count(op); i++) {
    Value matches = compare_const(&b, EQUAL, operand(op, 0),
                                  mlirDenseI64ArrayGetElement(cases, i - 1));
    Op branch = BUILD(&b, "scf.if", .operands = VALUES(matches),
                      .results = TYPES_IN(types), .regions = 2);
    mlirRegionTakeBody(mlirOperationGetRegion(branch, 0),
                       mlirOperationGetRegion(op, i));
    Builder otherwise = add_block(branch, 1, (Types){0});
    mlirOperationRemoveFromParent(inner);
    insert_op(&otherwise, inner);
    yield_results_of(&otherwise, inner);
    inner = branch;
  }
  free(results.items);
  free(types.items);
  results = results_of(inner);
  replace_results(op, VALUES_IN(results));
  free(results.items);
  inline_region(fallback);
}

// Parallel loops, which run in order.

typedef struct {
  Builder b;  // in the innermost loop
  ARRAY(Loop) loops;
  ValueArray indices;
  ValueArray carried;
} Nest;

// `bounds` has the lower bounds, then the upper ones, then the steps. The
// operands of `op` from `first_carried` on are the first carried values.
static Nest begin_nest(Op op, Values bounds, int first_carried) {
  Nest nest = {.b = builder_before(op)};
  for (int i = first_carried; i < operand_count(op); i++) {
    PUSH(nest.carried, operand(op, i));
  }
  int depth = bounds.count / 3;
  for (int i = 0; i < depth; i++) {
    Loop loop =
        begin_for_carrying(&nest.b, bounds.items[i], bounds.items[depth + i], 1,
                           nest.carried.count, nest.carried.items);
    mlirOperationSetOperand(loop.op, 2, bounds.items[(2 * depth) + i]);
    PUSH(nest.loops, loop);
    PUSH(nest.indices, loop.index);
  }
  return nest;
}

static void end_nest(Nest* nest, Op replaced) {
  for (int i = nest->loops.count - 1; i >= 0; i--) {
    end_for(&nest->b, &nest->loops.items[i]);
  }
  replace_results(replaced, VALUES_IN(nest->carried));
  free(nest->loops.items);
  free(nest->indices.items);
  free(nest->carried.items);
}

static void lower_parallel(Op op) {
  ValueArray operands = operands_of(op);
  int bound_count = 3 * argument_count(body_of(op));
  Nest nest =
      begin_nest(op, (Values){bound_count, operands.items}, bound_count);
  free(operands.items);
  Op reduce = splice_block(&nest.b, body_of(op), VALUES_IN(nest.indices));
  for (int i = 0; i < nest.carried.count; i++) {
    Value* sum = &nest.carried.items[i];
    *sum = operand(splice_block(&nest.b, region_block(reduce, i),
                                VALUES(*sum, operand(reduce, i))),
                   0);
  }
  end_nest(&nest, op);
}

// The caller frees the items.
static ValueArray bounds_of_forall(Op op) {
  static const char* const lists[] = {"staticLowerBound", "staticUpperBound",
                                      "staticStep"};
  Builder b = builder_before(op);
  ValueArray bounds = {0};
  for (int list = 0, next = 0; list < COUNT_OF(lists); list++) {
    Attr entries = get_attr(op, lists[list]);
    for (int i = 0; i < mlirDenseArrayGetNumElements(entries); i++) {
      int64_t entry = mlirDenseI64ArrayGetElement(entries, i);
      PUSH(bounds, mlirShapedTypeIsDynamicSize(entry)
                       ? operand(op, next++)
                       : int_constant(&b, index_type(&b), entry));
    }
  }
  return bounds;
}

static Value insert_in_order(Builder* b, Op insertion, Value whole) {
  ValueArray operands = operands_of(insertion);
  operands.items[1] = whole;
  b->loc = location_of(insertion);
  Value updated = BUILD_VALUE(
      b, type_of(whole), "tensor.insert_slice", .operands = VALUES_IN(operands),
      .attrs = ATTRS(
          {"static_offsets", get_attr(insertion, "static_offsets")},
          {"static_sizes", get_attr(insertion, "static_sizes")},
          {"static_strides", get_attr(insertion, "static_strides")},
          {"operandSegmentSizes", get_attr(insertion, "operandSegmentSizes")}));
  free(operands.items);
  return updated;
}

static void lower_forall(Op op) {
  ValueArray bounds = bounds_of_forall(op);
  Nest nest =
      begin_nest(op, VALUES_IN(bounds), operand_count(op) - result_count(op));
  free(bounds.items);
  // Two shared tensors may start as the same value, so they are told apart now.
  int depth = nest.indices.count;
  PointerMap targets = {0};
  FOR_EACH_OP(insertion, body_of(terminator_of(op))) {
    map_insert(&targets, insertion.ptr)->number =
        mlirBlockArgumentGetArgNumber(operand(insertion, 1)) - depth;
  }
  for (int i = 0; i < nest.carried.count; i++) {
    PUSH(nest.indices, nest.carried.items[i]);
  }
  Op last = splice_block(&nest.b, body_of(op), VALUES_IN(nest.indices));
  FOR_EACH_OP(insertion, body_of(last)) {
    Value* whole =
        &nest.carried.items[map_find(&targets, insertion.ptr)->number];
    *whole = insert_in_order(&nest.b, insertion, *whole);
  }
  map_free(&targets);
  end_nest(&nest, op);
}

static Value any_tensor(Builder* b, Type type) {
  Extents extents = {.rank = shape_of(type).rank};
  for (int dim = 0; dim < extents.rank; dim++) {
    extents.dims[dim] = zero(b, index_type(b));
  }
  return sized_empty(b, type, &extents);
}

static Value any_scalar(Builder* b, Type type) {
  if (is_complex(type)) {
    Value part = zero(b, mlirComplexTypeGetElementType(type));
    return BUILD_VALUE(b, type, "complex.create",
                       .operands = VALUES(part, part));
  }
  return cast(b, "builtin.unrealized_conversion_cast",
              zero(b, signless_type(type)), type);
}

Value any_value(Builder* b, Type type) {
  return (mlirTypeIsATensor(type) ? any_tensor : any_scalar)(b, type);
}

static void lower_poison(Op op) {
  Builder b = builder_before(op);
  Type type = type_of(result(op, 0));
  if (is_supported_type(type)) replace_op(op, any_value(&b, type));
}

static void lower_op(Op op) {
  static const struct {
    const char* name;
    void (*lower)(Op op);
  } lowerings[] = {
      {"memref.alloca_scope", inline_region},
      {"scf.execute_region", inline_region},
      {"scf.forall", lower_forall},
      {"scf.index_switch", lower_switch},
      {"scf.parallel", lower_parallel},
      {"ub.poison", lower_poison},
  };
  for (int i = 0; i < COUNT_OF(lowerings); i++) {
    if (op_is(op, lowerings[i].name)) {
      lowerings[i].lower(op);
      return;
    }
  }
}

// A loop in a kernel runs before the assert is looked at, and must still end.
static void check_step(Op loop) {
  Value step = operand(loop, 2);
  int64_t known = 0;
  if (bit_width(type_of(step)) <= 64 && match_int(step, &known) && known > 0) {
    return;
  }
  Builder b = builder_before(loop);
  Value advances = compare_const(
      &b, get_attr(loop, "unsignedCmp").ptr ? NOT_EQUAL : GREATER, step, 0);
  BUILD(&b, "cf.assert", .operands = VALUES(advances),
        .attrs = ATTRS(
            {"msg", string_attr(b.context, "a loop's step must be positive")}));
  mlirOperationSetOperand(
      loop, 1, choose(&b, advances, operand(loop, 1), operand(loop, 0)));
  mlirOperationSetOperand(
      loop, 2, choose(&b, advances, step, int_constant(&b, type_of(step), 1)));
}

static bool may_wrap(Value end, Value step) {
  int bits = bit_width(type_of(step));
  int64_t last = 0;
  int64_t stride = 0;
  if (bits > 64 || !match_int(step, &stride)) return true;
  return stride != 1 && (!match_int(end, &last) || last < 0 ||
                         last > (INT64_MAX >> (64 - bits)) - stride);
}

// The step beyond the last iteration might wrap round, and start the loop
// again. So such a loop counts its iterations instead.
static void count_iterations(Op loop) {
  Value first = operand(loop, 0);
  Value end = operand(loop, 1);
  Value step = operand(loop, 2);
  if (!may_wrap(end, step)) return;
  Builder b = builder_before(loop);
  Type type = type_of(step);
  end = binary(
      &b, get_attr(loop, "unsignedCmp").ptr ? "arith.maxui" : "arith.maxsi",
      first, end);
  Value count =
      binary(&b, "arith.ceildivui", binary(&b, "arith.subi", end, first), step);
  mlirOperationSetOperand(loop, 0, zero(&b, type));
  mlirOperationSetOperand(loop, 1, count);
  mlirOperationSetOperand(loop, 2, int_constant(&b, type, 1));
  set_attr(loop, "unsignedCmp", mlirUnitAttrGet(b.context));

  Value counter = argument(body_of(loop), 0);
  b = builder_before(mlirBlockGetFirstOperation(body_of(loop)));
  Op distance = defining_op(binary(&b, "arith.muli", counter, step));
  Value value = binary(&b, "arith.addi", first, result(distance, 0));
  mlirValueReplaceAllUsesExcept(counter, value, 1, &distance);
}

static void visit_ops(Op root, const char* name, void (*visit)(Op op)) {
  OpArray ops = collect_ops(root, name);
  for (int i = 0; i < ops.count; i++) visit(ops.items[i]);
  free(ops.items);
}

static bool run(Op module, RunningPass* pass) {
  OpArray functions = collect_ops(module, "func.func");
  bool ok = true;
  for (int i = 0; ok && i < functions.count; i++) {
    ok = lift_branches(functions.items[i], pass);
  }
  free(functions.items);
  if (!ok) return false;
  visit_ops(module, NULL, lower_op);
  visit_ops(module, "scf.for", check_step);
  visit_ops(module, "scf.for", count_iterations);
  return true;
}

const PassDefinition structure_control_pass = {
    .name = "tc-structure-control",
    .summary = "Turn all control flow into scf.for, scf.if and scf.while",
    .run = run,
    .dialects = "arith cf complex scf tensor ub",
};

// Choices, which the canonicalizer makes of branches.

void turn_tensor_selects_into_branches(Op function) {
  FOR_EACH_HOST_OP(op, function) {
    if (!op_is(op, "arith.select") || is_tensor(operand(op, 0)) ||
        !is_tensor(result(op, 0))) {
      continue;
    }
    Builder b = builder_before(op);
    Builder sides[2];
    Op branch = build_if(&b, operand(op, 0), TYPES(type_of(result(op, 0))),
                         &sides[0], &sides[1]);
    for (int i = 0; i < COUNT_OF(sides); i++) {
      BUILD(&sides[i], "scf.yield", .operands = VALUES(operand(op, 1 + i)));
    }
    replace_op(op, result(branch, 0));
  }
}

// Both sides may run, since legalizing guards each op of a body that could
// trap, and refuses any that has an effect. But a loop might not end.
static void flatten_branch(Op branch) {
  if (is_host_level(branch) || holds_loop(branch) ||
      op_is(host_ancestor(branch), "tc.serial")) {
    return;
  }
  Builder b = builder_before(branch);
  Op if_true = splice_block(&b, region_block(branch, 0), (Values){0});
  MlirBlock otherwise = region_block(branch, 1);
  Op if_false =
      otherwise.ptr ? splice_block(&b, otherwise, (Values){0}) : (Op){0};
  for (int i = 0; i < result_count(branch); i++) {
    Value chosen = choose(&b, operand(branch, 0), operand(if_true, i),
                          operand(if_false, i));
    mlirValueReplaceAllUsesOfWith(result(branch, i), chosen);
  }
  mlirOperationDestroy(branch);
}

void turn_body_branches_into_selects(Op function) {
  visit_ops(function, "scf.if", flatten_branch);
}
