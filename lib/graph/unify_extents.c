// Exporters compute each dynamic extent anew, by way of selections, casts and
// checks. This spells equal extents alike, so that reshapes can be seen to
// cancel, and drops the checks that repeat. A broadcast that was a gather,
// since an extent might be 1, becomes an indexing map.
#include "graph/equalities.h"
#include "graph/graph.h"
#include "ir/control.h"
#include "ir/extents.h"
#include "passes.h"

typedef struct {
  const Equalities* known;
  Builder host;
  Generic generic;
  Product loops[MAX_DIMS];
} Gather;

static Product known_extent(const Equalities* known, Builder* b, Value tensor,
                            int dim) {
  Product asked = dim_product(b, tensor, dim);
  Product product = {.factor = asked.factor};
  for (int i = 0; i < asked.count; i++) {
    Product term = known_product(known, asked.terms[i]);
    if (!multiply_products(&product, &term, &product)) return asked;
  }
  return product;
}

// Gathers.

// Whether it is the `min(elements, 1)` of last_indices, and so 1 in the body.
static bool is_one_in_body(const Gather* g, Value value) {
  Op op = defining_op(value);
  if (!op_is(op, "arith.minsi") || !is_constant(operand(op, 1), 1)) {
    return false;
  }
  Product elements = known_product(g->known, operand(op, 0));
  for (int i = 0; i < elements.count; i++) {
    bool is_positive = false;
    Product term = {1, 1, {elements.terms[i]}};
    Product rest;
    for (int loop = 0; loop < g->generic.loops.rank; loop++) {
      is_positive |= divide_products(&g->loops[loop], &term, &rest);
    }
    if (!is_positive) return false;
  }
  return elements.factor > 0;
}

static bool is_last_index(const Gather* g, Value value, const Product* extent) {
  Op op = defining_op(value);
  for (int i = 0; i < 2 && op_is(op, "arith.muli"); i++) {
    if (is_one_in_body(g, operand(op, i))) {
      return is_last_index(g, operand(op, 1 - i), extent);
    }
  }
  if (extent->count == 0) {
    return is_constant(value, extent->factor - 1) ||
           (extent->factor == 2 && is_one_in_body(g, value));
  }
  if (!op_is(op, "arith.addi") || !is_constant(operand(op, 1), -1)) {
    return false;
  }
  Product next = known_product(g->known, operand(op, 0));
  return same_product(&next, extent);
}

static bool tests_for_one(const Gather* g, Value condition,
                          const Product* extent) {
  Op op = defining_op(condition);
  if (!op_is(op, "arith.cmpi") ||
      mlirIntegerAttrGetValueInt(get_attr(op, "predicate")) != 0 ||
      !is_constant(operand(op, 1), 1)) {
    return false;
  }
  Product tested = known_product(g->known, operand(op, 0));
  return same_product(&tested, extent);
}

// The loop of this extent whose position `index` always is, or NO_LOOP.
static int loop_behind(const Gather* g, Value index, const Product* extent) {
  for (;;) {
    Op op = defining_op(index);
    if (op_is(op, "linalg.index")) {
      int loop = indexed_loop(op);
      return same_product(&g->loops[loop], extent) ? loop : NO_LOOP;
    }
    if ((op_is(op, "arith.maxsi") && is_constant(operand(op, 1), 0)) ||
        (op_is(op, "arith.minsi") &&
         is_last_index(g, operand(op, 1), extent))) {
      index = operand(op, 0);
    } else if (op_is(op, "arith.select") && is_constant(operand(op, 1), 0) &&
               tests_for_one(g, operand(op, 0), extent)) {
      index = operand(op, 2);
    } else {
      return NO_LOOP;
    }
  }
}

static void map_extract(Gather* g, Op extract) {
  Op op = g->generic.op;
  Value tensor = operand(extract, 0);
  Shape shape = shape_of(type_of(tensor));
  Projection read = {.rank = shape.rank};
  for (int dim = 0; dim < read.rank; dim++) {
    read.loop[dim] = NO_LOOP;
    if (shape.dims[dim] == 1) continue;
    Product extent = known_extent(g->known, &g->host, tensor, dim);
    read.loop[dim] = loop_behind(g, operand(extract, 1 + dim), &extent);
    if (read.loop[dim] == NO_LOOP) return;
  }
  replace_op(extract,
             add_generic_input(
                 op, tensor,
                 projection_map(context_of(op), g->generic.loops.rank, read)));
}

static void map_extracts(const Equalities* known, Op op) {
  Gather g = {.known = known, .host = builder_before(op)};
  OpArray extracts = collect_ops(op, "tensor.extract");
  if (extracts.count > 0 && match_generic(op, &g.generic) &&
      is_fusable(&g.generic) && !get_attr(op, PADDING_ATTR).ptr) {
    for (int loop = 0; loop < g.generic.loops.rank; loop++) {
      LoopSource source = loop_source(op, loop);
      g.loops[loop] = known_extent(known, &g.host, source.tensor, source.dim);
    }
    for (int i = 0; i < extracts.count; i++) {
      map_extract(&g, extracts.items[i]);
    }
    erase_unused_ops(body_of(op));
  }
  free(extracts.items);
}

// Extents.

static void respell_extents(const Equalities* known, Op op) {
  Builder b = builder_before(op);
  for (int i = 0; i < operand_count(op); i++) {
    if (is_tensor(operand(op, i))) continue;
    Product product = known_product(known, operand(op, i));
    if (product.count == 0) continue;
    for (int term = 0; term < product.count; term++) {
      product.terms[term] = convert(&b, product.terms[term], index_type(&b));
    }
    mlirOperationSetOperand(op, i, build_product(&b, &product));
  }
}

// Each op gets its own, since more may be known here than where it was made.
static void renew_empties(const Equalities* known, Op op) {
  Builder b = builder_before(op);
  for (int i = 0; i < operand_count(op); i++) {
    Op empty = defining_op(operand(op, i));
    if (!op_is(empty, "tensor.empty") || operand_count(empty) == 0) continue;
    empty = mlirOperationClone(empty);
    insert_op(&b, empty);
    respell_extents(known, empty);
    mlirOperationSetOperand(op, i, result(empty, 0));
  }
}

static void unify_in(MlirBlock block) {
  resolve_extents(block);
  Equalities known = {0};
  PointerMap checked = {0};
  FOR_EACH_OP(op, block) {
    bool holds = false;
    if (op_is(op, "tc.require") &&
        (map_insert(&checked, operand(op, 0).ptr)->number++ > 0 ||
         (known_condition(&known, operand(op, 0), false, &holds) && holds))) {
      mlirOperationDestroy(op);
    } else if (op_is(op, "linalg.generic")) {
      renew_empties(&known, op);
      map_extracts(&known, op);
    } else if (only_reshapes(op)) {
      respell_extents(&known, op);
    } else {
      learn_from(&known, op);
    }
  }
  map_free(&checked);
  free_equalities(&known);
  erase_unused_ops(block);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return on_each_block(module, unify_in);
}

const PassDefinition unify_extents_pass = {
    .name = "tc-unify-extents",
    .summary = "Spell equal extents alike, and drop the checks that repeat",
    .run = run,
    .dialects = "arith tensor"};
