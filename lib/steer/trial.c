#include "steer/trial.h"

#include "emit/kernel.h"
#include "graph/configure.h"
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

bool ask_cost_model(Op kernel, const Target* target, Choice* out) {
  Op first = begin_trial(kernel);
  Op copy = copy_before(kernel);
  bool ok = configure_kernel(copy, target);
  // Other heroes follow from the config, once the kernel has one.
  *out = (Choice){get_attr(copy, "config"),
                  get_attr(has_hero(kernel, HERO_NONE) ? copy : kernel, "hero"),
                  get_attr(copy, "label")};
  end_trial(first, kernel);
  return ok;
}

// A module of the same target, with one function that holds a copy of the
// kernel. The caller destroys it.
static Op isolate(Op kernel) {
  Op program = kernel;
  while (!op_is(program, "builtin.module")) {
    program = mlirOperationGetParentOperation(program);
  }
  Op module =
      mlirModuleGetOperation(mlirModuleCreateEmpty(location_of(kernel)));
  for (intptr_t i = 0; i < mlirOperationGetNumDiscardableAttributes(program);
       i++) {
    MlirNamedAttribute each = mlirOperationGetDiscardableAttribute(program, i);
    set_attr(module, mlirIdentifierStr(each.name).data, each.attribute);
  }
  ValueArray inputs = operands_of(kernel);
  TypeArray types = types_of(VALUES_IN(inputs));
  Builder top = builder_at_end(body_of(module), location_of(kernel));
  Builder b = build_function(&top, "trial", TYPES_IN(types), (Types){0});
  Op copy = mlirOperationClone(kernel);
  for (int i = 0; i < inputs.count; i++) {
    mlirOperationSetOperand(copy, i, argument(b.block, i));
  }
  insert_op(&b, copy);
  BUILD(&b, "func.return");
  free(types.items);
  free(inputs.items);
  return module;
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
    Op module = isolate(copy);
    works = run_quietly(module, "tc-emit", reason);
    mlirOperationDestroy(module);
  }
  end_trial(first, kernel);
  free(unwanted.data);
  return works;
}
