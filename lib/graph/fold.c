// Makes each generic read past the copies that feed it: a transpose or a
// broadcast becomes an indexing map, and a widening cast an op in the body.
#include "graph/fold.h"

#include "graph/graph.h"
#include "graph/split_loops.h"
#include "ir/extents.h"
#include "passes.h"

typedef struct {
  Op op;
  Projection result;
  Op widening;  // may be null
} Copy;

// A slice of a weight is better made once, and packed.
static bool picks_indices(const Generic* generic, bool with_slices) {
  Projection source;
  if (match_projection(generic, 0, &source)) return true;
  MlirAffineMap map = indexing_map(generic->op, 0);
  for (intptr_t dim = 0; dim < mlirAffineMapGetNumResults(map); dim++) {
    MlirAffineExpr expr = mlirAffineMapGetResult(map, dim);
    if (!mlirAffineExprIsADim(expr) && !mlirAffineExprIsAConstant(expr)) {
      return false;
    }
  }
  return with_slices && !is_prepared(operand(generic->op, 0));
}

static bool match_copy(Op op, bool with_slices, Copy* copy) {
  Generic generic;
  if (!match_generic(op, &generic) || generic.has_reduction ||
      generic.input_count != 1 || result_count(op) != 1 ||
      !is_tensor(operand(op, 0)) || !picks_indices(&generic, with_slices) ||
      !match_one_to_one(&generic, 1, &copy->result)) {
    return false;
  }
  Value yielded = operand(terminator_of(op), 0);
  Op cast_op = defining_op(yielded);
  copy->op = op;
  copy->widening = (Op){0};
  if (op_is(cast_op, "arith.extf") || op_is(cast_op, "arith.extsi") ||
      op_is(cast_op, "arith.extui")) {
    copy->widening = cast_op;
    yielded = operand(cast_op, 0);
  }
  return same_value(yielded, argument(body_of(op), 0));
}

static MlirAffineMap read_through(MlirAffineMap map, const Copy* copy) {
  MlirContext context = context_of(copy->op);
  MlirAffineMap source = indexing_map(copy->op, 0);
  MlirAffineExpr loops[MAX_DIMS];
  intptr_t loop_count = mlirAffineMapGetNumDims(source);
  for (int loop = 0; loop < loop_count; loop++) {
    loops[loop] = mlirAffineConstantExprGet(context, 0);
  }
  for (int dim = 0; dim < copy->result.rank; dim++) {
    if (copy->result.loop[dim] == NO_LOOP) continue;
    loops[copy->result.loop[dim]] = mlirAffineMapGetResult(map, dim);
  }
  return compose_maps(source,
                      mlirAffineMapGet(context, mlirAffineMapGetNumDims(map), 0,
                                       loop_count, loops));
}

static void widen_in_body(Op op, int input, const Copy* copy) {
  Value element = argument(body_of(op), input);
  Type wide = type_of(element);
  mlirBlockArgumentSetType(element, type_of(operand(copy->widening, 0)));
  Builder b = builder_before(mlirBlockGetFirstOperation(body_of(op)));
  Value widened = cast(&b, op_name(copy->widening), element, wide);
  Op cast_op = defining_op(widened);
  mlirValueReplaceAllUsesExcept(element, widened, 1, &cast_op);
}

static bool fold_input(Generic* generic, int input, bool with_slices) {
  Op op = generic->op;
  Copy copy;
  if (!match_copy(defining_op(operand(op, input)), with_slices, &copy)) {
    return false;
  }
  Value source = operand(copy.op, 0);
  // An extent that only the copy has static may be what makes the op fusable.
  bool folds =
      (is_static(type_of(source)) || !is_static(type_of(operand(op, input)))) &&
      replace_input(generic, input, source,
                    read_through(indexing_map(op, input), &copy));
  if (folds && copy.widening.ptr) widen_in_body(op, input, &copy);
  return folds;
}

bool fold_slice_or_copy(Generic* generic, int input) {
  return fold_input(generic, input, true);
}

static bool never_iterates(const Generic* generic) {
  for (int i = 0; i < generic->loops.rank; i++) {
    if (generic->loops.dims[i] == 0) return true;
  }
  return false;
}

static bool may_have_no_terms(const Generic* generic) {
  for (int i = 0; i < generic->loops.rank; i++) {
    if (generic->is_reduction[i] && generic->loops.dims[i] == DYNAMIC)
      return true;
  }
  return false;
}

// An `outs` that is wholly overwritten need not be computed first.
static void drop_unread_init(const Generic* generic, int output) {
  Value init = operand(generic->op, output);
  Projection projection;
  if (has_uses(argument(body_of(generic->op), output)) ||
      op_is(defining_op(init), "tensor.empty") || may_have_no_terms(generic) ||
      !match_one_to_one(generic, output, &projection)) {
    return;
  }
  Builder b = builder_before(generic->op);
  mlirOperationSetOperand(generic->op, output,
                          empty_like(&b, init, element_of(type_of(init))));
}

static void simplify(Generic* generic) {
  Op op = generic->op;
  for (int i = 0; i < result_count(op); i++) {
    int output = generic->input_count + i;
    if (never_iterates(generic)) {
      mlirValueReplaceAllUsesOfWith(result(op, i), operand(op, output));
    } else {
      drop_unread_init(generic, output);
    }
  }
  for (int i = 0; i < generic->input_count; i++) {
    while (fold_input(generic, i, false)) continue;
  }
}

static void fold_in(MlirBlock block) {
  FOR_EACH_OP(op, block) {
    Generic generic;
    if (match_generic(op, &generic)) simplify(&generic);
  }
  erase_unused_ops(block);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return on_each_block(module, fold_in);
}

const PassDefinition fold_copies_pass = {
    .name = "tc-fold-copies",
    .summary =
        "Fold transposes, broadcasts and widening casts into their users",
    .run = run,
    .dialects = "tensor"};
