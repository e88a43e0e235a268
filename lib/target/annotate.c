// The module attributes that let a dump say what it is: its target and stage.
#include "passes.h"
#include "target/target.h"

static bool set_target(Op module, RunningPass* pass) {
  MlirContext context = context_of(module);
  set_attr(module, "tc.target",
           string_attr(context, bridge_pass_option(pass, 0)));
  if (strcmp(bridge_pass_option(pass, 1), "true") == 0) {
    set_attr(module, "tc.allow_tf32", mlirUnitAttrGet(context));
  }
  Target target;
  return target_of(module, &target);
}

const PassDefinition set_target_pass = {
    .name = "tc-set-target",
    .summary = "Record the target that later passes compile for",
    .run = set_target,
    .dialects = "tc",
    .options = {{"target", "As tc-compile's --target spells it"},
                {"allow-tf32", "true: f32 products may round to TF32"}}};

static bool set_stage(Op module, RunningPass* pass) {
  set_attr(module, "tc.stage",
           string_attr(context_of(module), bridge_pass_option(pass, 0)));
  return true;
}

const PassDefinition set_stage_pass = {
    .name = "tc-set-stage",
    .summary = "Record the stage that tc-compile resumes after",
    .run = set_stage,
    .dialects = "tc",
    .options = {{"stage", "As tc-compile's --emit spells it"}}};
