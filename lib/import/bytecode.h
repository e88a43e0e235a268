// One quick pass over the frame of MLIR's bytecode, before its reader. That
// believes every count, so one wrong byte makes it fill gigabytes of memory.
#ifndef TC_IMPORT_BYTECODE_H_
#define TC_IMPORT_BYTECODE_H_

#include "mlir-c/Support.h"

bool is_bytecode(MlirStringRef source);

typedef struct {
  const char* problem;  // why it must not be read; null where it may be
  // MLIR puts off a deep attribute or type and tries it again, for ever where
  // it holds itself. This is more tries than it needs within the limits.
  uint64_t most_attempts;
  // Of the MLIR that wrote it; 0 where it does not say.
  long major_version;
} BytecodeSurvey;

BytecodeSurvey survey_bytecode(MlirStringRef bytecode);

#endif  // TC_IMPORT_BYTECODE_H_
