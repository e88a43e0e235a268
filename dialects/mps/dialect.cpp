#include "bridge/dialects.h"
#include "bridge/strict_ops.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/CAPI/Registration.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mps/mps_dialect.h.inc"
#include "mps/mpsx_dialect.h.inc"
#define GET_OP_CLASSES
#include "mps/mps_ops.h.inc"
#define GET_OP_CLASSES
#include "mps/mpsx_ops.h.inc"
// Definitions follow their declarations.
#include "mps/mps_dialect.cpp.inc"
#include "mps/mpsx_dialect.cpp.inc"
#define GET_OP_CLASSES
#include "mps/mps_ops.cpp.inc"
#define GET_OP_CLASSES
#include "mps/mpsx_ops.cpp.inc"

namespace tc::mps {

void MpsDialect::initialize() {
  addStrictOperations<
#define GET_OP_LIST
#include "mps/mps_ops.cpp.inc"
      >(*this);
}

void MpsxDialect::initialize() {
  addStrictOperations<
#define GET_OP_LIST
#include "mps/mpsx_ops.cpp.inc"
      >(*this);
}

// Kept as text, so that an error can be about the op that has the attribute.
static mlir::Attribute parseAsText(const mlir::Dialect& dialect,
                                   mlir::DialectAsmParser& parser,
                                   mlir::Type type) {
  mlir::Builder& builder = parser.getBuilder();
  return mlir::OpaqueAttr::get(builder.getStringAttr(dialect.getNamespace()),
                               parser.getFullSymbolSpec(),
                               type ? type : builder.getNoneType());
}

mlir::Attribute MpsDialect::parseAttribute(mlir::DialectAsmParser& parser,
                                           mlir::Type type) const {
  return parseAsText(*this, parser, type);
}

mlir::Attribute MpsxDialect::parseAttribute(mlir::DialectAsmParser& parser,
                                            mlir::Type type) const {
  return parseAsText(*this, parser, type);
}

}  // namespace tc::mps

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Mps, mps, tc::mps::MpsDialect)
MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Mpsx, mpsx, tc::mps::MpsxDialect)
