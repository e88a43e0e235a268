#include "tc/opt.h"

#include "passes.h"

int tc_opt_main(int argc, char** argv) {
  MlirDialectRegistry registry = create_registry();
  int code = bridge_opt_main(argc, argv, registry);
  mlirDialectRegistryDestroy(registry);
  return code;
}
