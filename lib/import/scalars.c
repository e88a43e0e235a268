// Leaves constants as the only scalars outside the bodies of linalg ops. Each
// other scalar is first given a home in a tensor of rank 0, from which a
// tensor.extract reads it. Its users then take that tensor instead.
#include "import/steps.h"

static bool is_variable_scalar(Value value) {
  return !is_tensor(value) && !constant_attr(value).ptr;
}

static Value home_of(Value scalar) { return operand(defining_op(scalar), 0); }

static void move_to_home(Builder* b, Value scalar, Value home) {
  Op read = BUILD(b, "tensor.extract", .operands = VALUES(home),
                  .results = TYPES(element_of(type_of(home))));
  mlirValueReplaceAllUsesExcept(scalar, result(read, 0), 1, &read);
}

// Returns the argument of the body that stands for the new input.
static Value add_input(Op generic, Value home) {
  MlirContext context = context_of(generic);
  int count = operand_count(generic);
  int at = count - result_count(generic);
  int loop_count = (int)mlirAffineMapGetNumDims(indexing_map(generic, 0));
  Value* operands = NEW(Value, count + 1);
  Attr* maps = NEW(Attr, count + 1);
  for (int i = 0; i < count; i++) {
    operands[i + (i >= at)] = operand(generic, i);
    maps[i + (i >= at)] = mlirAffineMapAttrGet(indexing_map(generic, i));
  }
  operands[at] = home;
  maps[at] = mlirAffineMapAttrGet(
      projection_map(context, loop_count, identity_projection(0)));
  int32_t segments[] = {at + 1, result_count(generic)};
  mlirOperationSetOperands(generic, count + 1, operands);
  set_attr(generic, "indexing_maps",
           mlirArrayAttrGet(context, count + 1, maps));
  set_attr(generic, "operandSegmentSizes",
           i32_array_attr(context, 2, segments));
  free(operands);
  free(maps);
  return mlirBlockInsertArgument(
      body_of(generic), at, element_of(type_of(home)), location_of(generic));
}

static void read_from_homes(Op op) {
  for (int i = 0; i < operand_count(op); i++) {
    if (!is_variable_scalar(operand(op, i))) continue;
    op = generalize(op);
    mlirOperationSetOperand(op, i, home_of(operand(op, i)));
  }
  PointerMap inputs = {0};
  FOR_EACH_OP(user, body_of(op)) {
    for (int i = 0; i < operand_count(user); i++) {
      Value used = operand(user, i);
      if (!is_variable_scalar(used) || defined_inside(used, op)) continue;
      if (!map_find(&inputs, used.ptr)) {
        op = generalize(op);
        map_value(&inputs, used, add_input(op, home_of(used)));
      }
      mlirOperationSetOperand(user, i, mapped_value(&inputs, used));
    }
  }
  map_free(&inputs);
}

// Returns a generic of no loops that does what `op` did.
static Op wrap_in_generic(Op op) {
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
    move_to_home(&b, values[i], result(generic, i));
  }
  mlirOperationRemoveFromParent(op);
  insert_op(&body, op);
  linalg_yield(&body, (Values){count, values});
  free(values);
  free(maps);
  return generic;
}

static bool needs_home(Op op) {
  bool reads_home = op_is(op, "tensor.extract") && operand_count(op) == 1;
  return result_count(op) > 0 && is_variable_scalar(result(op, 0)) &&
         !reads_home;
}

static bool copies_home(Op op) {
  return op_is(op, "linalg.fill") && is_variable_scalar(operand(op, 0)) &&
         shape_of(type_of(result(op, 0))).rank == 0;
}

void remove_top_level_scalars(Op function) {
  MlirBlock body = body_of(function);
  Builder entry = builder_before(mlirBlockGetFirstOperation(body));
  for (int i = 0; i < argument_count(body); i++) {
    Value value = argument(body, i);
    if (is_tensor(value)) continue;
    mlirValueSetType(value, tensor_type((Shape){0}, type_of(value)));
    move_to_home(&entry, value, value);
  }
  Op last = terminator_of(function);
  Builder exit = builder_before(last);
  FOR_EACH_OP(op, body) {
    if (needs_home(op)) {
      read_from_homes(wrap_in_generic(op));
    } else if (copies_home(op)) {
      replace_op(op, home_of(operand(op, 0)));
    } else if (is_structured(op)) {
      read_from_homes(op);
    }
  }
  for (int i = 0; i < operand_count(last); i++) {
    mlirOperationSetOperand(last, i, as_tensor(&exit, operand(last, i)));
  }
  update_signature(function);
}
