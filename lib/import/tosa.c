// TOSA input, through upstream's lowering. Other programs skip those passes.
#include "import/steps.h"
#include "passes.h"

// Upstream's tosa-to-linalg-pipeline validates halfway and for the least
// target, which refuses double rounding and its own rewrite of a transposed
// convolution.
#define TOSA_PASSES                                                           \
  "tosa-attach-target{specification_version=1.1.draft level=none "            \
  "profiles=pro_int,pro_fp extensions=int16,int64,bf16,doubleround,dynamic}," \
  "func.func(tosa-infer-shapes),"                                             \
  "tosa-validate{allow-invalid-op-datatype-combinations=true},"               \
  "func.func(tosa-to-scf,"                                                    \
  "tosa-optional-decompositions,canonicalize,tosa-infer-shapes,"              \
  "tosa-make-broadcastable,tosa-to-linalg-named,canonicalize,tosa-to-linalg," \
  "tosa-to-tensor,tosa-to-arith{include-apply-rescale=true},canonicalize)"

// Upstream lowers these to nothing, to state, or to a DFT of quadratic cost.
static bool check_tosa_op(Op op) {
  static const char* const refused[] = {
      "tosa.custom",   "tosa.fft2d",         "tosa.rfft2d",
      "tosa.variable", "tosa.variable_read", "tosa.variable_write",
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
  if (!bridge_run_nested(pass, module, TOSA_PASSES)) return false;
  mlirOperationRemoveAttributeByName(module, string_ref("tosa.target_env"));
  return true;
}

const PassDefinition convert_tosa_pass = {
    .name = "tc-convert-tosa",
    .summary = "Turn TOSA ops, if there are any, into linalg",
    .run = run,
    .dialects = "arith index linalg math scf tensor",
};
