// Graphs compute shapes and axes from mps.shape and constants. This does such
// arithmetic on the host as it is converted, so that its users find constants,
// or the very extents that were asked for.
#include "import/mps.h"

// Of a tensor.from_elements.
static Value listed_element(Builder* b, Value element) {
  Op maker = defining_op(element);
  int64_t known = 0;
  if (op_is(maker, "arith.index_cast")) return operand(maker, 0);
  return match_int(element, &known) ? index_value(b, extent_product(known, 1))
                                    : astype(b, element, index_type(b));
}

bool append_host_list(Builder* b, List* out, Value tensor) {
  Op maker = defining_op(tensor);
  Ints ints = {0};
  if (!is_int_list(type_of(tensor))) return false;
  if (op_is(maker, "tensor.from_elements")) {
    for (int i = 0; i < operand_count(maker); i++) {
      out->at[out->count++] = listed_element(b, operand(maker, i));
    }
    return true;
  }
  if (!append_dense_ints(&ints, constant_attr(tensor))) return false;
  for (int i = 0; i < ints.count; i++) {
    out->at[out->count++] = index_value(b, ints.at[i]);
  }
  return true;
}

static bool fits_32_bits(int64_t x) { return llabs(x) <= INT32_MAX; }

Value list_tensor(Call* c, Type type, const Value* items) {
  Builder* b = c->b;
  Type element = element_of(type);
  int count = (int)element_count(type);
  Attr literals[MAX_INTS];
  Value elements[MAX_INTS];
  bool is_constant = true;
  for (int i = 0; i < count; i++) {
    int64_t known = 0;
    if (match_int(items[i], &known)) {
      literals[i] = mlirIntegerAttrGet(element, known);
      elements[i] = constant(b, literals[i]);
      continue;
    }
    is_constant = false;
    elements[i] = convert(b, items[i], element);
    if (bit_width(element) > 32) continue;
    Value least = index_value(b, kind_of(type) == SIGNED ? INT32_MIN : 0);
    expect(c, lies_within(b, items[i], least, index_value(b, INT32_MAX)),
           VALUES(items[i]), "{} does not fit in 32 bits");
  }
  if (is_constant) {
    return constant(b, mlirDenseElementsAttrGet(type, count, literals));
  }
  return BUILD_VALUE(b, type, "tensor.from_elements",
                     .operands = {count, elements});
}

// Products of two of its constants cannot overflow.
static bool append_small_list(Builder* b, List* out, Value tensor) {
  if (!append_host_list(b, out, tensor)) return false;
  for (int i = 0; i < out->count; i++) {
    int64_t known = 0;
    if (match_int(out->at[i], &known) && !fits_32_bits(known)) return false;
  }
  return true;
}

static bool is_any_of(Op op, const char* first, const char* second) {
  return op_is(op, first) || op_is(op, second);
}

static Value fold_division(Call* c, Value x, Value y) {
  int64_t dividend = 0;
  int64_t divisor = 0;
  if (!match_int(y, &divisor) || divisor <= 0) return NO_VALUE;
  if (match_int(x, &dividend)) {
    return dividend < 0 ? NO_VALUE : index_value(c->b, dividend / divisor);
  }
  return binary(c->b,
                op_is(c->op, "mps.divide") ? "arith.divsi" : "arith.floordivsi",
                x, y);
}

// Of an op whose first two operands are vectors or scalars. Null where it is no
// arithmetic on shapes.
static Value fold_element(Call* c, const List* x, const List* y, int i) {
  Value second = y->at[y->count == 1 ? 0 : i];
  if (op_is(c->op, "mps.gather")) {
    int64_t place = 0;
    return match_int(second, &place) && place >= 0 && place < x->count
               ? x->at[place]
               : NO_VALUE;
  }
  Value first = x->at[x->count == 1 ? 0 : i];
  if (op_is(c->op, "mps.add")) return add(c->b, first, second);
  if (op_is(c->op, "mps.subtract")) return sub(c->b, first, second);
  if (op_is(c->op, "mps.multiply")) return mul(c->b, first, second);
  return is_any_of(c->op, "mps.divide", "mps.floor_divide")
             ? fold_division(c, first, second)
             : NO_VALUE;
}

// Reshapes and slices of a vector are told by what they were converted to.
static bool fold_view(Value view, Value source, const List* x, List* out) {
  while (is_any_of(defining_op(view), "tensor.expand_shape",
                   "tensor.collapse_shape")) {
    view = operand(defining_op(view), 0);
  }
  int64_t offset = 0;
  int64_t stride = 1;
  Op slice = defining_op(view);
  if (op_is(slice, "tensor.extract_slice") && operand_count(slice) == 1 &&
      dims_of(view).rank == 1) {
    offset = mlirDenseI64ArrayGetElement(get_attr(slice, "static_offsets"), 0);
    stride = mlirDenseI64ArrayGetElement(get_attr(slice, "static_strides"), 0);
    view = operand(slice, 0);
  }
  if (!same_value(view, source)) return false;
  for (int i = 0; i < out->count; i++) {
    out->at[i] = x->at[offset + (i * stride)];
  }
  return true;
}

static bool fold_concat(Call* c, List* out) {
  out->count = 0;
  bool ok = c->extents.rank == 1 && !flag_attribute(c, "interleave");
  for (int i = 0; ok && i < operand_count(c->op) - 1; i++) {
    ok = append_small_list(c->b, out, operand(c->op, i));
  }
  return ok;
}

// `out` comes with the result's count.
static bool fold_op(Call* c, Value converted, List* out) {
  List x = {0};
  List y = {0};
  if (!c->x.ptr || !append_small_list(c->b, &x, c->x)) return false;
  if (op_is(c->op, "mps.concat")) return fold_concat(c, out);
  if (fold_view(op_is(c->op, "mps.cast") ? c->x : converted, c->x, &x, out)) {
    return true;
  }
  bool ok = operand_count(c->op) > 1 && c->extents.rank <= 1 &&
            dims_of(converted).rank <= 1 &&
            append_small_list(c->b, &y, operand(c->op, 1));
  for (int i = 0; ok && i < out->count; i++) {
    out->at[i] = fold_element(c, &x, &y, i);
    ok = out->at[i].ptr != NULL;
  }
  return ok;
}

Value fold_integers(Call* c, Value converted) {
  Type type = type_of(converted);
  if (!is_int_list(type) || element_count(type) == 0) return converted;
  List folded = {.count = (int)element_count(type)};
  return fold_op(c, converted, &folded) ? list_tensor(c, type, folded.at)
                                        : converted;
}
