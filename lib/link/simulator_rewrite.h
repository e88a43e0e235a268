// Turns the LLVM IR meant for a GPU back end into host code that runs on the
// simulator.
#ifndef TC_LIB_LINK_SIMULATOR_REWRITE_H_
#define TC_LIB_LINK_SIMULATOR_REWRITE_H_

#include <llvm-c/TargetMachine.h>
#include <llvm-c/Types.h>
#include <stdbool.h>

// Rewrites `module`, the optimized IR of kernels for `arch` ("sm_80",
// "gfx942" and so on), in place. The result is ready for code generation with
// `host`. Linked as a shared object, it is an image for the simulator's
// ModuleLoadData and refers to nothing but libc, libm and the compiler's
// builtins. Generating code without optimization is several times faster and
// costs little at run time.
//
// If the IR uses something that the simulator does not model, returns false and
// names it in `*error`, which the caller frees. `module` is then good only for
// disposal.
bool tc_rewrite_for_simulator(LLVMModuleRef module, LLVMTargetMachineRef host,
                              const char* arch, char** error);

#endif  // TC_LIB_LINK_SIMULATOR_REWRITE_H_
