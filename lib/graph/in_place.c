// Lets kernels overwrite the state whose next value they compute: an argument
// that is updated in place, a global, or what a loop carries. Whether the
// memory is really free is for the host program to find out.
#include "graph/lifetime.h"
#include "ir/control.h"
#include "passes.h"

// Whether both walk their tensors in the same order.
static bool same_walk(const Projection* x, const Projection* y) {
  for (int i = 0, j = 0;; i++, j++) {
    while (i < x->rank && x->loop[i] == NO_LOOP) i++;
    while (j < y->rank && y->loop[j] == NO_LOOP) j++;
    if (i == x->rank || j == y->rank) return i == x->rank && j == y->rank;
    if (x->loop[i] != y->loop[j]) return false;
  }
}

// A matmul adds the element of its `outs` when it stores that result. Other
// reductions make no such promise.
static bool reads_as_it_stores(const Generic* generic, int position) {
  if (!generic->has_reduction) return true;
  Projection projection;
  for (int i = 0; i < generic->input_count; i++) {
    if (!match_projection(generic, i, &projection)) return false;
  }
  return position >= generic->input_count;
}

// Whether each result reads the operand at its own offset, and nowhere else.
static bool keeps_step(const Generic* generic, int position) {
  Projection read;
  if (!reads_as_it_stores(generic, position) ||
      !match_one_to_one(generic, position, &read)) {
    return false;
  }
  for (int i = generic->input_count; i < operand_count(generic->op); i++) {
    Projection written;
    if (!match_one_to_one(generic, i, &written) ||
        !same_walk(&read, &written)) {
      return false;
    }
  }
  return true;
}

// Adds what is computed from `tensor` to `in_step`. False if any of that reads
// it at another offset.
static bool follow_readers(Value tensor, PointerMap* in_step) {
  if (map_insert(in_step, tensor.ptr)->number++ > 0) return true;
  FOR_EACH_USE(use, tensor) {
    Op user = mlirOpOperandGetOwner(use);
    if (op_is(user, "tc.yield")) continue;
    Generic generic;
    if (!match_generic(user, &generic) ||
        !keeps_step(&generic, (int)mlirOpOperandGetOperandNumber(use))) {
      return false;
    }
    for (int i = 0; i < result_count(user); i++) {
      if (!follow_readers(result(user, i), in_step)) return false;
    }
  }
  return true;
}

static bool may_overwrite(Op kernel, int result_index, int position) {
  Value input = operand(kernel, position);
  if (!is_tensor(input) ||
      storage_bits(type_of(input)) !=
          storage_bits(type_of(result(kernel, result_index)))) {
    return false;
  }
  for (int i = 0; i < result_count(kernel); i++) {
    if (donor_operand(kernel, i) == position) return false;
  }
  PointerMap in_step = {0};
  bool is_safe =
      follow_readers(argument(body_of(kernel), position), &in_step) &&
      map_find(&in_step, operand(terminator_of(kernel), result_index).ptr);
  map_free(&in_step);
  return is_safe && dies_at(kernel, position);
}

static void mark(Op kernel, int result_index, int position) {
  int32_t* positions = NEW(int32_t, result_count(kernel));
  for (int i = 0; i < result_count(kernel); i++) {
    positions[i] = i == result_index ? position : donor_operand(kernel, i);
  }
  set_attr(kernel, OVERWRITES_ATTR,
           i32_array_attr(context_of(kernel), result_count(kernel), positions));
  free(positions);
}

// One of the first two is set.
typedef struct {
  Value block_argument;
  Attr global;
  PointerMap reaches;  // by storage, for those visited: 1 if it does
} State;

static bool link_to(State* state, Value tensor);

static bool link_kernel(State* state, Op kernel, int result_index) {
  int donor = donor_operand(kernel, result_index);
  if (donor >= 0) return link_to(state, operand(kernel, donor));
  if (!has_hero(kernel, HERO_NONE) && !has_hero(kernel, HERO_CONTRACT)) {
    return false;
  }
  for (int i = 0; i < operand_count(kernel); i++) {
    if (may_overwrite(kernel, result_index, i) &&
        link_to(state, operand(kernel, i))) {
      mark(kernel, result_index, i);
      return true;
    }
  }
  return false;
}

// Whether the state's old memory can be handed on until it holds `tensor`. If
// so, marks the kernels on the way.
static bool link_to(State* state, Value tensor) {
  Value storage = storage_of(tensor);
  Op op = defining_op(storage);
  if (same_value(storage, state->block_argument)) return true;
  if (op_is(op, "ml_program.global_load")) {
    return get_attr(op, "global").ptr == state->global.ptr;
  }
  const MapItem* known = map_find(&state->reaches, storage.ptr);
  if (known) return known->number;
  map_insert(&state->reaches, storage.ptr);
  bool reaches =
      op_is(op, "tc.kernel") &&
      link_kernel(state, op, (int)mlirOpResultGetResultNumber(storage));
  ValueArray origins = {0};
  append_origins(storage, &origins);
  for (int i = 0; i < origins.count; i++) {
    reaches |= link_to(state, origins.items[i]);
  }
  free(origins.items);
  map_insert(&state->reaches, storage.ptr)->number = reaches;
  return reaches;
}

static void link_state(State state, Value next) {
  if (is_tensor(next)) link_to(&state, next);
  map_free(&state.reaches);
}

static void link_yield(Op yield) {
  Op loop = mlirOperationGetParentOperation(yield);
  if (!op_is(loop, "scf.for") && !op_is(loop, "scf.while")) return;
  int first = op_is(loop, "scf.for");
  for (int i = 0; i < operand_count(yield); i++) {
    link_state((State){.block_argument = argument(body_of(loop), first + i)},
               operand(yield, i));
  }
}

static void link_return(Op end) {
  Op function = mlirOperationGetParentOperation(end);
  MlirBlock body = body_of(function);
  for (int i = 0; i < operand_count(end); i++) {
    int updated = in_place_argument(function, i);
    if (updated < 0) continue;
    link_state((State){.block_argument = argument(body, updated)},
               operand(end, i));
  }
}

static void plan_block(MlirBlock block) {
  FOR_EACH_OP(op, block) {
    if (op_is(op, "ml_program.global_store")) {
      link_state((State){.global = get_attr(op, "global")}, operand(op, 0));
    } else if (op_is(op, "scf.yield")) {
      link_yield(op);
    } else if (op_is(op, "func.return")) {
      link_return(op);
    }
  }
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return on_each_block(module, plan_block);
}

const PassDefinition plan_in_place_pass = {
    .name = "tc-plan-in-place",
    .summary = "Mark the results that may overwrite the state they replace",
    .run = run};
