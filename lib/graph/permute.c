#include "graph/permute.h"

Type permuted_type(Type type, Projection order) {
  Shape old = shape_of(type);
  Shape shape = old;
  for (int i = 0; i < old.rank; i++) shape.dims[i] = old.dims[order.loop[i]];
  return tensor_type(shape, element_of(type));
}

Extents permuted_extents(Builder* b, Value tensor, Projection order) {
  Extents extents = {.rank = order.rank};
  for (int i = 0; i < order.rank; i++) {
    extents.dims[i] = extent_of(b, tensor, order.loop[i]);
  }
  return extents;
}

Value permuted_empty(Builder* b, Value tensor, Projection order) {
  Extents extents = permuted_extents(b, tensor, order);
  return sized_empty(b, permuted_type(type_of(tensor), order), &extents);
}

Value permuted(Builder* b, Value tensor, Projection order) {
  MlirAffineMap maps[] = {
      mlirAffineMapMultiDimIdentityGet(b->context, order.rank),
      projection_map(b->context, order.rank, order)};
  Value empty = permuted_empty(b, tensor, order);
  return result(build_copy(b, tensor, empty, maps), 0);
}

void permute_operand(Op op, int index, Value replacement, Projection order) {
  MlirAffineMap map = indexing_map(op, index);
  MlirAffineExpr results[MAX_DIMS];
  for (int i = 0; i < order.rank; i++) {
    results[i] = mlirAffineMapGetResult(map, order.loop[i]);
  }
  set_indexing_map(
      op, index,
      mlirAffineMapGet(context_of(op), mlirAffineMapGetNumDims(map), 0,
                       order.rank, results));
  mlirOperationSetOperand(op, index, replacement);
}
