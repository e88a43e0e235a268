// Takes the reshapes from between generics, which could not fuse across them. A
// reshape that joins dimensions moves down, and one that splits them up, as
// loops are split to match; where the two meet, they cancel.
#include "emit/window.h"
#include "graph/fold.h"
#include "graph/graph.h"
#include "graph/split_loops.h"
#include "ir/extents.h"
#include "passes.h"

enum { MAX_EPILOGUE_OPS = 64 };

static bool match_free_generic(Op op, Generic* out) {
  return match_generic(op, out) && has_free_loops(out);
}

static bool is_window_epilogue(Value tensor, int* budget) {
  Generic generic;
  Window window;
  if (--*budget < 0 || !match_generic(defining_op(tensor), &generic)) {
    return false;
  }
  if (generic.has_reduction) return match_window(&generic, &window);
  for (int i = 0; i < generic.input_count; i++) {
    Projection projection;
    if (match_one_to_one(&generic, i, &projection) &&
        is_window_epilogue(operand(generic.op, i), budget)) {
      return true;
    }
  }
  return false;
}

// A window's loops stay as they are, so its epilogue's must.
static bool try_split(Generic* generic, int operand_index, const Parts* dims) {
  Parts loops[MAX_DIMS];
  int budget = MAX_EPILOGUE_OPS;
  if (!plan_split(generic, operand_index, dims, loops) ||
      is_window_epilogue(result(generic->op, 0), &budget)) {
    return false;
  }
  split_loops(generic, loops);
  return true;
}

// The input's map on a tensor whose dimensions above 1 are the same.
static MlirAffineMap map_onto(const Generic* generic, int input, Value tensor) {
  MlirContext context = context_of(generic->op);
  MlirAffineMap map = indexing_map(generic->op, input);
  Shape from = shape_of(type_of(operand(generic->op, input)));
  Shape to = shape_of(type_of(tensor));
  MlirAffineExpr results[MAX_DIMS];
  for (int dim = 0, next = 0; dim < to.rank; dim++) {
    if (to.dims[dim] == 1) {
      results[dim] = mlirAffineConstantExprGet(context, 0);
      continue;
    }
    while (from.dims[next] == 1) next++;
    results[dim] = mlirAffineMapGetResult(map, next++);
  }
  return mlirAffineMapGet(context, generic->loops.rank, 0, to.rank, results);
}

static bool read_past_reshapes(Generic* generic, int input) {
  Value tensor = operand(generic->op, input);
  Regrouping regrouping;
  if (!match_regrouping(tensor, &regrouping)) return false;
  Value source = regrouping.source;
  if (!regrouping.splits && same_type(type_of(source), type_of(tensor))) {
    mlirOperationSetOperand(generic->op, input, source);
    return true;
  }
  if (regrouping.joins || input >= generic->input_count) return false;
  if (regrouping.splits) {
    Generic copy;
    Parts loops[MAX_DIMS];
    if (!plan_split_copy(source, regrouping.source_dims, &copy, loops)) {
      return false;
    }
    Builder b = builder_before(generic->op);
    source = split_dims(&b, source, regrouping.source_dims);
  }
  return replace_input(generic, input, source,
                       map_onto(generic, input, source));
}

void simplify_reads(Generic* generic) {
  for (int i = 0; i < operand_count(generic->op); i++) {
    while (read_past_reshapes(generic, i) ||
           (i < generic->input_count && fold_slice_or_copy(generic, i))) {
    }
  }
}

// The loop whose index, plus a constant, is `index`; NO_LOOP where it is only a
// constant. False for anything else.
static bool match_shifted_loop(const Index* index, int* out) {
  *out = NO_LOOP;
  for (int loop = 0; loop < MAX_DIMS; loop++) {
    if (index->per_axis[loop] == 0) continue;
    if (index->per_axis[loop] != 1 || *out != NO_LOOP) return false;
    *out = loop;
  }
  return true;
}

// Whether the loop is as long as this dimension of the first input.
static bool spans(Builder* b, const Generic* generic, int loop, int dim) {
  Op op = generic->op;
  if (mlirAffineExprIsADim(mlirAffineMapGetResult(indexing_map(op, 0), dim))) {
    return true;
  }
  LoopSource source = loop_source(op, loop);
  Product part = dim_product(b, source.tensor, source.dim);
  Product whole = dim_product(b, operand(op, 0), dim);
  return same_product(&part, &whole);
}

// Where the op copies one of several equal parts of a dimension, splits that so
// that the part is an index, which a reader can take into its map.
static void index_slice(Generic* generic) {
  Op op = generic->op;
  Projection written;
  if (result_count(op) != 1 || generic->input_count == 0 ||
      !is_free_to_repeat(generic) || !is_tensor(operand(op, 0)) ||
      !same_value(operand(terminator_of(op), 0), argument(body_of(op), 0)) ||
      match_projection(generic, 0, &written)) {
    return;
  }
  Builder b = builder_before(op);
  Value source = operand(op, 0);
  Shape shape = shape_of(type_of(source));
  Coordinates loops = axis_coordinates(generic->loops);
  Coordinates element = operand_coordinates(generic, 0, &loops);
  // The new op's loops are its result's dimensions.
  match_projection(generic, generic->input_count, &written);
  MlirAffineExpr positions[MAX_DIMS];
  for (int dim = 0; dim < written.rank; dim++) {
    if (written.loop[dim] == NO_LOOP) continue;
    positions[written.loop[dim]] = mlirAffineDimExprGet(b.context, dim);
  }
  Product factors[MAX_DIMS][2];
  Parts dims[MAX_DIMS] = {0};
  MlirAffineExpr results[2 * MAX_DIMS];
  int rank = 0;
  for (int dim = 0; dim < shape.rank; dim++) {
    int loop = NO_LOOP;
    int64_t first = element.dims[dim].constant;
    if (!match_shifted_loop(&element.dims[dim], &loop)) return;
    if (loop == NO_LOOP) {
      results[rank++] = mlirAffineConstantExprGet(b.context, first);
      continue;
    }
    int64_t part = generic->loops.dims[loop];
    int64_t whole = shape.dims[dim];
    if (first != 0 || !spans(&b, generic, loop, dim)) {
      if (part <= 0 || whole <= part || whole % part || first % part) return;
      factors[dim][0] = (Product){.factor = whole / part};
      factors[dim][1] = (Product){.factor = part};
      dims[dim] = (Parts){2, factors[dim]};
      results[rank++] = mlirAffineConstantExprGet(b.context, first / part);
    }
    results[rank++] = positions[loop];
  }
  if (rank > MAX_SPLIT_RANK) return;
  MlirAffineMap maps[] = {
      mlirAffineMapGet(b.context, written.rank, 0, rank, results),
      mlirAffineMapMultiDimIdentityGet(b.context, written.rank)};
  Value split = split_dims(&b, source, dims);
  Op copy = build_copy(&b, split, operand(op, generic->input_count), maps);
  replace_op(op, result(copy, 0));
  match_generic(copy, generic);
}

// A static reshape of what is in memory anyway can wait for the way back up.
static bool sink_join(Generic* generic) {
  for (int i = 0; i < generic->input_count; i++) {
    Value tensor = operand(generic->op, i);
    Regrouping regrouping;
    if (match_regrouping(tensor, &regrouping) && regrouping.joins &&
        (op_is(defining_op(regrouping.source), "linalg.generic") ||
         !is_static(type_of(tensor))) &&
        try_split(generic, i, regrouping.dims)) {
      return true;
    }
  }
  return false;
}

typedef struct {
  Regrouping wanted;
  OpArray readers;
} Readers;

// Whether all that reads `tensor` is generics, through reshapes that split it
// alike.
static bool gather_readers(Value tensor, Readers* out) {
  FOR_EACH_USE(use, tensor) {
    Op user = mlirOpOperandGetOwner(use);
    Generic generic;
    Regrouping other;
    Regrouping* seen = out->readers.count == 0 ? &out->wanted : &other;
    if (only_reshapes(user)) {
      if (!gather_readers(result(user, 0), out)) return false;
      continue;
    }
    if (op_is(user, "tensor.dim")) continue;
    if (!match_free_generic(user, &generic) ||
        !match_regrouping(tensor, seen) || !seen->splits) {
      return false;
    }
    for (int dim = 0; dim < shape_of(type_of(seen->source)).rank; dim++) {
      if (!same_parts(seen->source_dims[dim], out->wanted.source_dims[dim]))
        return false;
    }
    PUSH(out->readers, user);
  }
  return true;
}

static void raise_split(Generic* generic) {
  Readers found = {0};
  Value made = result(generic->op, 0);
  if (result_count(generic->op) == 1 && gather_readers(made, &found) &&
      found.readers.count > 0 && same_value(found.wanted.source, made) &&
      try_split(generic, generic->input_count, found.wanted.source_dims)) {
    simplify_reads(generic);
    for (int i = 0; i < found.readers.count; i++) {
      Generic reader;
      match_generic(found.readers.items[i], &reader);
      simplify_reads(&reader);
    }
  }
  free(found.readers.items);
}

static void fold_in(MlirBlock block) {
  FOR_EACH_OP(op, block) {
    Generic generic;
    if (!match_free_generic(op, &generic)) continue;
    index_slice(&generic);
    do simplify_reads(&generic);
    while (sink_join(&generic));
  }
  erase_unused_ops(block);
  OpArray ops = ops_in(block);
  for (int i = ops.count - 1; i >= 0; i--) {
    Generic generic;
    if (match_free_generic(ops.items[i], &generic)) raise_split(&generic);
  }
  free(ops.items);
  erase_unused_ops(block);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return on_each_block(module, fold_in);
}

const PassDefinition fold_reshapes_pass = {
    .name = "tc-fold-reshapes",
    .summary = "Split loops until no reshape stands between two generics",
    .run = run,
    .dialects = "arith linalg tensor"};
