// The compiler, for programs that use MLIR's C API. They link their own copy of
// that API, over the same shared libMLIR as tc. IR from any other build of MLIR
// has to come through tc/compiler.h: as text, or as bytecode if that MLIR is no
// later than tc's.
#ifndef TC_COMPILER_MLIR_H_
#define TC_COMPILER_MLIR_H_

#include "mlir-c/IR.h"
#include "tc/compiler.h"

#ifdef __cplusplus
extern "C" {
#endif

// Makes every dialect that tc reads known to `context`: upstream's, mps, tc and
// IREE's. Each is loaded when it is first parsed or asked for.
TC_COMPILER_API void tc_register_dialects(MlirContext context);

// As tc_compile_source. `module` may be of any context, and is left as it is.
// It must not change during the call, and a context without multithreading must
// not be used at all. Diagnostics bear its locations, and do not reach the
// context's handlers.
TC_COMPILER_API tc_compile_result
tc_compile_mlir(const tc_compile_options* options, MlirModule module,
                tc_compile_output* out);

// Adds a pass to MLIR's table, for the whole process, so that a pipeline can
// name it. No other thread may be using MLIR. `dialects` lists those that it
// builds ops of, as in "arith scf"; it and `summary` may be NULL. `run` returns
// false after emitting an error. False where the name is taken.
TC_COMPILER_API bool tc_register_pass(const char* name, const char* summary,
                                      const char* dialects,
                                      bool (*run)(MlirOperation op));

#ifdef __cplusplus
}
#endif

#endif  // TC_COMPILER_MLIR_H_
