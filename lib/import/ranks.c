// Gives ranks back to tensors that a cast has made unranked.
#include "import/steps.h"

static bool is_unranked(Value value) {
  return mlirTypeIsAUnrankedTensor(type_of(value));
}

static bool is_elementwise(Op op) {
  return op_in_dialect(op, "arith") || op_in_dialect(op, "math") ||
         op_is(op, "tensor.bitcast");
}

// -1 unless the op keeps its operands' shape, and they all have one rank.
static int rank_passed_on(Op op) {
  int rank = -1;
  if (!is_elementwise(op) && !op_is(op, "tensor.cast")) return rank;
  for (int i = 0; i < operand_count(op); i++) {
    Value input = operand(op, i);
    if (!is_tensor(input)) continue;
    if (!is_supported_type(type_of(input))) return -1;
    int own = shape_of(type_of(input)).rank;
    if (rank >= 0 && own != rank) return -1;
    rank = own;
  }
  return rank;
}

// What a loop, branch or global passes on must keep its declared type.
static bool may_change_type(Value value) {
  FOR_EACH_USE(use, value) {
    Op user = mlirOpOperandGetOwner(use);
    if (!is_elementwise(user) && !op_in_dialect(user, "tensor") &&
        !op_is(user, "func.return")) {
      return false;
    }
  }
  return true;
}

// Every extent is left dynamic, for canonicalizing to find.
void infer_ranks(Op function) {
  FOR_EACH_HOST_OP(op, function) {
    for (int i = 0; i < result_count(op); i++) {
      Value value = result(op, i);
      if (!is_unranked(value) || !may_change_type(value)) continue;
      Shape shape = {.rank = rank_passed_on(op)};
      if (shape.rank < 0) continue;
      for (int dim = 0; dim < shape.rank; dim++) shape.dims[dim] = DYNAMIC;
      mlirValueSetType(value, tensor_type(shape, element_of(type_of(value))));
    }
  }
}
