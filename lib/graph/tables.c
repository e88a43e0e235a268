// A resize works out, for every element, source positions and weights that
// depend on only one of its loops. On a CPU these become small tables, which
// for static shapes are filled when the module is prepared.
#include "emit/facts.h"
#include "graph/graph.h"
#include "ir/control.h"
#include "ir/extents.h"
#include "passes.h"
#include "target/target.h"

enum { LEAST_REUSE = 8 };

// What a value of the body is computed from, where that is only its position
// along the loop, and scalars.
typedef enum { OTHERS, CHEAP, COSTLY } Origin;

typedef struct {
  const Generic* generic;
  const Facts* facts;
  int loop;
  PointerMap origins;
} Tables;

static Origin origin_of(const Tables* t, Value value) {
  if (!defined_inside(value, t->generic->op)) {
    return is_tensor(value) ? OTHERS : CHEAP;
  }
  const MapItem* item = map_find(&t->origins, value.ptr);
  return item ? (Origin)item->number : OTHERS;
}

// The emitter makes a remainder with a cut into two plain loops.
static bool is_costly(Op op, const Fact* fact) {
  bool divides = strstr(op_name(op), "div") || strstr(op_name(op), ".rem");
  return fact->axes != 0 && fact->kind == NO_LINE && !fact->cut &&
         (divides || is_float(type_of(result(op, 0))));
}

static void find_origins(Tables* t) {
  FOR_EACH_OP(op, body_of(t->generic->op)) {
    if (result_count(op) != 1) continue;
    const Fact* fact = fact_of(t->facts, result(op, 0));
    if (op_is(op, "linalg.index") && indexed_loop(op) != t->loop) {
      continue;
    }
    Origin origin = is_costly(op, fact) ? COSTLY : CHEAP;
    for (int i = 0; origin != OTHERS && i < operand_count(op); i++) {
      Origin input = origin_of(t, operand(op, i));
      if (input != CHEAP) origin = input;
    }
    map_insert(&t->origins, result(op, 0).ptr)->number = origin;
  }
}

static bool needs_table(const Tables* t, Value value) {
  if (origin_of(t, value) != COSTLY) return false;
  FOR_EACH_USE(use, value) {
    Op user = mlirOpOperandGetOwner(use);
    if (result_count(user) != 1 || origin_of(t, result(user, 0)) == OTHERS) {
      return true;
    }
  }
  return false;
}

static Type entry_type(const Tables* t, Value value) {
  Type type = type_of(value);
  bool narrows = !is_float(type) && bit_width(type) > 32 &&
                 fits_bits(fact_of(t->facts, value)->range, 32);
  return narrows ? mlirIntegerTypeGet(mlirTypeGetContext(type), 32) : type;
}

// A generic with a table of each of `values` as its results.
static Op build_tables(const Tables* t, Values values) {
  Op reader = t->generic->op;
  Builder b = builder_before(reader);
  LoopSource source = loop_source(reader, t->loop);
  Extents extent = {1, {extent_of(&b, source.tensor, source.dim)}};
  ValueArray outputs = {0};
  ARRAY(MlirAffineMap) maps = {0};
  for (int i = 0; i < values.count; i++) {
    Type type =
        tensor_type(shape_with(&extent), entry_type(t, values.items[i]));
    PUSH(outputs, sized_empty(&b, type, &extent));
    PUSH(maps, projection_map(b.context, 1, identity_projection(1)));
  }
  Builder body;
  Op tables = build_generic(
      &b, (GenericSpec){.outputs = VALUES_IN(outputs), .maps = maps.items},
      &body);
  PointerMap copies = {0};
  FOR_EACH_OP(op, body_of(reader)) {
    if (result_count(op) != 1 || origin_of(t, result(op, 0)) == OTHERS)
      continue;
    if (op_is(op, "linalg.index")) {
      map_value(&copies, result(op, 0), iteration_index(&body, 0));
    } else {
      clone_op(&body, op, &copies);
    }
  }
  for (int i = 0; i < values.count; i++) {
    outputs.items[i] = convert(&body, mapped_value(&copies, values.items[i]),
                               entry_type(t, values.items[i]));
  }
  linalg_yield(&body, VALUES_IN(outputs));
  erase_unused_ops(body.block);
  map_free(&copies);
  free(maps.items);
  free(outputs.items);
  return tables;
}

static void tabulate_loop(const Generic* generic, int loop) {
  Sizes sizes = loop_sizes(generic);
  Domain domain = whole_domain(&sizes);
  Coordinates loops = axis_coordinates(generic->loops);
  Facts facts = find_facts(generic, &loops, &domain);
  Tables t = {generic, &facts, loop, {0}};
  find_origins(&t);
  MlirBlock body = body_of(generic->op);
  ValueArray values = {0};
  FOR_EACH_OP(op, body) {
    if (result_count(op) == 1 && needs_table(&t, result(op, 0))) {
      PUSH(values, result(op, 0));
    }
  }
  if (values.count > 0) {
    Op tables = build_tables(&t, VALUES_IN(values));
    Builder b = builder_before(mlirBlockGetFirstOperation(body));
    Value at = iteration_index(&b, loop);
    for (int i = 0; i < values.count; i++) {
      mlirValueReplaceAllUsesOfWith(
          values.items[i], convert(&b, element_at(&b, result(tables, i), &at),
                                   type_of(values.items[i])));
    }
    erase_unused_ops(body);
  }
  free(values.items);
  map_free(&t.origins);
  free_facts(&facts);
}

static void tabulate(const Generic* generic) {
  bool extracts = false;
  FOR_EACH_OP(op, body_of(generic->op)) {
    extracts |= op_is(op, "tensor.extract");
  }
  if (!extracts || !is_fusable(generic)) return;
  Sizes sizes = loop_sizes(generic);
  for (int loop = 0; loop < sizes.rank; loop++) {
    double reuse = 1;
    for (int other = 0; other < sizes.rank; other++) {
      if (other != loop) reuse *= (double)estimate(sizes.dims[other]);
    }
    if (reuse >= LEAST_REUSE && estimate(sizes.dims[loop]) > 1) {
      tabulate_loop(generic, loop);
    }
  }
}

static void tabulate_in(MlirBlock block) {
  FOR_EACH_OP(op, block) {
    Generic generic;
    if (match_generic(op, &generic)) tabulate(&generic);
  }
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  Target target;
  return target_of(module, &target) &&
         (target.gpu || on_each_block(module, tabulate_in));
}

const PassDefinition tabulate_indices_pass = {
    .name = "tc-tabulate-indices",
    .summary = "Look up what a gather computes from one loop's position",
    .run = run,
    .dialects = "arith linalg tensor"};
