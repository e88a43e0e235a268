// Converts between the parts of an emulated tensor and the bytes of a buffer,
// in which complex parts alternate and elements of 2 or 4 bits are packed.
#include "bridge/ir.h"
#include "import/decompose.h"
#include "import/emulate.h"
#include "ir/parameters.h"

enum { MAX_PER_BYTE = 4 };

static int per_byte(Type type) { return 8 / storage_bits(type); }

static Type with_last_dim(Type type, int64_t extent) {
  Shape shape = shape_of(type);
  shape.dims[shape.rank++] = extent;
  return tensor_type(shape, element_of(type));
}

Value map_tensors(Builder* b, Values inputs, int first, Type type,
                  Extents extents, Builder* body) {
  int rank = shape_of(type).rank;
  MlirAffineMap maps[MAX_PER_BYTE + 1];
  for (int i = 0; i < inputs.count; i++) {
    MlirAffineExpr at[MAX_DIMS];
    int count = shape_of(type_of(inputs.items[i])).rank;
    for (int dim = 0; dim < count; dim++) {
      at[dim] = dim < rank ? mlirAffineDimExprGet(b->context, dim)
                           : mlirAffineConstantExprGet(b->context, first + i);
    }
    maps[i] = mlirAffineMapGet(b->context, rank, 0, count, at);
  }
  maps[inputs.count] = mlirAffineMapMultiDimIdentityGet(b->context, rank);
  Value empty = sized_empty(b, type, &extents);
  return result(
      build_generic(b, (GenericSpec){inputs, VALUES(empty), maps, NULL}, body),
      0);
}

// Complex numbers.

Type joined_type(Type type) {
  return is_complex(type) ? with_last_dim(part_type(type), 2) : part_type(type);
}

Value join_parts(Builder* b, Parts parts) {
  if (parts.count == 1) return parts.items[0];
  Type type = type_of(parts.items[0]);
  Builder body;
  Value joined = map_tensors(b, VALUES_IN(parts), 0, with_last_dim(type, 2),
                             extents_of(b, parts.items[0]), &body);
  Value is_real = compare_const(&body, EQUAL,
                                iteration_index(&body, shape_of(type).rank), 0);
  linalg_yield(&body, VALUES(choose(&body, is_real, argument(body.block, 0),
                                    argument(body.block, 1))));
  return joined;
}

Parts split_parts(Builder* b, Value joined, Type type) {
  if (!is_complex(type)) return one_part(joined);
  Parts parts = {.count = 2};
  Extents extents = extents_of(b, joined);
  for (int i = 0; i < parts.count; i++) {
    Builder body;
    parts.items[i] =
        map_tensors(b, VALUES(joined), i, part_type(type), extents, &body);
    linalg_yield(&body, VALUES(argument(body.block, 0)));
  }
  return parts;
}

// Packed elements. Where each row starts on a byte, the indexing maps are
// linear. Otherwise the tensor is taken flat, and its elements are gathered.

static bool has_whole_rows(Type type) {
  Shape shape = shape_of(type);
  return shape.rank > 0 && shape.dims[shape.rank - 1] > 0 &&
         shape.dims[shape.rank - 1] % per_byte(type) == 0;
}

static Type row_bytes_type(Type type) {
  Shape shape = shape_of(type);
  shape.dims[shape.rank - 1] /= per_byte(type);
  return tensor_type(shape, element_of(part_type(type)));
}

typedef struct {
  Type type;
  Extents extents;
} Flat;

// A row of i8, one for each `group` of `count` things.
static Flat flat_bytes(Builder* b, Value count, int group) {
  count = div_const(b, add_const(b, count, group - 1), group);
  Extents extents = {1, {count}};
  return (Flat){tensor_type(shape_with(&extents), int_type(b, 8)), extents};
}

static Value field_of(Builder* b, Value byte, Value position, Type type) {
  Value shift = mul_const(b, position, bit_width(type));
  return binary(b, "arith.shrui", byte, convert(b, shift, type_of(byte)));
}

static Value byte_of(Builder* b, const Value* fields, Type type) {
  Value byte = zero(b, type_of(fields[0]));
  Type integer = int_type(b, bit_width(type));
  for (int i = 0; i < per_byte(type); i++) {
    Value shift = int_constant(b, type_of(byte), (int64_t)i * bit_width(type));
    Value field = exact_scalar(b, fields[i], integer, false);
    byte = binary(b, "arith.ori", byte, binary(b, "arith.shli", field, shift));
  }
  return byte;
}

static void note_unpacking(Value fields, Type type) {
  Op op = defining_op(fields);
  set_attr(op, UNPACKS_ATTR, i64_attr(context_of(op), bit_width(type)));
}

static Value unpack_rows(Builder* b, Value source, Type type, Extents extents) {
  Type rows = row_bytes_type(type);
  Builder body;
  Value fields =
      map_tensors(b, VALUES(sized_view(b, source, rows, &extents)), 0,
                  with_last_dim(rows, per_byte(type)), extents, &body);
  Value position = iteration_index(&body, shape_of(type).rank);
  linalg_yield(
      &body, VALUES(field_of(&body, argument(body.block, 0), position, type)));
  note_unpacking(fields, type);
  return sized_view(b, fields, part_type(type), &extents);
}

static Value pack_rows(Builder* b, Value part, Type type, Extents extents) {
  Type rows = row_bytes_type(type);
  Value grouped =
      sized_view(b, part, with_last_dim(rows, per_byte(type)), &extents);
  Value fields[MAX_PER_BYTE] = {grouped, grouped, grouped, grouped};
  Builder body;
  Value bytes =
      map_tensors(b, (Values){per_byte(type), fields}, 0, rows, extents, &body);
  for (int i = 0; i < per_byte(type); i++) fields[i] = argument(body.block, i);
  linalg_yield(&body, VALUES(byte_of(&body, fields, type)));
  return bytes;
}

static Value unpack_flat(Builder* b, Value source, Type type, Extents extents) {
  Value count = total_extent(b, &extents);
  Flat packed = flat_bytes(b, count, per_byte(type));
  Flat unpacked = flat_bytes(b, count, 1);
  Value bytes = sized_view(b, source, packed.type, &packed.extents);
  Builder body;
  Value fields =
      map_tensors(b, (Values){0}, 0, unpacked.type, unpacked.extents, &body);
  Value index = iteration_index(&body, 0);
  Value at = div_const(&body, index, per_byte(type));
  Value byte = element_at(&body, bytes, &at);
  Value position = mod_const(&body, index, per_byte(type));
  linalg_yield(&body, VALUES(field_of(&body, byte, position, type)));
  note_unpacking(fields, type);
  return sized_view(b, fields, part_type(type), &extents);
}

static Value pack_flat(Builder* b, Value part, Type type, Extents extents) {
  Value count = total_extent(b, &extents);
  Value last = add_const(b, count, -1);
  Flat packed = flat_bytes(b, count, per_byte(type));
  Flat unpacked = flat_bytes(b, count, 1);
  Value flat = sized_view(b, part, unpacked.type, &unpacked.extents);
  Builder body;
  Value bytes =
      map_tensors(b, (Values){0}, 0, packed.type, packed.extents, &body);
  Value first = mul_const(&body, iteration_index(&body, 0), per_byte(type));
  Value fields[MAX_PER_BYTE] = {0};
  for (int i = 0; i < per_byte(type); i++) {
    Value index = add_const(&body, first, i);
    Value at = binary(&body, "arith.minsi", index, last);
    Value field = element_at(&body, flat, &at);
    fields[i] = choose(&body, compare(&body, GREATER, index, last),
                       zero(&body, type_of(field)), field);
  }
  linalg_yield(&body, VALUES(byte_of(&body, fields, type)));
  return bytes;
}

Parts read_buffer(Builder* b, Value source, Type type, Extents extents) {
  if (!is_sub_byte(type)) {
    return split_parts(b, sized_view(b, source, joined_type(type), &extents),
                       type);
  }
  return one_part(has_whole_rows(type) ? unpack_rows(b, source, type, extents)
                                       : unpack_flat(b, source, type, extents));
}

Value write_buffer(Builder* b, Parts parts, Type type) {
  if (!is_sub_byte(type)) return join_parts(b, parts);
  Value part = parts.items[0];
  Extents extents = extents_of(b, part);
  return has_whole_rows(type) ? pack_rows(b, part, type, extents)
                              : pack_flat(b, part, type, extents);
}

// Literals. A dense attribute gives each element whole bytes. So may a
// resource, unless it is packed.

static bool is_splat(Attr literal) {
  return mlirAttributeIsADenseElements(literal) &&
         mlirDenseElementsAttrIsSplat(literal);
}

static void copy_element(Attr literal, int64_t index, uint8_t* out) {
  Type type = mlirAttributeGetType(literal);
  int bytes = element_bytes(type);
  const uint8_t* data;
  if (mlirAttributeIsADenseElements(literal)) {
    data = mlirDenseElementsAttrGetRawData(literal);
  } else {
    MlirStringRef blob = bridge_resource_data(literal);
    data = (const uint8_t*)blob.data;
    if ((int64_t)blob.length < element_count(type)) {
      int64_t bit = index * bit_width(type);
      *out = data[bit / 8] >> (bit % 8);
      return;
    }
  }
  memcpy(out, data + (is_splat(literal) ? 0 : index * bytes), bytes);
}

static bool is_resource_of(Attr literal, Type type) {
  return mlirAttributeIsADenseResourceElements(literal) &&
         resource_size(literal) == byte_size(type);
}

Attr joined_literal(Attr literal) {
  Type type = mlirAttributeGetType(literal);
  Type joined = joined_type(type);
  if (is_resource_of(literal, joined)) {
    return bridge_bitcast_literal(literal, joined);
  }
  int64_t count = element_count(type);
  if (is_splat(literal) && !is_complex(type)) count = min64(count, 1);
  size_t stride = (size_t)element_bytes(is_complex(type) ? type : joined);
  uint8_t* bytes = allocate(count, stride);
  for (int64_t i = 0; i < count; i++) {
    copy_element(literal, i, bytes + (i * stride));
  }
  Attr made = mlirDenseElementsAttrRawBufferGet(joined, count * stride, bytes);
  free(bytes);
  return made;
}

static Attr packed_literal(Attr literal) {
  Type type = mlirAttributeGetType(literal);
  Type packed = has_whole_rows(type)
                    ? row_bytes_type(type)
                    : tensor_type((Shape){1, {byte_size(type)}},
                                  element_of(part_type(type)));
  if (is_resource_of(literal, packed)) {
    return bridge_bitcast_literal(literal, packed);
  }
  int bits = bit_width(type);
  int64_t count = element_count(type);
  uint8_t* bytes = NEW(uint8_t, byte_size(type));
  for (int64_t i = 0; i < count; i++) {
    uint8_t field = 0;
    copy_element(literal, i, &field);
    bytes[i * bits / 8] |= (field & ((1 << bits) - 1)) << (i * bits % 8);
  }
  Attr made = mlirDenseElementsAttrRawBufferGet(packed, byte_size(type), bytes);
  free(bytes);
  return made;
}

Parts emulate_weight(Builder* b, Attr literal) {
  Type type = mlirAttributeGetType(literal);
  Attr stored =
      is_sub_byte(type) ? packed_literal(literal) : joined_literal(literal);
  return read_buffer(b, constant_or_fill(b, stored), type,
                     constant_extents(b, shape_of(type)));
}
