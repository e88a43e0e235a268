// Turns MLIR's diagnostics into messages that quote the user's source.
#ifndef TC_DIAGNOSTICS_H_
#define TC_DIAGNOSTICS_H_

#include "ir/support.h"
#include "mlir-c/IR.h"
#include "tc/compiler.h"

typedef struct {
  const tc_compile_options* options;
  MlirStringRef source;
  const char* file_name;
  bool has_error;  // later ones are consequences, and are dropped
  bool has_spoken;
} Reporter;

// `reporter` must outlive the context.
void attach_reporter(MlirContext context, Reporter* reporter);

// For an error in another context.
void report_error_at(Reporter* reporter, MlirLocation loc, const char* message);
// For an error where there is no context to use. `file` may be null.
void report_failure(Reporter* reporter, const char* file, const char* format,
                    ...) PRINTF_LIKE(3);

#endif  // TC_DIAGNOSTICS_H_
