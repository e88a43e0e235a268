// TOSA input, through upstream's lowering. Other programs skip those passes.
#include "import/steps.h"
#include "passes.h"

// Upstream lowers these to loops, to state, or to a DFT of quadratic cost.
static bool check_tosa_op(Op op) {
  static const char* const refused[] = {
      "tosa.cond_if",       "tosa.custom",         "tosa.fft2d",
      "tosa.rfft2d",        "tosa.scatter",        "tosa.variable",
      "tosa.variable_read", "tosa.variable_write", "tosa.while_loop",
  };
  for (int i = 0; i < COUNT_OF(refused); i++) {
    if (op_is(op, refused[i])) {
      return error_at(blame(op), "'%s' is not supported", op_name(op));
    }
  }
  return true;
}

static bool run(Op module, RunningPass* pass) {
  OpArray ops = collect_ops(module, NULL);
  bool has_tosa = false;
  bool ok = true;
  for (int i = 0; ok && i < ops.count; i++) {
    if (!op_in_dialect(ops.items[i], "tosa")) continue;
    has_tosa = true;
    ok = check_tosa_op(ops.items[i]);
  }
  free(ops.items);
  if (!ok || !has_tosa) return ok;
  return bridge_run_nested(
      pass, module,
      "tosa-to-linalg-pipeline,func.func(tosa-to-tensor,"
      "tosa-to-arith{include-apply-rescale=true},canonicalize)");
}

const PassDefinition convert_tosa_pass = {
    .name = "tc-convert-tosa",
    .summary = "Turn TOSA ops, if there are any, into linalg",
    .run = run,
    .dialects = "arith index linalg math scf tensor",
};
