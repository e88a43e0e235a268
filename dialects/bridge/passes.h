// What MLIR's C API lacks for registering and driving passes.
#ifndef TC_BRIDGE_PASSES_H_
#define TC_BRIDGE_PASSES_H_

#include "mlir-c/IR.h"
#include "mlir-c/Pass.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct RunningPass RunningPass;

enum { MAX_PASS_OPTIONS = 2 };

typedef struct {
  const char* name;
  const char* summary;
  // Returns false after it has emitted an error.
  bool (*run)(MlirOperation op, RunningPass* pass);
  // Those that it, or a pipeline nested in it, builds ops of: "arith scf".
  const char* dialects;
  struct {
    const char* name;
    const char* summary;
  } options[MAX_PASS_OPTIONS];
} PassDefinition;

// `definition` lives forever. The pass runs on any op.
void bridge_register_pass(const PassDefinition* definition);
// `passes` is in the syntax of --pass-pipeline, and lives forever.
void bridge_register_pipeline(const char* name, const char* summary,
                              const char* passes);

// Whether a pass or a pipeline has this name.
bool bridge_knows_pass(const char* name);

const PassDefinition* bridge_pass_definition(RunningPass* pass);
// Option `index` of the pass's definition; "" where it was not given.
const char* bridge_pass_option(RunningPass* pass, int index);
// Runs `passes` on the pass's op or one within it, under the same pass manager
// flags.
bool bridge_run_nested(RunningPass* pass, MlirOperation op, const char* passes);

int bridge_opt_main(int argc, char** argv, MlirDialectRegistry registry);
// Parses MLIR's pass manager, printer and context flags, once for the process.
// argv[0] is the tool's name. Complains on standard error.
bool bridge_parse_flags(int argc, const char* const* argv);
bool bridge_has_flags(void);
bool bridge_apply_flags(MlirPassManager manager);

// 0 is one for each processor. They start when there is work for them.
MlirLlvmThreadPool bridge_create_thread_pool(unsigned count);
// Calls `body` for each index, on the context's threads.
void bridge_parallel_for(MlirContext context, size_t count,
                         void (*body)(size_t index, void* data), void* data);

#ifdef __cplusplus
}
#endif

#endif  // TC_BRIDGE_PASSES_H_
