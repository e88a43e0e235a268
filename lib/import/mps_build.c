// The scalar and tensor ops that several mps converters build.
#include <math.h>

#include "import/mps.h"
#include "import/small_floats.h"

const ScalarOps sum_ops = {"arith.addf", "arith.addi", "arith.addi",
                           "complex.add"};
const ScalarOps difference_ops = {"arith.subf", "arith.subi", "arith.subi",
                                  "complex.sub"};
const ScalarOps product_ops = {"arith.mulf", "arith.muli", "arith.muli",
                               "complex.mul"};
const ScalarOps quotient_ops = {"arith.divf", "arith.divsi", "arith.divui",
                                "complex.div"};
const ScalarOps minimum_ops = {"arith.minimumf", "arith.minsi", "arith.minui",
                               NULL};
const ScalarOps maximum_ops = {"arith.maximumf", "arith.maxsi", "arith.maxui",
                               NULL};

// Shapes and types.

int kind_of(Type type) {
  Type element = element_of(type);
  if (is_complex(element)) return COMPLEX;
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

bool same_element(Type x, Type y) {
  return same_type(element_of(x), element_of(y)) ||
         (kind_of(x) == SIGNED && kind_of(y) == SIGNED &&
          bit_width(x) == bit_width(y));
}

bool may_be(Type x, Type y) {
  if (mlirShapedTypeGetRank(x) != mlirShapedTypeGetRank(y)) return false;
  for (int dim = 0; dim < mlirShapedTypeGetRank(x); dim++) {
    int64_t first = mlirShapedTypeGetDimSize(x, dim);
    int64_t second = mlirShapedTypeGetDimSize(y, dim);
    if (first != second && first != DYNAMIC && second != DYNAMIC) return false;
  }
  return same_element(x, y);
}

bool is_empty(Value x) {
  Shape shape = dims_of(x);
  for (int dim = 0; dim < shape.rank; dim++) {
    if (shape.dims[dim] == 0) return true;
  }
  return false;
}

Type working_type(const Builder* b, Type element) {
  if (is_complex(element)) {
    return mlirComplexTypeGet(
        working_type(b, mlirComplexTypeGetElementType(element)));
  }
  return is_float(element) && bit_width(element) < 32 ? f32_type(b) : element;
}

// Scalars.

Value to_working_type(Builder* b, Value x) {
  return astype(b, x, working_type(b, type_of(x)));
}

Value complex_of(Builder* b, Value real, Value imaginary) {
  return BUILD_VALUE(b, mlirComplexTypeGet(type_of(real)), "complex.create",
                     .operands = VALUES(real, imaginary));
}

Value complex_part(Builder* b, Value z, bool is_imaginary) {
  Type type = type_of(z);
  if (!is_complex(type)) return is_imaginary ? zero(b, type) : z;
  return BUILD_VALUE(b, mlirComplexTypeGetElementType(type),
                     is_imaginary ? "complex.im" : "complex.re",
                     .operands = VALUES(z));
}

Value number_of(Builder* b, Type type, double value) {
  if (is_complex(type))
    return astype(b, float_constant(b, f32_type(b), value), type);
  return is_float(type) ? float_constant(b, type, value)
                        : int_constant(b, type, (int64_t)value);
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
  if (kind_of(element) == BOOLS)
    return compare_by_sign(b, NOT_EQUAL, x, zero(b, from));
  if (is_complex(element)) {
    Type part = mlirComplexTypeGetElementType(element);
    Value real = astype(b, complex_part(b, x, false), part);
    return complex_of(b, real, astype(b, complex_part(b, x, true), part));
  }
  if (is_complex(from)) return astype(b, complex_part(b, x, false), element);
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
  const char* name = is_complex(type)   ? ops.for_complex
                     : is_float(type)   ? ops.for_floats
                     : lacks_sign(type) ? ops.for_unsigned
                                        : ops.for_signed;
  return BUILD_VALUE(b, type, name, .operands = x);
}

Value compare_by_sign(Builder* b, Comparison comparison, Value x, Value y) {
  // In arith's CmpIPredicate, the unsigned orderings follow the signed ones.
  enum { ORDERINGS = 4 };
  if (is_complex(type_of(x))) {
    return BUILD_VALUE(b, int_type(b, 1),
                       comparison == EQUAL ? "complex.eq" : "complex.neq",
                       .operands = VALUES(x, y));
  }
  Value holds = compare(b, comparison, x, y);
  if (lacks_sign(type_of(x)) && comparison >= LESS) {
    set_attr(defining_op(holds), "predicate",
             i64_attr(b->context, (int64_t)comparison + ORDERINGS));
  }
  return holds;
}

Value is_index_of(Builder* b, Value at, Value extent) {
  Value is_natural = compare_const(b, GREATER_EQUAL, at, 0);
  return both(b, is_natural, compare(b, LESS, at, extent));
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

Body begin_map(Builder* b, Values inputs, Extents extents, Type element) {
  Body body = {0};
  body.tensor = build_elementwise_into(b, inputs,
                                       empty_of(b, &extents, element), &body.b);
  take_arguments(&body);
  return body;
}

Value* take_loops(Builder* b, Value* at, int first_loop, int count) {
  for (int i = 0; i < count; i++) *at++ = iteration_index(b, first_loop + i);
  return at;
}

Value end_body(Body* body, Value scalar) {
  linalg_yield(&body->b,
               VALUES(astype(&body->b, scalar, elements_of(body->tensor))));
  return body->tensor;
}

// Tensors.

Value filled(Builder* b, Extents extents, Value scalar) {
  return fill_tensor(b, empty_of(b, &extents, type_of(scalar)), scalar);
}

Value reshaped(Builder* b, Value x, Extents extents) {
  Shape shape = shape_with(&extents);
  Type type = tensor_type(shape, elements_of(x));
  if (is_static(type) && is_static(type_of(x))) return with_shape(b, x, shape);
  int dynamic = 0;
  bool is_unchanged = same_type(type, type_of(x));
  for (int dim = 0; dim < shape.rank; dim++)
    dynamic += shape.dims[dim] == DYNAMIC;
  // Several dynamic extents may trade elements, and one beside a 0 is free.
  for (int dim = 0;
       is_unchanged && (dynamic > 1 || is_empty(x)) && dim < shape.rank;
       dim++) {
    is_unchanged = is_same_extent(extents.dims[dim], extent_of(b, x, dim));
  }
  return is_unchanged ? x : sized_view(b, x, type, &extents);
}

Value with_static_dims(Builder* b, Value x, Shape shape) {
  return cast_tensor(b, x, tensor_type(shape, elements_of(x)));
}

Value broadcast_copy(Builder* b, Value x, Extents extents) {
  if (same_dims(dims_of(x), shape_with(&extents))) return x;
  Body body = begin_map(b, VALUES(x), extents, elements_of(x));
  return end_body(&body, body.x[0]);
}

// A broadcast along a new axis beside each one that repeats.
Value repeated(Call* c, Value x, Extents times, Repetition what) {
  Extents extents = extents_of(c->b, x);
  Extents source = extents;
  Extents copies = extents;
  for (int dim = extents.rank - 1; dim >= 0; dim--) {
    if (is_known_as(times.dims[dim], 1)) continue;
    if (!REQUIRE(c, source.rank < MAX_DIMS,
                 "more than %d loops are not supported", MAX_DIMS)) {
      return NO_VALUE;
    }
    int at = dim + (what == EACH_ELEMENT);
    source = spliced(source, at, 0, (Extents){1, {index_value(c->b, 1)}});
    copies = spliced(copies, at, 0, sub_extents(times, dim, 1));
    extents.dims[dim] = extent_times(c->b, extents.dims[dim], times.dims[dim]);
  }
  if (!expect_valid(c, extents)) return NO_VALUE;
  return reshaped(c->b, broadcast_copy(c->b, reshaped(c->b, x, source), copies),
                  extents);
}

Value tensor_astype(Builder* b, Value x, Type element) {
  if (same_type(elements_of(x), element)) return x;
  Body body = begin_map(b, VALUES(x), extents_of(b, x), element);
  return end_body(&body, body.x[0]);
}

Value with_axis_order(Builder* b, Value x, const int64_t* order) {
  Extents from = extents_of(b, x);
  Extents to = from;
  Shape shape = dims_of(x);
  if (from.rank == 0) return x;
  for (int dim = 0; dim < from.rank; dim++) {
    to.dims[dim] = from.dims[order[dim]];
    shape.dims[dim] = dims_of(x).dims[order[dim]];
  }
  Type element = elements_of(x);
  Type type = tensor_type(shape, element);
  Op transpose = BUILD(
      b, "linalg.transpose", .operands = VALUES(x, sized_empty(b, type, &to)),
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
  bool pads = false;
  for (int dim = 0; dim < shape.rank; dim++) {
    if (shape.dims[dim] != DYNAMIC) shape.dims[dim] += before[dim] + after[dim];
    pads |= before[dim] + after[dim] > 0;
    indices[dim] = index_type(b);
  }
  if (!pads) return x;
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

// An indexing map cannot hold a dynamic extent.
static Value reversed_by_lookup(Builder* b, Value x, unsigned axes) {
  Extents extents = extents_of(b, x);
  Body e = begin_map(b, NO_VALUES, extents, elements_of(x));
  Value at[MAX_DIMS];
  take_loops(&e.b, at, 0, extents.rank);
  for (int dim = 0; dim < extents.rank; dim++) {
    if (!has_axis(axes, dim)) continue;
    at[dim] = sub(&e.b, add_const(&e.b, extents.dims[dim], -1), at[dim]);
  }
  return end_body(&e, element_at(&e.b, x, at));
}

Value with_axes_reversed(Builder* b, Value x, unsigned axes) {
  MlirContext context = b->context;
  Shape shape = dims_of(x);
  if (axes == 0 || is_empty(x) || element_count(type_of(x)) == 1) return x;
  MlirAffineExpr at[MAX_DIMS];
  for (int dim = 0; dim < shape.rank; dim++) {
    at[dim] = mlirAffineDimExprGet(context, dim);
    if (!has_axis(axes, dim)) continue;
    if (shape.dims[dim] == DYNAMIC) return reversed_by_lookup(b, x, axes);
    at[dim] = mlirAffineAddExprGet(
        mlirAffineMulExprGet(at[dim], mlirAffineConstantExprGet(context, -1)),
        mlirAffineConstantExprGet(context, shape.dims[dim] - 1));
  }
  MlirAffineMap maps[] = {
      mlirAffineMapGet(context, shape.rank, 0, shape.rank, at),
      mlirAffineMapMultiDimIdentityGet(context, shape.rank)};
  Body body = begin_generic(
      b, (GenericSpec){VALUES(x), VALUES(empty_like(b, x, elements_of(x))),
                       maps, NULL});
  return end_body(&body, body.x[0]);
}

Value sum_of_products(Builder* b, GenericSpec spec) {
  Body e = begin_generic(b, spec);
  Value x = astype(&e.b, e.x[0], type_of(e.x[2]));
  Value y = astype(&e.b, e.x[1], type_of(e.x[2]));
  Value product = apply_scalar_op(&e.b, product_ops, VALUES(x, y));
  return end_body(&e, apply_scalar_op(&e.b, sum_ops, VALUES(e.x[2], product)));
}
