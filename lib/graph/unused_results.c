// Exporters compute a position with every maximum. Where nothing reads it, the
// reduction is a plain one, whose loops may be split.
#include "graph/graph.h"
#include "ir/control.h"
#include "passes.h"

// The other results must not need its accumulator, and one of them must give
// the same extents.
static bool can_drop(const Generic* generic, int dropped) {
  Op op = generic->op;
  if (has_uses(result(op, dropped)) || has_loop_in_body(generic) ||
      has_effects(op)) {
    return false;
  }
  int output = generic->input_count + dropped;
  bool has_twin = false;
  ValueArray others = {0};
  for (int i = 0; i < result_count(op); i++) {
    if (i == dropped) continue;
    int other = generic->input_count + i;
    PUSH(others, operand(terminator_of(op), i));
    has_twin |=
        mlirAffineMapEqual(indexing_map(op, other), indexing_map(op, output));
  }
  PointerMap needed = find_needed(generic, VALUES_IN(others));
  bool is_needed = map_find(&needed, argument(body_of(op), output).ptr);
  map_free(&needed);
  free(others.items);
  return has_twin && !is_needed;
}

static Op without_result(const Generic* generic, int dropped) {
  Op op = generic->op;
  int inputs = generic->input_count;
  int count = operand_count(op) - 1;
  Value* kept = NEW(Value, count);
  MlirAffineMap* maps = NEW(MlirAffineMap, count);
  for (int i = 0; i < count; i++) {
    int old = i + (i >= inputs + dropped);
    maps[i] = indexing_map(op, old);
    kept[i] = operand(op, old);
  }
  Builder b = builder_before(op);
  Builder body;
  GenericSpec spec = {{inputs, kept},
                      {count - inputs, kept + inputs},
                      maps,
                      generic->is_reduction};
  Op copy = build_generic(&b, spec, &body);
  PointerMap copies = {0};
  for (int i = 0; i < count; i++) {
    map_value(&copies, argument(body_of(op), i + (i >= inputs + dropped)),
              argument(body.block, i));
  }
  FOR_EACH_OP(nested, body_of(op)) { clone_op(&body, nested, &copies); }

  for (int i = 0; i < result_count(copy); i++) {
    int old = i + (i >= dropped);
    kept[i] = operand(terminator_of(copy), old);
    mlirValueReplaceAllUsesOfWith(result(op, old), result(copy, i));
  }
  mlirOperationSetOperands(terminator_of(copy), result_count(copy), kept);
  erase_unused_ops(body.block);
  mlirOperationDestroy(op);
  map_free(&copies);
  free(maps);
  free(kept);
  return copy;
}

static void drop_in(MlirBlock block) {
  FOR_EACH_OP(op, block) {
    Generic generic;
    if (result_count(op) < 2 || !match_generic(op, &generic)) continue;
    for (int i = result_count(op) - 1; i >= 0; i--) {
      if (can_drop(&generic, i)) {
        match_generic(without_result(&generic, i), &generic);
      }
    }
  }
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return on_each_block(module, drop_in);
}

const PassDefinition drop_unused_results_pass = {
    .name = "tc-drop-unused-results",
    .summary = "Remove the results of linalg.generic ops that nothing needs",
    .run = run};
