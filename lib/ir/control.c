#include "ir/control.h"

Builder build_function(Builder* b, const char* name, Types arguments,
                       Types results) {
  Type type = mlirFunctionTypeGet(b->context, arguments.count, arguments.items,
                                  results.count, results.items);
  Op function =
      BUILD(b, "func.func", .regions = 1,
            .attrs = ATTRS({"sym_name", string_attr(b->context, name)},
                           {"function_type", mlirTypeAttrGet(type)}));
  return add_block(function, 0, arguments);
}

Builder build_module(Builder* b, const char* kind, const char* name) {
  Op module =
      BUILD(b, kind, .regions = 1,
            .attrs = ATTRS({"sym_name", string_attr(b->context, name)}));
  return add_block(module, 0, (Types){0});
}

const char* symbol_name(Op op) { return attr_string(get_attr(op, "sym_name")); }

TypeArray types_of(Values values) {
  TypeArray types = {0};
  for (int i = 0; i < values.count; i++) PUSH(types, type_of(values.items[i]));
  return types;
}

ValueArray operands_of(Op op) {
  ValueArray values = {0};
  for (int i = 0; i < operand_count(op); i++) PUSH(values, operand(op, i));
  return values;
}

ValueArray results_of(Op op) {
  ValueArray values = {0};
  for (int i = 0; i < result_count(op); i++) PUSH(values, result(op, i));
  return values;
}

ValueArray arguments_of(MlirBlock block) {
  ValueArray values = {0};
  for (int i = 0; i < argument_count(block); i++) {
    PUSH(values, argument(block, i));
  }
  return values;
}

Loop begin_for(Builder* b, Value begin, Value end, int64_t step) {
  return begin_for_carrying(b, begin, end, step, 0, NULL);
}

Loop begin_for_carrying(Builder* b, Value begin, Value end, int64_t step,
                        int count, Value* carried) {
  return begin_for_stepping(
      b, begin, end, int_constant(b, type_of(begin), step), count, carried);
}

Loop begin_for_stepping(Builder* b, Value begin, Value end, Value step,
                        int count, Value* carried) {
  ValueArray operands = {0};
  PUSH(operands, begin);
  PUSH(operands, end);
  PUSH(operands, step);
  for (int i = 0; i < count; i++) PUSH(operands, carried[i]);
  // From the step on, the operands' types are those of the body's arguments.
  TypeArray types = types_of((Values){count + 1, operands.items + 2});
  Loop loop = {.outside = *b, .carried_count = count, .carried = carried};
  loop.op = BUILD(b, "scf.for", .operands = VALUES_IN(operands),
                  .results = {count, types.items + 1}, .regions = 1);
  *b = add_block(loop.op, 0, TYPES_IN(types));
  loop.index = argument(b->block, 0);
  for (int i = 0; i < count; i++) carried[i] = argument(b->block, i + 1);
  free(operands.items);
  free(types.items);
  return loop;
}

void end_for(Builder* b, const Loop* loop) {
  BUILD(b, "scf.yield", .operands = {loop->carried_count, loop->carried});
  *b = loop->outside;
  for (int i = 0; i < loop->carried_count; i++) {
    loop->carried[i] = result(loop->op, i);
  }
}

static void enter_carrying(Builder* b, const Loop* loop, int region) {
  TypeArray types = types_of((Values){loop->carried_count, loop->carried});
  *b = add_block(loop->op, region, TYPES_IN(types));
  for (int i = 0; i < types.count; i++)
    loop->carried[i] = argument(b->block, i);
  free(types.items);
}

Loop begin_while(Builder* b, int count, Value* carried) {
  TypeArray types = types_of((Values){count, carried});
  Loop loop = {.outside = *b, .carried_count = count, .carried = carried};
  loop.op = BUILD(b, "scf.while", .operands = {count, carried},
                  .results = TYPES_IN(types), .regions = 2);
  free(types.items);
  enter_carrying(b, &loop, 0);
  return loop;
}

void continue_if(Builder* b, const Loop* loop, Value condition) {
  ValueArray operands = {0};
  PUSH(operands, condition);
  for (int i = 0; i < loop->carried_count; i++)
    PUSH(operands, loop->carried[i]);
  BUILD(b, "scf.condition", .operands = VALUES_IN(operands));
  free(operands.items);
  enter_carrying(b, loop, 1);
}

SetBits begin_set_bits(Builder* b, int count, Value* carried, Type type) {
  Value* bits = &carried[count - 1];
  Loop loop = begin_while(b, count, carried);
  continue_if(b, &loop, compare_const(b, NOT_EQUAL, *bits, 0));
  Value bit = convert(b, unary(b, "math.cttz", *bits), type);
  *bits = binary(b, "arith.andi", *bits, add_const(b, *bits, -1));
  return (SetBits){bit, loop};
}

Branch begin_if(Builder* b, Value condition) {
  return begin_if_carrying(b, condition, 0, NULL);
}

Branch begin_if_carrying(Builder* b, Value condition, int count,
                         Value* carried) {
  Branch branch = {.outside = *b, .carried_count = count, .carried = carried};
  if (!condition.ptr) return branch;
  TypeArray types = types_of((Values){count, carried});
  branch.op = BUILD(b, "scf.if", .operands = VALUES(condition),
                    .results = TYPES_IN(types), .regions = 2);
  free(types.items);
  if (count > 0) {
    *b = add_block(branch.op, 1, (Types){0});
    BUILD(b, "scf.yield", .operands = {count, carried});
  }
  *b = add_block(branch.op, 0, (Types){0});
  return branch;
}

void begin_else(Builder* b, const Branch* branch) {
  BUILD(b, "scf.yield", .operands = {branch->carried_count, branch->carried});
  MlirBlock block =
      mlirRegionGetFirstBlock(mlirOperationGetRegion(branch->op, 1));
  if (!block.ptr) {
    *b = add_block(branch->op, 1, (Types){0});
    return;
  }
  Op unchanged = mlirBlockGetTerminator(block);
  for (int i = 0; i < branch->carried_count; i++) {
    branch->carried[i] = operand(unchanged, i);
  }
  mlirOperationDestroy(unchanged);
  *b = builder_at_end(block, b->loc);
}

void end_if(Builder* b, const Branch* branch) {
  if (!branch->op.ptr) return;
  BUILD(b, "scf.yield", .operands = {branch->carried_count, branch->carried});
  *b = branch->outside;
  for (int i = 0; i < branch->carried_count; i++) {
    branch->carried[i] = result(branch->op, i);
  }
}

Branch begin_choice(Builder* b, Value condition, Type type) {
  Branch branch = {.outside = *b};
  branch.op = BUILD(b, "scf.if", .operands = VALUES(condition),
                    .results = TYPES(type), .regions = 2);
  *b = add_block(branch.op, 0, (Types){0});
  return branch;
}

void otherwise(Builder* b, const Branch* branch, Value if_true) {
  BUILD(b, "scf.yield", .operands = VALUES(if_true));
  *b = add_block(branch->op, 1, (Types){0});
}

Value end_choice(Builder* b, const Branch* branch, Value if_false) {
  BUILD(b, "scf.yield", .operands = VALUES(if_false));
  *b = branch->outside;
  return result(branch->op, 0);
}
