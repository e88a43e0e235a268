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

// With dynamic extents, each element works out where it comes from.

static bool has_static_shapes(Op op) {
  return is_static(type_of(operand(op, 0))) &&
         is_static(type_of(result(op, 0)));
}

static int outer_dim(Op op, int dim) {
  int outer = position_in(op, "outer_dims_perm", dim);
  return outer < 0 ? dim : outer;
}

static Value pack_by_index(Builder* b, Op op, Value padding) {
  Extents plain = extents_of(b, operand(op, 0));
  Extents packed = extents_of(b, operand(op, 1));
  Type type = type_of(result(op, 0));
  Indexed out =
      begin_indexed_into(b, (Values){0}, sized_empty(b, type, &packed));
  Builder* body = &out.body;
  Value at[MAX_DIMS];
  Value inside = {0};
  for (int dim = 0; dim < plain.rank; dim++) {
    int tile = position_in(op, "inner_dims_pos", dim);
    at[dim] = out.at[outer_dim(op, dim)];
    if (tile < 0) continue;
    Value first = mul(body, at[dim], packed.dims[plain.rank + tile]);
    at[dim] = add(body, first, out.at[plain.rank + tile]);
    inside = both(body, inside, compare(body, LESS, at[dim], plain.dims[dim]));
  }
  Value element = element_at(body, operand(op, 0), at);
  return end_indexed(
      &out, inside.ptr ? choose(body, inside, element, padding) : element);
}

static Value unpack_by_index(Builder* b, Op op) {
  Extents packed = extents_of(b, operand(op, 0));
  Extents plain = extents_of(b, operand(op, 1));
  Type type = type_of(result(op, 0));
  Indexed out =
      begin_indexed_into(b, (Values){0}, sized_empty(b, type, &plain));
  Value at[MAX_DIMS];
  for (int dim = 0; dim < plain.rank; dim++) {
    int tile = position_in(op, "inner_dims_pos", dim);
    at[outer_dim(op, dim)] = out.at[dim];
    if (tile < 0) continue;
    Value size = max_const(&out.body, packed.dims[plain.rank + tile], 1);
    at[outer_dim(op, dim)] = divide(&out.body, out.at[dim], size);
    at[plain.rank + tile] = modulo(&out.body, out.at[dim], size);
  }
  return end_indexed(&out, element_at(&out.body, operand(op, 0), at));
}

enum { PADDING_OPERAND = 2 };

static bool has_padding(Op op) {
  return op_is(op, "linalg.pack") &&
         mlirDenseI32ArrayGetElement(get_attr(op, "operandSegmentSizes"),
                                     PADDING_OPERAND);
}

void keep_computed_padding(Op pack) {
  if (!has_padding(pack) || constant_attr(operand(pack, PADDING_OPERAND)).ptr ||
      !is_supported_type(type_of(operand(pack, 0)))) {
    return;
  }
  Builder b = builder_before(pack);
  mlirOperationSetOperand(pack, 0, unary(&b, "tc.opaque", operand(pack, 0)));
}

void check_packing(Builder* b, Op op) {
  bool packs = op_is(op, "linalg.pack");
  Extents plain = extents_of(b, operand(op, packs ? 0 : 1));
  int next = PADDING_OPERAND + has_padding(op);
  Extents tiles = read_mixed(b, op, "static_inner_tiles", &next);
  Extents packed = {0};
  for (int dim = 0; dim < plain.rank; dim++) {
    int tile = position_in(op, "inner_dims_pos", dim);
    Value extent = packed.dims[outer_dim(op, dim)] = plain.dims[dim];
    if (tile < 0) continue;
    Value size = packed.dims[plain.rank + tile] = tiles.dims[tile];
    require_shapes(b, compare_const(b, GREATER, size, 0), VALUES(size),
                   "%s: expected a tile of 1 or more, got {}", op_name(op));
    size = max_const(b, size, 1);
    packed.dims[outer_dim(op, dim)] = ceil_divide(b, extent, size);
    if (!packs || has_padding(op)) continue;
    require_shapes(b, compare_const(b, EQUAL, modulo(b, extent, size), 0),
                   VALUES(size, extent),
                   "linalg.pack with no padding: expected a multiple of {} in "
                   "dimension %d, got {}",
                   dim);
  }
  require_extents(b, operand(op, packs ? 1 : 0), &packed, op_name(op));
}

Value decompose_pack(Builder* b, Op op) {
  Value plain = operand(op, 0);
  Value padding = has_padding(op) ? operand(op, PADDING_OPERAND)
                                  : zero(b, element_of(type_of(plain)));
  if (!has_static_shapes(op)) return pack_by_index(b, op, padding);
  Packing packing = read_packing(op, plain, result(op, 0));
  Value padded = padded_to(b, plain, packing.padded, padding);
  return transposed(b, with_shape(b, padded, packing.split),
                    packing.packed_dim);
}

Value decompose_unpack(Builder* b, Op op) {
  if (!has_static_shapes(op)) return unpack_by_index(b, op);
  Packing packing = read_packing(op, result(op, 0), operand(op, 0));
  Projection split_dim = {.rank = packing.split.rank};
  for (int i = 0; i < split_dim.rank; i++) {
    split_dim.loop[packing.packed_dim.loop[i]] = i;
  }
  Value split = transposed(b, operand(op, 0), split_dim);
  return leading_slice(b, with_shape(b, split, packing.padded),
                       shape_of(type_of(result(op, 0))));
}
