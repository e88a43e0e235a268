#include "graph/lifetime.h"

static int named_operand(Op kernel, const char* name, int result_index) {
  Attr positions = get_attr(kernel, name);
  if (!positions.ptr || !mlirAttributeIsADenseI32Array(positions) ||
      result_index >= mlirDenseArrayGetNumElements(positions)) {
    return -1;
  }
  int position = mlirDenseI32ArrayGetElement(positions, result_index);
  bool exists = position >= 0 && position < operand_count(kernel);
  return exists && is_tensor(operand(kernel, position)) ? position : -1;
}

int updated_operand(Op kernel, int result_index) {
  return named_operand(kernel, UPDATES_ATTR, result_index);
}

int donor_operand(Op kernel, int result_index) {
  int updated = updated_operand(kernel, result_index);
  return updated >= 0 ? updated
                      : named_operand(kernel, OVERWRITES_ATTR, result_index);
}

UseArray memory_uses(Value storage) {
  UseArray uses = {0};
  ValueArray names = {0};
  PUSH(names, storage);
  for (int i = 0; i < names.count; i++) {
    FOR_EACH_USE(use, names.items[i]) {
      Op user = mlirOpOperandGetOwner(use);
      if (only_reshapes(user) || op_is(user, "tc.opaque")) {
        PUSH(names, result(user, 0));
      } else if (!op_is(user, "tensor.dim")) {
        PUSH(uses, use);
      }
    }
  }
  free(names.items);
  return uses;
}

static Op ancestor_in(MlirBlock block, Op op) {
  while (op.ptr && mlirOperationGetBlock(op).ptr != block.ptr) {
    op = mlirOperationGetParentOperation(op);
  }
  return op;
}

LastUse last_use(Value storage, MlirBlock block) {
  LastUse last = {0};
  UseArray uses = memory_uses(storage);
  for (int i = 0; i < uses.count; i++) {
    Op user = mlirOpOperandGetOwner(uses.items[i]);
    Op outer = ancestor_in(block, user);
    if (!outer.ptr) continue;
    if (!last.op.ptr || mlirOperationIsBeforeInBlock(last.op, outer)) {
      last = (LastUse){.op = outer};
    }
    last.is_nested |= same_op(outer, last.op) && !same_op(outer, user);
  }
  free(uses.items);
  return last;
}

bool dies_at(Op kernel, int operand_index) {
  Value storage = storage_of(operand(kernel, operand_index));
  for (int i = 0; i < operand_count(kernel); i++) {
    if (i != operand_index &&
        same_value(storage_of(operand(kernel, i)), storage)) {
      return false;
    }
  }
  return same_op(last_use(storage, mlirOperationGetBlock(kernel)).op, kernel);
}

int in_place_argument(Op function, int result_index) {
  Attr attrs = get_attr(function, "res_attrs");
  if (!attrs.ptr) return -1;
  return (int)dictionary_int(mlirArrayAttrGetElement(attrs, result_index),
                             "tc.in_place", -1);
}
