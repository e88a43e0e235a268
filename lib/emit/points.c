// Scalar code for each of a generic's results, shared out among threads. It
// takes what no vector emitter can: a body with loops, or maps that divide.
#include "emit/lanes.h"
#include "passes.h"

enum {
  GPU_BLOCK_SIZE = 256,
  // Enough iterations to be worth handing to another thread.
  CPU_TASK_ITERATIONS = 4096,
  // A guess at how many times a loop in the body goes round.
  BODY_LOOP_TRIPS = 64,
};

typedef struct {
  Emitter* e;
  Generic generic;
  Sizes extents;
  Value at[MAX_DIMS];  // an index for each loop
  PointerMap copies;
} Walk;

static Value offset_in(Emitter* e, Value tensor, Values indices) {
  Builder* b = &e->b;
  Sizes sizes = sizes_of(type_of(tensor));
  Value offset = index_constant(e, 0);
  for (int dim = 0; dim < indices.count; dim++) {
    offset = add(b, mul(b, offset, size_value(e, sizes.dims[dim])),
                 convert(b, indices.items[dim], e->index));
  }
  return offset;
}

// What the kernel's region makes by itself is a tensor.empty.
static Value read_element(Emitter* e, Value tensor, Value offset) {
  Builder* b = &e->b;
  Type element = element_of(type_of(tensor));
  if (!mlirValueIsABlockArgument(tensor)) return zero(b, element);
  return convert(
      b, load_at(b, storage_type(element), address_of(e, tensor), offset),
      element);
}

static Value operand_offset(Walk* walk, int index) {
  Builder* b = &walk->e->b;
  MlirAffineMap map = indexing_map(walk->generic.op, index);
  int loop_count = walk->extents.rank;
  Value indices[MAX_DIMS];
  int rank = (int)mlirAffineMapGetNumResults(map);
  for (int dim = 0; dim < rank; dim++) {
    MlirAffineExpr expr = mlirAffineMapGetResult(map, dim);
    Attr one = mlirAffineMapAttrGet(
        mlirAffineMapGet(b->context, loop_count, 0, 1, &expr));
    indices[dim] = BUILD_VALUE(b, index_type(b), "affine.apply",
                               .operands = {loop_count, walk->at},
                               .attrs = ATTRS({"map", one}));
  }
  return offset_in(walk->e, operand(walk->generic.op, index),
                   (Values){rank, indices});
}

static Value operand_element(Walk* walk, int index) {
  Value input = operand(walk->generic.op, index);
  return is_tensor(input)
             ? read_element(walk->e, input, operand_offset(walk, index))
             : mapped_value(&walk->copies, input);
}

static void turn_extracts_into_loads(Emitter* e) {
  Builder outer = e->b;
  OpArray extracts = collect_ops(parent_of(&outer), "tensor.extract");
  for (int i = 0; i < extracts.count; i++) {
    e->b = builder_before(extracts.items[i]);
    ValueArray operands = operands_of(extracts.items[i]);
    Value tensor = operands.items[0];
    Value offset =
        offset_in(e, tensor, (Values){operands.count - 1, operands.items + 1});
    replace_op(extracts.items[i], read_element(e, tensor, offset));
    free(operands.items);
  }
  free(extracts.items);
  e->b = outer;
}

// Takes `results` from what they are before one iteration to after it.
static void emit_iteration(Walk* walk, Value* results) {
  Op op = walk->generic.op;
  int inputs = walk->generic.input_count;
  for (int i = 0; i < operand_count(op); i++) {
    map_value(&walk->copies, argument(body_of(op), i),
              i < inputs ? operand_element(walk, i) : results[i - inputs]);
  }
  FOR_EACH_OP(each, body_of(op)) {
    if (op_is(each, "linalg.index")) {
      map_value(&walk->copies, result(each, 0), walk->at[indexed_loop(each)]);
    } else if (!op_is(each, "linalg.yield")) {
      clone_op(&walk->e->b, each, &walk->copies);
    }
  }
  for (int i = 0; i < result_count(op); i++) {
    results[i] = mapped_value(&walk->copies, operand(terminator_of(op), i));
  }
}

static void emit_reductions(Walk* walk, Value* results) {
  Emitter* e = walk->e;
  Loop steps[MAX_DIMS];
  int depth = 0;
  for (int loop = 0; loop < walk->extents.rank; loop++) {
    if (!walk->generic.is_reduction[loop]) continue;
    steps[depth] = begin_for_carrying(
        &e->b, index_constant(e, 0), size_value(e, walk->extents.dims[loop]), 1,
        result_count(walk->generic.op), results);
    walk->at[loop] = convert(&e->b, steps[depth++].index, index_type(&e->b));
  }
  emit_iteration(walk, results);
  while (depth > 0) end_for(&e->b, &steps[--depth]);
}

static void emit_point(Walk* walk, Value position) {
  Emitter* e = walk->e;
  Builder* b = &e->b;
  for (int loop = walk->extents.rank; loop-- > 0;) {
    Value extent = size_value(e, walk->extents.dims[loop]);
    Value digit = walk->generic.is_reduction[loop]
                      ? index_constant(e, 0)
                      : take_dynamic_digit(b, &position, extent);
    walk->at[loop] = convert(b, digit, index_type(b));
  }
  int count = result_count(walk->generic.op);
  int inputs = walk->generic.input_count;
  Value* offsets = NEW(Value, count);
  Value* results = NEW(Value, count);
  for (int i = 0; i < count; i++) {
    offsets[i] = operand_offset(walk, inputs + i);
    results[i] =
        read_element(e, operand(walk->generic.op, inputs + i), offsets[i]);
  }
  emit_reductions(walk, results);
  turn_extracts_into_loads(e);
  for (int i = 0; i < count; i++) {
    store_at(b, to_storage(b, results[i]), address_of(e, result(e->kernel, i)),
             offsets[i]);
  }
  free(offsets);
  free(results);
}

static int64_t cpu_tile(const Walk* walk) {
  int64_t tile = CPU_TASK_ITERATIONS;
  if (has_loop_in_body(&walk->generic)) tile /= BODY_LOOP_TRIPS;
  for (int loop = 0; loop < walk->extents.rank; loop++) {
    if (!walk->generic.is_reduction[loop]) continue;
    tile = ceil_div(tile, max64(1, estimate(walk->extents.dims[loop])));
  }
  return tile;
}

static Loop begin_points(const Walk* walk, Size count) {
  Emitter* e = walk->e;
  Builder* b = &e->b;
  Value end = size_value(e, count);
  int64_t tile = e->target.gpu ? GPU_BLOCK_SIZE : cpu_tile(walk);
  e->tasks = tile_count(e, count, tile);
  Value first = mul_const(b, e->task, tile);
  if (!e->target.gpu) {
    return begin_for(b, first, minimum(b, add_const(b, first, tile), end), 1);
  }
  e->block_size = tile;
  e->tasks = min_const(b, e->tasks, GPU_MAX_BLOCKS);
  return begin_for(b, add(b, first, e->thread), end, GPU_MAX_BLOCKS * tile);
}

// False unless the region is leaves and one generic, whose results it yields.
static bool read_region(Walk* walk) {
  Emitter* e = walk->e;
  MlirBlock body = body_of(e->kernel);
  Op yield = terminator_of(e->kernel);
  Op root = operand_count(yield) ? defining_op(operand(yield, 0)) : (Op){0};
  bool valid = match_generic(root, &walk->generic) &&
               has_independent_results(&walk->generic) &&
               result_count(root) == operand_count(yield);
  for (int i = 0; valid && i < operand_count(yield); i++) {
    valid = same_value(operand(yield, i), result(root, i));
  }
  for (int i = 0; i < argument_count(body); i++) {
    Value input = argument(body, i);
    if (!is_tensor(input))
      map_value(&walk->copies, input, address_of(e, input));
  }
  FOR_EACH_OP(op, body) {
    if (op_is(op, "arith.constant") && !is_tensor(result(op, 0))) {
      clone_op(&e->b, op, &walk->copies);
    } else {
      valid &=
          same_op(op, root) || same_op(op, yield) || op_is(op, "tensor.empty");
    }
  }
  return valid;
}

static bool emit_points(Emitter* e) {
  Walk walk = {.e = e};
  if (!read_region(&walk)) {
    map_free(&walk.copies);
    return error_at(
        location_of(e->kernel),
        "this hero takes one generic, indexed one to one by its results");
  }
  walk.extents = loop_sizes(&walk.generic);
  Size count = total_size(type_of(result(walk.generic.op, 0)));
  Loop points = begin_points(&walk, count);
  if (!size_is(count, 0)) emit_point(&walk, points.index);
  end_for(&e->b, &points);
  map_free(&walk.copies);
  finish_function(e);
  describe_launch(e);
  return bridge_run_nested(e->pass, e->function, "lower-affine");
}

static bool run(Op root, RunningPass* pass) {
  return emit_kernels(root, pass, HERO_POINTS, emit_points);
}

const PassDefinition emit_points_pass = {
    .name = "tc-emit-points",
    .summary = "Emit scalar code for each result, on many threads",
    .run = run,
    .dialects = EMITTER_DIALECTS " affine"};
