#include "embed/callers_module.h"

#include <pthread.h>

#include "bridge/ir.h"
#include "import/limits.h"
#include "mlir-c/Diagnostics.h"

#define PROPERTIES_ATTR "tc.properties"

typedef struct {
  pthread_t thread;
  MlirLocation loc;
  Text message;
} FirstError;

// What the caller's other threads say goes on to the caller's handlers. MLIR
// brings what its pool says back to the thread that asked for the work.
static MlirLogicalResult keep_own_error(MlirDiagnostic diagnostic, void* data) {
  FirstError* error = data;
  if (!pthread_equal(error->thread, pthread_self())) {
    return mlirLogicalResultFailure();
  }
  if (!error->loc.ptr &&
      mlirDiagnosticGetSeverity(diagnostic) == MlirDiagnosticError) {
    error->loc = mlirDiagnosticGetLocation(diagnostic);
    mlirDiagnosticPrint(diagnostic, append_callback, &error->message);
  }
  return mlirLogicalResultSuccess();
}

// The writer of bytecode crashes on IR that is not valid.
static bool check_module(Op module, Reporter* reporter) {
  MlirContext context = context_of(module);
  FirstError error = {pthread_self(), .loc = {0}};
  MlirDiagnosticHandlerID handler =
      mlirContextAttachDiagnosticHandler(context, keep_own_error, &error, NULL);
  bool ok = check_limits(module) && mlirOperationVerify(module);
  mlirContextDetachDiagnosticHandler(context, handler);
  if (!ok) {
    report_error_at(
        reporter, error.loc.ptr ? error.loc : location_of(module),
        error.message.data ? error.message.data : "the module is not valid");
  }
  free(error.message.data);
  return ok;
}

static void append_piece(MlirStringRef piece, void* pages) {
  append_to_pages(pages, piece.data, piece.length);
}

// MLIR misreads the properties of an op that only the reader has registered, so
// they travel as an attribute.
static void stow_properties(Op module) {
  OpArray ops = collect_ops(module, NULL);
  for (int i = 0; i < ops.count; i++) {
    Attr properties = bridge_unregistered_properties(ops.items[i]);
    if (!properties.ptr) continue;
    bridge_set_properties(ops.items[i], (Attr){0});
    set_attr(ops.items[i], PROPERTIES_ATTR, properties);
  }
  free(ops.items);
}

bool restore_properties(Op module) {
  OpArray ops = collect_ops(module, NULL);
  bool ok = true;
  for (int i = 0; ok && i < ops.count; i++) {
    Op op = ops.items[i];
    Attr properties = get_attr(op, PROPERTIES_ATTR);
    if (!properties.ptr) continue;
    mlirOperationRemoveAttributeByName(op, string_ref(PROPERTIES_ATTR));
    ok = bridge_set_properties(op, properties);
  }
  free(ops.items);
  return ok;
}

bool write_callers_module(MlirModule module, Reporter* reporter, Pages* out) {
  Op op = mlirModuleGetOperation(module);
  if (!check_module(op, reporter)) return false;
  Op copy = mlirOperationClone(op);
  stow_properties(copy);
  mlirOperationWriteBytecode(copy, append_piece, out);
  mlirOperationDestroy(copy);
  return true;
}
