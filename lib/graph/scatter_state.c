// A scatter into a transpose of state would copy all of it, and again to turn
// it back. This scatters into the state itself, which can be done in place, and
// transposes the result for those who want it so.
#include "graph/graph.h"
#include "import/decompose.h"
#include "ir/order.h"
#include "passes.h"

// `out` gets, for each dimension of the result, the operand's.
static bool match_transpose(Op op, Projection* out) {
  Generic generic;
  if (!match_generic(op, &generic) || generic.has_reduction ||
      generic.input_count != 1 || result_count(op) != 1 ||
      !same_value(operand(terminator_of(op), 0), argument(body_of(op), 0)) ||
      !is_free_to_repeat(&generic) ||
      !mlirAffineMapIsPermutation(indexing_map(op, 0)) ||
      !mlirAffineMapIsPermutation(indexing_map(op, 1))) {
    return false;
  }
  *out = (Projection){.rank = generic.loops.rank};
  for (int to = 0; to < out->rank; to++) {
    for (int from = 0; from < out->rank; from++) {
      if (mlirAffineExprEqual(mlirAffineMapGetResult(indexing_map(op, 0), from),
                              mlirAffineMapGetResult(indexing_map(op, 1), to)))
        out->loop[to] = from;
    }
  }
  return true;
}

static void renumber_axes(Op scatter, const char* name, const int64_t* axes,
                          int count, const Projection* sources) {
  int64_t renumbered[MAX_DIMS];
  for (int i = 0; i < count; i++) {
    renumbered[i] = axes[i] == NO_AXIS ? NO_AXIS : sources->loop[axes[i]];
  }
  set_attr(scatter, name,
           i64_array_attr(context_of(scatter), count, renumbered));
}

static bool undoes(Op op, const Projection* first, Type original) {
  Projection second;
  if (!match_transpose(op, &second) ||
      !same_type(type_of(result(op, 0)), original)) {
    return false;
  }
  for (int dim = 0; dim < second.rank; dim++) {
    if (first->loop[second.loop[dim]] != dim) return false;
  }
  return true;
}

static void cancel_transposes(Value turned, const Projection* sources,
                              Value original) {
  FOR_EACH_USE(use, turned) {
    Op user = mlirOpOperandGetOwner(use);
    if (mlirOpOperandGetOperandNumber(use) == 0 &&
        undoes(user, sources, type_of(original))) {
      mlirValueReplaceAllUsesOfWith(result(user, 0), original);
    }
  }
}

static void scatter_into_source(Op op) {
  enum { UPDATES, INDICES, TARGET };
  Op transpose = defining_op(operand(op, TARGET));
  Projection sources;
  if (!match_transpose(transpose, &sources) || !is_state(operand(transpose, 0)))
    return;
  ScatterLayout layout = read_scatter(op).layout;
  renumber_axes(op, "index_axes", layout.index_axes, layout.depth, &sources);
  renumber_axes(op, "window_axes", layout.window_axes,
                shape_of(type_of(operand(op, UPDATES))).rank, &sources);

  Builder b = builder_before(mlirOperationGetNextInBlock(op));
  Op turned = mlirOperationClone(transpose);
  insert_op(&b, turned);
  Value updated = result(op, 0);
  mlirValueReplaceAllUsesOfWith(updated, result(turned, 0));
  mlirOperationSetOperand(op, TARGET, operand(transpose, 0));
  mlirValueSetType(updated, type_of(operand(transpose, 0)));
  mlirOperationSetOperand(turned, 0, updated);
  cancel_transposes(result(turned, 0), &sources, updated);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  OpArray ops = collect_ops(module, "tc.scatter");
  bool ok = true;
  for (int i = 0; ok && i < ops.count; i++) {
    ok = verify_order_op(ops.items[i]);
    if (ok && result_count(ops.items[i]) == 1)
      scatter_into_source(ops.items[i]);
  }
  free(ops.items);
  return ok;
}

const PassDefinition scatter_into_state_pass = {
    .name = "tc-scatter-into-state",
    .summary = "Scatter into state itself, and not into its transpose",
    .run = run};
