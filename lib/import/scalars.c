// Decides where each scalar outside the bodies of linalg ops is computed. What
// follows from extents and loops' arguments stays on the host. What depends on
// device memory gets a home in a tensor of rank 0, so that the host need not
// wait for it, unless the host cannot go on without it.
#include "import/regions.h"

// The set `homed` has the tensor.extract results that stand for such homes.
static bool has_home(const PointerMap* homed, Value value) {
  return map_find(homed, value.ptr) != NULL;
}

static Value home_of(Value scalar) { return operand(defining_op(scalar), 0); }

static Value move_to_home(Builder* b, Value scalar, Value home) {
  Op read = BUILD(b, "tensor.extract", .operands = VALUES(home),
                  .results = TYPES(element_of(type_of(home))));
  mlirValueReplaceAllUsesExcept(scalar, result(read, 0), 1, &read);
  return result(read, 0);
}

static Value add_input(Op op, Value home) {
  int loop_count = (int)mlirAffineMapGetNumDims(indexing_map(op, 0));
  return add_generic_input(
      op, home,
      projection_map(context_of(op), loop_count, identity_projection(0)));
}

// As add_input, for a tc.serial.
static Value add_serial_input(Op serial, Value home) {
  ValueArray operands = {0};
  PUSH(operands, home);
  for (int i = 0; i < operand_count(serial); i++)
    PUSH(operands, operand(serial, i));
  mlirOperationSetOperands(serial, operands.count, operands.items);
  free(operands.items);
  MlirBlock body = body_of(serial);
  Builder b = builder_before(mlirBlockGetFirstOperation(body));
  Value memref =
      mlirBlockInsertArgument(body, 0, memref_for(type_of(home)), b.loc);
  return BUILD_VALUE(&b, element_of(type_of(home)), "memref.load",
                     .operands = VALUES(memref));
}

static void read_from_homes(const PointerMap* homed, Op op) {
  for (int i = 0; i < operand_count(op); i++) {
    if (!has_home(homed, operand(op, i))) continue;
    op = generalize(op);
    mlirOperationSetOperand(op, i, home_of(operand(op, i)));
  }
  PointerMap inputs = {0};
  OpArray users = collect_ops(op, NULL);
  for (int k = 0; k < users.count; k++) {
    Op user = users.items[k];
    for (int i = 0; i < operand_count(user); i++) {
      Value used = operand(user, i);
      if (!has_home(homed, used)) continue;
      if (!map_find(&inputs, used.ptr)) {
        bool is_serial = op_is(op, "tc.serial");
        if (!is_serial) op = generalize(op);
        map_value(
            &inputs, used,
            (is_serial ? add_serial_input : add_input)(op, home_of(used)));
      }
      mlirOperationSetOperand(user, i, mapped_value(&inputs, used));
    }
  }
  free(users.items);
  map_free(&inputs);
}

// Returns a generic of no loops that does what `op` did.
static Op wrap_in_generic(PointerMap* homed, Op op) {
  Builder b = builder_before(op);
  int count = result_count(op);
  Value* values = NEW(Value, count);
  MlirAffineMap* maps = NEW(MlirAffineMap, count);
  for (int i = 0; i < count; i++) {
    values[i] =
        empty_tensor(&b, tensor_type((Shape){0}, type_of(result(op, i))));
    maps[i] = mlirAffineMapEmptyGet(b.context);
  }
  Builder body;
  Op generic = build_generic(
      &b, (GenericSpec){.outputs = {count, values}, .maps = maps}, &body);
  for (int i = 0; i < count; i++) {
    values[i] = result(op, i);
    map_insert(homed, move_to_home(&b, values[i], result(generic, i)).ptr);
  }
  mlirOperationRemoveFromParent(op);
  insert_op(&body, op);
  linalg_yield(&body, (Values){count, values});
  free(values);
  free(maps);
  return generic;
}

// Whether a kernel can take the scalar from its home, in place of this use.
static bool can_use_home(const PointerMap* needed, Op user) {
  user = host_ancestor(user);
  return is_structured(user) || op_is(user, "tc.serial") ||
         op_is(user, "func.return") ||
         (is_scalar_op(user) && !map_find(needed, user.ptr));
}

static bool host_needs(const PointerMap* needed, Value scalar) {
  FOR_EACH_USE(use, scalar) {
    if (!can_use_home(needed, mlirOpOperandGetOwner(use))) return true;
  }
  return false;
}

// The set of scalar ops that extents, bounds, conditions and carried values
// come from.
static PointerMap find_needed_ops(OpArray ops) {
  PointerMap needed = {0};
  for (int i = ops.count - 1; i >= 0; i--) {
    Op op = ops.items[i];
    for (int j = 0; is_scalar_op(op) && j < result_count(op); j++) {
      if (host_needs(&needed, result(op, j))) map_insert(&needed, op.ptr);
    }
  }
  return needed;
}

// What did not fold, though its operands are constants, joins the kernels too.
static bool belongs_on_device(const PointerMap* homed, Op op) {
  bool all_constant = operand_count(op) > 0;
  for (int i = 0; i < operand_count(op); i++) {
    if (is_tensor(operand(op, i)) || has_home(homed, operand(op, i))) {
      return true;
    }
    all_constant &= constant_attr(operand(op, i)).ptr != NULL;
  }
  return all_constant;
}

static bool copies_home(const PointerMap* homed, Op op) {
  return op_is(op, "linalg.fill") && has_home(homed, operand(op, 0)) &&
         shape_of(type_of(result(op, 0))).rank == 0;
}

static void place_op(PointerMap* homed, Op op) {
  if (op_is(op, "tensor.extract") && operand_count(op) == 1) {
    map_insert(homed, result(op, 0).ptr);
  } else if (is_scalar_op(op) && belongs_on_device(homed, op)) {
    read_from_homes(homed, wrap_in_generic(homed, op));
  } else if (copies_home(homed, op)) {
    replace_op(op, home_of(operand(op, 0)));
  } else if (is_structured(op) || op_is(op, "tc.serial")) {
    read_from_homes(homed, op);
  }
}

void place_scalars(Op function) {
  MlirBlock body = body_of(function);
  Builder entry = builder_before(mlirBlockGetFirstOperation(body));
  for (int i = 0; i < argument_count(body); i++) {
    Value value = argument(body, i);
    if (is_tensor(value)) continue;
    mlirValueSetType(value, tensor_type((Shape){0}, type_of(value)));
    move_to_home(&entry, value, value);
  }
  OpArray ops = {0};
  FOR_EACH_HOST_OP(op, function) { PUSH(ops, op); }
  PointerMap needed = find_needed_ops(ops);
  PointerMap homed = {0};
  for (int i = 0; i < ops.count; i++) {
    if (!map_find(&needed, ops.items[i].ptr)) place_op(&homed, ops.items[i]);
  }
  map_free(&homed);
  map_free(&needed);
  free(ops.items);
  Op last = terminator_of(function);
  Builder exit = builder_before(last);
  for (int i = 0; i < operand_count(last); i++) {
    mlirOperationSetOperand(last, i, as_tensor(&exit, operand(last, i)));
  }
  update_signature(function);
}
