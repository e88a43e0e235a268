#include "bridge/dialects.h"

#include "bridge/strict_ops.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/CAPI/Registration.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"

// `, atol 0.5, rtol 0.25`, each optional.
static mlir::ParseResult parseTolerances(mlir::OpAsmParser& parser,
                                         mlir::FloatAttr& atol,
                                         mlir::FloatAttr& rtol) {
  while (!rtol && succeeded(parser.parseOptionalComma())) {
    const bool is_atol =
        !atol && succeeded(parser.parseOptionalKeyword("atol"));
    if ((!is_atol && parser.parseKeyword("rtol")) ||
        parser.parseAttribute(is_atol ? atol : rtol,
                              parser.getBuilder().getF32Type())) {
      return mlir::failure();
    }
  }
  return mlir::success();
}

static void printTolerances(mlir::OpAsmPrinter& printer,
                            mlir::Operation* /*op*/, mlir::FloatAttr atol,
                            mlir::FloatAttr rtol) {
  for (auto [name, value] : {std::pair{"atol", atol}, {"rtol", rtol}}) {
    if (!value) continue;
    printer << ", " << name << " ";
    printer.printAttributeWithoutType(value);
  }
}

static mlir::LogicalResult verifyLiteral(mlir::Operation* op, mlir::Type got,
                                         mlir::Type literal) {
  if (got == literal) return mlir::success();
  return op->emitOpError("expected a literal of ")
         << got << ", got " << literal;
}

#include "iree/check_dialect.h.inc"
#include "iree/util_dialect.h.inc"
#define GET_OP_CLASSES
#include "iree/check_ops.h.inc"
#define GET_OP_CLASSES
#include "iree/util_ops.h.inc"
// Definitions follow their declarations.
#include "iree/check_dialect.cpp.inc"
#include "iree/util_dialect.cpp.inc"
#define GET_OP_CLASSES
#include "iree/check_ops.cpp.inc"
#define GET_OP_CLASSES
#include "iree/util_ops.cpp.inc"

void tc::check::CheckDialect::initialize() {
  addStrictOperations<
#define GET_OP_LIST
#include "iree/check_ops.cpp.inc"
      >(*this);
}

void tc::util::UtilDialect::initialize() {
  addStrictOperations<
#define GET_OP_LIST
#include "iree/util_ops.cpp.inc"
      >(*this);
}

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Check, check, tc::check::CheckDialect)
MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Util, util, tc::util::UtilDialect)
