// Turns IREE's constants, barriers and flow.tensor ops into upstream's. A `?`
// is passed on: canonicalizing removes it wherever the extent is known.
#include "import/iree.h"

static bool is_static_tensor(Value value) {
  return !is_tensor(value) || (mlirTypeIsARankedTensor(type_of(value)) &&
                               mlirShapedTypeHasStaticShape(type_of(value)));
}

Value without_cast(Value value) {
  Value source = value;
  while (!is_static_tensor(source) &&
         op_is(defining_op(source), "tensor.cast")) {
    source = operand(defining_op(source), 0);
  }
  return is_static_tensor(source) ? source : value;
}

// Constants and barriers.

// An index stays visible, since it may be an extent.
static Value hide(Builder* b, Value value) {
  value = without_cast(value);
  if (!is_static_tensor(value) || mlirTypeIsAIndex(type_of(value)) ||
      !is_host_level(b->before)) {
    return value;
  }
  Value hidden = unary(b, "tc.opaque", as_tensor(b, value));
  return is_tensor(value) ? hidden
                          : BUILD_VALUE(b, type_of(value), "tensor.extract",
                                        .operands = VALUES(hidden));
}

bool convert_barrier(Builder* b, Op op) {
  if (operand_count(op) != result_count(op)) {
    return error_at(blame(op), "%s needs a result for each operand",
                    op_name(op));
  }
  for (int i = 0; i < result_count(op); i++) {
    if (!replace_result(b, op, i, hide(b, operand(op, i)))) return false;
  }
  return true;
}

bool convert_constant(Builder* b, Op op) {
  Attr literal = literal_of(op);
  return literal.ptr && replace_result(b, op, 0, constant_or_fill(b, literal));
}

bool convert_hidden_constant(Builder* b, Op op) {
  Attr literal = literal_of(op);
  return literal.ptr &&
         replace_result(b, op, 0, hide(b, constant_or_fill(b, literal)));
}

// Reshapes and bitcasts.

static Type with_elements(Type tensor, Type element) {
  return tensor_type(shape_of(tensor), element);
}

static Type flat_type(Type type) {
  int64_t extent = mlirShapedTypeHasStaticShape(type)
                       ? element_count(type)
                       : mlirShapedTypeGetDynamicSize();
  return tensor_type((Shape){1, {extent}}, element_of(type));
}

// Between a tensor and its flat_type, in either direction.
static Value regroup(Builder* b, Value value, Type type, Values dims) {
  Shape from = shape_of(type_of(value));
  Shape to = shape_of(type);
  if (from.rank == to.rank) return value;
  int rank = from.rank == 1 ? to.rank : from.rank;
  Attr axes[MAX_DIMS];
  for (int i = 0; i < rank; i++) axes[i] = i64_attr(b->context, i);
  Attr group = mlirArrayAttrGet(b->context, rank, axes);
  NamedAttr groups = {"reassociation",
                      mlirArrayAttrGet(b->context, rank > 0, &group)};
  if (from.rank > to.rank) {
    return BUILD_VALUE(b, type, "tensor.collapse_shape",
                       .operands = VALUES(value), .attrs = ATTRS(groups));
  }
  Value operands[1 + MAX_DIMS] = {value};
  for (int i = 0; i < dims.count; i++) operands[1 + i] = dims.items[i];
  return BUILD_VALUE(
      b, type, "tensor.expand_shape", .operands = {1 + dims.count, operands},
      .attrs = ATTRS(groups, {"static_output_shape",
                              i64_array_attr(b->context, to.rank, to.dims)}));
}

static Value reshape(Builder* b, Value value, Type type, Values dims) {
  if (same_type(type_of(value), type) && dims.count == 0) return value;
  Value flat = regroup(b, value, flat_type(type_of(value)), (Values){0});
  if (!same_type(type_of(flat), flat_type(type))) {
    flat = BUILD_VALUE(b, flat_type(type), "tensor.cast",
                       .operands = VALUES(flat));
  }
  return regroup(b, flat, type, dims);
}

static Value bitcast_elements(Builder* b, Value value, Type element) {
  Type type = with_elements(type_of(value), element);
  return same_type(type, type_of(value))
             ? value
             : BUILD_VALUE(b, type, "arith.bitcast", .operands = VALUES(value));
}

// Each of the `wide` integers becomes a row of narrow ones, lowest bits first.
static Value split_words(Builder* b, Value wide, Type rows) {
  Type column = tensor_type((Shape){2, {shape_of(rows).dims[0], 1}},
                            element_of(type_of(wide)));
  Builder body;
  Value parts = build_elementwise(
      b, VALUES(reshape(b, wide, column, (Values){0})), rows, &body);
  Value bit = mul_const(&body, loop_index(&body, 1), bit_width(rows));
  Value shifted = binary(&body, "arith.shrui", argument(body.block, 0),
                         convert(&body, bit, element_of(column)));
  linalg_yield(&body, VALUES(convert(&body, shifted, element_of(rows))));
  return parts;
}

// The reverse of split_words.
static Value join_words(Builder* b, Value rows, Type word) {
  enum { MAX_PARTS = 8 };
  Shape shape = shape_of(type_of(rows));
  int count = (int)shape.dims[1];
  Value inputs[MAX_PARTS];
  MlirAffineMap maps[MAX_PARTS + 1];
  for (int i = 0; i < count; i++) {
    inputs[i] = rows;
    MlirAffineExpr at[] = {mlirAffineDimExprGet(b->context, 0),
                           mlirAffineConstantExprGet(b->context, i)};
    maps[i] = mlirAffineMapGet(b->context, 1, 0, COUNT_OF(at), at);
  }
  maps[count] = mlirAffineMapMultiDimIdentityGet(b->context, 1);
  Value words = empty_tensor(b, tensor_type((Shape){1, {shape.dims[0]}}, word));
  Builder body;
  Op generic = build_generic(
      b, (GenericSpec){{count, inputs}, VALUES(words), maps, NULL}, &body);
  Value joined = zero(&body, word);
  for (int i = 0; i < count; i++) {
    Value part = cast(&body, "arith.extui", argument(body.block, i), word);
    Value bit =
        int_constant(&body, word, (int64_t)i * bit_width(type_of(rows)));
    joined = binary(&body, "arith.ori", joined,
                    binary(&body, "arith.shli", part, bit));
  }
  linalg_yield(&body, VALUES(joined));
  return result(generic, 0);
}

static Value change_width(Builder* b, Value value, int bits) {
  int from = bit_width(type_of(value));
  Value integers = bitcast_elements(b, value, int_type(b, from));
  int64_t count = element_count(type_of(value));
  if (from > bits) {
    return split_words(
        b, integers,
        tensor_type((Shape){2, {count, from / bits}}, int_type(b, bits)));
  }
  Type rows = tensor_type((Shape){2, {count / (bits / from), bits / from}},
                          int_type(b, from));
  return join_words(b, reshape(b, integers, rows, (Values){0}),
                    int_type(b, bits));
}

static bool has_plain_bytes(Type type) {
  return bit_width(type) > 1 && !mlirTypeIsAIndex(element_of(type));
}

static bool check_dims(MlirLocation loc, Type type, int given) {
  Shape shape = shape_of(type);
  for (int i = 0; i < shape.rank; i++) {
    given -= mlirShapedTypeIsDynamicSize(shape.dims[i]);
  }
  return given == 0 ||
         error_at(loc, "%s needs one extent for each ?", type_name(type).text);
}

static bool check_same_bytes(MlirLocation loc, Value value, Type to) {
  Type from = type_of(value);
  if (!same_type(element_of(from), element_of(to)) &&
      !(has_plain_bytes(from) && has_plain_bytes(to))) {
    return error_at(loc, "a bitcast of i1 or index elements is not supported");
  }
  if (!is_static_tensor(value) || !mlirShapedTypeHasStaticShape(to)) {
    return bit_width(from) == bit_width(to) ||
           (check_type(loc, from) && check_type(loc, to));
  }
  return byte_size(from) == byte_size(to) ||
         error_at(loc, "%s and %s differ in size", type_name(from).text,
                  type_name(to).text);
}

Value reinterpret(Builder* b, Value value, Type type, Values dims) {
  value = without_cast(value);
  if (!check_dims(b->loc, type, dims.count) ||
      !check_same_bytes(b->loc, value, type)) {
    return (Value){0};
  }
  if (bit_width(type_of(value)) != bit_width(type)) {
    value = change_width(b, value, bit_width(type));
  }
  return reshape(b, bitcast_elements(b, value, element_of(type)), type, dims);
}

// The flow.tensor ops.

// The verifier of the op that takes them refuses too few or too many.
typedef struct {
  int count;
  Value items[2 + 2 * MAX_DIMS];
} Operands;

static Operands operands_from(Op op, int first) {
  Operands list = {0};
  for (int i = first;
       i < operand_count(op) && list.count < COUNT_OF(list.items); i++) {
    list.items[list.count++] = operand(op, i);
  }
  return list;
}

bool convert_reshape(Builder* b, Op op) {
  Operands dims = operands_from(op, 1);
  return replace_result(
      b, op, 0,
      reinterpret(b, operand(op, 0), type_of(result(op, 0)), VALUES_IN(dims)));
}

static Value build_like(Builder* b, const char* name, Op op,
                        int first_operand) {
  Operands operands = operands_from(op, first_operand);
  return BUILD_VALUE(b, type_of(result(op, 0)), name,
                     .operands = VALUES_IN(operands));
}

bool convert_empty(Builder* b, Op op) {
  return replace_result(b, op, 0, build_like(b, "tensor.empty", op, 0));
}

bool convert_element_load(Builder* b, Op op) {
  return replace_result(b, op, 0, build_like(b, "tensor.extract", op, 0));
}

bool convert_element_store(Builder* b, Op op) {
  return replace_result(b, op, 0, build_like(b, "tensor.insert", op, 0));
}

bool convert_splat(Builder* b, Op op) {
  Value empty = build_like(b, "tensor.empty", op, 1);
  MlirAffineMap map = mlirAffineMapMultiDimIdentityGet(
      b->context, shape_of(type_of(empty)).rank);
  Builder body;
  Op fill = build_generic(
      b, (GenericSpec){.outputs = VALUES(empty), .maps = &map}, &body);
  linalg_yield(&body, VALUES(operand(op, 0)));
  return replace_result(b, op, 0, result(fill, 0));
}

// A slice op with unit strides. `operands` are `tensor_count` tensors, an
// offset for each dimension of `part`, and a size for each of its `?`.
static bool build_slice(Builder* b, Op op, int tensor_count,
                        const Operands* operands, Shape part) {
  Shape offsets = part;
  Shape strides = part;
  for (int i = 0; i < part.rank; i++) {
    offsets.dims[i] = mlirShapedTypeGetDynamicSize();
    strides.dims[i] = 1;
  }
  int32_t segments[] = {1, 1, part.rank,
                        operands->count - tensor_count - part.rank, 0};
  MlirContext context = b->context;
  Value slice = BUILD_VALUE(
      b, type_of(result(op, 0)),
      tensor_count == 1 ? "tensor.extract_slice" : "tensor.insert_slice",
      .operands = VALUES_IN(*operands),
      .attrs = ATTRS(
          {"static_offsets", i64_array_attr(context, part.rank, offsets.dims)},
          {"static_sizes", i64_array_attr(context, part.rank, part.dims)},
          {"static_strides", i64_array_attr(context, part.rank, strides.dims)},
          {"operandSegmentSizes",
           i32_array_attr(context, 3 + tensor_count,
                          segments + 2 - tensor_count)}));
  return replace_result(b, op, 0, slice);
}

bool convert_slice(Builder* b, Op op) {
  Shape part = shape_of(type_of(result(op, 0)));
  if (operand_count(op) != 1 + 2 * part.rank) {
    return error_at(
        blame(op),
        "flow.tensor.slice needs a start and a length for each dimension");
  }
  Operands operands = operands_from(op, 0);
  operands.count -= part.rank;
  for (int i = 0; i < part.rank; i++) {
    Value size = operand(op, 1 + part.rank + i);
    int64_t known;
    if (mlirShapedTypeIsDynamicSize(part.dims[i])) {
      operands.items[operands.count++] = size;
    } else if (match_int(size, &known) && known != part.dims[i]) {
      return error_at(blame(op),
                      "flow.tensor.slice: length %d is not that of the result",
                      i);
    }
  }
  return build_slice(b, op, 1, &operands, part);
}

bool convert_update(Builder* b, Op op) {
  Value update = operand(op, 0);
  Shape part = shape_of(type_of(update));
  if (operand_count(op) != 2 + part.rank) {
    return error_at(blame(op),
                    "flow.tensor.update needs a start for each dimension");
  }
  Operands operands = operands_from(op, 0);
  for (int i = 0; i < part.rank; i++) {
    if (!mlirShapedTypeIsDynamicSize(part.dims[i])) continue;
    operands.items[operands.count++] = BUILD_VALUE(
        b, index_type(b), "tensor.dim",
        .operands = VALUES(update, int_constant(b, index_type(b), i)));
  }
  return build_slice(b, op, 2, &operands, part);
}
