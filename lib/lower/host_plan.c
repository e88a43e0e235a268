// Decides which tensors are made in the caller's buffers and which in the
// arena. The rest get counted memory at run time.
#include "lower/arena.h"
#include "lower/host_program.h"

// Whether a call makes the op's results in memory of its choice.
static bool makes_tensors(Op op) {
  return op_is(op, "tensor.empty") ||
         (op_is(op, "tc.launch") && !runs_in_prepare(op));
}

static int donor_of(Value made) {
  return donor_operand(defining_op(made),
                       (int)mlirOpResultGetResultNumber(made));
}

// The first of the tensors that pass one piece of memory on to `made`.
static Value first_in_chain(Value made) {
  for (int donor = donor_of(made); donor >= 0; donor = donor_of(made)) {
    Op launch = defining_op(made);
    Value earlier = storage_of(operand(launch, donor));
    if (!makes_tensors(defining_op(earlier)) || !dies_at(launch, donor)) break;
    made = earlier;
  }
  return made;
}

// An updated argument, which comes later, wins over a result.
static void place_outputs(MemoryPlan* plan, Op function,
                          const Outputs* outputs) {
  Op end = terminator_of(function);
  for (int i = 0; i < outputs->positions.count; i++) {
    Value storage = storage_of(operand(end, outputs->positions.items[i]));
    if (!makes_tensors(defining_op(storage))) continue;
    map_insert(&plan->output_number, first_in_chain(storage).ptr)->number = i;
  }
}

static bool is_donated(MlirOpOperand use) {
  Op user = mlirOpOperandGetOwner(use);
  for (int i = 0; i < result_count(user); i++) {
    if (donor_operand(user, i) == (int)mlirOpOperandGetOperandNumber(use)) {
      return true;
    }
  }
  return false;
}

// Whether the memory may live on under another name.
static bool escapes(Value storage) {
  UseArray uses = memory_uses(storage);
  bool found = false;
  for (int i = 0; i < uses.count && !found; i++) {
    Op user = mlirOpOperandGetOwner(uses.items[i]);
    found = op_in_dialect(user, "scf") || op_is(user, "arith.select") ||
            op_is(user, "ml_program.global_store") || is_donated(uses.items[i]);
  }
  free(uses.items);
  return found;
}

typedef struct {
  const Host* host;
  MemoryPlan* plan;
  PointerMap step_of;
  ARRAY(Temporary) temporaries;
  ARRAY(const void*) keys;
} Planner;

static int step_of(const Planner* planner, Op op) {
  return (int)map_find(&planner->step_of, op.ptr)->number;
}

static void add_temporary(Planner* planner, const void* key, int64_t bytes,
                          Op first, Op last) {
  PUSH(planner->keys, key);
  PUSH(planner->temporaries,
       (Temporary){bytes, step_of(planner, first), step_of(planner, last), 0});
}

static void add_temporaries(Planner* planner, Op op) {
  for (int i = 0; i < result_count(op); i++) {
    Value made = result(op, i);
    if (dynamic_extent_count(type_of(made)) > 0 || donor_of(made) >= 0 ||
        map_find(&planner->plan->output_number, made.ptr) || escapes(made)) {
      continue;
    }
    Op last = last_use(made, mlirOperationGetBlock(op)).op;
    add_temporary(planner, made.ptr, byte_size(type_of(made)), op,
                  last.ptr ? last : op);
  }
  int64_t workspace =
      op_is(op, "tc.launch") ? static_workspace_bytes(planner->host, op) : 0;
  if (workspace > 0) add_temporary(planner, op.ptr, workspace, op, op);
}

// An op's step follows those of the ops within it, so what a loop uses stays
// live until the loop's end.
static void place_temporaries(const Host* host, MemoryPlan* plan, Op function) {
  Planner planner = {.host = host, .plan = plan};
  OpArray ops = collect_ops(function, NULL);
  for (int i = 0; i < ops.count; i++) {
    map_insert(&planner.step_of, ops.items[i].ptr)->number = i;
  }
  for (int i = 0; i < ops.count; i++) {
    if (makes_tensors(ops.items[i])) add_temporaries(&planner, ops.items[i]);
  }
  int count = planner.temporaries.count;
  plan->arena_bytes =
      count > 0 ? plan_arena(planner.temporaries.items, count) : -1;
  for (int i = 0; i < count; i++) {
    map_insert(&plan->arena_offset, planner.keys.items[i])->number =
        planner.temporaries.items[i].offset;
  }
  free(ops.items);
  free(planner.temporaries.items);
  free((void*)planner.keys.items);
  map_free(&planner.step_of);
}

MemoryPlan plan_memory(const Host* host, Op function, const Outputs* outputs) {
  MemoryPlan plan = {0};
  place_outputs(&plan, function, outputs);
  place_temporaries(host, &plan, function);
  return plan;
}
