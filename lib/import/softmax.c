// linalg.softmax as exp(x - max(x)) / sum(exp(x - max(x))). Upstream's
// decomposition has no pass, and would round each step of a half type.
#include <math.h>

#include "import/decompose.h"

// Folds `axis` down to an extent of 1, so that the result broadcasts back.
static Value fold_axis(Builder* b, Value x, int axis, const char* combiner,
                       Value start) {
  Shape shape = shape_of(type_of(x));
  Projection all = identity_projection(shape.rank);
  Projection kept = all;
  bool is_reduction[MAX_DIMS] = {0};
  kept.loop[axis] = NO_LOOP;
  is_reduction[axis] = true;
  shape.dims[axis] = 1;
  MlirAffineMap maps[] = {projection_map(b->context, shape.rank, all),
                          projection_map(b->context, shape.rank, kept)};
  Extents extents = extents_of(b, x);
  Value init = fill_tensor(
      b, sized_empty(b, tensor_type(shape, type_of(start)), &extents), start);
  Builder body;
  Op generic = build_generic(
      b, (GenericSpec){VALUES(x), VALUES(init), maps, is_reduction}, &body);
  Value next = convert(&body, argument(body.block, 0), type_of(start));
  linalg_yield(&body,
               VALUES(binary(&body, combiner, argument(body.block, 1), next)));
  return result(generic, 0);
}

void check_softmax(Builder* b, Op op) {
  Extents extents = extents_of(b, operand(op, 0));
  require_extents(b, operand(op, 1), &extents, "linalg.softmax, operand 1");
}

Value decompose_softmax(Builder* b, Op op) {
  Value x = operand(op, 0);
  Type type = type_of(result(op, 0));
  if (!is_float(type)) {
    error_at(blame(op), "linalg.softmax: expected floats, got %s",
             type_name(type).text);
    return (Value){0};
  }
  int axis = (int)mlirIntegerAttrGetValueInt(get_attr(op, "dimension"));
  Type wide = bit_width(type) < 32 ? f32_type(b) : element_of(type);
  Shape shape = shape_of(type_of(x));
  Value largest = fold_axis(b, x, axis, "arith.maximumf",
                            float_constant(b, wide, -INFINITY));
  Builder body;
  Value powers =
      build_elementwise(b, VALUES(x, largest), tensor_type(shape, wide), &body);
  Value shifted = sub(&body, convert(&body, argument(body.block, 0), wide),
                      argument(body.block, 1));
  linalg_yield(&body, VALUES(unary(&body, "math.exp", shifted)));

  Value sums = fold_axis(b, powers, axis, "arith.addf", zero(b, wide));
  Value shares = build_elementwise(b, VALUES(powers, sums),
                                   tensor_type(shape, element_of(type)), &body);
  Value share = binary(&body, "arith.divf", argument(body.block, 0),
                       argument(body.block, 1));
  linalg_yield(&body, VALUES(convert(&body, share, element_of(type))));
  return cast_tensor(b, shares, type);
}
