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
  if (!block.ptr) return last;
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

static Op region_end(Op op, int region) {
  return mlirBlockGetTerminator(
      mlirRegionGetFirstBlock(mlirOperationGetRegion(op, region)));
}

void append_origins(Value storage, ValueArray* origins) {
  Op op = defining_op(storage);
  MlirBlock block = {0};
  int at = 0;
  if (op.ptr) {
    at = (int)mlirOpResultGetResultNumber(storage);
  } else {
    block = mlirBlockArgumentGetOwner(storage);
    op = mlirBlockGetParentOperation(block);
    at = (int)mlirBlockArgumentGetArgNumber(storage) - op_is(op, "scf.for");
  }
  if (op_is(op, "scf.for")) {
    PUSH(*origins, operand(op, operand_count(op) - result_count(op) + at));
    PUSH(*origins, operand(region_end(op, 0), at));
  } else if (op_is(op, "scf.if")) {
    PUSH(*origins, operand(region_end(op, 0), at));
    PUSH(*origins, operand(region_end(op, 1), at));
  } else if (op_is(op, "scf.while") && block.ptr == body_of(op).ptr) {
    PUSH(*origins, operand(op, at));
    PUSH(*origins, operand(region_end(op, 1), at));
  } else if (op_is(op, "scf.while")) {
    PUSH(*origins, operand(region_end(op, 0), 1 + at));
  } else if (op_is(op, "arith.select")) {
    PUSH(*origins, operand(op, 1));
    PUSH(*origins, operand(op, 2));
  }
}

int in_place_argument(Op function, int result_index) {
  Attr attrs = get_attr(function, "res_attrs");
  if (!attrs.ptr) return -1;
  int64_t updated = dictionary_int(mlirArrayAttrGetElement(attrs, result_index),
                                   "tc.in_place", -1);
  return updated < argument_count(body_of(function)) ? (int)max64(updated, -1)
                                                     : -1;
}
