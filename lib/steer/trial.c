#include "steer/trial.h"

#include "emit/attention.h"
#include "emit/kernel.h"
#include "graph/configure.h"
#include "graph/isolate.h"
#include "ir/control.h"
#include "steer/quiet.h"

static Op copy_before(Op kernel) {
  Builder b = builder_before(kernel);
  Op copy = mlirOperationClone(kernel);
  insert_op(&b, copy);
  return copy;
}

// An op that marks where the copy and the kernels that pack for it begin.
static Op begin_trial(Op kernel) {
  Builder b = builder_before(kernel);
  return defining_op(int_constant(&b, index_type(&b), 0));
}

static void end_trial(Op first, Op kernel) {
  OpArray made = {0};
  for (Op op = first; !same_op(op, kernel);
       op = mlirOperationGetNextInBlock(op)) {
    PUSH(made, op);
  }
  for (int i = made.count - 1; i >= 0; i--) mlirOperationDestroy(made.items[i]);
  free(made.items);
}

// An attention whose keys are cut has become the merge of its parts, and the
// kernel that makes those has the config.
static Op config_holder(Op configured) {
  Op parts =
      has_hero(configured, HERO_ATTENTION_MERGE)
          ? defining_op(operand(configured, operand_count(configured) - 1))
          : (Op){0};
  return op_is(parts, "tc.kernel") ? parts : configured;
}

bool ask_cost_model(Op kernel, const Target* target, Choice* out) {
  Op first = begin_trial(kernel);
  Op copy = copy_before(kernel);
  bool ok = configure_kernel(copy, target);
  copy = config_holder(copy);
  // Other heroes follow from the config, once the kernel has one.
  *out = (Choice){get_attr(copy, "config"),
                  get_attr(has_hero(kernel, HERO_NONE) ? copy : kernel, "hero"),
                  get_attr(copy, "label")};
  end_trial(first, kernel);
  return ok;
}

bool config_works(Op kernel, const Target* target, const Choice* choice,
                  Text* reason) {
  Text unwanted = {0};
  if (!reason) reason = &unwanted;
  Op first = begin_trial(kernel);
  Op copy = copy_before(kernel);
  set_attr(copy, "config", choice->config);
  set_attr(copy, "hero", choice->hero);
  MlirDiagnosticHandlerID quiet = begin_quiet(context_of(kernel), reason);
  bool works = configure_kernel(copy, target);
  end_quiet(context_of(kernel), quiet);
  if (works) {
    Op module = isolate_kernel(config_holder(copy));
    works = run_quietly(module, "tc-emit", reason);
    mlirOperationDestroy(module);
  }
  end_trial(first, kernel);
  free(unwanted.data);
  return works;
}
