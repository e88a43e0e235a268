// Makes each tc.scan, tc.sort, tc.top_k and tc.scatter a kernel, or several.
#include "emit/order.h"

#include "graph/graph.h"
#include "graph/split_rows.h"
#include "passes.h"

// The kernel reaches a target only through its result. One that it also reads
// in another role becomes a second operand, so that the host copies it.
static void mark_updates(Op kernel, Op scatter) {
  Op inner = defining_op(operand(terminator_of(kernel), 0));
  int count = result_count(scatter);
  int32_t positions[MAX_ORDERED];
  for (int i = 0; i < count; i++) {
    int at = count + 1 + i;
    Value target = operand(inner, at);
    positions[i] = -1;
    if (!mlirValueIsABlockArgument(target)) continue;
    if (!has_one_use(target)) {
      Type type = type_of(target);
      target = add_kernel_input(kernel, operand(scatter, at));
      mlirValueSetType(target, type);
      mlirOperationSetOperand(inner, at, target);
    }
    positions[i] = (int32_t)mlirBlockArgumentGetArgNumber(target);
  }
  set_attr(kernel, UPDATES_ATTR,
           i32_array_attr(context_of(kernel), count, positions));
}

static void wrap_block(MlirBlock block) {
  erase_unused_ops(block);
  FOR_EACH_OP(op, block) {
    if (!is_order_op(op)) continue;
    Builder b = builder_before(op);
    ValueArray results = results_of(op);
    Op kernel =
        build_kernel(&b, (OpArray){&op, 1}, VALUES_IN(results), order_hero(op));
    if (op_is(op, "tc.scatter")) mark_updates(kernel, op);
    mlirOperationDestroy(op);
    free(results.items);
  }
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  Target target;
  bool ok = target_of(module, &target);
  OpArray ops = collect_ops(module, NULL);
  for (int i = 0; ok && i < ops.count; i++) {
    if (!is_order_op(ops.items[i])) continue;
    ok = verify_order_op(ops.items[i]);
    if (ok && target.gpu) split_rows(ops.items[i], target.gpu);
  }
  free(ops.items);
  return ok && on_each_block(module, wrap_block);
}

const PassDefinition wrap_order_ops_pass = {
    .name = "tc-wrap-order-ops",
    .summary = "Make each scan, sort, top-k and scatter a kernel",
    .run = run,
    .dialects = "arith linalg tc tensor"};
