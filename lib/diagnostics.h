// Turns MLIR's diagnostics into messages that quote the user's source.
#ifndef TC_DIAGNOSTICS_H_
#define TC_DIAGNOSTICS_H_

#include "mlir-c/IR.h"
#include "tc/compiler.h"

typedef struct {
  tc_sink sink;
  MlirStringRef source;
  const char* file_name;
  bool has_error;  // later ones are consequences, and are dropped
  bool has_spoken;
} Reporter;

// `reporter` must outlive the context.
void attach_reporter(MlirContext context, Reporter* reporter);

#endif  // TC_DIAGNOSTICS_H_
