#include "import/complete.h"

#include "import/steps.h"

static bool computes(Op op) {
  static const char* const sources[] = {
      "arith.constant",           "mps.constant",
      "mps.placeholder",          "tensor.empty",
      "util.unfoldable_constant",
  };
  for (int i = 0; i < COUNT_OF(sources); i++) {
    if (op_is(op, sources[i])) return false;
  }
  return true;
}

static bool complete_function(Op function, Assumptions* assumed) {
  ValueArray results = {0};
  bool stores = false;
  FOR_EACH_OP(op, body_of(function)) {
    stores |= strstr(op_name(op), ".dispatch.tensor.store") != NULL;
    assumed->placeholders += op_is(op, "mps.placeholder");
    // Its indices are there whether or not the graph asked for them.
    int count = result_count(op) - op_is(op, "mps.pooling_max");
    for (int i = 0; computes(op) && i < count; i++) {
      Value value = result(op, i);
      if (is_tensor(value) && !has_uses(value)) PUSH(results, value);
    }
  }
  Builder b = builder_at_end(body_of(function), location_of(function));
  BUILD(&b, "func.return", .operands = VALUES_IN(results));
  free(results.items);
  update_signature(function);
  mlirOperationRemoveAttributeByName(function, string_ref("res_attrs"));
  assumed->function = function;
  assumed->results += results.count;
  return results.count > 0 || stores || has_op_of(function, "check") ||
         error_at(location_of(function),
                  "the function stops before it computes or checks a tensor");
}

// Older generic syntax puts a function's name and type after its body.
static void restore_heading(Op function) {
  if (get_attr(function, "sym_name").ptr) return;
  set_attr(function, "sym_name", string_attr(context_of(function), "main"));
  update_signature(function);
}

bool complete_functions(Op module, Op cut_function, Assumptions* out) {
  *out = (Assumptions){0};
  FOR_EACH_OP(op, body_of(module)) {
    if (!op_is(op, "func.func") || !body_of(op).ptr) continue;
    bool is_cut = same_op(op, cut_function);
    if (!terminator_of(op).ptr && (is_cut || has_op_of(op, "mps")) &&
        !complete_function(op, out)) {
      return false;
    }
    if (is_cut) restore_heading(op);
  }
  return true;
}
