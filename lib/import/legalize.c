// Rewrites what tc supports into the few forms that later stages know.
#include "import/decompose.h"
#include "passes.h"

static void turn_splats_into_fills(Op function) {
  FOR_EACH_HOST_OP(op, function) {
    Builder b = builder_before(op);
    if (op_is(op, "tensor.splat")) {
      replace_op(op, fill_tensor(&b, empty_for(&b, op, 1), operand(op, 0)));
    } else if (op_is(op, "arith.constant") && is_tensor(result(op, 0))) {
      b.loc = blame(op);
      replace_op(op, constant_or_fill(&b, get_attr(op, "value")));
    }
  }
}

static bool legalize_function(Op function) {
  if (!settle_check_shapes(function) || !check_before_legalizing(function)) {
    return false;
  }
  turn_splats_into_fills(function);
  check_dynamic_shapes(function);
  legalize_order_ops(function);
  place_scalars(function);
  guard_against_traps(function);
  widen_half_sums(function);
  BlockArray blocks = host_blocks(function);
  for (int i = blocks.count - 1; i >= 0; i--) erase_unused_ops(blocks.items[i]);
  free(blocks.items);
  return true;
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return for_each_function(module, legalize_function);
}

const PassDefinition legalize_pass = {
    .name = "tc-legalize",
    .summary = "Place scalars, remove traps, and widen half-precision sums",
    .run = run,
    .dialects = "arith linalg memref tc tensor",
};
