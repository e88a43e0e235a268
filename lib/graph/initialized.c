// A global that an initializer computes from weights alone, and that nothing
// else stores to, is a weight too. This computes it where it is loaded, from
// where it is hoisted and packed like any other, once for all contexts.
#include "graph/initialized.h"

#include "graph/graph.h"
#include "ir/control.h"
#include "lower/host.h"
#include "passes.h"

enum { MAX_INITIALIZING_OPS = 64 };

typedef struct {
  PointerMap stores, loads;  // how many each global has left
  PointerMap values;         // of the globals that are weights
} Globals;

static const void* global_of(Op access) {
  Attr symbol = get_attr(access, "global");
  return mlirStringAttrGet(context_of(access),
                           mlirSymbolRefAttrGetRootReference(symbol))
      .ptr;
}

static bool can_be_hoisted(Op op) {
  bool can = op_is(op, "arith.constant") || op_is(op, "tensor.empty") ||
             only_reshapes(op) ||
             (op_is(op, "linalg.generic") && !has_effects(op));
  for (int i = 0; can && i < result_count(op); i++) {
    can = is_static(type_of(result(op, i)));
  }
  return can;
}

// Appends the ops behind `value`, each after those that it reads. False if any
// would have to run on every call.
static bool gather_ops(Value value, int depth, OpArray* ops) {
  Op op = defining_op(value);
  for (int i = 0; i < ops->count; i++) {
    if (same_op(ops->items[i], op)) return true;
  }
  if (depth + ops->count > MAX_INITIALIZING_OPS || !can_be_hoisted(op)) {
    return false;
  }
  OpArray users = collect_ops(op, NULL);
  PUSH(users, op);
  bool ok = true;
  for (int i = 0; ok && i < users.count; i++) {
    for (int j = 0; ok && j < operand_count(users.items[i]); j++) {
      Value input = operand(users.items[i], j);
      ok = defined_inside(input, op) || gather_ops(input, depth + 1, ops);
    }
  }
  free(users.items);
  PUSH(*ops, op);
  return ok;
}

bool follows_from_weights(Value tensor) {
  OpArray ops = {0};
  bool follows = gather_ops(tensor, 0, &ops);
  free(ops.items);
  return follows;
}

static void note_store(Globals* globals, Op store) {
  if (map_find(&globals->stores, global_of(store))->number == 1 &&
      follows_from_weights(operand(store, 0))) {
    map_insert(&globals->values, global_of(store))->value = operand(store, 0);
  }
}

static void replace_load(Globals* globals, Op load) {
  const MapItem* known = map_find(&globals->values, global_of(load));
  if (!known || !same_type(type_of(known->value), type_of(result(load, 0)))) {
    return;
  }
  OpArray ops = {0};
  PointerMap copies = {0};
  Builder b = builder_before(load);
  gather_ops(known->value, 0, &ops);
  for (int i = 0; i < ops.count; i++) clone_op(&b, ops.items[i], &copies);
  map_find(&globals->loads, global_of(load))->number--;
  mlirValueReplaceAllUsesOfWith(result(load, 0),
                                mapped_value(&copies, known->value));
  map_free(&copies);
  free(ops.items);
}

// A load that runs before the store still reads the global's first value.
static void visit_function(Globals* globals, Op function) {
  OpArray ops = collect_ops(function, NULL);
  for (int i = 0; i < ops.count; i++) {
    Op op = ops.items[i];
    if (op_is(op, "ml_program.global_load")) {
      replace_load(globals, op);
    } else if (op_is(op, "ml_program.global_store") &&
               is_initializer(function) &&
               same_op(mlirOperationGetParentOperation(op), function)) {
      note_store(globals, op);
    }
  }
  free(ops.items);
}

static void count_accesses(Op module, const char* name, PointerMap* counts) {
  OpArray ops = collect_ops(module, name);
  for (int i = 0; i < ops.count; i++) {
    map_insert(counts, global_of(ops.items[i]))->number++;
  }
  free(ops.items);
}

static bool is_replaced(const Globals* globals, const void* global) {
  const MapItem* loads = map_find(&globals->loads, global);
  return map_find(&globals->values, global) && loads && loads->number == 0;
}

static void erase_replaced(Op module, const Globals* globals) {
  OpArray ops = collect_ops(module, NULL);
  for (int i = 0; i < ops.count; i++) {
    Op op = ops.items[i];
    if (op_in_dialect(op, "ml_program") &&
        is_replaced(globals, op_is(op, "ml_program.global")
                                 ? get_attr(op, "sym_name").ptr
                                 : global_of(op))) {
      mlirOperationDestroy(op);
    }
  }
  free(ops.items);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  Globals globals = {0};
  count_accesses(module, "ml_program.global_store", &globals.stores);
  count_accesses(module, "ml_program.global_load", &globals.loads);
  OpArray functions = functions_in(module);
  for (int turn = 0; turn < 2 && globals.stores.count > 0; turn++) {
    for (int i = 0; i < functions.count; i++) {
      if (is_initializer(functions.items[i]) == (turn == 0)) {
        visit_function(&globals, functions.items[i]);
      }
    }
  }
  if (globals.values.count > 0) erase_replaced(module, &globals);
  free(functions.items);
  map_free(&globals.values);
  map_free(&globals.loads);
  map_free(&globals.stores);
  return true;
}

const PassDefinition inline_initializers_pass = {
    .name = "tc-inline-initializers",
    .summary = "Treat the globals that are computed from weights as weights",
    .run = run};
