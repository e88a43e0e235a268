#include "import/regions.h"

Op host_ancestor(Op op) {
  while (!is_host_level(op)) op = parent_op(op);
  return op;
}

bool holds_loop(Op op) {
  OpArray nested = collect_ops(op, NULL);
  bool found = false;
  for (int i = 0; i < nested.count; i++) found |= is_loop(nested.items[i]);
  free(nested.items);
  return found;
}

Op splice_block(Builder* b, MlirBlock block, Values arguments) {
  for (int i = 0; i < arguments.count; i++) {
    mlirValueReplaceAllUsesOfWith(argument(block, i), arguments.items[i]);
  }
  Op terminator = mlirBlockGetTerminator(block);
  FOR_EACH_OP(op, block) {
    if (same_op(op, terminator)) continue;
    mlirOperationRemoveFromParent(op);
    insert_op(b, op);
  }
  return terminator;
}

void replace_results(Op op, Values replacements) {
  for (int i = 0; i < result_count(op); i++) {
    mlirValueReplaceAllUsesOfWith(result(op, i), replacements.items[i]);
  }
  mlirOperationDestroy(op);
}

Op rebuild_op(Op op, Values operands, Types results) {
  Builder b = builder_before(op);
  Op copy = BUILD(&b, op_name(op), .operands = operands, .results = results,
                  .regions = region_count(op));
  for (int i = 0; i < mlirOperationGetNumAttributes(op); i++) {
    MlirNamedAttribute attr = mlirOperationGetAttribute(op, i);
    set_attr(copy, mlirIdentifierStr(attr.name).data, attr.attribute);
  }
  for (int i = 0; i < region_count(op); i++) {
    mlirRegionTakeBody(mlirOperationGetRegion(copy, i),
                       mlirOperationGetRegion(op, i));
  }
  return copy;
}

void append_operand(Op op, Value value) {
  ValueArray operands = operands_of(op);
  PUSH(operands, value);
  mlirOperationSetOperands(op, operands.count, operands.items);
  free(operands.items);
}

Op carry_through(Op op, Value initial) {
  ValueArray operands = operands_of(op);
  ValueArray results = results_of(op);
  if (is_loop(op)) PUSH(operands, initial);
  PUSH(results, initial);
  TypeArray types = types_of(VALUES_IN(results));
  Op wider = rebuild_op(op, VALUES_IN(operands), TYPES_IN(types));
  free(operands.items);
  free(results.items);
  free(types.items);
  results = results_of(wider);
  replace_results(op, VALUES_IN(results));
  free(results.items);

  for (int i = 0; i < region_count(wider); i++) {
    if (!region_block(wider, i).ptr) {
      Builder otherwise = add_block(wider, i, (Types){0});
      BUILD(&otherwise, "scf.yield");
    }
    MlirBlock block = region_block(wider, i);
    append_operand(
        mlirBlockGetTerminator(block),
        is_loop(wider)
            ? mlirBlockAddArgument(block, type_of(initial), location_of(wider))
            : initial);
  }
  return wider;
}

Op build_if(Builder* b, Value condition, Types types, Builder* if_true,
            Builder* if_false) {
  Op op = BUILD(b, "scf.if", .operands = VALUES(condition), .results = types,
                .regions = 2);
  *if_true = add_block(op, 0, (Types){0});
  *if_false = add_block(op, 1, (Types){0});
  return op;
}
