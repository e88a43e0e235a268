// Makes one contraction of those that multiply the same tensor by weights of
// one shape, as a transformer's Q, K and V do. Their weights, biases and scales
// are stacked when the module is prepared, and each result becomes an index of
// the stacked one.
#include "graph/graph.h"
#include "graph/row_parts.h"
#include "graph/sibling_match.h"
#include "ir/control.h"
#include "ir/extents.h"
#include "passes.h"
#include "steer/pins.h"

typedef struct {
  Builder b;
  Sibling siblings[MAX_SIBLINGS];
  int count;
  int stack_dim;  // of the stacked result
} Merge;

// A weight may be named, or reshaped, after the place where it is now needed.
static Value restated(Builder* b, Value weight) {
  Op op = defining_op(weight);
  PointerMap copies = {0};
  for (int i = 0; i < operand_count(op); i++) {
    map_value(&copies, operand(op, i), restated(b, operand(op, i)));
  }
  Value copy = result(clone_op(b, op, &copies), 0);
  map_free(&copies);
  return copy;
}

static Projection inserted(Projection projection, int dim, int loop) {
  for (int i = projection.rank++; i > dim; i--) {
    projection.loop[i] = projection.loop[i - 1];
  }
  projection.loop[dim] = loop;
  return projection;
}

static Value empty_stack(Merge* m, Extents extents, int dim, Type element) {
  for (int i = extents.rank++; i > dim; i--) {
    extents.dims[i] = extents.dims[i - 1];
  }
  extents.dims[dim] = int_constant(&m->b, index_type(&m->b), m->count);
  return empty_of(&m->b, &extents, element);
}

// The stacking loop is the first.
static void yield_own(Builder* body, int count, const Value* values) {
  Value which = iteration_index(body, 0);
  Value chosen = values[0];
  for (int i = 1; i < count; i++) {
    chosen =
        choose(body, compare_const(body, EQUAL, which, i), values[i], chosen);
  }
  linalg_yield(body, VALUES(chosen));
}

static Value stack_weights(Merge* m, int input) {
  Builder* b = &m->b;
  Value weights[MAX_SIBLINGS] = {0};
  MlirAffineMap maps[MAX_SIBLINGS + 1];
  Type type = type_of(operand(m->siblings[0].product.op, input));
  Projection own = {.rank = shape_of(type).rank};
  for (int dim = 0; dim < own.rank; dim++) own.loop[dim] = 1 + dim;
  for (int i = 0; i < m->count; i++) {
    weights[i] = restated(b, operand(m->siblings[i].product.op, input));
    maps[i] = projection_map(b->context, 1 + own.rank, own);
  }
  maps[m->count] = mlirAffineMapMultiDimIdentityGet(b->context, 1 + own.rank);
  Value empty =
      empty_stack(m, constant_extents(b, shape_of(type)), 0, element_of(type));
  Builder body;
  Op stack = build_generic(
      b, (GenericSpec){{m->count, weights}, VALUES(empty), maps, NULL}, &body);
  for (int i = 0; i < m->count; i++) weights[i] = argument(body.block, i);
  yield_own(&body, m->count, weights);
  return result(stack, 0);
}

// The map with one more loop, which indexes a new dimension unless `dim` is -1.
static MlirAffineMap stacked_map(MlirAffineMap map, int dim) {
  MlirContext context = mlirAffineMapGetContext(map);
  intptr_t loop = mlirAffineMapGetNumDims(map);
  MlirAffineExpr results[MAX_DIMS + 1];
  int rank = 0;
  for (int i = 0; i <= mlirAffineMapGetNumResults(map); i++) {
    if (i == dim) results[rank++] = mlirAffineDimExprGet(context, loop);
    if (i < mlirAffineMapGetNumResults(map)) {
      results[rank++] = mlirAffineMapGetResult(map, i);
    }
  }
  return mlirAffineMapGet(context, loop + 1, 0, rank, results);
}

static Value multiply_stacks(Merge* m) {
  const Generic* first = &m->siblings[0].product;
  int count = first->input_count;
  ValueArray operands = operands_of(first->op);
  MlirAffineMap* maps = NEW(MlirAffineMap, count + 1);
  for (int i = 0; i < count; i++) {
    bool stacks = is_static_weight(operands.items[i]);
    if (stacks) operands.items[i] = stack_weights(m, i);
    maps[i] = stacked_map(indexing_map(first->op, i), stacks ? 0 : -1);
  }
  maps[count] = stacked_map(indexing_map(first->op, count), m->stack_dim);
  Value init = operands.items[count];
  init = fusable_fill(&m->b,
                      empty_stack(m, extents_of(&m->b, init), m->stack_dim,
                                  element_of(type_of(init))),
                      operand(defining_op(init), 0));
  Builder body;
  Op product = build_generic(
      &m->b,
      (GenericSpec){
          {count, operands.items}, VALUES(init), maps, first->is_reduction},
      &body);
  mlirRegionTakeBody(mlirOperationGetRegion(product, 0),
                     mlirOperationGetRegion(first->op, 0));
  free(maps);
  free(operands.items);
  return result(product, 0);
}

// It too may be defined after the place where it is now needed.
static void copy_constant(Builder* body, Value value, PointerMap* copies) {
  if (constant_attr(value).ptr && !map_find(copies, value.ptr)) {
    clone_op(body, defining_op(value), copies);
  }
}

static Value copy_term(Builder* body, const Adjustment* step,
                       PointerMap* copies) {
  PointerMap needed = find_needed(&step->generic, VALUES(step->term));
  FOR_EACH_OP(op, body_of(step->generic.op)) {
    if (result_count(op) == 0 || !map_find(&needed, result(op, 0).ptr))
      continue;
    for (int i = 0; i < operand_count(op); i++) {
      copy_constant(body, operand(op, i), copies);
    }
    clone_op(body, op, copies);
  }
  map_free(&needed);
  copy_constant(body, step->term, copies);
  return mapped_value(copies, step->term);
}

// The siblings' terms along the dimensions of the result in `varies`, which
// this finds. A null step gets the term that changes nothing.
static Value stack_terms(Merge* m, const Adjustment** steps, const char* name,
                         Type element, Projection* varies) {
  Builder* b = &m->b;
  ValueArray inputs = {0};
  ValueArray elements = {0};
  ARRAY(Projection) reads = {0};
  int loop_of_dim[MAX_DIMS] = {0};
  Shape stacked = {0};
  *varies = (Projection){0};
  for (int i = 0; i < m->count; i++) {
    for (int j = 0; steps[i] && j < steps[i]->generic.input_count; j++) {
      const Generic* generic = &steps[i]->generic;
      Projection read;
      if (!is_static_weight(operand(generic->op, j)) ||
          !match_projection(generic, j, &read)) {
        continue;
      }
      for (int at = 0; at < read.rank; at++) {
        if (read.loop[at] == NO_LOOP) continue;
        int dim = steps[i]->dim[read.loop[at]];
        if (loop_of_dim[dim] == 0) {
          varies->loop[varies->rank++] = dim;
          stacked.dims[stacked.rank++] = generic->loops.dims[read.loop[at]];
          loop_of_dim[dim] = stacked.rank;
        }
        read.loop[at] = loop_of_dim[dim];
      }
      PUSH(inputs, restated(b, operand(generic->op, j)));
      PUSH(elements, argument(body_of(generic->op), j));
      PUSH(reads, read);
    }
  }
  PUSH(reads, identity_projection(1 + stacked.rank));
  MlirAffineMap* maps = NEW(MlirAffineMap, reads.count);
  for (int i = 0; i < reads.count; i++) {
    maps[i] = projection_map(b->context, 1 + stacked.rank, reads.items[i]);
  }
  Value empty = empty_stack(m, constant_extents(b, stacked), 0, element);
  Builder body;
  Op stack = build_generic(
      b, (GenericSpec){VALUES_IN(inputs), VALUES(empty), maps, NULL}, &body);
  PointerMap copies = {0};
  for (int i = 0; i < inputs.count; i++) {
    map_value(&copies, elements.items[i], argument(body.block, i));
  }
  Value terms[MAX_SIBLINGS] = {0};
  double neutral = strcmp(name, "arith.mulf") == 0 ? 1 : -0.0;
  for (int i = 0; i < m->count; i++) {
    terms[i] = steps[i] ? copy_term(&body, steps[i], &copies)
                        : float_constant(&body, element, neutral);
  }
  yield_own(&body, m->count, terms);
  map_free(&copies);
  free(maps);
  free(reads.items);
  free(elements.items);
  free(inputs.items);
  return result(stack, 0);
}

static int stacked_dim(const Merge* m, int dim) {
  return dim + (dim >= m->stack_dim);
}

// Applies the next step of the first sibling that has one before a rounding,
// and those like it.
static bool apply_steps(Merge* m, Value* stacked) {
  const Adjustment* steps[MAX_SIBLINGS] = {0};
  const char* name = NULL;
  for (int i = 0; i < m->count; i++) {
    Sibling* sibling = &m->siblings[i];
    const Adjustment* next = &sibling->steps[sibling->steps_done];
    if (sibling->steps_done == sibling->step_count || !next->term.ptr ||
        (name && strcmp(name, next->name) != 0)) {
      continue;
    }
    name = next->name;
    steps[i] = next;
    sibling->steps_done++;
  }
  if (!name) return false;
  Builder* b = &m->b;
  Type type = type_of(*stacked);
  Projection varies;
  Value terms = stack_terms(m, steps, name, element_of(type), &varies);
  for (int i = 0; i < varies.rank; i++) {
    varies.loop[i] = stacked_dim(m, varies.loop[i]);
  }
  int rank = shape_of(type).rank;
  MlirAffineMap same = mlirAffineMapMultiDimIdentityGet(b->context, rank);
  MlirAffineMap maps[] = {
      same, projection_map(b->context, rank, inserted(varies, 0, m->stack_dim)),
      same};
  Value empty = empty_like(b, *stacked, element_of(type));
  Builder body;
  Op op = build_generic(
      b, (GenericSpec){VALUES(*stacked, terms), VALUES(empty), maps, NULL},
      &body);
  linalg_yield(&body, VALUES(binary(&body, name, argument(body.block, 0),
                                    argument(body.block, 1))));
  *stacked = result(op, 0);
  return true;
}

// All siblings have the same roundings, and wait for each other at them.
static bool apply_rounding(Merge* m, Value* stacked) {
  const Sibling* first = &m->siblings[0];
  if (first->steps_done == first->step_count) return false;
  Op step = first->steps[first->steps_done].generic.op;
  Type element = element_of(type_of(result(step, 0)));
  for (int i = 0; i < m->count; i++) m->siblings[i].steps_done++;
  Builder* b = &m->b;
  MlirAffineMap same = mlirAffineMapMultiDimIdentityGet(
      b->context, shape_of(type_of(*stacked)).rank);
  MlirAffineMap maps[] = {same, same};
  Value empty = empty_like(b, *stacked, element);
  Builder body;
  Op op = build_generic(
      b, (GenericSpec){VALUES(*stacked), VALUES(empty), maps, NULL}, &body);
  linalg_yield(&body, VALUES(cast(&body, "arith.truncf",
                                  argument(body.block, 0), element)));
  *stacked = result(op, 0);
  return true;
}

static void read_own_part(Merge* m, int which, Value stacked) {
  const Sibling* sibling = &m->siblings[which];
  Op last = defining_op(sibling->end);
  Builder b = builder_before(last);
  int rank = shape_of(type_of(stacked)).rank;
  MlirAffineExpr results[MAX_DIMS];
  for (int dim = 0; dim < rank; dim++) {
    results[dim] =
        mlirAffineConstantExprGet(b.context, dim == m->stack_dim ? which : 0);
  }
  const Projection* dims = &sibling->end_dims;
  for (int dim = 0; dim < dims->rank; dim++) {
    if (dims->loop[dim] < 0) continue;
    results[stacked_dim(m, dims->loop[dim])] =
        mlirAffineDimExprGet(b.context, dim);
  }
  MlirAffineMap maps[] = {
      mlirAffineMapGet(b.context, dims->rank, 0, rank, results),
      mlirAffineMapMultiDimIdentityGet(b.context, dims->rank)};
  Value empty = empty_like(&b, operand(last, operand_count(last) - 1),
                           element_of(type_of(stacked)));
  Op copy = build_copy(&b, stacked, empty, maps);
  mlirValueReplaceAllUsesOfWith(sibling->end, result(copy, 0));
}

// Returns the op to go on after.
static Op merge_at(Merge* m, Op first) {
  m->count = find_siblings(first, m->siblings, &m->stack_dim);
  if (m->count < 2) return first;
  m->b = builder_before(first);
  for (int i = 1; i < m->count; i++) {
    m->b.loc = with_pins_of(m->b.loc, m->siblings[i].product.op);
  }
  Value stacked = multiply_stacks(m);
  while (apply_steps(m, &stacked) || apply_rounding(m, &stacked)) continue;
  for (int i = 0; i < m->count; i++) {
    const Sibling* sibling = &m->siblings[i];
    read_own_part(m, i, stacked);
    for (int step = sibling->step_count - 1; step >= 0; step--) {
      mlirOperationDestroy(sibling->steps[step].generic.op);
    }
    mlirOperationDestroy(sibling->product.op);
  }
  return defining_op(stacked);
}

static void merge_in(MlirBlock block) {
  Merge* m = NEW(Merge, 1);
  for (Op op = mlirBlockGetFirstOperation(block); op.ptr;
       op = mlirOperationGetNextInBlock(op)) {
    op = merge_at(m, op);
  }
  free(m);
  erase_unused_ops(block);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return on_each_block(module, merge_in);
}

const PassDefinition merge_siblings_pass = {
    .name = "tc-merge-siblings",
    .summary = "Stack the weights of contractions that share their other input",
    .run = run,
    .dialects = "arith linalg tensor"};
