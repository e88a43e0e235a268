// The rules of fuse.c, read off its result.
#include "graph/unfused.h"

#include "emit/transpose.h"
#include "graph/graph.h"

static bool is_elementwise(Op kernel) {
  return has_hero(kernel, HERO_NONE) || has_hero(kernel, HERO_TRANSPOSE);
}

static bool fuses_nothing(Op kernel) {
  bool has_generic = false;
  FOR_EACH_OP(op, body_of(kernel)) {
    has_generic |= op_is(op, "linalg.generic");
  }
  return !has_generic || has_hero(kernel, HERO_LOOPS) ||
         has_hero(kernel, HERO_POINTS) || has_hero(kernel, HERO_PACK);
}

static bool is_used_elsewhere(Value tensor, Op kernel) {
  FOR_EACH_USE(use, tensor) {
    Op user = mlirOpOperandGetOwner(use);
    if (only_reshapes(user)
            ? is_used_elsewhere(result(user, 0), kernel)
            : !same_op(user, kernel) && !op_is(user, "tensor.dim")) {
      return true;
    }
  }
  return false;
}

// Null where each element is read once, in step with the kernel's results.
static const char* describe_reads(Value tensor) {
  FOR_EACH_USE(use, tensor) {
    Generic reader;
    Projection read;
    if (!match_generic(mlirOpOperandGetOwner(use), &reader)) {
      return "this reads it at computed indices";
    }
    if (!match_one_to_one(&reader, (int)mlirOpOperandGetOperandNumber(use),
                          &read)) {
      return "this reads its elements more than once, or only some of them";
    }
    if (reader.has_reduction) return "this reduces it";
  }
  return NULL;
}

static const char* reason_for(Op kernel, int operand_index, Op producer) {
  Value tensor = operand(kernel, operand_index);
  if (mlirOperationGetBlock(producer).ptr !=
      mlirOperationGetBlock(kernel).ptr) {
    return "a loop or a branch lies between them";
  }
  if (fuses_nothing(producer)) return "its kind of kernel fuses nothing";
  if (fuses_nothing(kernel)) return "this kind of kernel fuses nothing";
  for (int i = 0; i < result_count(producer); i++) {
    if (is_used_elsewhere(result(producer, i), kernel)) {
      return "others need its result too";
    }
  }
  if (!is_elementwise(producer) && !is_elementwise(kernel)) {
    return "each has a reduction";
  }
  const char* reads = describe_reads(argument(body_of(kernel), operand_index));
  if (reads) return reads;
  if (!same_op(defining_op(tensor), producer)) {
    return "a reshape or a barrier lies between them";
  }
  return "together they have too many ops, or loops that do not match";
}

bool find_unfused(Op kernel, int operand_index, Unfused* out) {
  Op producer = defining_op(storage_of(operand(kernel, operand_index)));
  if (!op_is(producer, "tc.kernel") ||
      !get_attr(producer, PREPARE_ATTR).ptr !=
          !get_attr(kernel, PREPARE_ATTR).ptr) {
    return false;
  }
  *out = (Unfused){producer, reason_for(kernel, operand_index, producer)};
  return true;
}
