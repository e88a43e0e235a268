// Runs upstream's canonicalizer, which takes it that dynamic shapes agree.
// Where they do not, it folds the fault away, or makes ops that do not verify.
// So the checks go in first, and what follows one that always fails is dropped.
#include "import/decompose.h"
#include "import/regions.h"
#include "mlir-c/Transforms.h"
#include "passes.h"

// On a tc.opaque that is there only while the canonicalizer runs.
#define SHIELD_ATTR "tc.shield"

// Upstream gives a loop's variable the static shape of its first value, even
// where the loop changes that shape.
static void shield_first_values(Op loop) {
  Builder b = builder_before(loop);
  for (int i = 0; i < operand_count(loop); i++) {
    Type type = type_of(operand(loop, i));
    if (!is_supported_type(type) || is_static(type)) continue;
    Value shielded = unary(&b, "tc.opaque", operand(loop, i));
    set_attr(defining_op(shielded), SHIELD_ATTR, mlirUnitAttrGet(b.context));
    mlirOperationSetOperand(loop, i, shielded);
  }
}

static bool canonicalize_unverified(Op function) {
  MlirPassManager manager = mlirPassManagerCreate(context_of(function));
  mlirPassManagerEnableVerifier(manager, false);
  mlirPassManagerAddOwnedPass(manager, mlirCreateTransformsCanonicalizer());
  bool ok =
      mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(manager, function));
  mlirPassManagerDestroy(manager);
  return ok;
}

// Upstream turns a copy of a fill into a fill, and loses the conversion.
static bool is_converting_copy(Op op) {
  return op_is(op, "linalg.copy") && result_count(op) == 1 &&
         is_supported_type(type_of(result(op, 0))) &&
         !same_type(element_of(type_of(operand(op, 0))),
                    element_of(type_of(operand(op, 1))));
}

bool canonicalize_with_checks(Op function) {
  check_dynamic_shapes(function);
  FOR_EACH_HOST_OP(op, function) {
    if (op_is(op, "scf.for")) shield_first_values(op);
    if (is_converting_copy(op)) generalize(op);
  }
  if (!protect_windows(function) || !canonicalize_unverified(function)) {
    return false;
  }
  FOR_EACH_HOST_OP(op, function) {
    if (get_attr(op, SHIELD_ATTR).ptr) replace_op(op, operand(op, 0));
  }
  return true;
}

static void drop_ops_after(Op failure) {
  MlirBlock block = mlirOperationGetBlock(failure);
  Op last = mlirBlockGetTerminator(block);
  for (int i = 0; i < operand_count(last); i++) {
    if (!is_supported_type(type_of(operand(last, i)))) return;
  }
  Builder b = builder_before(failure);
  for (int i = 0; i < operand_count(last); i++) {
    mlirOperationSetOperand(last, i, any_value(&b, type_of(operand(last, i))));
  }
  OpArray unreached = {0};
  for (Op op = mlirOperationGetNextInBlock(failure); !same_op(op, last);
       op = mlirOperationGetNextInBlock(op)) {
    PUSH(unreached, op);
  }
  for (int i = unreached.count - 1; i >= 0; i--) {
    mlirOperationDestroy(unreached.items[i]);
  }
  free(unreached.items);
  // A cast that fails may have been folded into the ops before it.
  erase_unused_ops(block);
}

static void settle_known_checks(MlirBlock block) {
  FOR_EACH_OP(op, block) {
    int64_t holds = 0;
    if (!op_is(op, "tc.require") || !match_int(operand(op, 0), &holds))
      continue;
    if (!holds) {
      drop_ops_after(op);
      return;
    }
    mlirOperationDestroy(op);
  }
}

static bool simplify_function(Op function) {
  if (!canonicalize_with_checks(function)) return false;
  BlockArray blocks = host_blocks(function);
  for (int i = blocks.count - 1; i >= 0; i--) {
    settle_known_checks(blocks.items[i]);
  }
  free(blocks.items);
  return true;
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return for_each_function(module, simplify_function);
}

const PassDefinition simplify_pass = {
    .name = "tc-simplify",
    .summary = "Check dynamic shapes as written, then canonicalize",
    .run = run,
    .dialects = "arith complex linalg tc tensor ub",
};

// Any conversion pass tries to fold ops, so this comes before them all.
static bool prevent_folds(Op module, RunningPass* pass) {
  (void)pass;
  OpArray ops = collect_ops(module, NULL);
  for (int i = 0; i < ops.count; i++) {
    if (op_is(ops.items[i], "tensor.pad")) keep_cropping_pad(ops.items[i]);
    if (op_is(ops.items[i], "linalg.pack")) keep_computed_padding(ops.items[i]);
  }
  free(ops.items);
  return true;
}

const PassDefinition prevent_folds_pass = {
    .name = "tc-prevent-folds",
    .summary = "Keep pads and packs from the folds that upstream gets wrong",
    .run = prevent_folds,
    .dialects = "tc",
};
