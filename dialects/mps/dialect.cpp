#include "bridge/dialects.h"
#include "bridge/strict_ops.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/CAPI/Registration.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mps/mps_dialect.h.inc"
#define GET_OP_CLASSES
#include "mps/mps_ops.h.inc"
// Definitions follow their declarations.
#include "mps/mps_dialect.cpp.inc"
#define GET_OP_CLASSES
#include "mps/mps_ops.cpp.inc"

void tc::mps::MpsDialect::initialize() {
  addStrictOperations<
#define GET_OP_LIST
#include "mps/mps_ops.cpp.inc"
      >(*this);
}

// Kept as text, so that an error can be about the op that has the attribute.
mlir::Attribute tc::mps::MpsDialect::parseAttribute(
    mlir::DialectAsmParser& parser, mlir::Type type) const {
  const mlir::Builder& builder = parser.getBuilder();
  return mlir::OpaqueAttr::get(
      mlir::StringAttr::get(builder.getContext(), getNamespace()),
      parser.getFullSymbolSpec(),
      type ? type : mlir::NoneType::get(builder.getContext()));
}

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Mps, mps, tc::mps::MpsDialect)
