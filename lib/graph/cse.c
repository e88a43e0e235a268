// Upstream's CSE hashes an op without its body. Pads and gathers name their
// sources only there, so those of all layers would collide, in quadratic time.
// Each is marked meanwhile with its depth in the graph, which equal ops share.
#include "graph/graph.h"
#include "passes.h"

#define DEPTH_ATTR "tc.depth"

static int64_t deepest_operand(const PointerMap* depths, Op op) {
  int64_t deepest = 0;
  for (int i = 0; i < operand_count(op); i++) {
    Op producer = defining_op(operand(op, i));
    const MapItem* depth = producer.ptr ? map_find(depths, producer.ptr) : NULL;
    if (depth) deepest = max64(deepest, depth->number);
  }
  return deepest;
}

// A generic comes after its body, which has left it the depth of what it
// yields.
static MlirWalkResult mark_depth(Op op, void* data) {
  PointerMap* depths = data;
  int64_t through_operands = deepest_operand(depths, op);
  MapItem* own = map_insert(depths, op.ptr);
  if (own->number > through_operands && op_is(op, "linalg.generic")) {
    set_attr(op, DEPTH_ATTR, i64_attr(context_of(op), own->number));
  }
  int64_t depth = own->number = max64(own->number, through_operands) + 1;
  Op parent = mlirOperationGetParentOperation(op);
  if (op_is(op, "linalg.yield")) map_insert(depths, parent.ptr)->number = depth;
  return MlirWalkResultAdvance;
}

// Later passes look through a fill's uses from each of its users.
static void limit_uses(Op fill) {
  enum { MOST_USES = 256 };
  Builder b = builder_before(fill);
  Value original = result(fill, 0);
  Value copy = original;
  int count = 0;
  for (MlirOpOperand use = mlirValueGetFirstUse(original), next;
       !mlirOpOperandIsNull(use); use = next) {
    next = mlirOpOperandGetNextUse(use);
    if (count++ < MOST_USES) continue;
    if (count % MOST_USES == 1) {
      copy = result(mlirOperationClone(fill), 0);
      insert_op(&b, defining_op(copy));
    }
    mlirOperationSetOperand(mlirOpOperandGetOwner(use),
                            mlirOpOperandGetOperandNumber(use), copy);
  }
}

static bool is_fill(Op op) {
  if (!op_is(op, "linalg.generic") || result_count(op) != 1) return false;
  for (int i = 0; i + 1 < operand_count(op); i++) {
    if (is_tensor(operand(op, i))) return false;
  }
  return same_op(mlirBlockGetFirstOperation(body_of(op)), terminator_of(op));
}

static MlirWalkResult finish(Op op, void* data) {
  (void)data;
  mlirOperationRemoveDiscardableAttributeByName(op, string_ref(DEPTH_ATTR));
  if (is_fill(op)) limit_uses(op);
  return MlirWalkResultAdvance;
}

static bool run(Op module, RunningPass* pass) {
  PointerMap depths = {0};
  mlirOperationWalk(module, mark_depth, &depths, MlirWalkPostOrder);
  map_free(&depths);
  bool ok = bridge_run_nested(pass, module, "cse");
  mlirOperationWalk(module, finish, NULL, MlirWalkPostOrder);
  return ok;
}

const PassDefinition cse_pass = {
    .name = "tc-cse",
    .summary = "Merge equal ops, in time linear in a graph's depth",
    .run = run};
