#include "passes.h"

#include <pthread.h>

#include "bridge/dialects.h"
#include "ir/support.h"
#include "mlir-c/RegisterEverything.h"

static const PassDefinition* const passes[] = {
    &expand_math_pass,
    &inline_calls_pass,
    &convert_input_pass,
    &legalize_pass,
    &check_imported_pass,
};

static const struct {
  const char* name;
  const char* summary;
  const char* passes;
} pipelines[] = {
    {"tc-import", "Turn the input into legal linalg on tensors",
     "tc-inline-calls,symbol-dce,tc-convert-input,"
     "convert-elementwise-to-linalg,canonicalize,tc-legalize,tc-check-"
     "imported"},
};

static void register_passes(void) {
  mlirRegisterAllPasses();
  for (int i = 0; i < COUNT_OF(passes); i++) {
    bridge_register_pass(passes[i]);
  }
  for (int i = 0; i < COUNT_OF(pipelines); i++) {
    bridge_register_pipeline(pipelines[i].name, pipelines[i].summary,
                             pipelines[i].passes);
  }
}

MlirDialectRegistry create_registry(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_passes);
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  mlirRegisterAllDialects(registry);
  mlirDialectHandleInsertDialect(mlirGetDialectHandle__tc__(), registry);
  mlirDialectHandleInsertDialect(mlirGetDialectHandle__mps__(), registry);
  mlirDialectHandleInsertDialect(mlirGetDialectHandle__check__(), registry);
  mlirDialectHandleInsertDialect(mlirGetDialectHandle__util__(), registry);
  return registry;
}
