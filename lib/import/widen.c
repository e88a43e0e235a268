// Makes sums of floats under 32 bits accumulate in f32, and round once at the
// end.
#include "import/steps.h"
#include "ir/extents.h"

static bool is_half(Type type) {
  return is_float(type) && bit_width(type) < 32;
}

static Op only_user(Value value) {
  return mlirOpOperandGetOwner(mlirValueGetFirstUse(value));
}

static Value accumulator(Op op, int index) {
  return argument(body_of(op), operand_count(op) - result_count(op) + index);
}

// Whether the body does nothing with this accumulator but add terms to it.
static bool is_sum(Op op, int index) {
  Value sum = accumulator(op, index);
  for (int terms = 0; has_one_use(sum); terms++) {
    Op user = only_user(sum);
    int position =
        (int)mlirOpOperandGetOperandNumber(mlirValueGetFirstUse(sum));
    if (op_is(user, "linalg.yield")) return terms > 0 && position == index;
    if (!op_is(user, "arith.addf") &&
        !(op_is(user, "arith.subf") && position == 0) &&
        !(op_is(user, "math.fma") && position == 2)) {
      return false;
    }
    sum = result(user, 0);
  }
  return false;
}

static Value wide_product(Builder* b, Op op) {
  Value lhs = convert(b, operand(op, 0), f32_type(b));
  Value rhs = convert(b, operand(op, 1), f32_type(b));
  return mul(b, lhs, rhs);
}

static Value wide_term(Builder* b, Value term) {
  Op definer = defining_op(term);
  return op_is(definer, "arith.mulf") ? wide_product(b, definer)
                                      : convert(b, term, f32_type(b));
}

static void widen_additions(Value sum, Type wide) {
  for (;;) {
    mlirValueSetType(sum, wide);
    Op user = only_user(sum);
    if (op_is(user, "linalg.yield")) return;
    Builder b = builder_before(user);
    if (op_is(user, "math.fma")) {
      sum = add(&b, sum, wide_product(&b, user));
      replace_op(user, sum);
    } else {
      int term = same_value(operand(user, 0), sum);
      mlirOperationSetOperand(user, term, wide_term(&b, operand(user, term)));
      sum = result(user, 0);
    }
  }
}

static Value convert_tensor(Builder* b, Value tensor, Type element) {
  Builder body;
  Value converted =
      build_elementwise(b, VALUES(tensor),
                        tensor_type(shape_of(type_of(tensor)), element), &body);
  linalg_yield(&body, VALUES(convert(&body, argument(body.block, 0), element)));
  return converted;
}

static Value wide_init(Builder* b, Value init) {
  Op definer = defining_op(init);
  if (op_is(definer, "tensor.empty")) return empty_like(b, init, f32_type(b));
  Attr filler = op_is(definer, "linalg.fill")
                    ? constant_attr(operand(definer, 0))
                    : mlirAttributeGetNull();
  if (!filler.ptr) return convert_tensor(b, init, f32_type(b));
  double value = mlirFloatAttrGetValueDouble(filler);
  return fill_tensor(b, empty_like(b, init, f32_type(b)),
                     float_constant(b, f32_type(b), value));
}

static void widen_sum(Op generic, int index) {
  Builder b = builder_before(generic);
  int position = operand_count(generic) - result_count(generic) + index;
  Value init = wide_init(&b, operand(generic, position));
  mlirOperationSetOperand(generic, position, init);
  widen_additions(accumulator(generic, index), f32_type(&b));
  erase_unused_ops(body_of(generic));

  Value sums = result(generic, index);
  Type half = element_of(type_of(sums));
  mlirValueSetType(sums, type_of(init));
  b.before = mlirOperationGetNextInBlock(generic);
  Value rounded = convert_tensor(&b, sums, half);
  Op rounding = defining_op(rounded);
  mlirValueReplaceAllUsesExcept(sums, rounded, 1, &rounding);
}

static void widen_sums_of(Op op) {
  bool is_reduction[MAX_DIMS];
  for (int i = 0; i < result_count(op); i++) {
    if (is_half(type_of(result(op, i))) && is_sum(op, i) &&
        find_reductions(op, is_reduction)) {
      op = generalize(op);
      widen_sum(op, i);
    }
  }
}

void widen_half_sums(Op function) {
  FOR_EACH_HOST_OP(op, function) {
    if (is_structured(op)) widen_sums_of(op);
  }
}
