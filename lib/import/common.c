#include "import/steps.h"
#include "ir/extents.h"
#include "mlir-c/Dialect/Linalg.h"

static Op first_op_from(MlirRegion region) {
  for (; region.ptr; region = mlirRegionGetNextInOperation(region)) {
    MlirBlock block = mlirRegionGetFirstBlock(region);
    if (block.ptr) return mlirBlockGetFirstOperation(block);
  }
  return (Op){0};
}

Op next_host_op(Op op) {
  Op next = {0};
  if (op_in_dialect(op, "scf")) {
    next = first_op_from(mlirOperationGetFirstRegion(op));
  }
  while (!next.ptr && !op_is(op, "func.func")) {
    next = mlirOperationGetNextInBlock(op);
    if (next.ptr) break;
    next = first_op_from(mlirRegionGetNextInOperation(
        mlirBlockGetParentRegion(mlirOperationGetBlock(op))));
    op = mlirOperationGetParentOperation(op);
  }
  return next;
}

bool is_host_level(Op op) {
  do {
    op = mlirOperationGetParentOperation(op);
  } while (op_in_dialect(op, "scf"));
  return op_is(op, "func.func");
}

bool is_scalar_op(Op op) {
  return op_is(op, "tensor.extract") ||
         ((op_in_dialect(op, "arith") || op_in_dialect(op, "math") ||
           is_complex_accessor(op)) &&
          !is_tensor(result(op, 0)));
}

bool check_function(Op function) {
  MlirLocation loc = location_of(function);
  if (!op_is(function, "func.func")) {
    return error_at(loc, "'%s' is not supported outside a function",
                    op_name(function));
  }
  const char* name = attr_string(get_attr(function, "sym_name"));
  MlirBlock body = body_of(function);
  if (!body.ptr) return error_at(loc, "function @%s has no body", name);
  Op last = mlirBlockGetTerminator(body);
  // MLIR's verifier lets an op that is not registered end a block.
  if (!last.ptr) return error_at(loc, "function @%s has no return", name);
  if (!op_is(last, "func.return")) {
    return error_at(location_of(last), "'%s' is not supported", op_name(last));
  }
  return !mlirBlockGetNextInRegion(body).ptr ||
         error_at(loc, "function @%s has several blocks: not supported", name);
}

bool for_each_function(Op module, bool (*step)(Op function)) {
  if (!op_is(module, "builtin.module")) {
    return error_at(location_of(module), "import runs on a module");
  }
  FOR_EACH_OP(function, body_of(module)) {
    if (is_global(function)) continue;
    if (!check_function(function) || !step(function)) return false;
  }
  return true;
}

bool is_public(Op function) {
  Attr visibility = get_attr(function, "sym_visibility");
  return !visibility.ptr || strcmp(attr_string(visibility), "public") == 0;
}

bool has_op_of(Op function, const char* dialect) {
  FOR_EACH_HOST_OP(op, function) {
    if (op_in_dialect(op, dialect)) return true;
  }
  return false;
}

void update_signature(Op function) {
  MlirBlock body = body_of(function);
  Op last = terminator_of(function);
  TypeArray inputs = {0};
  TypeArray results = {0};
  for (int i = 0; i < argument_count(body); i++) {
    PUSH(inputs, type_of(argument(body, i)));
  }
  for (int i = 0; i < operand_count(last); i++) {
    PUSH(results, type_of(operand(last, i)));
  }
  Type type = mlirFunctionTypeGet(context_of(function), inputs.count,
                                  inputs.items, results.count, results.items);
  set_attr(function, "function_type", mlirTypeAttrGet(type));
  free(inputs.items);
  free(results.items);
}

MlirLocation blame(Op op) {
  if (file_location(location_of(op)).ptr) return location_of(op);
  if (op_is(op, "arith.constant") && has_uses(result(op, 0))) {
    return blame(mlirOpOperandGetOwner(mlirValueGetFirstUse(result(op, 0))));
  }
  Op parent = mlirOperationGetParentOperation(op);
  return parent.ptr ? blame(parent) : location_of(op);
}

bool is_literal(Attr value) {
  return mlirAttributeIsAInteger(value) || mlirAttributeIsAFloat(value) ||
         mlirAttributeIsADenseIntElements(value) ||
         mlirAttributeIsADenseFPElements(value) ||
         (mlirAttributeIsADenseElements(value) &&
          is_complex(mlirAttributeGetType(value))) ||
         mlirAttributeIsADenseResourceElements(value);
}

bool check_literal(Op op) {
  Attr value = get_attr(op, "value");
  return !value.ptr || is_literal(value) ||
         error_at(blame(op),
                  "%s: a value that is not a number, dense<...> or "
                  "dense_resource<...> is not supported",
                  op_name(op));
}

Value as_tensor(Builder* b, Value value) {
  if (is_tensor(value)) return value;
  Op definer = defining_op(value);
  if (op_is(definer, "tensor.extract") && operand_count(definer) == 1) {
    return operand(definer, 0);
  }
  return filled_tensor(b, tensor_type((Shape){0}, type_of(value)), value);
}

Value constant_or_fill(Builder* b, Attr value) {
  if (!mlirAttributeIsADenseElements(value)) return constant(b, value);
  Type type = mlirAttributeGetType(value);
  if (element_count(type) == 0) return empty_tensor(b, type);
  if (!mlirDenseElementsAttrIsSplat(value)) return constant(b, value);
  return filled_tensor(b, type,
                       constant(b, mlirDenseElementsAttrGetSplatValue(value)));
}

Projection broadcast_projection(Shape shape, Shape full) {
  Projection projection = {.rank = shape.rank};
  for (int dim = 0; dim < shape.rank; dim++) {
    int loop = full.rank - shape.rank + dim;
    projection.loop[dim] =
        shape.dims[dim] == 1 && full.dims[loop] != 1 ? NO_LOOP : loop;
  }
  return projection;
}

Value build_elementwise(Builder* b, Values inputs, Type type, Builder* body) {
  Shape full = shape_of(type);
  Extents extents = {.rank = full.rank};
  for (int loop = 0; loop < full.rank; loop++) {
    for (int i = 0; full.dims[loop] == DYNAMIC && i < inputs.count; i++) {
      Shape shape = shape_of(type_of(inputs.items[i]));
      int dim = loop - (full.rank - shape.rank);
      if (dim < 0 || shape.dims[dim] == 1) continue;
      extents.dims[loop] = extent_of(b, inputs.items[i], dim);
      break;
    }
  }
  return build_elementwise_into(b, inputs, sized_empty(b, type, &extents),
                                body);
}

Value build_elementwise_into(Builder* b, Values inputs, Value empty,
                             Builder* body) {
  Shape full = shape_of(type_of(empty));
  MlirAffineMap* maps = NEW(MlirAffineMap, inputs.count + 1);
  for (int i = 0; i <= inputs.count; i++) {
    Shape shape = i < inputs.count ? shape_of(type_of(inputs.items[i])) : full;
    maps[i] = projection_map(b->context, full.rank,
                             broadcast_projection(shape, full));
  }
  GenericSpec spec = {inputs, VALUES(empty), maps, NULL};
  Op generic = build_generic(b, spec, body);
  free(maps);
  return result(generic, 0);
}

bool is_structured(Op op) {
  return op_in_dialect(op, "linalg") &&
         mlirLinalgGetIndexingMapsAttribute(op).ptr;
}

MlirAffineMap structured_map(Op op, int operand_index) {
  return mlirAffineMapAttrGetValue(mlirArrayAttrGetElement(
      mlirLinalgGetIndexingMapsAttribute(op), operand_index));
}

bool find_reductions(Op op, bool is_reduction[MAX_DIMS]) {
  Generic generic;
  if (match_generic(op, &generic)) {
    memcpy(is_reduction, generic.is_reduction, sizeof generic.is_reduction);
    return generic.has_reduction;
  }
  MlirAffineMap map = structured_map(op, operand_count(op) - 1);
  bool found = false;
  for (int loop = 0; loop < mlirAffineMapGetNumDims(map); loop++) {
    is_reduction[loop] = true;
    for (int dim = 0; dim < mlirAffineMapGetNumResults(map); dim++) {
      is_reduction[loop] &= !mlirAffineExprIsFunctionOfDim(
          mlirAffineMapGetResult(map, dim), loop);
    }
    found |= is_reduction[loop];
  }
  return found;
}

Op generalize(Op op) {
  if (op_is(op, "linalg.generic")) return op;
  int count = operand_count(op);
  Attr segments = get_attr(op, "operandSegmentSizes");
  int input_count = segments.ptr ? mlirDenseI32ArrayGetElement(segments, 0)
                                 : count - result_count(op);
  Value* operands = NEW(Value, count);
  MlirAffineMap* maps = NEW(MlirAffineMap, count);
  for (int i = 0; i < count; i++) {
    operands[i] = operand(op, i);
    maps[i] = structured_map(op, i);
  }
  bool is_reduction[MAX_DIMS];
  find_reductions(op, is_reduction);
  GenericSpec spec = {{input_count, operands},
                      {count - input_count, operands + input_count},
                      maps,
                      is_reduction};
  Builder b = builder_before(op);
  Builder unused_body;
  Op generic = build_generic(&b, spec, &unused_body);
  mlirRegionTakeBody(mlirOperationGetRegion(generic, 0),
                     mlirOperationGetRegion(op, 0));
  for (int i = 0; i < result_count(op); i++) {
    mlirValueReplaceAllUsesOfWith(result(op, i), result(generic, i));
  }
  mlirOperationDestroy(op);
  free(operands);
  free(maps);
  return generic;
}
