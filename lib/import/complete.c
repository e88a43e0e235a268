#include "import/complete.h"

#include "import/steps.h"

static bool computes(Op op) {
  static const char* const sources[] = {
      "arith.constant",           "mps.constant",
      "mps.placeholder",          "mps.read_data_from_file",
      "mps.variable_from_tensor", "tensor.empty",
      "util.unfoldable_constant",
  };
  for (int i = 0; i < COUNT_OF(sources); i++) {
    if (op_is(op, sources[i])) return false;
  }
  return true;
}

// These ops have a second result whether or not the graph asked for it.
static int wanted_results(Op op) {
  bool is_pool = op_is(op, "mps.pooling_max");
  if (!is_pool && !op_is(op, "mps.sort") && !op_is(op, "mps.top_k")) {
    return result_count(op);
  }
  if (is_used(op)) return 0;
  return result_count(op) - (is_pool && !get_attr(op, "indices_mode").ptr);
}

static bool complete_function(Op function, Assumptions* assumed) {
  ValueArray results = {0};
  bool stores = assigns_variable(function);
  FOR_EACH_OP(op, body_of(function)) {
    stores |= strstr(op_name(op), ".dispatch.tensor.store") != NULL;
    assumed->placeholders += op_is(op, "mps.placeholder");
    int count = wanted_results(op);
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
