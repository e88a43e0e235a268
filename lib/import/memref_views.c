// Reads and writes through views of a memref, as ops on tensors.
#include "import/memrefs.h"

bool is_memref(Value value) {
  return mlirTypeIsAMemRef(type_of(value)) ||
         mlirTypeIsAUnrankedMemRef(type_of(value));
}

Type tensor_for(Type memref) {
  int rank = (int)mlirShapedTypeGetRank(memref);
  int64_t* dims = NEW(int64_t, rank);
  for (int i = 0; i < rank; i++) dims[i] = mlirShapedTypeGetDimSize(memref, i);
  Type type = mlirRankedTensorTypeGet(
      rank, dims, mlirShapedTypeGetElementType(memref), mlirAttributeGetNull());
  free(dims);
  return type;
}

// Each of these takes the view's op and the elements of its source.
typedef Value Read(Builder* b, Op view, Value whole);
typedef Value Write(Builder* b, Op view, Value whole, Value part);

static Type viewed_type(Op view) {
  return tensor_for(type_of(result(view, 0)));
}

static Value read_same(Builder* b, Op view, Value whole) {
  return cast_tensor(b, whole, viewed_type(view));
}

static Value write_same(Builder* b, Op view, Value whole, Value part) {
  (void)view;
  return cast_tensor(b, part, type_of(whole));
}

static Value build_slice(Builder* b, const char* name, Op view, Values tensors,
                         Type type) {
  ValueArray operands = {0};
  for (int i = 0; i < tensors.count; i++) PUSH(operands, tensors.items[i]);
  for (int i = 1; i < operand_count(view); i++)
    PUSH(operands, operand(view, i));
  Attr given = get_attr(view, "operandSegmentSizes");
  int32_t segments[5] = {1, 1};
  for (int i = 0; i < 3; i++) {
    segments[tensors.count + i] = mlirDenseI32ArrayGetElement(given, 1 + i);
  }
  Value slice = BUILD_VALUE(
      b, type, name, .operands = VALUES_IN(operands),
      .attrs =
          ATTRS({"static_offsets", get_attr(view, "static_offsets")},
                {"static_sizes", get_attr(view, "static_sizes")},
                {"static_strides", get_attr(view, "static_strides")},
                {"operandSegmentSizes",
                 i32_array_attr(b->context, tensors.count + 3, segments)}));
  free(operands.items);
  return slice;
}

static Value read_subview(Builder* b, Op view, Value whole) {
  return build_slice(b, "tensor.extract_slice", view, VALUES(whole),
                     viewed_type(view));
}

static Value write_subview(Builder* b, Op view, Value whole, Value part) {
  return build_slice(b, "tensor.insert_slice", view, VALUES(part, whole),
                     type_of(whole));
}

static Value collapse(Builder* b, Op view, Value tensor, Type type) {
  return BUILD_VALUE(
      b, type, "tensor.collapse_shape", .operands = VALUES(tensor),
      .attrs = ATTRS({"reassociation", get_attr(view, "reassociation")}));
}

// `operands` are the tensor and the result's dynamic extents. Frees them.
static Value expand(Builder* b, Op view, ValueArray operands, Type type,
                    Attr extents) {
  Value expanded = BUILD_VALUE(
      b, type, "tensor.expand_shape", .operands = VALUES_IN(operands),
      .attrs = ATTRS({"reassociation", get_attr(view, "reassociation")},
                     {"static_output_shape", extents}));
  free(operands.items);
  return expanded;
}

static Value read_collapsed(Builder* b, Op view, Value whole) {
  return collapse(b, view, whole, viewed_type(view));
}

static Value write_collapsed(Builder* b, Op view, Value whole, Value part) {
  Shape shape = shape_of(type_of(whole));
  ValueArray operands = {0};
  PUSH(operands, part);
  for (int dim = 0; dim < shape.rank; dim++) {
    if (shape.dims[dim] == DYNAMIC) PUSH(operands, extent_of(b, whole, dim));
  }
  return expand(b, view, operands, type_of(whole),
                i64_array_attr(b->context, shape.rank, shape.dims));
}

static Value read_expanded(Builder* b, Op view, Value whole) {
  ValueArray operands = operands_of(view);
  operands.items[0] = whole;
  return expand(b, view, operands, viewed_type(view),
                get_attr(view, "static_output_shape"));
}

static Value write_expanded(Builder* b, Op view, Value whole, Value part) {
  return collapse(b, view, part, type_of(whole));
}

static Value reshape(Builder* b, Value tensor, Value extents, Type type) {
  return BUILD_VALUE(b, type, "tensor.reshape",
                     .operands = VALUES(tensor, extents));
}

// By now the second operand is the tensor that the shape held at the time.
static Value read_reshaped(Builder* b, Op view, Value whole) {
  return reshape(b, whole, operand(defining_op(operand(view, 1)), 0),
                 viewed_type(view));
}

static Value write_reshaped(Builder* b, Op view, Value whole, Value part) {
  (void)view;
  Extents extents = extents_of(b, whole);
  Value list = BUILD_VALUE(
      b, tensor_type((Shape){1, {extents.rank}}, index_type(b)),
      "tensor.from_elements", .operands = {extents.rank, extents.dims});
  return reshape(b, part, list, type_of(whole));
}

// Copies `tensor`, which `from` indexes, over `like`, which `to` indexes.
static Value permute(Builder* b, Value tensor, MlirAffineMap from, Value like,
                     MlirAffineMap to) {
  MlirAffineMap maps[] = {from, to};
  Builder body;
  Op copy = build_generic(
      b, (GenericSpec){VALUES(tensor), VALUES(like), maps, NULL}, &body);
  linalg_yield(&body, VALUES(argument(body.block, 0)));
  return result(copy, 0);
}

static MlirAffineMap permutation_of(Op view) {
  return mlirAffineMapAttrGetValue(get_attr(view, "permutation"));
}

static MlirAffineMap identity_for(Builder* b, Value tensor) {
  return mlirAffineMapMultiDimIdentityGet(b->context,
                                          shape_of(type_of(tensor)).rank);
}

static Value read_transposed(Builder* b, Op view, Value whole) {
  MlirAffineMap order = permutation_of(view);
  Extents extents = {.rank = shape_of(type_of(whole)).rank};
  for (int dim = 0; dim < extents.rank; dim++) {
    extents.dims[dim] = extent_of(
        b, whole,
        (int)mlirAffineDimExprGetPosition(mlirAffineMapGetResult(order, dim)));
  }
  Value like = sized_empty(b, viewed_type(view), &extents);
  return permute(b, whole, identity_for(b, whole), like, order);
}

static Value write_transposed(Builder* b, Op view, Value whole, Value part) {
  return permute(b, part, permutation_of(view), whole, identity_for(b, whole));
}

typedef struct {
  const char* name;
  Read* read;
  Write* write;
} ViewKind;

static const ViewKind* kind_of(Op op) {
  static const ViewKind kinds[] = {
      {"memref.assume_alignment", read_same, write_same},
      {"memref.cast", read_same, write_same},
      {"memref.collapse_shape", read_collapsed, write_collapsed},
      {"memref.expand_shape", read_expanded, write_expanded},
      {"memref.memory_space_cast", read_same, write_same},
      {"memref.reshape", read_reshaped, write_reshaped},
      {"memref.subview", read_subview, write_subview},
      {"memref.transpose", read_transposed, write_transposed},
  };
  for (int i = 0; i < COUNT_OF(kinds); i++) {
    if (op_is(op, kinds[i].name)) return &kinds[i];
  }
  return NULL;
}

bool is_view(Op op) { return kind_of(op) != NULL; }

Value root_of(Value memref) {
  while (is_view(defining_op(memref))) memref = operand(defining_op(memref), 0);
  return memref;
}

Value read_view(Builder* b, Value memref, Value contents) {
  Op view = defining_op(memref);
  if (!is_view(view)) return contents;
  return kind_of(view)->read(b, view, read_view(b, operand(view, 0), contents));
}

Value write_view(Builder* b, Value memref, Value contents, Value elements) {
  for (Op view; is_view(view = defining_op(memref));) {
    memref = operand(view, 0);
    elements =
        kind_of(view)->write(b, view, read_view(b, memref, contents), elements);
  }
  return elements;
}
