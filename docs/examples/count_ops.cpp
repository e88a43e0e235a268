// A pass plugin for tc-opt: --count-ops notes how many ops the module holds.
#include "mlir/IR/Builders.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

namespace {
struct CountOps : mlir::PassWrapper<CountOps, mlir::OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(CountOps)
  llvm::StringRef getArgument() const override { return "count-ops"; }
  void runOnOperation() override {
    int count = 0;
    getOperation()->walk([&](mlir::Operation*) { count++; });
    getOperation()->setAttr(
        "example.ops", mlir::Builder(&getContext()).getI32IntegerAttr(count));
  }
};
}  // namespace

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "count-ops", "1",
          [] { mlir::PassRegistration<CountOps>(); }};
}
