// Upstream's canonicalizer takes a generic that copies, with the same map for
// each operand, for an identity; even where that map covers only a part, such
// as a diagonal. One more input, with another map, keeps it away.
#include "import/steps.h"

static bool is_partial_copy(const Generic* generic) {
  Op op = generic->op;
  MlirAffineMap map = indexing_map(op, 0);
  bool all_alike =
      same_op(mlirBlockGetFirstOperation(body_of(op)), terminator_of(op));
  for (int i = 1; i < operand_count(op); i++) {
    all_alike &= mlirAffineMapEqual(indexing_map(op, i), map);
  }
  return all_alike && !mlirAffineMapIsPermutation(map);
}

static void add_unused_input(const Generic* generic) {
  Op op = generic->op;
  Builder b = builder_before(op);
  int count = operand_count(op) + 1;
  Value* operands = NEW(Value, count);
  Attr* maps = NEW(Attr, count);
  operands[0] = zero(&b, int_type(&b, 8));
  maps[0] = mlirAffineMapAttrGet(
      mlirAffineMapZeroResultGet(b.context, generic->loops.rank, 0));
  for (int i = 1; i < count; i++) {
    operands[i] = operand(op, i - 1);
    maps[i] = mlirAffineMapAttrGet(indexing_map(op, i - 1));
  }
  int32_t segments[] = {generic->input_count + 1, result_count(op)};
  mlirOperationSetOperands(op, count, operands);
  set_attr(op, "operandSegmentSizes", i32_array_attr(b.context, 2, segments));
  set_attr(op, "indexing_maps", mlirArrayAttrGet(b.context, count, maps));
  mlirBlockInsertArgument(body_of(op), 0, type_of(operands[0]), b.loc);
  free(operands);
  free(maps);
}

void protect_partial_copies(Op function) {
  FOR_EACH_HOST_OP(op, function) {
    Generic generic;
    if (result_count(op) > 0 && match_generic(op, &generic) &&
        is_partial_copy(&generic)) {
      add_unused_input(&generic);
    }
  }
}
