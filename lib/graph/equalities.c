#include "graph/equalities.h"

// arith.cmpi's predicates.
enum { IS_EQUAL = 0, IS_UNEQUAL = 1, IS_LESS = 2, IS_AT_LEAST = 5 };
enum { MAX_SUBSTITUTIONS = 8 };

void free_equalities(Equalities* known) {
  map_free(&known->places);
  free(known->products.items);
}

static bool is_word(Value value) {
  Type type = type_of(value);
  return mlirTypeIsAIndex(type) ||
         (mlirTypeIsAInteger(type) && bit_width(type) == 64);
}

static void record(Equalities* known, Value value, Product product) {
  map_insert(&known->places, value.ptr)->number = known->products.count;
  PUSH(known->products, product);
}

static Product substitute(const Equalities* known, Value integer, int depth) {
  Product itself = {1, 1, {integer}};
  Product product = {0};
  if (match_int(integer, &product.factor)) return product;
  const MapItem* place = map_find(&known->places, integer.ptr);
  if (!place || depth == 0) return itself;
  const Product* recorded = &known->products.items[place->number];
  product.factor = recorded->factor;
  for (int i = 0; i < recorded->count; i++) {
    Product term = substitute(known, recorded->terms[i], depth - 1);
    if (!multiply_products(&product, &term, &product)) return itself;
  }
  return product;
}

Product known_product(const Equalities* known, Value integer) {
  return substitute(known, integer, MAX_SUBSTITUTIONS);
}

static bool is_extent(Value term) {
  return op_is(defining_op(term), "tensor.dim");
}

static bool is_single(const Product* product) {
  return product->count == 1 && product->factor == 1;
}

static bool is_never_negative(const Product* product, bool without_overflow) {
  for (int i = 0; i < product->count; i++) {
    if (!is_extent(product->terms[i])) return false;
  }
  // A larger factor is no extent but, say, a hash's, which is meant to wrap.
  return product->factor >= 0 && product->factor <= INT32_MAX &&
         (without_overflow || product->count == 0 || is_single(product));
}

static int64_t predicate_of(Op comparison) {
  return mlirIntegerAttrGetValueInt(get_attr(comparison, "predicate"));
}

bool known_condition(const Equalities* known, Value condition,
                     bool without_overflow, bool* holds) {
  int64_t constant_value = 0;
  if (match_int(condition, &constant_value)) {
    *holds = constant_value != 0;
    return true;
  }
  Op op = defining_op(condition);
  if (!op_is(op, "arith.cmpi") || !is_word(operand(op, 0))) return false;
  Product x = known_product(known, operand(op, 0));
  Product y = known_product(known, operand(op, 1));
  int64_t predicate = predicate_of(op);
  *holds = predicate == IS_EQUAL || predicate == IS_AT_LEAST;
  if (predicate == IS_EQUAL || predicate == IS_UNEQUAL) {
    return same_product(&x, &y);
  }
  return (predicate == IS_LESS || predicate == IS_AT_LEAST) && y.factor == 0 &&
         is_never_negative(&x, without_overflow);
}

static bool is_later(Value x, Value y) {
  Op first = defining_op(y);
  Op second = defining_op(x);
  return first.ptr && second.ptr &&
         mlirOperationGetBlock(first).ptr ==
             mlirOperationGetBlock(second).ptr &&
         mlirOperationIsBeforeInBlock(first, second);
}

// An extent gives way only to an earlier one. Its tensor's type stays dynamic,
// so a constant would tell nothing.
static bool gives_way(const Product* x, const Product* y) {
  if (!is_single(x)) return false;
  for (int i = 0; i < y->count; i++) {
    if (same_value(x->terms[0], y->terms[i])) return false;
  }
  return !is_extent(x->terms[0]) || (is_single(y) && is_extent(y->terms[0]) &&
                                     is_later(x->terms[0], y->terms[0]));
}

static void assume(Equalities* known, Value condition, int depth) {
  Op op = defining_op(condition);
  if (op_is(op, "arith.andi") && depth > 0) {
    assume(known, operand(op, 0), depth - 1);
    assume(known, operand(op, 1), depth - 1);
  }
  if (!op_is(op, "arith.cmpi") || predicate_of(op) != IS_EQUAL ||
      !is_word(operand(op, 0))) {
    return;
  }
  Product x = known_product(known, operand(op, 0));
  Product y = known_product(known, operand(op, 1));
  if (gives_way(&y, &x)) {
    record(known, y.terms[0], x);
  } else if (gives_way(&x, &y)) {
    record(known, x.terms[0], y);
  }
}

static bool compute(const Equalities* known, Op op, Product* out) {
  bool holds = false;
  if (op_is(op, "arith.select")) {
    if (!known_condition(known, operand(op, 0), true, &holds)) return false;
    *out = known_product(known, operand(op, holds ? 1 : 2));
    return true;
  }
  if (!op_in_dialect(op, "arith") || operand_count(op) == 0 ||
      !is_word(operand(op, 0))) {
    return false;
  }
  *out = known_product(known, operand(op, 0));
  if (operand_count(op) == 1) return op_is(op, "arith.index_cast");
  Product y = known_product(known, operand(op, 1));
  if (op_is(op, "arith.muli")) return multiply_products(out, &y, out);
  if (op_is(op, "arith.divsi") || op_is(op, "arith.floordivsi")) {
    return y.count == 0 && is_never_negative(out, true) &&
           divide_products(out, &y, out);
  }
  return op_is(op, "arith.maxsi") && y.count == 0 && y.factor <= 0 &&
         is_never_negative(out, true);
}

void learn_from(Equalities* known, Op op) {
  Product product;
  if (op_is(op, "tc.require")) {
    assume(known, operand(op, 0), MAX_DIMS);
  } else if (result_count(op) == 1 && is_word(result(op, 0)) &&
             compute(known, op, &product)) {
    record(known, result(op, 0), product);
  }
}
