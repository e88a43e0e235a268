// Legalizes tc.scan, tc.sort, tc.top_k and tc.scatter.
#include "ir/order.h"

#include "import/steps.h"

static void require_rule(Op op, const ExtentRule* rule) {
  Builder b = builder_before(op);
  Value got = dim_value(&b, rule->tensor, rule->dim);
  Value want = rule->other.ptr
                   ? dim_value(&b, rule->other, rule->other_dim)
                   : int_constant(&b, index_type(&b), rule->other_dim);
  if (constant_attr(got).ptr && constant_attr(want).ptr) return;
  char* message = format_string(
      "%s: expected %s{} in dimension %d of %s, got {}",
      strchr(op_name(op), '.') + 1, rule->may_be_less ? "at most " : "",
      rule->dim, type_name(type_of(rule->tensor)).text);
  Value holds = compare(&b, rule->may_be_less ? LESS_EQUAL : EQUAL, got, want);
  BUILD(&b, "tc.require", .operands = VALUES(holds, want, got),
        .attrs = ATTRS({"message", string_attr(b.context, message)},
                       {"about_shapes", mlirUnitAttrGet(b.context)}));
  free(message);
}

static void widen_running_sum(Op scan, int index) {
  Value sum = operand(terminator_of(scan), index);
  Op addition = defining_op(sum);
  if (!op_is(addition, "arith.addf") || bit_width(type_of(sum)) != 16 ||
      !has_one_use(sum)) {
    return;
  }
  Value terms[] = {argument(body_of(scan), 2 * index),
                   argument(body_of(scan), (2 * index) + 1)};
  for (int i = 0; i < COUNT_OF(terms); i++) {
    if (!has_one_use(terms[i]) ||
        !same_op(mlirOpOperandGetOwner(mlirValueGetFirstUse(terms[i])),
                 addition)) {
      return;
    }
  }
  Type wide = mlirF32TypeGet(context_of(scan));
  mlirValueSetType(terms[0], wide);
  mlirValueSetType(terms[1], wide);
  mlirValueSetType(sum, wide);
}

void legalize_order_ops(Op function) {
  FOR_EACH_HOST_OP(op, function) {
    if (!is_order_op(op)) continue;
    ExtentRules rules = extent_rules(op);
    for (int i = 0; i < rules.count; i++) require_rule(op, &rules.items[i]);
    free(rules.items);
    for (int i = 0; op_is(op, "tc.scan") && i < result_count(op); i++) {
      widen_running_sum(op, i);
    }
  }
}
