// The scalar and tensor ops that several mps converters build.
#include <math.h>

#include "import/mps.h"
#include "import/small_floats.h"

// Shapes and types.

int kind_of(Type type) {
  Type element = element_of(type);
  if (is_float(element)) return FLOATS;
  if (!mlirTypeIsAInteger(element)) return 0;
  if (bit_width(element) == 1) return BOOLS;
  return mlirIntegerTypeIsUnsigned(element) ? UNSIGNED : SIGNED;
}

static bool lacks_sign(Type type) { return kind_of(type) & (UNSIGNED | BOOLS); }

bool same_dims(Shape x, Shape y) {
  return x.rank == y.rank &&
         memcmp(x.dims, y.dims, x.rank * sizeof x.dims[0]) == 0;
}

Shape sub_shape(Shape shape, int first, int count) {
  Shape part = {.rank = count};
  memcpy(part.dims, shape.dims + first, count * sizeof part.dims[0]);
  return part;
}

Shape spliced(Shape shape, int at, int removed, Shape inserted) {
  Shape out = sub_shape(shape, 0, at);
  for (int dim = 0; dim < inserted.rank; dim++) {
    out.dims[out.rank++] = inserted.dims[dim];
  }
  for (int dim = at + removed; dim < shape.rank; dim++) {
    out.dims[out.rank++] = shape.dims[dim];
  }
  return out;
}

Shape without_axes(Shape shape, unsigned axes) {
  Shape out = {0};
  for (int dim = 0; dim < shape.rank; dim++) {
    if (!has_axis(axes, dim)) out.dims[out.rank++] = shape.dims[dim];
  }
  return out;
}

Type working_type(const Builder* b, Type element) {
  return is_float(element) && bit_width(element) < 32 ? f32_type(b) : element;
}

// Scalars.

Value to_working_type(Builder* b, Value x) {
  return convert(b, x, working_type(b, type_of(x)));
}

static Value resize_integer(Builder* b, Value x, Type element) {
  Type from = type_of(x);
  if (bit_width(from) == bit_width(element)) return x;
  if (bit_width(from) > bit_width(element)) {
    return cast(b, "arith.trunci", x, element);
  }
  return cast(b, lacks_sign(from) ? "arith.extui" : "arith.extsi", x, element);
}

Value astype(Builder* b, Value x, Type element) {
  Type from = type_of(x);
  if (same_type(from, element)) return x;
  if (mlirTypeIsAIndex(from)) {
    return astype(b, convert(b, x, int_type(b, 64)), element);
  }
  if (mlirTypeIsAIndex(element)) {
    return convert(b, astype(b, x, int_type(b, 64)), element);
  }
  if (kind_of(element) == BOOLS) return compare(b, NOT_EQUAL, x, zero(b, from));
  if (is_float(from) && is_float(element)) return convert(b, x, element);
  if (is_float(from)) {
    return cast(b, lacks_sign(element) ? "arith.fptoui" : "arith.fptosi", x,
                element);
  }
  if (!is_float(element)) return resize_integer(b, x, element);
  return cast(b, lacks_sign(from) ? "arith.uitofp" : "arith.sitofp", x,
              element);
}

Value apply_scalar_op(Builder* b, ScalarOps ops, Values x) {
  Type type = type_of(x.items[0]);
  const char* name = is_float(type)     ? ops.for_floats
                     : lacks_sign(type) ? ops.for_unsigned
                                        : ops.for_signed;
  return BUILD_VALUE(b, type, name, .operands = x);
}

Value compare_by_sign(Builder* b, Comparison comparison, Value x, Value y) {
  // In arith's CmpIPredicate, the unsigned orderings follow the signed ones.
  enum { ORDERINGS = 4 };
  Value holds = compare(b, comparison, x, y);
  if (lacks_sign(type_of(x)) && comparison >= LESS) {
    set_attr(defining_op(holds), "predicate",
             i64_attr(b->context, (int64_t)comparison + ORDERINGS));
  }
  return holds;
}

Value extreme_value(Builder* b, Type element, bool highest) {
  if (is_float(element)) {
    return float_constant(b, element, float_limit(element, highest));
  }
  if (lacks_sign(element)) return int_constant(b, element, highest ? -1 : 0);
  int64_t most = INT64_MAX >> (64 - bit_width(element));
  return int_constant(b, element, highest ? most : -most - 1);
}

// Generics.

static void take_arguments(Body* body) {
  for (int i = 0; i < argument_count(body->b.block); i++) {
    body->x[i] = argument(body->b.block, i);
  }
}

Body begin_generic(Builder* b, GenericSpec spec) {
  Body body = {0};
  body.tensor = result(build_generic(b, spec, &body.b), 0);
  take_arguments(&body);
  return body;
}

Body begin_map(Builder* b, Values inputs, Shape shape, Type element) {
  Body body = {0};
  body.tensor =
      build_elementwise(b, inputs, tensor_type(shape, element), &body.b);
  take_arguments(&body);
  return body;
}

Value end_body(Body* body, Value scalar) {
  linalg_yield(&body->b,
               VALUES(astype(&body->b, scalar, elements_of(body->tensor))));
  return body->tensor;
}

// Tensors.

Value ints_constant(Builder* b, Type type, const int64_t* values) {
  Attr items[MAX_INTS];
  for (int i = 0; i < element_count(type); i++) {
    items[i] = mlirIntegerAttrGet(element_of(type), values[i]);
  }
  return constant(b,
                  mlirDenseElementsAttrGet(type, element_count(type), items));
}

Value tensor_astype(Builder* b, Value x, Type element) {
  if (same_type(elements_of(x), element)) return x;
  Body body = begin_map(b, VALUES(x), dims_of(x), element);
  return end_body(&body, body.x[0]);
}

Value with_axis_order(Builder* b, Value x, const int64_t* order) {
  Shape from = dims_of(x);
  Shape to = from;
  if (from.rank == 0) return x;
  for (int dim = 0; dim < from.rank; dim++) {
    to.dims[dim] = from.dims[order[dim]];
  }
  Type element = elements_of(x);
  Type type = tensor_type(to, element);
  Op transpose = BUILD(
      b, "linalg.transpose", .operands = VALUES(x, empty_tensor(b, type)),
      .results = TYPES(type), .regions = 1,
      .attrs =
          ATTRS({"permutation", i64_array_attr(b->context, to.rank, order)}));
  Builder body = add_block(transpose, 0, TYPES(element, element));
  linalg_yield(&body, VALUES(argument(body.block, 0)));
  return result(transpose, 0);
}

Value with_padding(Builder* b, Value x, const int64_t* before,
                   const int64_t* after, Value scalar) {
  static const int32_t segments[] = {1, 0, 0};
  Shape shape = dims_of(x);
  Type indices[MAX_DIMS];
  for (int dim = 0; dim < shape.rank; dim++) {
    shape.dims[dim] += before[dim] + after[dim];
    indices[dim] = index_type(b);
  }
  if (same_dims(shape, dims_of(x))) return x;
  Op pad = BUILD(
      b, "tensor.pad", .operands = VALUES(x),
      .results = TYPES(tensor_type(shape, elements_of(x))), .regions = 1,
      .attrs = ATTRS(
          {"static_low", i64_array_attr(b->context, shape.rank, before)},
          {"static_high", i64_array_attr(b->context, shape.rank, after)},
          {"operandSegmentSizes", i32_array_attr(b->context, 3, segments)}));
  Builder body = add_block(pad, 0, (Types){shape.rank, indices});
  BUILD(&body, "tensor.yield", .operands = VALUES(scalar));
  return result(pad, 0);
}

Value with_axes_reversed(Builder* b, Value x, unsigned axes) {
  MlirContext context = b->context;
  Shape shape = dims_of(x);
  if (axes == 0 || element_count(type_of(x)) <= 1) return x;
  MlirAffineExpr at[MAX_DIMS];
  for (int dim = 0; dim < shape.rank; dim++) {
    at[dim] = mlirAffineDimExprGet(context, dim);
    if (!has_axis(axes, dim)) continue;
    at[dim] = mlirAffineAddExprGet(
        mlirAffineMulExprGet(at[dim], mlirAffineConstantExprGet(context, -1)),
        mlirAffineConstantExprGet(context, shape.dims[dim] - 1));
  }
  MlirAffineMap maps[] = {
      mlirAffineMapGet(context, shape.rank, 0, shape.rank, at),
      mlirAffineMapMultiDimIdentityGet(context, shape.rank)};
  Body body = begin_generic(
      b, (GenericSpec){VALUES(x), VALUES(empty_tensor(b, type_of(x))), maps,
                       NULL});
  return end_body(&body, body.x[0]);
}

Value sum_of_products(Builder* b, GenericSpec spec) {
  Body e = begin_generic(b, spec);
  Value x = astype(&e.b, e.x[0], type_of(e.x[2]));
  Value y = astype(&e.b, e.x[1], type_of(e.x[2]));
  return end_body(&e, add(&e.b, e.x[2], mul(&e.b, x, y)));
}
