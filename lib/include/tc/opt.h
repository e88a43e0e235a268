#ifndef TC_OPT_H_
#define TC_OPT_H_

#include "tc/compiler.h"

#ifdef __cplusplus
extern "C" {
#endif

// mlir-opt's whole command line, with tc's dialects, passes and pipelines.
// Returns the exit code.
TC_COMPILER_API int tc_opt_main(int argc, char** argv);

#ifdef __cplusplus
}
#endif

#endif  // TC_OPT_H_
