// C++ only. The syntax of util's functions and calls, which are read as those
// of func.
#ifndef TC_IREE_FUNCTIONS_H_
#define TC_IREE_FUNCTIONS_H_

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"

namespace tc::iree {

using Argument = mlir::OpAsmParser::Argument;

inline void readAs(mlir::OperationState& state, llvm::StringRef name) {
  state.getContext()->getOrLoadDialect("func");
  state.name = mlir::OperationName(name, state.getContext());
}

struct Results {
  llvm::SmallVector<mlir::Type> types;
  llvm::SmallVector<mlir::Attribute> attributes;
};

// `T`, or `%x` or `%x as T`, which gets the attribute `tc.tied`.
inline mlir::ParseResult parseResult(mlir::OpAsmParser& parser,
                                     llvm::ArrayRef<Argument> arguments,
                                     bool has_attributes, Results& results) {
  mlir::NamedAttrList attributes;
  mlir::Type& type = results.types.emplace_back();
  mlir::OpAsmParser::UnresolvedOperand tie;
  const auto tied = parser.parseOptionalOperand(tie);
  if (tied.has_value()) {
    const auto* found = llvm::find_if(arguments, [&](const Argument& each) {
      return each.ssaName.name == tie.name && each.ssaName.number == tie.number;
    });
    if (*tied) return mlir::failure();
    if (found == arguments.end()) {
      return parser.emitError(tie.location, "expected a type or an argument");
    }
    type = found->type;
    attributes.set("tc.tied", parser.getBuilder().getI64IntegerAttr(
                                  found - arguments.begin()));
  }
  if (((!type || succeeded(parser.parseOptionalKeyword("as"))) &&
       parser.parseType(type)) ||
      (has_attributes && parser.parseOptionalAttrDict(attributes))) {
    return mlir::failure();
  }
  results.attributes.push_back(attributes.getDictionary(parser.getContext()));
  return mlir::success();
}

inline mlir::ParseResult parseResults(mlir::OpAsmParser& parser,
                                      llvm::ArrayRef<Argument> arguments,
                                      Results& results) {
  if (parser.parseOptionalArrow()) return mlir::success();
  if (parser.parseOptionalLParen()) {
    return parseResult(parser, arguments, false, results);
  }
  if (succeeded(parser.parseOptionalRParen())) return mlir::success();
  return mlir::failure(parser.parseCommaSeparatedList([&] {
    return parseResult(parser, arguments, true, results);
  }) || parser.parseRParen());
}

inline mlir::ParseResult parseDefinition(mlir::OpAsmParser& parser,
                                         mlir::OperationState& state,
                                         llvm::ArrayRef<Argument> arguments,
                                         const Results& results) {
  mlir::Builder& builder = parser.getBuilder();
  llvm::SmallVector<mlir::Type> types;
  llvm::SmallVector<mlir::Attribute> attributes;
  for (const Argument& each : arguments) {
    types.push_back(each.type);
    attributes.push_back(each.attrs ? each.attrs
                                    : builder.getDictionaryAttr({}));
  }
  readAs(state, "func.func");
  state.addAttribute(
      "function_type",
      mlir::TypeAttr::get(builder.getFunctionType(types, results.types)));
  state.addAttribute("arg_attrs", builder.getArrayAttr(attributes));
  state.addAttribute("res_attrs", builder.getArrayAttr(results.attributes));
  if (parser.parseOptionalAttrDictWithKeyword(state.attributes)) {
    return mlir::failure();
  }
  const auto body = parser.parseOptionalRegion(*state.addRegion(), arguments);
  return body.has_value() ? *body : mlir::success();
}

inline mlir::ParseResult parseFunction(mlir::OpAsmParser& parser,
                                       mlir::OperationState& state) {
  llvm::SmallVector<Argument> arguments;
  const auto parse_argument = [&]() -> mlir::ParseResult {
    Argument& next = arguments.emplace_back();
    const auto named = parser.parseOptionalArgument(next, true, true);
    return named.has_value() ? *named : parser.parseType(next.type);
  };
  mlir::StringAttr name;
  Results results;
  (void)mlir::impl::parseOptionalVisibilityKeyword(parser, state.attributes);
  return mlir::failure(
      parser.parseSymbolName(name, "sym_name", state.attributes) ||
      parser.parseCommaSeparatedList(mlir::AsmParser::Delimiter::Paren,
                                     parse_argument) ||
      parseResults(parser, arguments, results) ||
      parseDefinition(parser, state, arguments, results));
}

// It is named after where it stands, which no other is.
inline mlir::ParseResult parseInitializer(mlir::OpAsmParser& parser,
                                          mlir::OperationState& state) {
  mlir::Builder& builder = parser.getBuilder();
  auto at = llvm::cast<mlir::FileLineColLoc>(
      parser.getEncodedSourceLoc(parser.getNameLoc()));
  state.addAttribute(
      "sym_name",
      builder.getStringAttr("__initializer_" + llvm::Twine(at.getLine()) + "_" +
                            llvm::Twine(at.getColumn())));
  state.addAttribute("tc.initializer", builder.getUnitAttr());
  return parseDefinition(parser, state, {}, {});
}

inline mlir::ParseResult parseCall(mlir::OpAsmParser& parser,
                                   mlir::OperationState& state) {
  mlir::FlatSymbolRefAttr callee;
  llvm::SmallVector<mlir::OpAsmParser::UnresolvedOperand> operands;
  llvm::SmallVector<mlir::Type> types;
  if (parser.parseAttribute(callee, parser.getBuilder().getNoneType(), "callee",
                            state.attributes) ||
      parser.parseOperandList(operands, mlir::AsmParser::Delimiter::Paren) ||
      parser.parseOptionalAttrDict(state.attributes) || parser.parseColon() ||
      parser.parseCommaSeparatedList(
          mlir::AsmParser::Delimiter::Paren,
          [&] { return parser.parseType(types.emplace_back()); }) ||
      parser.resolveOperands(operands, types, parser.getNameLoc(),
                             state.operands)) {
    return mlir::failure();
  }
  llvm::SmallVector<Argument> arguments(operands.size());
  for (size_t i = 0; i < operands.size(); i++) {
    arguments[i].ssaName = operands[i];
    arguments[i].type = types[i];
  }
  Results results;
  const mlir::ParseResult parsed = parseResults(parser, arguments, results);
  readAs(state, "func.call");
  state.addTypes(results.types);
  return parsed;
}

inline mlir::ParseResult parseReturn(mlir::OpAsmParser& parser,
                                     mlir::OperationState& state) {
  readAs(state, "func.return");
  return state.name.getParseAssemblyFn()(parser, state);
}

}  // namespace tc::iree

#endif  // TC_IREE_FUNCTIONS_H_
