// Graphs compute shapes and axes from mps.shape and constants. This folds such
// arithmetic as it is converted, so that its users find a constant operand.
#include "import/mps.h"

// Products of two of these cannot overflow.
static bool read_small_ints(Value value, Ints* out) {
  if (!append_dense_ints(out, constant_attr(value))) return false;
  for (int i = 0; i < out->count; i++) {
    if (llabs(out->at[i]) > INT32_MAX) return false;
  }
  return true;
}

static bool is_any_of(Op op, const char* first, const char* second) {
  return op_is(op, first) || op_is(op, second);
}

static bool fold_binary(Op op, int64_t x, int64_t y, int64_t* out) {
  if (op_is(op, "mps.add")) {
    *out = x + y;
  } else if (op_is(op, "mps.subtract")) {
    *out = x - y;
  } else if (op_is(op, "mps.multiply")) {
    *out = x * y;
  } else if (is_any_of(op, "mps.divide", "mps.floor_divide") && x >= 0 &&
             y > 0) {
    *out = x / y;
  } else {
    return false;
  }
  return true;
}

// Of an op with two or more operands, the first two being vectors or scalars.
static bool fold_element(Op op, const Ints* x, const Ints* y, int i,
                         int64_t* out) {
  int64_t second = y->at[y->count == 1 ? 0 : i];
  if (!op_is(op, "mps.gather")) {
    return fold_binary(op, x->at[x->count == 1 ? 0 : i], second, out);
  }
  if (second < 0 || second >= x->count) return false;
  *out = x->at[second];
  return true;
}

// Reshapes and slices of a vector are told by what they were converted to.
static bool fold_view(Value view, Value source, const Ints* x, Ints* out) {
  while (is_any_of(defining_op(view), "tensor.expand_shape",
                   "tensor.collapse_shape")) {
    view = operand(defining_op(view), 0);
  }
  int64_t offset = 0;
  int64_t stride = 1;
  Op slice = defining_op(view);
  if (op_is(slice, "tensor.extract_slice") && dims_of(view).rank == 1) {
    offset = mlirDenseI64ArrayGetElement(get_attr(slice, "static_offsets"), 0);
    stride = mlirDenseI64ArrayGetElement(get_attr(slice, "static_strides"), 0);
    view = operand(slice, 0);
  }
  if (!same_value(view, source)) return false;
  for (int i = 0; i < out->count; i++)
    out->at[i] = x->at[offset + (i * stride)];
  return true;
}

static bool fold_concat(Call* c, Ints* out) {
  out->count = 0;
  bool ok = c->shape.rank == 1 && !flag_attribute(c, "interleave");
  for (int i = 0; ok && i < operand_count(c->op) - 1; i++) {
    ok = read_small_ints(operand(c->op, i), out);
  }
  return ok;
}

// `out` comes with the result's count.
static bool fold_op(Call* c, Value converted, Ints* out) {
  Ints x = {0};
  Ints y = {0};
  if (operand_count(c->op) == 0 || !read_small_ints(c->x, &x)) return false;
  if (op_is(c->op, "mps.concat")) return fold_concat(c, out);
  if (fold_view(op_is(c->op, "mps.cast") ? c->x : converted, c->x, &x, out)) {
    return true;
  }
  bool ok = operand_count(c->op) > 1 && c->shape.rank <= 1 &&
            dims_of(converted).rank <= 1 &&
            read_small_ints(operand(c->op, 1), &y);
  for (int i = 0; ok && i < out->count; i++) {
    ok = fold_element(c->op, &x, &y, i, &out->at[i]);
  }
  return ok;
}

Value fold_integers(Call* c, Value converted) {
  Type type = type_of(converted);
  if (!is_int_list(type) || element_count(type) == 0) return converted;
  Ints folded = {.count = (int)element_count(type)};
  return fold_op(c, converted, &folded) ? ints_constant(c->b, type, folded.at)
                                        : converted;
}
