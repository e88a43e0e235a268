// Marks the kernels that depend on weights alone, to run once and not on every
// call.
#include "graph/graph.h"
#include "passes.h"

static bool should_hoist(Op kernel, const PointerMap* returned) {
  for (int i = 0; i < operand_count(kernel); i++) {
    Value input = operand(kernel, i);
    if (!is_tensor(input) || !is_static(type_of(input)) || !is_prepared(input))
      return false;
  }
  // A result would be held for good and still be copied on every call.
  return !map_find(returned, kernel.ptr);
}

static void hoist_in(MlirBlock block) {
  PointerMap returned = {0};
  Op end = mlirBlockGetTerminator(block);
  for (int i = 0; i < operand_count(end); i++) {
    Op producer = defining_op(storage_of(operand(end, i)));
    if (producer.ptr) map_insert(&returned, producer.ptr);
  }
  FOR_EACH_OP(op, block) {
    if (op_is(op, "tc.kernel") && should_hoist(op, &returned)) {
      set_attr(op, PREPARE_ATTR, mlirUnitAttrGet(context_of(op)));
    }
  }
  map_free(&returned);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return on_each_block(module, hoist_in);
}

const PassDefinition hoist_constants_pass = {
    .name = "tc-hoist-constants",
    .summary = "Move kernels that read only weights into the prepare step",
    .run = run};
