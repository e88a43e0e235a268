// linalg.pack is a pad, a reshape that splits each tiled dimension in two, and
// a transpose. linalg.unpack undoes them.
#include "import/decompose.h"

typedef struct {
  Shape padded;  // the plain tensor's shape, in whole tiles
  Shape split;   // the same, with each tile's dimension after its count's
  Projection packed_dim;  // for each dimension of `split`
} Packing;

// -1 where the list, which may be absent, does not have `dim`.
static int position_in(Op op, const char* name, int dim) {
  Attr list = get_attr(op, name);
  for (int i = 0; list.ptr && i < mlirDenseArrayGetNumElements(list); i++) {
    if (mlirDenseI64ArrayGetElement(list, i) == dim) return i;
  }
  return -1;
}

static void add_split_dim(Packing* packing, int dim, const Shape* packed,
                          int packed_dim) {
  packing->padded.dims[dim] *= packed->dims[packed_dim];
  packing->split.dims[packing->split.rank++] = packed->dims[packed_dim];
  packing->packed_dim.loop[packing->packed_dim.rank++] = packed_dim;
}

static Packing read_packing(Op op, Value plain, Value packed) {
  Shape shape = shape_of(type_of(packed));
  int rank = shape_of(type_of(plain)).rank;
  Packing packing = {.padded.rank = rank};
  for (int dim = 0; dim < rank; dim++) {
    int outer = position_in(op, "outer_dims_perm", dim);
    int tile = position_in(op, "inner_dims_pos", dim);
    packing.padded.dims[dim] = 1;
    add_split_dim(&packing, dim, &shape, outer < 0 ? dim : outer);
    if (tile >= 0) add_split_dim(&packing, dim, &shape, rank + tile);
  }
  return packing;
}

// Dimension i of `tensor` is dimension `order.loop[i]` of the result.
static Value transposed(Builder* b, Value tensor, Projection order) {
  Shape from = shape_of(type_of(tensor));
  Shape to = from;
  for (int i = 0; i < order.rank; i++) to.dims[order.loop[i]] = from.dims[i];
  MlirAffineMap maps[] = {
      projection_map(b->context, order.rank, order),
      projection_map(b->context, order.rank, identity_projection(order.rank))};
  Value empty = empty_tensor(b, tensor_type(to, element_of(type_of(tensor))));
  Builder body;
  Op generic = build_generic(
      b, (GenericSpec){VALUES(tensor), VALUES(empty), maps, NULL}, &body);
  linalg_yield(&body, VALUES(argument(body.block, 0)));
  return result(generic, 0);
}

Value decompose_pack(Builder* b, Op op) {
  enum { PADDING_OPERAND = 2 };
  Value plain = operand(op, 0);
  Packing packing = read_packing(op, plain, result(op, 0));
  bool has_padding = mlirDenseI32ArrayGetElement(
      get_attr(op, "operandSegmentSizes"), PADDING_OPERAND);
  Value padding = has_padding ? operand(op, PADDING_OPERAND)
                              : zero(b, element_of(type_of(plain)));
  Value padded = padded_to(b, plain, packing.padded, padding);
  return transposed(b, with_shape(b, padded, packing.split),
                    packing.packed_dim);
}

Value decompose_unpack(Builder* b, Op op) {
  Packing packing = read_packing(op, result(op, 0), operand(op, 0));
  Projection split_dim = {.rank = packing.split.rank};
  for (int i = 0; i < split_dim.rank; i++) {
    split_dim.loop[packing.packed_dim.loop[i]] = i;
  }
  Value split = transposed(b, operand(op, 0), split_dim);
  return leading_slice(b, with_shape(b, split, packing.padded),
                       shape_of(type_of(result(op, 0))));
}
