// What LLVM's C API lacks for building binaries.
#ifndef TC_BRIDGE_TOOLCHAIN_H_
#define TC_BRIDGE_TOOLCHAIN_H_

#include "mlir-c/Support.h"

#ifdef __cplusplus
extern "C" {
#endif

// Runs ld.lld in this process; argv[0] is its name. Callers must take turns.
// Unless it `recovers`, for which it borrows the handlers of fatal signals, a
// damaged object ends the process.
bool bridge_run_lld(int argc, const char* const* argv, bool recovers,
                    MlirStringCallback on_message, void* data);

// Calls `on_feature` with the name of each feature of an x86-64 CPU. False
// where LLVM knows no such CPU.
bool bridge_x86_features(const char* cpu, MlirStringCallback on_feature,
                         void* data);

// Likewise for AArch64. `name` is as Clang's -mcpu or -march takes it, such as
// "neoverse-n1" or "armv8.2-a+dotprod".
bool bridge_aarch64_features(const char* name, MlirStringCallback on_feature,
                             void* data);
// These call `on_name` for each CPU that LLVM knows.
void bridge_x86_cpus(MlirStringCallback on_name, void* data);
void bridge_aarch64_cpus(MlirStringCallback on_name, void* data);

// It ignores case.
unsigned bridge_edit_distance(MlirStringRef from, MlirStringRef to);

// What LLVM calls when malloc fails. It must not return; null is the default.
void bridge_set_allocation_failure_handler(void (*handler)(void* unused,
                                                           const char* reason,
                                                           bool wants_report));

// Of some function of libMLIR. Those of the C API are linked into tc.
uintptr_t bridge_address_in_mlir(void);

// With its parents, as far as they are missing.
bool bridge_make_private_folder(const char* path);

// Removes the files "llvmcache-*" that were read longest ago, until the rest
// fit.
void bridge_prune_cache(const char* folder, uint64_t most_bytes);

#ifdef __cplusplus
}
#endif

#endif  // TC_BRIDGE_TOOLCHAIN_H_
