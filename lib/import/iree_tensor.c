// Turns IREE's constants, barriers and flow.tensor ops into upstream's. A `?`
// is passed on: canonicalizing removes it wherever the extent is known.
#include "import/decompose.h"
#include "import/iree.h"
#include "ir/extents.h"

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

static Value reshape(Builder* b, Value value, Type type, Values dims) {
  if (same_type(type_of(value), type) && dims.count == 0) return value;
  Value flat = regroup(b, value, flat_type(type_of(value)), 0, (Values){0});
  if (!same_type(type_of(flat), flat_type(type))) {
    flat = BUILD_VALUE(b, flat_type(type), "tensor.cast",
                       .operands = VALUES(flat));
  }
  return regroup(b, flat, type, 0, dims);
}

static Value bitcast_elements(Builder* b, Value value, Type element) {
  Type type = with_elements(type_of(value), element);
  return same_type(type, type_of(value))
             ? value
             : BUILD_VALUE(b, type, "arith.bitcast", .operands = VALUES(value));
}

static bool has_plain_bytes(Type type) {
  return bit_width(type) > 1 && is_power_of_two(bit_width(type)) &&
         !mlirTypeIsAIndex(element_of(type));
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
    return error_at(
        loc, "a bitcast of %s elements is not supported",
        type_name(element_of(has_plain_bytes(from) ? to : from)).text);
  }
  if (!is_static_tensor(value) || !mlirShapedTypeHasStaticShape(to)) {
    return bit_width(from) == bit_width(to) ||
           (check_type(loc, from) && check_type(loc, to));
  }
  return byte_size(from) == byte_size(to) ||
         error_at(loc, "%s and %s differ in size", type_name(from).text,
                  type_name(to).text);
}

static Value count_bytes(Builder* b, Value tensor) {
  Extents extents = extents_of(b, tensor);
  Value bits =
      mul_const(b, total_extent(b, &extents), bit_width(type_of(tensor)));
  return div_const(b, add_const(b, bits, 7), 8);
}

static Value checked_view(Builder* b, Value value, Type type, Values dims) {
  Value operands[1 + MAX_DIMS] = {value};
  for (int i = 0; i < dims.count; i++) operands[1 + i] = dims.items[i];
  Value view =
      BUILD_VALUE(b, type, "tc.view", .operands = {1 + dims.count, operands});
  if (is_static(type_of(value)) && is_static(type)) return view;
  Builder before = builder_before(defining_op(view));
  Value has = count_bytes(&before, value);
  Value needs = count_bytes(&before, view);
  Attr message = string_attr(b->context, "bitcast: expected {} bytes, got {}");
  BUILD(&before, "tc.require",
        .operands = VALUES(compare(&before, EQUAL, has, needs), needs, has),
        .attrs = ATTRS({"message", message},
                       {"about_shapes", mlirUnitAttrGet(b->context)}));
  return view;
}

// Bitcasts of i1. An element is a bit where the sizes say so, and otherwise the
// byte that it is in a buffer.

static bool holds_bits(Type bools, Type other) {
  return is_static(bools) && is_static(other) &&
         ceil_div(element_count(bools), 8) == byte_size(other);
}

static Type bytes_of(Builder* b, Type type) {
  return tensor_type((Shape){1, {byte_size(type)}}, int_type(b, 8));
}

static Value change_width(Builder* b, Value tensor, const char* name,
                          int bits) {
  Builder body;
  Type element = int_type(b, bits);
  Value made = build_elementwise(
      b, VALUES(tensor), with_elements(type_of(tensor), element), &body);
  linalg_yield(&body,
               VALUES(cast(&body, name, argument(body.block, 0), element)));
  return made;
}

static Value as_bools(Builder* b, Value value, Type type, Values dims) {
  bool is_packed = holds_bits(type, type_of(value));
  Type i8 = int_type(b, 8);
  Value bytes = reinterpret(
      b, value,
      is_packed ? bytes_of(b, type_of(value)) : with_elements(type, i8), dims);
  if (!bytes.ptr) return bytes;
  if (!is_packed) return change_width(b, bytes, "arith.trunci", 1);
  Indexed out = begin_indexed(b, (Values){0}, flat_type(type));
  Builder* body = &out.body;
  Value at = div_const(body, out.at[0], 8);
  Value byte = element_at(body, bytes, &at);
  Value shift = convert(body, mod_const(body, out.at[0], 8), i8);
  Value bit =
      convert(body, binary(body, "arith.shrui", byte, shift), element_of(type));
  return reshape(b, end_indexed(&out, bit), type, dims);
}

static Value from_bools(Builder* b, Value bools, Type type, Values dims) {
  Value bytes = change_width(b, bools, "arith.extui", 8);
  if (!holds_bits(type_of(bools), type))
    return reinterpret(b, bytes, type, dims);
  Type i8 = int_type(b, 8);
  Value flat = reshape(b, bytes, flat_type(type_of(bytes)), dims);
  flat = padded_to(b, flat, (Shape){1, {8 * byte_size(type)}}, zero(b, i8));
  Indexed out = begin_indexed(b, (Values){0}, bytes_of(b, type));
  Builder* body = &out.body;
  Value byte = zero(body, i8);
  for (int i = 7; i >= 0; i--) {
    Value at = add_const(body, mul_const(body, out.at[0], 8), i);
    byte = add(body, mul_const(body, byte, 2), element_at(body, flat, &at));
  }
  return reinterpret(b, end_indexed(&out, byte), type, dims);
}

Value reinterpret(Builder* b, Value value, Type type, Values dims) {
  value = without_cast(value);
  if (!check_dims(b->loc, type, dims.count)) return (Value){0};
  if ((bit_width(type) == 1) != (bit_width(type_of(value)) == 1)) {
    return (bit_width(type) == 1 ? as_bools : from_bools)(b, value, type, dims);
  }
  if (!check_same_bytes(b->loc, value, type)) return (Value){0};
  Type from = type_of(value);
  if (bit_width(from) != bit_width(type) ||
      is_complex(from) != is_complex(type)) {
    return checked_view(b, value, type, dims);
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
