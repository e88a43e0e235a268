#include "emit/attention.h"

#include "emit/combiner.h"
#include "emit/facts.h"

// These bound the search, and the size of a kernel's code. Fusion may add a
// transpose to the epilogue.
enum { MAX_ATTENTION_OPS = 48, MAX_EPILOGUE_OPS = 16, MAX_SCORE_STEPS = 256 };

static unsigned reduction_axes(const Generic* generic) {
  unsigned axes = 0;
  for (int loop = 0; loop < generic->loops.rank; loop++) {
    if (generic->is_reduction[loop] && generic->loops.dims[loop] != 1) {
      axes |= 1U << loop;
    }
  }
  return axes;
}

static bool fits_f32(Value value) {
  return is_float(type_of(value)) && bit_width(type_of(value)) <= 32;
}

// Whether `sum` is yielded by a sum of products that starts from 0.
static bool match_product(const Traced* sum, Traced factors[2],
                          OpArray* passed) {
  Traced term;
  Traced start;
  if (result_count(sum->generic.op) != 1 || !fits_f32(sum->value) ||
      !match_fold(sum, 0, "arith.addf", &term, &start) ||
      !op_is(traced_op(&term), "arith.mulf") ||
      !is_traced_constant(&start, 0, passed)) {
    return false;
  }
  for (int side = 0; side < 2; side++) {
    factors[side] = traced_operand(&term, side);
  }
  return true;
}

// The ops after the second product.

static bool has_contiguous_rows(const Attention* a, const Generic* generic,
                                const Coordinates* loops) {
  Coordinates element =
      operand_coordinates(generic, generic->input_count, loops);
  Offset offset = row_major_offset(type_of(result(generic->op, 0)), &element);
  for (int axis = 0; axis < a->softmax.axes.rank; axis++) {
    if (size_is(axis_stride(&offset, axis), 1)) {
      return !(coordinate_axes(&a->product.at) >> axis & 1);
    }
  }
  return false;
}

// Whether each read of the result of `last` is of the element just made.
static bool follow_result(const Generic* last, const Coordinates* loops,
                          Generic* next, Coordinates* next_loops) {
  Coordinates made = operand_coordinates(last, last->input_count, loops);
  next->op = (Op){0};
  FOR_EACH_USE(use, result(last->op, 0)) {
    Op user = mlirOpOperandGetOwner(use);
    int position = (int)mlirOpOperandGetOperandNumber(use);
    Projection projection;
    bool is_first = !next->op.ptr;
    if (!(is_first ? match_generic(user, next) : same_op(user, next->op)) ||
        !match_one_to_one(next, position, &projection)) {
      return false;
    }
    Coordinates found = loop_coordinates(next, position, &made);
    if (!is_first && !same_coordinates(&found, next_loops)) return false;
    *next_loops = found;
  }
  return next->op.ptr && !next->has_reduction && is_fusable(next) &&
         result_count(next->op) == 1 &&
         mlirBlockEqual(mlirOperationGetBlock(next->op),
                        mlirOperationGetBlock(last->op));
}

// Of what came before the second product, such an op may read only the sum.
static bool reads_only_sum(Attention* a, const Generic* generic,
                           const Coordinates* loops) {
  for (int i = 0; i < operand_count(generic->op); i++) {
    Op producer = defining_op(operand(generic->op, i));
    if (!has_op(a->ops, producer) || same_op(producer, a->kernel.root.op)) {
      continue;
    }
    Traced read = {*generic, *loops, argument(body_of(generic->op), i)};
    Generic reduction;
    if (a->softmax.divides || !match_generic(producer, &reduction) ||
        !reduction.has_reduction || !is_softmax_sum(&read, &a->softmax)) {
      return false;
    }
    TensorElement sum;
    match_element(&read, &sum);
    if (a->late_sum.tensor.ptr &&
        (!same_value(sum.tensor, a->late_sum.tensor) ||
         !same_coordinates(&sum.at, &a->late_sum.at))) {
      return false;
    }
    a->late_sum = sum;
  }
  return true;
}

// Takes in the elementwise ops that follow. It leaves one that would scatter
// the rows, unless that is in the kernel already.
static void take_epilogue(Attention* a, OpArray* epilogue) {
  Kernel* k = &a->kernel;
  bool is_fused =
      op_is(mlirOperationGetParentOperation(k->root.op), "tc.kernel");
  Generic next;
  Coordinates loops;
  PUSH(*epilogue, k->root.op);
  while (epilogue->count < MAX_EPILOGUE_OPS + is_fused &&
         follow_result(&k->root, &k->root_loops, &next, &loops) &&
         (is_fused || has_contiguous_rows(a, &next, &loops) ||
          !has_contiguous_rows(a, &k->root, &k->root_loops)) &&
         reads_only_sum(a, &next, &loops)) {
    k->root = next;
    k->root_loops = loops;
    PUSH(*epilogue, next.op);
  }
}

// The ops between the products.

// Whether the operand may be a slice of dynamic length. Dynamic rows are taken
// to be equally long, which such a slice would break.
static bool is_cut_at_run_time(const Generic* generic, int position) {
  MlirAffineMap map = indexing_map(generic->op, position);
  for (intptr_t dim = 0; dim < mlirAffineMapGetNumResults(map); dim++) {
    MlirAffineExpr expr = mlirAffineMapGetResult(map, dim);
    for (int loop = 0; loop < generic->loops.rank; loop++) {
      if (generic->loops.dims[loop] == DYNAMIC && !mlirAffineExprIsADim(expr) &&
          mlirAffineExprIsFunctionOfDim(expr, loop)) {
        return true;
      }
    }
  }
  return false;
}

// Gathers the first product and its users, short of the second and the
// elementwise ops after that.
static bool gather_dependents(Attention* a) {
  Op mixing = a->mixing.op;
  PUSH(a->ops, a->scoring.op);
  for (int i = 0; i < a->ops.count; i++) {
    Op op = a->ops.items[i];
    for (int j = 0; j < result_count(op); j++) {
      FOR_EACH_USE(use, result(op, j)) {
        Op user = mlirOpOperandGetOwner(use);
        Generic generic;
        if (!match_generic(user, &generic) ||
            is_cut_at_run_time(&generic,
                               (int)mlirOpOperandGetOperandNumber(use)) ||
            a->ops.count == MAX_ATTENTION_OPS ||
            !mlirBlockEqual(mlirOperationGetBlock(user),
                            mlirOperationGetBlock(mixing))) {
          return false;
        }
        if (!same_op(user, mixing) &&
            (generic.has_reduction ||
             mlirOperationIsBeforeInBlock(user, mixing))) {
          add_op_once(&a->ops, user);
        }
      }
    }
  }
  return true;
}

static bool reads_dependents(const Attention* a, const Traced* x) {
  PointerMap needed = find_needed(&x->generic, VALUES(x->value));
  bool reads = false;
  for (int i = 0; i < operand_count(x->generic.op); i++) {
    reads |= map_find(&needed, argument(body_of(x->generic.op), i).ptr) &&
             has_op(a->ops, defining_op(operand(x->generic.op, i)));
  }
  map_free(&needed);
  return reads;
}

typedef struct {
  Attention* a;
  int steps;
  bool failed;
  unsigned axes;  // on which the score depends
  bool has_mask;
  bool may_hide_product;  // its size may decide whether a key is masked
} ScoreWalk;

// The ops that keep a moderate product moderate, and their operands by which
// it may enter.
static const struct {
  const char* name;
  unsigned operands;
  bool masks;
} plain_steps[] = {{"arith.addf", 3, true},    {"arith.subf", 3, true},
                   {"arith.select", 6, true},  {"arith.mulf", 3, false},
                   {"arith.divf", 1, false},   {"arith.extf", 1, false},
                   {"arith.truncf", 1, false}, {"math.tanh", 1, false}};

static void judge_step(ScoreWalk* walk, Op op, unsigned product_operands,
                       unsigned other_axes) {
  for (int i = 0; i < COUNT_OF(plain_steps); i++) {
    if (op_is(op, plain_steps[i].name) && is_power_of_two(product_operands) &&
        (product_operands & plain_steps[i].operands)) {
      walk->has_mask |=
          plain_steps[i].masks && (other_axes & walk->a->softmax.row_axes);
      return;
    }
  }
  walk->may_hide_product = true;
}

static void note_product(ScoreWalk* walk, const TensorElement* element) {
  TensorElement* product = &walk->a->product;
  if (!product->tensor.ptr) *product = *element;
  walk->failed |= !same_coordinates(&element->at, &product->at);
  walk->axes |= coordinate_axes(&element->at);
}

// `x` depends on the first product.
static void walk_score(ScoreWalk* walk, const Traced* x) {
  Attention* a = walk->a;
  TensorElement element;
  Traced inner;
  walk->failed |= ++walk->steps > MAX_SCORE_STEPS;
  if (walk->failed) return;
  if (!match_element(x, &element)) {
    Op op = traced_op(x);
    unsigned product_operands = 0;
    unsigned other_axes = 0;
    for (int i = 0; i < operand_count(op); i++) {
      inner = traced_operand(x, i);
      if (reads_dependents(a, &inner)) {
        product_operands |= 1U << i;
        walk_score(walk, &inner);
      } else {
        other_axes |= traced_axes(&inner);
      }
    }
    judge_step(walk, op, product_operands, other_axes);
    walk->axes |= other_axes;
  } else if (same_op(defining_op(element.tensor), a->scoring.op)) {
    note_product(walk, &element);
  } else if (enter_producer(x, &inner) && !inner.generic.has_reduction &&
             reads_dependents(a, &inner)) {
    add_op_once(&a->softmax.ops, inner.generic.op);
    walk_score(walk, &inner);
  } else {
    walk->failed = true;
  }
}

// Whether the pattern accounts for every op that depends on the first product.
static bool is_closed(const Attention* a, OpArray epilogue) {
  for (int i = 0; i < a->ops.count; i++) {
    Op op = a->ops.items[i];
    if (i > 0 && !has_op(a->softmax.ops, op)) return false;
    for (int j = 0; j < result_count(op); j++) {
      FOR_EACH_USE(use, result(op, j)) {
        Op user = mlirOpOperandGetOwner(use);
        if (!has_op(a->ops, user) && !has_op(epilogue, user)) {
          return false;
        }
      }
    }
  }
  return true;
}

// The axes.

// Gives the first product's reduction loops axes of their own.
static bool place_scoring(Attention* a, Sizes* axes) {
  Generic generic;
  match_generic(a->scoring.op, &generic);
  Traced sum = yielded_at(&generic, &a->product);
  Sizes extents = loop_sizes(&generic);
  for (int loop = 0; loop < extents.rank; loop++) {
    if (!(reduction_axes(&generic) >> loop & 1)) continue;
    if (axes->rank == MAX_DIMS) return false;
    sum.loops.dims[loop].per_axis[axes->rank] = 1;
    axes->dims[axes->rank++] = extents.dims[loop];
  }
  Traced factors[2];
  if (!match_product(&sum, factors, &a->softmax.ops)) return false;
  int key = (traced_axes(&factors[1]) & a->softmax.row_axes) != 0;
  a->scoring.shared = factors[key];
  a->query = factors[1 - key];
  return (traced_axes(&a->scoring.shared) & a->softmax.row_axes) &&
         !(traced_axes(&a->query) & a->softmax.row_axes);
}

static void group_axes(Attention* a, const Sizes* axes, unsigned score_axes) {
  const Generic* mixing = &a->kernel.hero;
  unsigned key_axes = a->softmax.row_axes;
  unsigned shared_axes =
      traced_axes(&a->scoring.shared) | traced_axes(&a->mixing.shared);
  Offset stored = result_offset(&a->kernel, 0);
  Offset scores = row_major_offset(type_of(a->product.tensor), &a->product.at);
  Offset keys = source_of(&a->scoring.shared).offset;
  a->scoring.space.axes = *axes;
  a->mixing.space.axes = *axes;
  for (int axis = 0; axis < axes->rank; axis++) {
    if (axis >= mixing->loops.rank) {
      add_axis(&a->scoring.space, CHANNELS, axis, &keys);
    } else if (!((score_axes | key_axes) >> axis & 1)) {
      add_axis(&a->mixing.space, CHANNELS, axis, &stored);
    } else {
      bool is_key = key_axes >> axis & 1;
      int group = shared_axes >> axis & 1 ? HEADS : QUERIES;
      add_axis(&a->scoring.space, is_key ? KEYS : group, axis,
               is_key ? &scores : &stored);
    }
  }
  for (int group = HEADS; group <= KEYS; group++) {
    a->mixing.space.groups[group] = a->scoring.space.groups[group];
  }
}

// Completes the match, taking `scoring` for the first product.
static bool match_scoring(Attention* a, Op scoring) {
  a->scoring.op = scoring;
  a->ops.count = 0;
  a->product = a->late_sum = (TensorElement){0};
  a->kernel.root = a->kernel.hero;
  a->kernel.root_loops = a->kernel.hero_loops;
  if (!gather_dependents(a) || !reads_dependents(a, &a->softmax.score) ||
      reads_dependents(a, &a->mixing.shared)) {
    return false;
  }
  ScoreWalk walk = {.a = a};
  walk_score(&walk, &a->softmax.score);
  Sizes axes = loop_sizes(&a->kernel.hero);
  if (walk.failed || !place_scoring(a, &axes)) return false;
  a->has_plain_mask = walk.has_mask && !walk.may_hide_product;
  OpArray epilogue = {0};
  take_epilogue(a, &epilogue);
  bool closed = is_closed(a, epilogue);
  for (int i = 0; i < epilogue.count; i++) PUSH(a->ops, epilogue.items[i]);
  free(epilogue.items);
  if (closed) group_axes(a, &axes, walk.axes);
  return closed;
}

// Tries each reduction that the score is an elementwise function of.
static bool find_scoring(Attention* a) {
  OpArray near = {0};
  PUSH(near, a->softmax.score.generic.op);
  bool found = false;
  for (int i = 0; !found && i < near.count; i++) {
    Generic generic;
    if (!match_generic(near.items[i], &generic) || !is_fusable(&generic)) {
      continue;
    }
    if (i > 0 && generic.has_reduction) {
      found = match_scoring(a, generic.op);
      continue;
    }
    for (int j = 0; j < operand_count(generic.op); j++) {
      Op producer = defining_op(operand(generic.op, j));
      if (op_is(producer, "linalg.generic") && near.count < MAX_ATTENTION_OPS &&
          mlirBlockEqual(mlirOperationGetBlock(producer),
                         mlirOperationGetBlock(a->mixing.op))) {
        add_op_once(&near, producer);
      }
    }
  }
  free(near.items);
  return found;
}

static bool match_mixing(Attention* a, const Generic* mixing, int side) {
  Traced sum = {*mixing, axis_coordinates(mixing->loops),
                yielded_for(mixing, 0)};
  a->kernel = (Kernel){.hero = *mixing, .hero_loops = sum.loops};
  a->mixing.op = mixing->op;
  a->softmax.axes = mixing->loops;
  a->softmax.row_axes = reduction_axes(mixing);
  Traced factors[2];
  if (!match_product(&sum, factors, &a->softmax.ops)) return false;
  a->mixing.shared = factors[1 - side];
  return match_softmax(&factors[side], &a->softmax) &&
         fits_f32(a->softmax.score.value) && find_scoring(a);
}

Attention* match_attention(Op mixing) {
  Generic generic;
  if (!match_generic(mixing, &generic) || !reduction_axes(&generic) ||
      !is_fusable(&generic)) {
    return NULL;
  }
  for (int side = 0; side < 2; side++) {
    Attention* a = NEW(Attention, 1);
    if (match_mixing(a, &generic, side)) return a;
    free_attention(a);
  }
  return NULL;
}

void free_attention(Attention* a) {
  if (!a) return;
  free(a->softmax.ops.items);
  free(a->ops.items);
  free(a);
}

// Whether the evaluator can compute all that the pattern leaves to it.
static bool is_whole_kernel(const Attention* a, Op kernel) {
  Op yield = terminator_of(kernel);
  if (operand_count(yield) != 1) return false;
  Op last = defining_op(operand(yield, 0));
  Op parts = op_is(last, ATTENTION_PARTS_OP) ? last : (Op){0};
  FOR_EACH_OP(op, body_of(kernel)) {
    Generic generic;
    if (match_generic(op, &generic)
            ? !is_fusable(&generic) ||
                  (generic.has_reduction && !has_op(a->ops, op))
            : !is_leaf_op(op) && !same_op(op, parts)) {
      return false;
    }
  }
  if (parts.ptr) last = defining_op(operand(parts, 0));
  return same_op(last, a->kernel.root.op);
}

Attention* read_attention(Op kernel) {
  FOR_EACH_OP(op, body_of(kernel)) {
    Attention* a = match_attention(op);
    if (a && is_whole_kernel(a, kernel)) {
      a->kernel.op = kernel;
      return a;
    }
    free_attention(a);
  }
  error_at(location_of(kernel),
           "these ops are not an attention; give the kernel the hero "
           "\"" HERO_LOOPS "\"");
  return NULL;
}

Access source_of(const Traced* factor) {
  TensorElement widest = {0};
  Traced read = *factor;
  Traced inner = {0};
  PointerMap needed = find_needed(&factor->generic, VALUES(factor->value));
  for (int i = 0; i < operand_count(factor->generic.op); i++) {
    TensorElement element;
    read.value = argument(body_of(factor->generic.op), i);
    if (map_find(&needed, read.value.ptr) && match_element(&read, &element) &&
        __builtin_popcount(coordinate_axes(&element.at)) >
            __builtin_popcount(coordinate_axes(&widest.at))) {
      widest = element;
      inner = read;
    }
  }
  map_free(&needed);
  if (!widest.tensor.ptr) return (Access){0};
  if (enter_producer(&inner, &read) && !read.generic.has_reduction) {
    Access deeper = source_of(&read);
    if (deeper.tensor.ptr &&
        traced_axes(&read) == coordinate_axes(&widest.at)) {
      return deeper;
    }
  }
  return (Access){widest.tensor,
                  row_major_offset(type_of(widest.tensor), &widest.at)};
}
