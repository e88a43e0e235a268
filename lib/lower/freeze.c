// LLVM calls the result of an out-of-range cast or shift poison, and may then
// drop the checks that keep it from dividing by zero or indexing out of bounds.
// Freezing it makes it merely some value.
#include "ir/builder.h"
#include "passes.h"

static bool may_be_poison(Op op) {
  if (op_is(op, "arith.fptosi") || op_is(op, "arith.fptoui")) return true;
  if (!op_is(op, "arith.shli") && !op_is(op, "arith.shrsi") &&
      !op_is(op, "arith.shrui")) {
    return false;
  }
  int64_t amount;
  return !match_int(operand(op, 1), &amount) || amount < 0 ||
         amount >= bit_width(type_of(result(op, 0)));
}

static void freeze(Op op) {
  Builder b = builder_before(mlirOperationGetNextInBlock(op));
  Value value = result(op, 0);
  Value bits = convert(&b, value, int_type(&b, bit_width(type_of(value))));
  Value frozen = unary(&b, "llvm.freeze", bits);
  Op reader = defining_op(same_value(bits, value) ? frozen : bits);
  mlirValueReplaceAllUsesExcept(
      value, convert(&b, frozen, element_of(type_of(value))), 1, &reader);
}

static bool run(Op root, RunningPass* pass) {
  (void)pass;
  OpArray ops = collect_ops(root, NULL);
  for (int i = 0; i < ops.count; i++) {
    if (may_be_poison(ops.items[i])) freeze(ops.items[i]);
  }
  free(ops.items);
  return true;
}

const PassDefinition freeze_undefined_pass = {
    .name = "tc-freeze-undefined",
    .summary = "Make out-of-range casts and shifts give some value, not poison",
    .run = run,
    .dialects = "arith llvm"};
