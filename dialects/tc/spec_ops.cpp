#include <atomic>

#include "bridge/spec.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/CAPI/IR.h"
#include "mlir/Dialect/Transform/IR/TransformDialect.h"
#include "mlir/Dialect/Transform/IR/TransformTypes.h"
#include "mlir/Dialect/Transform/Interfaces/TransformInterfaces.h"
#include "mlir/IR/OpImplementation.h"

static std::atomic<bool (*)(SpecStep*)> apply_step;

static mlir::DiagnosedSilenceableFailure apply_in_c(
    mlir::Operation* op, mlir::transform::TransformResults& results,
    mlir::transform::TransformState& state) {
  llvm::SmallVector<MlirOperation> operands;
  for (const mlir::Value handle : op->getOperands()) {
    for (mlir::Operation* each : state.getPayloadOps(handle)) {
      operands.push_back(wrap(each));
    }
  }
  SpecStep step = {wrap(op),        wrap(state.getTopLevel()),
                   operands.data(), static_cast<int>(operands.size()),
                   nullptr,         0};
  const bool ok = apply_step.load()(&step);
  llvm::SmallVector<mlir::Operation*> found;
  for (int i = 0; i < step.result_count; i++) {
    found.push_back(unwrap(step.results[i]));
  }
  free(step.results);
  for (const mlir::OpResult handle : op->getResults()) {
    results.set(handle, found);
  }
  return ok ? mlir::DiagnosedSilenceableFailure::success()
            : mlir::DiagnosedSilenceableFailure::definiteFailure();
}

#define GET_OP_CLASSES
#include "tc/spec_ops.h.inc"
// Definitions follow their declarations.
#define GET_OP_CLASSES
#include "tc/spec_ops.cpp.inc"

namespace {
struct SpecExtension
    : mlir::transform::TransformDialectExtension<SpecExtension> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SpecExtension)
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): by CRTP
  void init() {
    registerTransformOps<
#define GET_OP_LIST
#include "tc/spec_ops.cpp.inc"
        >();
  }
};
}  // namespace

void bridge_insert_spec_ops(MlirDialectRegistry registry,
                            bool (*apply)(SpecStep* step)) {
  apply_step = apply;
  unwrap(registry)->addExtensions<SpecExtension>();
}

uint64_t bridge_fingerprint(MlirOperation op) {
  llvm::hash_code hash = 0;
  unwrap(op)->walk([&](mlir::Operation* each) {
    hash = llvm::hash_combine(hash, each,
                              mlir::OperationEquivalence::computeHash(each));
  });
  return hash;
}
