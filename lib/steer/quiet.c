#include "steer/quiet.h"

#include "mlir-c/Pass.h"

static MlirLogicalResult keep_first_error(MlirDiagnostic diagnostic,
                                          void* data) {
  Text* error = data;
  if (error->length == 0 &&
      mlirDiagnosticGetSeverity(diagnostic) == MlirDiagnosticError) {
    mlirDiagnosticPrint(diagnostic, append_callback, error);
  }
  return mlirLogicalResultSuccess();
}

MlirDiagnosticHandlerID begin_quiet(MlirContext context, Text* error) {
  append_bytes(error, "", 0);
  return mlirContextAttachDiagnosticHandler(context, keep_first_error, error,
                                            NULL);
}

void end_quiet(MlirContext context, MlirDiagnosticHandlerID id) {
  mlirContextDetachDiagnosticHandler(context, id);
}

bool run_quietly(Op module, const char* passes, Text* error) {
  MlirContext context = context_of(module);
  MlirDiagnosticHandlerID quiet = begin_quiet(context, error);
  MlirPassManager manager =
      mlirPassManagerCreateOnOperation(context, string_ref("builtin.module"));
  mlirPassManagerEnableVerifier(manager, false);
  bool ok = mlirLogicalResultIsSuccess(mlirOpPassManagerAddPipeline(
                mlirPassManagerGetAsOpPassManager(manager), string_ref(passes),
                append_callback, error)) &&
            mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(manager, module));
  mlirPassManagerDestroy(manager);
  end_quiet(context, quiet);
  return ok;
}
