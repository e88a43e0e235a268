#include "graph/regrouping.h"

static bool keeps_element(Op op) {
  return only_reshapes(op) && same_type(element_of(type_of(operand(op, 0))),
                                        element_of(type_of(result(op, 0))));
}

// One tensor's dimensions, as they are used up.
typedef struct {
  int rank, dim;
  Product left[MAX_DIMS];
  Parts* parts;
} Side;

static bool read_side(Builder* b, Value tensor, Parts* parts, Side* out) {
  Shape shape = shape_of(type_of(tensor));
  *out = (Side){.rank = shape.rank, .parts = parts};
  for (int dim = 0; dim < shape.rank; dim++) {
    out->left[dim] = dim_product(b, tensor, dim);
    if (out->left[dim].factor <= 0 ||
        (shape.dims[dim] == DYNAMIC && out->left[dim].count == 0)) {
      return false;
    }
  }
  return true;
}

// Null at the end.
static Product* what_is_left(Side* side) {
  while (side->dim < side->rank && is_one(&side->left[side->dim])) side->dim++;
  return side->dim < side->rank ? &side->left[side->dim] : NULL;
}

// Returns whether the dimension has had a factor before.
static bool take_factor(Side* side, const Product* factor) {
  Product* left = &side->left[side->dim];
  Parts* parts = &side->parts[side->dim];
  divide_products(left, factor, left);
  if (parts->count == 0) parts->items = factor;
  return parts->count++ > 0;
}

bool match_regrouping(Value tensor, Regrouping* out) {
  if (!keeps_element(defining_op(tensor))) return false;
  *out = (Regrouping){.source = tensor};
  while (keeps_element(defining_op(out->source))) {
    out->source = operand(defining_op(out->source), 0);
  }
  Builder b = builder_before(mlirOperationGetNextInBlock(defining_op(tensor)));
  // A generic's loops may be split, and the factors must be known by then.
  Op producer = defining_op(out->source);
  Builder early =
      op_is(producer, "linalg.generic") ? builder_before(producer) : b;
  Side from;
  Side to;
  if (!read_side(&early, out->source, out->source_dims, &from) ||
      !read_side(&b, tensor, out->dims, &to)) {
    return false;
  }
  for (int count = 0;; count++) {
    const Product* x = what_is_left(&from);
    const Product* y = what_is_left(&to);
    if (!x || !y || count == MAX_DIMS) return !x && !y;
    Product ratio;
    if (divide_products(y, x, &ratio)) {
      out->factors[count] = *x;
    } else if (divide_products(x, y, &ratio)) {
      out->factors[count] = *y;
    } else {
      return false;
    }
    out->splits |= take_factor(&from, &out->factors[count]);
    out->joins |= take_factor(&to, &out->factors[count]);
  }
}

bool same_parts(Parts x, Parts y) {
  bool same = x.count == y.count;
  for (int i = 0; same && i < x.count; i++) {
    same = same_product(&x.items[i], &y.items[i]);
  }
  return same;
}
