// Reads a program as text, as bytecode, or as a dump that someone pasted.
#ifndef TC_IMPORT_READ_H_
#define TC_IMPORT_READ_H_

#include "mlir-c/IR.h"

// Returns a verified module, which the caller destroys, or null after emitting
// exactly one error. Emits one warning if it had to complete a dump. A NUL must
// follow `source`, which is not needed after the call.
MlirModule read_program(MlirContext context, MlirStringRef source,
                        const char* file_name);

// Neither repairs nor verifies. Null after an error.
MlirModule parse_within_limits(MlirContext context, MlirStringRef source,
                               const char* file_name);

#endif  // TC_IMPORT_READ_H_
