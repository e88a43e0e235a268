#include "bridge/dialects.h"

#include "bridge/strict_ops.h"
#include "iree/functions.h"
#include "iree/syntax.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/CAPI/IR.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/OpImplementation.h"

// `<%device>(%got`. There is one device, so it is left out.
static mlir::ParseResult parseSubject(
    mlir::OpAsmParser& parser, mlir::OpAsmParser::UnresolvedOperand& got) {
  return mlir::failure((succeeded(parser.parseOptionalLess()) &&
                        (parser.parseOperand(got) || parser.parseGreater())) ||
                       parser.parseLParen() || parser.parseOperand(got));
}

static void printSubject(mlir::OpAsmPrinter& printer, mlir::Operation* /*op*/,
                         mlir::Value got) {
  printer << "(" << got;
}

// `, atol 0.5, rtol 0.25`, each optional. `tolerance` is the older `atol`.
static mlir::ParseResult parseTolerances(mlir::OpAsmParser& parser,
                                         mlir::FloatAttr& atol,
                                         mlir::FloatAttr& rtol) {
  while (!rtol && succeeded(parser.parseOptionalComma())) {
    const bool is_atol =
        !atol && (succeeded(parser.parseOptionalKeyword("atol")) ||
                  succeeded(parser.parseOptionalKeyword("tolerance")));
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
#define GET_OP_CLASSES
#include "iree/check_ops.h.inc"
#define GET_OP_CLASSES
#include "iree/util_ops.h.inc"
// Definitions follow their declarations.
#include "iree/check_dialect.cpp.inc"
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

namespace {

// A dialect whose ops are in syntax.h, and whose attributes and types are text.
struct TableDialect final : mlir::Dialect {
  TableDialect(llvm::StringRef name, mlir::MLIRContext* context,
               mlir::TypeID id)
      : Dialect(name, context, id) {
    allowUnknownOperations();
    allowUnknownTypes();
    if (name != "util") return;
    tc::addStrictOperations<
#define GET_OP_LIST
#include "iree/util_ops.cpp.inc"
        >(*this);
  }

  std::optional<ParseOpHook> getParseOperationHook(
      llvm::StringRef name) const override {
    if (name == "util.func") return ParseOpHook(tc::iree::parseFunction);
    if (name == "util.call") return ParseOpHook(tc::iree::parseCall);
    if (name == "util.initializer") {
      return ParseOpHook(tc::iree::parseInitializer);
    }
    if (name == "util.return" || name == "util.initializer.return") {
      return ParseOpHook(tc::iree::parseReturn);
    }
    if (tc::iree::formatOf(name) == nullptr) return std::nullopt;
    return ParseOpHook(parseByFormat);
  }

  static mlir::ParseResult parseByFormat(mlir::OpAsmParser& parser,
                                         mlir::OperationState& state) {
    return tc::iree::FormatParser(parser, state)
        .parse(tc::iree::formatOf(state.name.getStringRef()));
  }

  mlir::Attribute parseAttribute(mlir::DialectAsmParser& parser,
                                 mlir::Type type) const override {
    return mlir::OpaqueAttr::get(
        parser.getBuilder().getStringAttr(getNamespace()),
        parser.getFullSymbolSpec(),
        type ? type : parser.getBuilder().getNoneType());
  }

  // `!flow.dispatch.tensor<readonly:T>` becomes `tuple<!flow.readonly, T>`.
  mlir::Type parseType(mlir::DialectAsmParser& parser) const override {
    if (parser.parseOptionalKeyword("dispatch.tensor")) {
      return Dialect::parseType(parser);
    }
    llvm::StringRef access;
    mlir::Type tensor;
    if (parser.parseLess() || parser.parseKeyword(&access) ||
        parser.parseColonType(tensor) || parser.parseGreater()) {
      return {};
    }
    mlir::Builder& builder = parser.getBuilder();
    return builder.getTupleType(
        {mlir::OpaqueType::get(builder.getStringAttr(getNamespace()), access),
         tensor});
  }
};

}  // namespace

void bridge_insert_iree_dialects(MlirDialectRegistry registry) {
  static const char* const names[] = {
      "flow",   "hal",       "iree_input", "iree_linalg_ext", "iree_tensor_ext",
      "stream", "tm_tensor", "util"};
  static std::array<mlir::SelfOwningTypeID, std::size(names)> ids;
  for (size_t i = 0; i < ids.size(); i++) {
    unwrap(registry)->insert(ids[i], names[i], [i](mlir::MLIRContext* context) {
      return context->getOrLoadDialect(names[i], ids[i], [=] {
        return std::make_unique<TableDialect>(names[i], context, ids[i]);
      });
    });
  }
  unwrap(registry)->insert<tc::check::CheckDialect>();
}

bool bridge_is_iree_op(const char* name) {
  return tc::iree::formatOf(name) != nullptr;
}
