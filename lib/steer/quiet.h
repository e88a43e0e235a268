// Runs code that may fail without the user hearing of it.
#ifndef TC_STEER_QUIET_H_
#define TC_STEER_QUIET_H_

#include "ir/ops.h"
#include "mlir-c/Diagnostics.h"

// Between the two calls, diagnostics go nowhere, but the first error's text is
// appended to `error`, which starts empty.
MlirDiagnosticHandlerID begin_quiet(MlirContext context, Text* error);
void end_quiet(MlirContext context, MlirDiagnosticHandlerID id);

// Runs `passes` on a module that is no part of the program, out of sight of the
// pass manager's flags too. The dialects that they build must be loaded.
bool run_quietly(Op module, const char* passes, Text* error);

#endif  // TC_STEER_QUIET_H_
