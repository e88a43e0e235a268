// Makes each generic read past the copies that feed it: a transpose or a
// broadcast becomes an indexing map, and a widening cast an op in the body.
#include "graph/graph.h"
#include "ir/extents.h"
#include "passes.h"

typedef struct {
  Op op;
  Projection source, result;
  Op widening;  // may be null
} Copy;

static bool match_copy(Op op, Copy* copy) {
  Generic generic;
  if (!match_generic(op, &generic) || generic.has_reduction ||
      generic.input_count != 1 || result_count(op) != 1 ||
      !is_tensor(operand(op, 0)) ||
      !match_projection(&generic, 0, &copy->source) ||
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
  MlirAffineExpr results[MAX_DIMS];
  for (int dim = 0; dim < copy->source.rank; dim++) {
    results[dim] = mlirAffineConstantExprGet(context, 0);
    for (int i = 0; i < copy->result.rank; i++) {
      if (copy->source.loop[dim] != NO_LOOP &&
          copy->result.loop[i] == copy->source.loop[dim]) {
        results[dim] = mlirAffineMapGetResult(map, i);
      }
    }
  }
  return mlirAffineMapGet(context, mlirAffineMapGetNumDims(map), 0,
                          copy->source.rank, results);
}

// linalg takes a loop's extent from an operand that it indexes alone.
static bool give_every_extent(const Attr* maps, int count, int loop_count) {
  unsigned seen = 0;
  for (int i = 0; i < count; i++) {
    MlirAffineMap map = mlirAffineMapAttrGetValue(maps[i]);
    for (intptr_t dim = 0; dim < mlirAffineMapGetNumResults(map); dim++) {
      MlirAffineExpr expr = mlirAffineMapGetResult(map, dim);
      if (mlirAffineExprIsADim(expr)) {
        seen |= 1U << mlirAffineDimExprGetPosition(expr);
      }
    }
  }
  return seen == (1U << loop_count) - 1;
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

static bool fold_input(const Generic* generic, int input) {
  Op op = generic->op;
  Copy copy;
  if (!match_copy(defining_op(operand(op, input)), &copy)) return false;
  int count = operand_count(op);
  Attr* maps = NEW(Attr, count);
  for (int i = 0; i < count; i++) {
    MlirAffineMap map = indexing_map(op, i);
    maps[i] = mlirAffineMapAttrGet(i == input ? read_through(map, &copy) : map);
  }
  // An extent that only the copy has static may be what makes the op fusable.
  bool folds = (is_static(type_of(operand(copy.op, 0))) ||
                !is_static(type_of(operand(op, input)))) &&
               give_every_extent(maps, count, generic->loops.rank);
  if (folds) {
    set_attr(op, "indexing_maps",
             mlirArrayAttrGet(context_of(op), count, maps));
    mlirOperationSetOperand(op, input, operand(copy.op, 0));
    if (copy.widening.ptr) widen_in_body(op, input, &copy);
  }
  free(maps);
  return folds;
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

static void simplify(const Generic* generic) {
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
    while (fold_input(generic, i)) continue;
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
