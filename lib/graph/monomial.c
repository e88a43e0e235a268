#include "graph/monomial.h"

#include "ir/extents.h"

static Product expand_product(Value index, int depth) {
  Product product = {0};
  if (match_int(index, &product.factor)) return product;
  Op op = defining_op(index);
  if (depth > 0 && op_is(op, "arith.muli")) {
    Product left = expand_product(operand(op, 0), depth - 1);
    Product right = expand_product(operand(op, 1), depth - 1);
    if (multiply_products(&left, &right, &product)) return product;
  }
  return (Product){1, 1, {index}};
}

Product product_of(Value index) { return expand_product(index, MAX_TERMS); }

Product dim_product(Builder* b, Value tensor, int dim) {
  int64_t extent = shape_of(type_of(tensor)).dims[dim];
  return extent == DYNAMIC ? product_of(extent_of(b, tensor, dim))
                           : (Product){.factor = extent};
}

Value build_product(Builder* b, const Product* product) {
  if (product->count == 0) {
    return int_constant(b, index_type(b), product->factor);
  }
  Value value = product->terms[0];
  for (int i = 1; i < product->count; i++) {
    value = mul(b, value, product->terms[i]);
  }
  return mul_const(b, value, product->factor);
}

bool multiply_products(const Product* x, const Product* y, Product* out) {
  Product product = *x;
  if (x->count + y->count > MAX_TERMS ||
      __builtin_mul_overflow(x->factor, y->factor, &product.factor)) {
    return false;
  }
  for (int i = 0; i < y->count; i++) {
    product.terms[product.count++] = y->terms[i];
  }
  *out = product;
  return true;
}

bool divide_products(const Product* x, const Product* y, Product* out) {
  if (y->factor <= 0 || x->factor % y->factor != 0) return false;
  Product rest = {.factor = x->factor / y->factor};
  unsigned cancelled = 0;
  for (int i = 0; i < x->count; i++) {
    int at = 0;
    while (at < y->count &&
           (cancelled >> at & 1 || !same_value(x->terms[i], y->terms[at]))) {
      at++;
    }
    if (at < y->count) {
      cancelled |= 1U << at;
    } else {
      rest.terms[rest.count++] = x->terms[i];
    }
  }
  if (rest.count + y->count != x->count) return false;
  *out = rest;
  return true;
}

bool same_product(const Product* x, const Product* y) {
  Product ratio;
  return divide_products(x, y, &ratio) && is_one(&ratio);
}
