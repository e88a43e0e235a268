#include "ir/generic.h"

#include "bridge/ir.h"
#include "mlir-c/Dialect/Linalg.h"

MlirAffineMap indexing_map(Op generic, int operand_index) {
  return mlirAffineMapAttrGetValue(mlirArrayAttrGetElement(
      get_attr(generic, "indexing_maps"), operand_index));
}

// The verifier has checked that every loop indexes some operand on its own.
static void find_extents(Generic* generic) {
  for (int i = operand_count(generic->op) - 1; i >= 0; i--) {
    MlirAffineMap map = indexing_map(generic->op, i);
    Shape shape = shape_of(type_of(operand(generic->op, i)));
    for (int dim = 0; dim < shape.rank; dim++) {
      MlirAffineExpr expr = mlirAffineMapGetResult(map, dim);
      if (mlirAffineExprIsADim(expr) && shape.dims[dim] != DYNAMIC) {
        generic->loops.dims[mlirAffineDimExprGetPosition(expr)] =
            shape.dims[dim];
      }
    }
  }
}

LoopSource loop_source(Op generic, int loop) {
  LoopSource source = {0};
  MlirAffineExpr wanted = mlirAffineDimExprGet(context_of(generic), loop);
  for (int i = operand_count(generic) - 1; i >= 0; i--) {
    MlirAffineMap map = indexing_map(generic, i);
    Value tensor = operand(generic, i);
    for (int dim = 0; dim < mlirAffineMapGetNumResults(map); dim++) {
      if (mlirAffineMapGetResult(map, dim).ptr != wanted.ptr) continue;
      source = (LoopSource){tensor, dim};
      if (!mlirShapedTypeIsDynamicDim(type_of(tensor), dim)) return source;
    }
  }
  return source;
}

bool match_generic(Op op, Generic* out) {
  if (!op_is(op, "linalg.generic")) return false;
  Attr iterators = get_attr(op, "iterator_types");
  intptr_t loop_count = mlirArrayAttrGetNumElements(iterators);
  if (loop_count > MAX_DIMS) return false;
  *out = (Generic){.op = op,
                   .input_count = operand_count(op) - result_count(op),
                   .loops.rank = (int)loop_count};
  Attr reduction = bridge_iterator_attr(context_of(op), true);
  for (int i = 0; i < loop_count; i++) {
    out->is_reduction[i] =
        mlirAttributeEqual(mlirArrayAttrGetElement(iterators, i), reduction);
    out->has_reduction |= out->is_reduction[i];
    out->loops.dims[i] = DYNAMIC;
  }
  find_extents(out);
  return true;
}

Projection identity_projection(int rank) {
  Projection projection = {.rank = rank};
  for (int i = 0; i < rank; i++) projection.loop[i] = i;
  return projection;
}

MlirAffineMap projection_map(MlirContext context, int loop_count,
                             Projection projection) {
  MlirAffineExpr results[MAX_DIMS];
  for (int i = 0; i < projection.rank; i++) {
    results[i] = projection.loop[i] == NO_LOOP
                     ? mlirAffineConstantExprGet(context, 0)
                     : mlirAffineDimExprGet(context, projection.loop[i]);
  }
  return mlirAffineMapGet(context, loop_count, 0, projection.rank, results);
}

bool match_projection(const Generic* generic, int operand_index,
                      Projection* out) {
  MlirAffineMap map = indexing_map(generic->op, operand_index);
  *out = (Projection){.rank = (int)mlirAffineMapGetNumResults(map)};
  for (int dim = 0; dim < out->rank; dim++) {
    MlirAffineExpr expr = mlirAffineMapGetResult(map, dim);
    out->loop[dim] = NO_LOOP;
    if (mlirAffineExprIsADim(expr)) {
      int loop = (int)mlirAffineDimExprGetPosition(expr);
      if (generic->loops.dims[loop] != 1) out->loop[dim] = loop;
    } else if (!mlirAffineExprIsAConstant(expr) ||
               mlirAffineConstantExprGetValue(expr) != 0) {
      return false;
    }
  }
  return true;
}

bool match_one_to_one(const Generic* generic, int operand_index,
                      Projection* out) {
  if (!match_projection(generic, operand_index, out)) return false;
  Shape shape = shape_of(type_of(operand(generic->op, operand_index)));
  int uses[MAX_DIMS] = {0};
  for (int dim = 0; dim < out->rank; dim++) {
    if (out->loop[dim] != NO_LOOP) {
      uses[out->loop[dim]]++;
    } else if (shape.dims[dim] != 1) {
      return false;
    }
  }
  for (int loop = 0; loop < generic->loops.rank; loop++) {
    bool wanted =
        !generic->is_reduction[loop] && generic->loops.dims[loop] != 1;
    if (uses[loop] != (int)wanted) return false;
  }
  return true;
}

Op build_generic(Builder* b, GenericSpec spec, Builder* body) {
  MlirContext context = b->context;
  int count = spec.inputs.count + spec.outputs.count;
  Value* operands = NEW(Value, count);
  Type* types = NEW(Type, count);
  Attr* maps = NEW(Attr, count);
  for (int i = 0; i < count; i++) {
    operands[i] = i < spec.inputs.count
                      ? spec.inputs.items[i]
                      : spec.outputs.items[i - spec.inputs.count];
    types[i] = type_of(operands[i]);
    maps[i] = mlirAffineMapAttrGet(spec.maps[i]);
  }
  Attr iterators[MAX_DIMS];
  int loop_count = (int)mlirAffineMapGetNumDims(spec.maps[0]);
  for (int i = 0; i < loop_count; i++) {
    iterators[i] = bridge_iterator_attr(
        context, spec.is_reduction && spec.is_reduction[i]);
  }
  bool on_tensors = !mlirTypeIsAMemRef(types[count - 1]);
  int32_t segments[] = {spec.inputs.count, spec.outputs.count};
  Op op = BUILD(
      b, "linalg.generic", .operands = {count, operands},
      .results = {on_tensors ? spec.outputs.count : 0,
                  types + spec.inputs.count},
      .regions = 1,
      .attrs = ATTRS(
          {"indexing_maps", mlirArrayAttrGet(context, count, maps)},
          {"iterator_types", mlirArrayAttrGet(context, loop_count, iterators)},
          {"operandSegmentSizes", i32_array_attr(context, 2, segments)}));
  for (int i = 0; i < count; i++) types[i] = element_of(types[i]);
  *body = add_block(op, 0, (Types){count, types});
  free(operands);
  free(types);
  free(maps);
  return op;
}

void linalg_yield(Builder* body, Values values) {
  BUILD(body, "linalg.yield", .operands = values);
}

Op build_copy(Builder* b, Value source, Value into, const MlirAffineMap* maps) {
  Builder body;
  Op copy = build_generic(
      b, (GenericSpec){VALUES(source), VALUES(into), maps, NULL}, &body);
  linalg_yield(&body, VALUES(argument(body.block, 0)));
  return copy;
}

int indexed_loop(Op index) {
  return (int)mlirIntegerAttrGetValueInt(get_attr(index, "dim"));
}

Value empty_tensor(Builder* b, Type type) {
  return BUILD_VALUE(b, type, "tensor.empty");
}

Value fill_tensor(Builder* b, Value tensor, Value scalar) {
  static const int32_t segments[] = {1, 1};
  Op fill = BUILD(b, "linalg.fill", .operands = VALUES(scalar, tensor),
                  .results = TYPES(type_of(tensor)), .regions = 1,
                  .attrs = ATTRS({"operandSegmentSizes",
                                  i32_array_attr(b->context, 2, segments)}));
  mlirLinalgFillBuiltinNamedOpRegion(fill);
  return result(fill, 0);
}

Value filled_tensor(Builder* b, Type type, Value scalar) {
  return fill_tensor(b, empty_tensor(b, type), scalar);
}

Value iteration_index(Builder* body, int loop) {
  return BUILD_VALUE(body, index_type(body), "linalg.index",
                     .attrs = ATTRS({"dim", i64_attr(body->context, loop)}));
}

Value element_at(Builder* body, Value tensor, const Value* at) {
  Value operands[1 + MAX_DIMS] = {tensor};
  int rank = shape_of(type_of(tensor)).rank;
  for (int dim = 0; dim < rank; dim++) operands[1 + dim] = at[dim];
  return BUILD_VALUE(body, element_of(type_of(tensor)), "tensor.extract",
                     .operands = {1 + rank, operands});
}

void set_indexing_map(Op generic, int operand_index, MlirAffineMap map) {
  int count = operand_count(generic);
  Attr* maps = NEW(Attr, count);
  for (int i = 0; i < count; i++) {
    maps[i] = mlirAffineMapAttrGet(
        i == operand_index ? map : indexing_map(generic, i));
  }
  set_attr(generic, "indexing_maps",
           mlirArrayAttrGet(context_of(generic), count, maps));
  free(maps);
}

MlirAffineMap compose_maps(MlirAffineMap second, MlirAffineMap first) {
  MlirAffineExpr results[MAX_DIMS];
  intptr_t rank = mlirAffineMapGetNumResults(second);
  for (intptr_t dim = 0; dim < rank; dim++) {
    results[dim] =
        mlirAffineExprCompose(mlirAffineMapGetResult(second, dim), first);
  }
  return mlirAffineMapGet(mlirAffineMapGetContext(second),
                          mlirAffineMapGetNumDims(first), 0, rank, results);
}

Value add_generic_input(Op op, Value input, MlirAffineMap map) {
  MlirContext context = context_of(op);
  int added = operand_count(op) - result_count(op);
  int count = operand_count(op) + 1;
  Value* operands = NEW(Value, count);
  Attr* maps = NEW(Attr, count);
  for (int i = 0; i < count; i++) {
    int old = i - (i > added);
    operands[i] = i == added ? input : operand(op, old);
    maps[i] = mlirAffineMapAttrGet(i == added ? map : indexing_map(op, old));
  }
  int32_t segments[] = {added + 1, result_count(op)};
  mlirOperationSetOperands(op, count, operands);
  set_attr(op, "operandSegmentSizes", i32_array_attr(context, 2, segments));
  set_attr(op, "indexing_maps", mlirArrayAttrGet(context, count, maps));
  free(maps);
  free(operands);
  return mlirBlockInsertArgument(body_of(op), added, element_of(type_of(input)),
                                 location_of(op));
}
