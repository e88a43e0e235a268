// Every pass of the compiler. passes.c strings them into the stages' pipelines.
#ifndef TC_PASSES_H_
#define TC_PASSES_H_

#include "bridge/passes.h"

// import/
extern const PassDefinition inline_calls_pass;
extern const PassDefinition convert_input_pass;
extern const PassDefinition legalize_pass;
extern const PassDefinition check_imported_pass;

extern const PassDefinition expand_math_pass;

// A registry of upstream's dialects and ours, which the caller destroys. The
// first call also registers all passes and pipelines.
MlirDialectRegistry create_registry(void);

#endif  // TC_PASSES_H_
