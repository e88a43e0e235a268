#include "ir/extents.h"

#include "ir/order.h"

static int dynamic_dims_before(Type type, int dim) {
  Shape shape = shape_of(type);
  int count = 0;
  for (int i = 0; i < dim; i++) count += shape.dims[i] == DYNAMIC;
  return count;
}

// The operand that has the same extents as `tensor`; null where none has.
static Value passed_on_from(Value tensor) {
  Op op = defining_op(tensor);
  Value source = {0};
  if (op_is(op, "tensor.cast") || op_is(op, "tc.opaque")) {
    source = operand(op, 0);
  } else if (is_order_op(op) ||
             (op.ptr && op_in_dialect(op, "linalg") && body_of(op).ptr)) {
    source = operand(op, operand_count(op) - result_count(op) +
                             (int)mlirOpResultGetResultNumber(tensor));
  }
  return source.ptr && mlirTypeIsARankedTensor(type_of(source)) ? source
                                                                : (Value){0};
}

static Value collapsed_extent(Builder* b, Op collapse, int dim) {
  Attr group =
      mlirArrayAttrGetElement(get_attr(collapse, "reassociation"), dim);
  Value product = int_constant(b, index_type(b), 1);
  for (intptr_t i = 0; i < mlirArrayAttrGetNumElements(group); i++) {
    int64_t member =
        mlirIntegerAttrGetValueInt(mlirArrayAttrGetElement(group, i));
    product = mul(b, product, extent_of(b, operand(collapse, 0), (int)member));
  }
  return product;
}

static Value expanded_extent(Builder* b, Op expand, int dim) {
  Attr list = get_attr(expand, "static_output_shape");
  int64_t extent = mlirDenseI64ArrayGetElement(list, dim);
  if (extent != DYNAMIC) return int_constant(b, index_type(b), extent);
  int position = 1;
  for (int i = 0; i < dim; i++) {
    position += mlirDenseI64ArrayGetElement(list, i) == DYNAMIC;
  }
  return operand(expand, position);
}

// Asking once makes equal extents the same value, which needs no check.
static Value ask_extent(Builder* b, Value tensor, int dim) {
  FOR_EACH_USE(use, tensor) {
    Op user = mlirOpOperandGetOwner(use);
    int64_t asked = 0;
    if (op_is(user, "tensor.dim") && match_int(operand(user, 1), &asked) &&
        asked == dim && mlirBlockEqual(mlirOperationGetBlock(user), b->block) &&
        (!b->before.ptr || comes_before(user, b->before))) {
      return result(user, 0);
    }
  }
  return BUILD_VALUE(
      b, index_type(b), "tensor.dim",
      .operands = VALUES(tensor, int_constant(b, index_type(b), dim)));
}

Value extent_of(Builder* b, Value tensor, int dim) {
  for (Value source = tensor; source.ptr; source = passed_on_from(tensor)) {
    tensor = source;
    int64_t extent = shape_of(type_of(tensor)).dims[dim];
    if (extent != DYNAMIC) return int_constant(b, index_type(b), extent);
  }
  Op op = defining_op(tensor);
  int position = dynamic_dims_before(type_of(tensor), dim);
  if (op_is(op, "tensor.empty")) return operand(op, position);
  if (op_is(op, "tc.view")) return operand(op, 1 + position);
  if (op_is(op, "tensor.collapse_shape")) return collapsed_extent(b, op, dim);
  if (op_is(op, "tensor.expand_shape")) return expanded_extent(b, op, dim);
  return ask_extent(b, tensor, dim);
}

Extents extents_of(Builder* b, Value tensor) {
  Extents extents = {.rank = shape_of(type_of(tensor)).rank};
  for (int dim = 0; dim < extents.rank; dim++) {
    extents.dims[dim] = extent_of(b, tensor, dim);
  }
  return extents;
}

Extents constant_extents(Builder* b, Shape shape) {
  Extents extents = {.rank = shape.rank};
  for (int dim = 0; dim < shape.rank; dim++) {
    extents.dims[dim] = int_constant(b, index_type(b), shape.dims[dim]);
  }
  return extents;
}

Shape shape_with(const Extents* extents) {
  Shape shape = {.rank = extents->rank};
  for (int dim = 0; dim < shape.rank; dim++) {
    if (!match_int(extents->dims[dim], &shape.dims[dim]) ||
        shape.dims[dim] < 0) {
      shape.dims[dim] = DYNAMIC;
    }
  }
  return shape;
}

Value total_extent(Builder* b, const Extents* extents) {
  Value product = int_constant(b, index_type(b), 1);
  for (int dim = 0; dim < extents->rank; dim++) {
    product = mul(b, product, extents->dims[dim]);
  }
  return product;
}

static Value build_sized(Builder* b, const char* name, Value source, Type type,
                         const Extents* extents, NamedAttrs attrs) {
  Shape shape = shape_of(type);
  Value operands[1 + MAX_DIMS] = {source};
  int count = source.ptr != NULL;
  for (int dim = 0; dim < shape.rank; dim++) {
    if (shape.dims[dim] == DYNAMIC) operands[count++] = extents->dims[dim];
  }
  return BUILD_VALUE(b, type, name, .operands = {count, operands},
                     .attrs = attrs);
}

Value sized_empty(Builder* b, Type type, const Extents* extents) {
  return build_sized(b, "tensor.empty", (Value){0}, type, extents,
                     (NamedAttrs){0});
}

Value sized_view(Builder* b, Value tensor, Type type, const Extents* extents) {
  if (same_type(type, type_of(tensor)) && is_static(type)) return tensor;
  return build_sized(b, "tc.view", tensor, type, extents, (NamedAttrs){0});
}

Value empty_of(Builder* b, const Extents* extents, Type element) {
  return sized_empty(b, tensor_type(shape_with(extents), element), extents);
}

Value empty_like(Builder* b, Value tensor, Type element) {
  Shape shape = shape_of(type_of(tensor));
  Extents extents = {.rank = shape.rank};
  for (int dim = 0; dim < shape.rank; dim++) {
    if (shape.dims[dim] == DYNAMIC) {
      extents.dims[dim] = extent_of(b, tensor, dim);
    }
  }
  return sized_empty(b, tensor_type(shape, element), &extents);
}

static Attr reassociation(MlirContext context, int rank, const int* widths) {
  Attr groups[MAX_DIMS];
  Attr members[MAX_DIMS];
  for (int group = 0, next = 0; group < rank; group++) {
    for (int i = 0; i < widths[group]; i++) {
      members[i] = i64_attr(context, next++);
    }
    groups[group] = mlirArrayAttrGet(context, widths[group], members);
  }
  return mlirArrayAttrGet(context, rank, groups);
}

Value expand_dims(Builder* b, Value tensor, Type type, const int* widths,
                  const Extents* extents) {
  int rank = shape_of(type_of(tensor)).rank;
  Shape to = shape_of(type);
  return build_sized(
      b, "tensor.expand_shape", tensor, type, extents,
      ATTRS({"reassociation", reassociation(b->context, rank, widths)},
            {"static_output_shape",
             i64_array_attr(b->context, to.rank, to.dims)}));
}

Value collapse_dims(Builder* b, Value tensor, Type type, const int* widths) {
  Attr groups = reassociation(b->context, shape_of(type).rank, widths);
  return BUILD_VALUE(b, type, "tensor.collapse_shape",
                     .operands = VALUES(tensor),
                     .attrs = ATTRS({"reassociation", groups}));
}

Value regroup(Builder* b, Value tensor, Type type, int dim, Values dynamic) {
  int rank = shape_of(type_of(tensor)).rank;
  Shape to = shape_of(type);
  if (rank == to.rank) return tensor;
  int widths[MAX_DIMS];
  for (int i = 0; i < MAX_DIMS; i++) {
    widths[i] = i == dim ? 1 + abs(rank - to.rank) : 1;
  }
  if (rank > to.rank) return collapse_dims(b, tensor, type, widths);
  Extents extents = {.rank = to.rank};
  for (int i = 0, next = 0; i < to.rank && next < dynamic.count; i++) {
    if (to.dims[i] == DYNAMIC) extents.dims[i] = dynamic.items[next++];
  }
  return expand_dims(b, tensor, type, widths, &extents);
}

Value cast_tensor(Builder* b, Value tensor, Type type) {
  if (same_type(type, type_of(tensor))) return tensor;
  return BUILD_VALUE(b, type, "tensor.cast", .operands = VALUES(tensor));
}

Extents last_indices(Builder* b, Value tensor) {
  Extents last = extents_of(b, tensor);
  Value any = min_const(b, total_extent(b, &last), 1);
  for (int dim = 0; dim < last.rank; dim++) {
    last.dims[dim] = mul(b, add_const(b, last.dims[dim], -1), any);
  }
  return last;
}
