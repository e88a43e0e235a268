#include "replay/parts.h"

#include "graph/graph.h"
#include "graph/row_parts.h"
#include "ir/control.h"
#include "ir/extents.h"

// Null for a result that is not in parts.
static const Combiner* combiner_for(Op kernel, int index) {
  Value made = operand(terminator_of(kernel), index);
  Generic generic;
  Combining combining;
  if (!match_generic(defining_op(made), &generic) ||
      !get_attr(generic.op, IN_PARTS_ATTR).ptr ||
      !match_combining(&generic, &combining)) {
    return NULL;
  }
  return combining.combiners[mlirOpResultGetResultNumber(made)];
}

static Value total_in_each_part(Builder* b, const Combiner* combiner,
                                Value parts) {
  Type element = element_of(type_of(parts));
  Extents all = extents_of(b, parts);
  Extents one = {.rank = all.rank - 1};
  Projection kept = {.rank = one.rank};
  for (int dim = 0; dim < one.rank; dim++) {
    one.dims[dim] = all.dims[dim + 1];
    kept.loop[dim] = dim + 1;
  }
  Value start = fill_tensor(b, empty_of(b, &one, element),
                            identity_of(b, combiner, element));
  Value total = combine_parts(b, combiner->name, parts, start);
  MlirAffineMap maps[] = {
      projection_map(b->context, all.rank, kept),
      mlirAffineMapMultiDimIdentityGet(b->context, all.rank)};
  return result(build_copy(b, total, empty_like(b, parts, element), maps), 0);
}

// The function returns the kernel's outputs. False where none is in parts.
static bool total_results(Op function, Op kernel) {
  Op end = terminator_of(function);
  Builder b = builder_before(end);
  bool has_parts = false;
  for (int i = 0; i < result_count(kernel); i++) {
    const Combiner* combiner = combiner_for(kernel, i);
    if (!combiner) continue;
    mlirOperationSetOperand(end, i,
                            total_in_each_part(&b, combiner, operand(end, i)));
    has_parts = true;
  }
  return has_parts;
}

Op build_totals(Op kernel) {
  Op module =
      mlirModuleGetOperation(mlirModuleCreateEmpty(location_of(kernel)));
  Builder top = builder_at_end(body_of(module), location_of(kernel));
  ValueArray outputs = results_of(kernel);
  TypeArray types = types_of(VALUES_IN(outputs));
  Builder b = build_function(&top, "main", TYPES_IN(types), TYPES_IN(types));
  for (int i = 0; i < outputs.count; i++)
    outputs.items[i] = argument(b.block, i);
  BUILD(&b, "func.return", .operands = VALUES_IN(outputs));
  free(outputs.items);
  free(types.items);
  if (total_results(parent_of(&b), kernel)) return module;
  mlirOperationDestroy(module);
  return (Op){0};
}

void return_totals(Op program, Op kernel) {
  Op function = mlirBlockGetFirstOperation(body_of(program));
  if (!total_results(function, kernel)) return;
  OpArray added = {0};
  FOR_EACH_OP(op, body_of(function)) {
    if (op_in_dialect(op, "linalg")) PUSH(added, op);
  }
  Op end = terminator_of(function);
  ValueArray totals = {0};
  for (int i = 0; i < operand_count(end); i++) {
    if (combiner_for(kernel, i)) PUSH(totals, operand(end, i));
  }
  Builder b = builder_before(end);
  build_kernel(&b, added, VALUES_IN(totals), HERO_LOOPS);
  erase_unused_ops(body_of(function));
  free(totals.items);
  free(added.items);
}
