#include "mlir/IR/Dialect.h"

#include "bridge/dialects.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/CAPI/Registration.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "tc/tc_dialect.h.inc"
#define GET_OP_CLASSES
#include "tc/tc_ops.h.inc"
// Definitions follow their declarations.
#include "tc/tc_dialect.cpp.inc"
#define GET_OP_CLASSES
#include "tc/tc_ops.cpp.inc"

void tc::TcDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "tc/tc_ops.cpp.inc"
      >();
}

// A kernel's own types may know more about an extent.
static bool agree(mlir::TypeRange inside, mlir::TypeRange outside) {
  return llvm::equal(inside, outside, [](mlir::Type x, mlir::Type y) {
    return mlir::getElementTypeOrSelf(x) == mlir::getElementTypeOrSelf(y) &&
           mlir::succeeded(mlir::verifyCompatibleShape(x, y));
  });
}

mlir::LogicalResult tc::KernelOp::verifyRegions() {
  mlir::Block& block = getBodyRegion().front();
  if (!agree(block.getArgumentTypes(), getOperandTypes())) {
    return emitOpError("must have a region argument for each operand");
  }
  auto yield = llvm::dyn_cast<YieldOp>(block.getTerminator());
  if (!yield || !agree(yield.getOperandTypes(), getResultTypes())) {
    return emitOpError("must end in a tc.yield of its results");
  }
  return mlir::success();
}

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Tc, tc, tc::TcDialect)
