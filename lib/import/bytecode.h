// One quick pass over the frame of MLIR's bytecode, before its reader. That
// believes every count, so one wrong byte makes it fill gigabytes of memory.
#ifndef TC_IMPORT_BYTECODE_H_
#define TC_IMPORT_BYTECODE_H_

#include "mlir-c/Support.h"

bool is_bytecode(MlirStringRef source);

// Why it must not be read; null where it may be. Attributes and types are not
// looked into.
const char* bytecode_problem(MlirStringRef bytecode);

#endif  // TC_IMPORT_BYTECODE_H_
