// A module leaves the caller's context as bytecode, which keeps its locations
// and resources. The compile then shares nothing with that context.
#ifndef TC_EMBED_CALLERS_MODULE_H_
#define TC_EMBED_CALLERS_MODULE_H_

#include "diagnostics.h"
#include "embed/pages.h"

// False after reporting why the module is not valid.
bool write_callers_module(MlirModule module, Reporter* reporter, Pages* out);

// Completes what has been read from such bytecode. False after an error.
bool restore_properties(MlirOperation module);

#endif  // TC_EMBED_CALLERS_MODULE_H_
