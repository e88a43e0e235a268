// Turns IREE's test ops into tc.opaque and tc.check.
#include "import/steps.h"

static const double default_atol = 1e-4;

static void convert_unfoldable_constant(Builder* b, Op op) {
  Value literal = constant_or_fill(b, get_attr(op, "value"));
  Value hidden = unary(b, "tc.opaque", as_tensor(b, literal));
  if (!is_tensor(literal)) {
    hidden = BUILD_VALUE(b, type_of(literal), "tensor.extract",
                         .operands = VALUES(hidden));
  }
  mlirValueReplaceAllUsesOfWith(result(op, 0), hidden);
}

static void check_exactly(Builder* b, Value got, Value want) {
  BUILD(b, "tc.check", .operands = VALUES(got, want),
        .attrs = ATTRS({"exact", mlirUnitAttrGet(b->context)}));
}

static void convert_truth_check(Builder* b, Op op) {
  Value got = as_tensor(b, operand(op, 0));
  Type bit = int_type(b, 1);
  Type type = tensor_type(shape_of(type_of(got)), bit);
  Builder body;
  Value truths = build_elementwise(b, VALUES(got), type, &body);
  linalg_yield(&body, VALUES(compare_const(&body, NOT_EQUAL,
                                           argument(body.block, 0), 0)));
  Value wanted = int_constant(b, bit, !op_is(op, "check.expect_false"));
  check_exactly(b, truths, filled_tensor(b, type, wanted));
}

static Attr tolerance(Op op, const char* name, double fallback) {
  MlirContext context = context_of(op);
  Attr given = get_attr(op, name);
  return mlirFloatAttrDoubleGet(
      context, mlirF64TypeGet(context),
      given.ptr ? mlirFloatAttrGetValueDouble(given) : fallback);
}

static void convert_comparison(Builder* b, Op op) {
  Attr literal = get_attr(op, "value");
  Value got = as_tensor(b, operand(op, 0));
  Value want =
      as_tensor(b, literal.ptr ? constant_or_fill(b, literal) : operand(op, 1));
  if (!strstr(op_name(op), "almost_eq")) {
    check_exactly(b, got, want);
    return;
  }
  BUILD(b, "tc.check", .operands = VALUES(got, want),
        .attrs = ATTRS({"atol", tolerance(op, "atol", default_atol)},
                       {"rtol", tolerance(op, "rtol", 0)}));
}

static const struct {
  const char* name;
  void (*convert)(Builder* b, Op op);
} iree_ops[] = {
    {"check.expect_all_true", convert_truth_check},
    {"check.expect_almost_eq", convert_comparison},
    {"check.expect_almost_eq_const", convert_comparison},
    {"check.expect_eq", convert_comparison},
    {"check.expect_eq_const", convert_comparison},
    {"check.expect_false", convert_truth_check},
    {"check.expect_true", convert_truth_check},
    {"util.unfoldable_constant", convert_unfoldable_constant},
};

bool convert_iree_ops(Op function) {
  FOR_EACH_OP(op, body_of(function)) {
    for (int i = 0; i < COUNT_OF(iree_ops); i++) {
      if (!op_is(op, iree_ops[i].name)) continue;
      Value subject = result_count(op) ? result(op, 0) : operand(op, 0);
      if (!check_type(blame(op), type_of(subject)) || !check_literal(op)) {
        return false;
      }
      Builder b = builder_before(op);
      iree_ops[i].convert(&b, op);
      mlirOperationDestroy(op);
      break;
    }
  }
  return true;
}
