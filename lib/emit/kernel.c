#include "emit/kernel.h"

#include "ir/control.h"

bool has_hero(Op kernel, const char* hero) {
  return strcmp(attr_string(get_attr(kernel, "hero")), hero) == 0;
}

bool has_independent_results(const Generic* generic) {
  Projection projection;
  for (int i = generic->input_count; i < operand_count(generic->op); i++) {
    if (!match_one_to_one(generic, i, &projection)) return false;
  }
  return result_count(generic->op) > 0;
}

bool has_loop_in_body(const Generic* generic) {
  FOR_EACH_OP(op, body_of(generic->op)) {
    if (mlirOperationGetNumRegions(op) > 0) return true;
  }
  return false;
}

bool is_fusable(const Generic* generic) {
  return has_independent_results(generic) && !has_loop_in_body(generic) &&
         has_linear_maps(generic);
}

typedef struct {
  Generic generic;
  Coordinates loops;
} PlacedOp;
typedef ARRAY(PlacedOp) PlacedOps;

// Finds the loops of an op that reads the result of a placed one.
static bool place_consumer(const PlacedOps* placed, PlacedOp* consumer) {
  for (int i = 0; i < operand_count(consumer->generic.op); i++) {
    Value input = operand(consumer->generic.op, i);
    for (int j = 0; j < placed->count; j++) {
      const PlacedOp* producer = &placed->items[j];
      if (!same_op(producer->generic.op, defining_op(input))) continue;
      int output = producer->generic.input_count +
                   (int)mlirOpResultGetResultNumber(input);
      Coordinates element =
          operand_coordinates(&producer->generic, output, &producer->loops);
      consumer->loops = loop_coordinates(&consumer->generic, i, &element);
      return true;
    }
  }
  return false;
}

bool is_leaf_op(Op op) {
  return op_is(op, "tensor.empty") || op_is(op, "tc.unpack") ||
         op_is(op, "tc.yield") ||
         (op_is(op, "arith.constant") && !is_tensor(result(op, 0)));
}

// Places the hero, and then each op on the way from it to the root.
static bool place_ops(Op kernel, Op root, PlacedOps* placed) {
  FOR_EACH_OP(op, body_of(kernel)) {
    if (is_leaf_op(op)) continue;
    PlacedOp next;
    if (!match_generic(op, &next.generic) || !is_fusable(&next.generic)) {
      return false;
    }
    if (placed->count > 0) {
      if (next.generic.has_reduction) return false;
      if (place_consumer(placed, &next)) PUSH(*placed, next);
    } else if (next.generic.has_reduction || same_op(op, root)) {
      next.loops = axis_coordinates(next.generic.loops);
      PUSH(*placed, next);
    }
  }
  return placed->count > 0 &&
         same_op(placed->items[placed->count - 1].generic.op, root);
}

bool read_kernel(Op op, Kernel* out) {
  Op yield = terminator_of(op);
  Op root = defining_op(operand(yield, 0));
  bool valid = root.ptr && result_count(root) == operand_count(yield);
  for (int i = 0; valid && i < operand_count(yield); i++) {
    valid = same_value(operand(yield, i), result(root, i));
  }
  PlacedOps placed = {0};
  valid = valid && place_ops(op, root, &placed);
  if (valid) {
    const PlacedOp* last = &placed.items[placed.count - 1];
    *out = (Kernel){op, placed.items[0].generic, placed.items[0].loops,
                    last->generic, last->loops};
  } else {
    error_at(location_of(op),
             "these ops cannot be one kernel; give it the hero \"" HERO_LOOPS
             "\"");
  }
  free(placed.items);
  return valid;
}

Offset result_offset(const Kernel* kernel, int result_index) {
  Coordinates element = operand_coordinates(
      &kernel->root, kernel->root.input_count + result_index,
      &kernel->root_loops);
  return row_major_offset(type_of(result(kernel->root.op, result_index)),
                          &element);
}

PointerMap find_needed(const Generic* generic, Values wanted) {
  PointerMap needed = {0};
  ValueArray pending = {0};
  for (int i = 0; i < wanted.count; i++) PUSH(pending, wanted.items[i]);
  while (pending.count > 0) {
    Value value = pending.items[--pending.count];
    if (map_find(&needed, value.ptr)) continue;
    map_insert(&needed, value.ptr);
    Op op = defining_op(value);
    if (!op.ptr || !defined_inside(value, generic->op)) continue;
    for (int i = 0; i < operand_count(op); i++) PUSH(pending, operand(op, i));
  }
  free(pending.items);
  return needed;
}

static void visit_operands(const Generic* generic, const Coordinates* loops,
                           PointerMap* visited, AccessArray* accesses) {
  if (map_insert(visited, generic->op.ptr)->number++ > 0) return;
  for (int i = 0; i < operand_count(generic->op); i++) {
    Value tensor = operand(generic->op, i);
    if (!is_tensor(tensor) || !has_uses(argument(body_of(generic->op), i)))
      continue;
    Coordinates element = operand_coordinates(generic, i, loops);
    Generic producer;
    if (mlirValueIsABlockArgument(tensor)) {
      PUSH(*accesses,
           (Access){tensor, row_major_offset(type_of(tensor), &element)});
    } else if (match_generic(defining_op(tensor), &producer)) {
      int output =
          producer.input_count + (int)mlirOpResultGetResultNumber(tensor);
      Coordinates inner = loop_coordinates(&producer, output, &element);
      visit_operands(&producer, &inner, visited, accesses);
    }
  }
}

AccessArray find_accesses(const Kernel* kernel) {
  AccessArray accesses = {0};
  for (int i = 0; i < result_count(kernel->op); i++) {
    PUSH(accesses, (Access){result(kernel->op, i), result_offset(kernel, i)});
  }
  PointerMap visited = {0};
  visit_operands(&kernel->hero, &kernel->hero_loops, &visited, &accesses);
  visit_operands(&kernel->root, &kernel->root_loops, &visited, &accesses);
  map_free(&visited);
  return accesses;
}
