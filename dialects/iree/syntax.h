// C++ only. The custom syntax of IREE's and torch-mlir's ops, as a table and
// its interpreter. Import rewrites these ops at once, so they are not
// registered: they print in generic form, and import checks their operands.
#ifndef TC_IREE_SYNTAX_H_
#define TC_IREE_SYNTAX_H_

#include "llvm/ADT/StringExtras.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TypeUtilities.h"

namespace tc::iree {

// A format is a list of words. Any that is not listed here stands for itself.
//
//   %  %i     an operand whose type follows; an operand of type index
//   %_        as %, followed by something to skip
//   %:        an operand, a colon and its type, whose dims are skipped
//   T  R      the type of the first operand that has none yet; a result's type
//   L         a type, which only becomes the last type
//   WORD*     a list of any of the above, with commas
//   T~ R~     also `E as T`; E, or else T, becomes the attribute `encoding`
//   dims      the `{%n, ...}` of the last type, if it is dynamic, as operands
//   dims_     the same, skipped
//   =all      a result with the type of each operand
//   =first    a result with the type of the first operand
//   =last     a result of the last type; =element, of its element
//   %element  retypes the first operand as the last type's element
//   #NAME     an attribute. A typed one sets the last type.
//   @NAME     a symbol; [NAME a list of numbers and index operands
//   _         an operand, attribute, type or keyword that means nothing to tc
//   ?( )?     an optional group, present if its first word is
//   name?     an optional string, skipped
//   dict      optional attributes: `<name = A, ...>`, then `{name = A, ...}`
//   region?   an optional region
struct Syntax {
  const char* names;  // each between spaces
  const char* format;
};

#define TC_AFFINITY "?( on ( _ ) )? "
#define TC_WAIT "?( wait ( _ ) = > )? "
#define TC_SLICE                                                     \
  ", offsets = [static_offsets , sizes = [static_sizes , strides = " \
  "[static_strides dict "
#define TC_INS_OUTS "dict ins ( %* : T* ) outs ( %* : T* ) "

inline constexpr Syntax kSyntax[] = {
    {" util.optimization_barrier ", "dict %* : T* =all"},
    {" util.assume.int ", "%_* : T* =all dict"},
    {" util.global ",
     "?( private )? ?( public )? ?( mutable )? @sym_name dict ?( : #type )? "
     "?( = #value )?"},
    {" util.global.load ", "?( immutable )? @global dict : R"},
    {" util.global.store ", "% , @global dict : T"},
    {" util.null hal.ex.shared_device ", "dict : R"},

    {" hal.tensor.import ", TC_AFFINITY TC_WAIT
     "?( consume )? % ?( offset ( %i ) )? name? : T -> R~ dims_ dict"},
    {" hal.tensor.export ", TC_AFFINITY "% name? : T~ dims_ -> R dict"},
    {" hal.tensor.barrier ", "join ( %* : T* ) =all = > _ : _ dict"},
    {" hal.tensor.alias ",
     TC_AFFINITY TC_WAIT "% : T dims_ to % : T =first dict"},
    {" hal.tensor.transients ",
     TC_AFFINITY "% : T dims_ from _ : _ =first dict"},
    {" hal.buffer_view.dim ", "< % : T > [ #index ] : R dict"},
    {" hal.devices.get ", "_ dict : R"},
    {" hal.fence.create ", "device ( _ : _ ) flags ( _ ) : R dict"},
    {" hal.fence.await ",
     "until ( _ ) timeout_millis ( _ ) ?( flags ( _ ) )? : R dict"},
    {" hal.fence.signal ", "< _ : _ > dict"},
    {" iree_input.cast.buffer_view_to_tensor "
     "iree_input.cast.tensor_to_buffer_view ",
     "% : T -> R dims_ dict"},

    {" hal.interface.binding.subspan ",
     "?( layout ( _ ) )? ?( set ( #set ) )? binding ( #binding ) "
     "?( type ( _ ) )? ?( alignment ( _ ) )? ?( offset ( %i ) )? "
     "?( alignment ( _ ) )? ?( flags ( _ ) )? dict : R dims"},
    {" flow.dispatch.workload.ordinal "
     "iree_tensor_ext.dispatch.workload.ordinal ",
     "%i , #ordinal =all dict ?( : _ )?"},
    {" flow.dispatch.tie_shape ", "% : T dims_ =first dict"},
    {" hal.interface.constant.load ",
     "?( layout ( _ ) )? ?( ordinal ( _ ) )? ?( [ _ ] )? ?( alignment ( _ ) )? "
     "?( values ( _ ) )? dict : R"},
    {" flow.dispatch.tensor.load iree_tensor_ext.dispatch.tensor.load ",
     "% " TC_SLICE ": T dims_ -> R"},
    {" flow.dispatch.tensor.store iree_tensor_ext.dispatch.tensor.store ",
     "% , % " TC_SLICE ": T -> T dims_"},

    {" flow.tensor.constant flow.tensor.dynamic_constant ",
     "dict #value ?( -> L )? =last"},
    {" flow.tensor.reshape flow.tensor.bitcast iree_tensor_ext.bitcast ",
     "% : T dims_ -> R dims dict"},
    {" flow.tensor.tie_shape flow.tensor.clone ", "% : T dims_ =first dict"},
    {" flow.tensor.transfer ", "% : T dims_ to _ =first dict"},
    {" flow.tensor.barrier ", "% : T dims_ on _ =first dict"},
    {" iree_tensor_ext.compute_barrier iree_tensor_ext.compute_barrier.start "
     "iree_tensor_ext.compute_barrier.end ",
     "?( < _* > )? % : T dims_ -> R dims_ dict"},
    {" flow.tensor.empty flow.tensor.alloca ", ": R dims dict"},
    {" flow.tensor.splat ", "%i : R %element dims dict"},
    {" flow.tensor.load ", "% ?( [ %i* ] )? : T dims_ =element dict"},
    {" flow.tensor.store ",
     "%i , % ?( [ %i* ] )? : T %element dims_ =last dict"},
    {" flow.tensor.slice ", "% [ %i* for %i* ] : T dims_ -> R dims_ dict"},
    {" flow.tensor.update ",
     "% , % [ %i* ] : T dims_ -> _ as T dims_ =last dict"},

    {" flow.tensor.trace ", "name? dict ?( = [ %:* ] )? dict"},

    {" iree_linalg_ext.reverse ",
     "dict dimensions ( #dimensions ) " TC_INS_OUTS ": R"},
    {" iree_linalg_ext.gather ",
     "dict dimension_map = [dimension_map " TC_INS_OUTS "region? -> R"},
    {" iree_linalg_ext.arg_compare ",
     "dict dimension ( #dimension ) " TC_INS_OUTS
     "?( index_base ( % : T ) )? region? -> R*"},
    {" iree_linalg_ext.attention iree_linalg_ext.online_attention "
     "tm_tensor.attention ",
     TC_INS_OUTS "region? -> R*"},
    {" iree_linalg_ext.fft ", TC_INS_OUTS ": R*"},
    {" iree_linalg_ext.map_load iree_linalg_ext.map_gather "
     "iree_linalg_ext.map_store iree_linalg_ext.map_scatter ",
     "dict % into % region? : T into T -> R"},
    {" iree_linalg_ext.pack iree_linalg_ext.unpack ",
     "dict % ?( padding_value ( %: ) )? "
     "?( outer_dims_perm = [outer_dims_perm )? inner_dims_pos = "
     "[inner_dims_pos "
     "inner_tiles = [static_inner_tiles into % dict : ( T T ) -> R"},
    {" iree_linalg_ext.scan tm_tensor.scan ",
     "dict dimension ( #dimension ) inclusive ( #inclusive ) " TC_INS_OUTS
     "region? -> R*"},
    {" iree_linalg_ext.sort tm_tensor.sort ",
     "dict dimension ( #dimension ) ?( is_stable ( _ ) )? dict "
     "?( ins ( %* : T* ) )? outs ( %* : T* ) region? -> R*"},
    {" iree_linalg_ext.topk iree_linalg_ext.topk_v2 tm_tensor.topk ",
     "dict dimension ( #dimension ) ?( is_sorted )? " TC_INS_OUTS
     "region? -> R*"},
    {" iree_linalg_ext.scatter tm_tensor.scatter ",
     "dict ?( dimension_map = [dimension_map )? "
     "unique_indices ( #unique_indices ) " TC_INS_OUTS "region? -> R"},
    {" iree_linalg_ext.index ", "#dim =last dict"},
    {" iree_linalg_ext.yield tm_tensor.yield ", "dict %* : T*"},
};

#undef TC_AFFINITY
#undef TC_WAIT
#undef TC_SLICE
#undef TC_INS_OUTS

// Null where the op has none.
inline const char* formatOf(llvm::StringRef name) {
  const std::string word = (" " + name + " ").str();
  for (const Syntax& syntax : kSyntax) {
    if (llvm::StringRef(syntax.names).contains(word)) return syntax.format;
  }
  return nullptr;
}

class FormatParser {
 public:
  FormatParser(mlir::OpAsmParser& parser, mlir::OperationState& state)
      : parser(parser), state(state) {}

  mlir::ParseResult parse(llvm::StringRef format) {
    const llvm::SMLoc start = parser.getCurrentLocation();
    while (!format.empty()) {
      llvm::StringRef word;
      std::tie(word, format) = format.split(' ');
      if (word == "?(") {
        std::tie(word, format) = format.split(' ');
        if (!accept(word)) format = format.split(")?").second;
      } else if (!word.empty() && word != ")?" && parseWord(word)) {
        return mlir::failure();
      }
    }
    if (llvm::is_contained(types, mlir::Type())) {
      return parser.emitError(start, "expected a type for each operand");
    }
    return parser.resolveOperands(operands, types, start, state.operands);
  }

 private:
  using Result = mlir::ParseResult;
  using Delimiter = mlir::AsmParser::Delimiter;

  bool accept(llvm::StringRef word) {
    using Method = Result (mlir::AsmParser::*)();
    static const std::pair<const char*, Method> marks[] = {
        {"(", &mlir::AsmParser::parseOptionalLParen},
        {")", &mlir::AsmParser::parseOptionalRParen},
        {"[", &mlir::AsmParser::parseOptionalLSquare},
        {"]", &mlir::AsmParser::parseOptionalRSquare},
        {"<", &mlir::AsmParser::parseOptionalLess},
        {">", &mlir::AsmParser::parseOptionalGreater},
        {",", &mlir::AsmParser::parseOptionalComma},
        {":", &mlir::AsmParser::parseOptionalColon},
        {"=", &mlir::AsmParser::parseOptionalEqual},
        {"->", &mlir::AsmParser::parseOptionalArrow},
    };
    for (const auto& [mark, method] : marks) {
      if (word == mark) return succeeded((parser.*method)());
    }
    return succeeded(parser.parseOptionalKeyword(word));
  }

  Result expected(const llvm::Twine& what) {
    return parser.emitError(parser.getCurrentLocation(), "expected " + what);
  }

  Result skip() {
    for (const auto& [open, close] : {std::pair{"<", ">"}, {"[", "]"}}) {
      if (!accept(open)) continue;
      while (!accept(close)) {
        if (skip()) return mlir::failure();
        accept(",");
      }
      return mlir::success();
    }
    llvm::StringRef keyword;
    if (succeeded(parser.parseOptionalKeyword(&keyword))) {
      return accept("=") ? skip() : mlir::success();
    }
    mlir::OpAsmParser::UnresolvedOperand operand;
    const auto parsed = parser.parseOptionalOperand(operand);
    mlir::Attribute attribute;
    return parsed.has_value() ? *parsed : parser.parseAttribute(attribute);
  }

  Result parseOperand(mlir::Type type) {
    types.push_back(type);
    return parser.parseOperand(operands.emplace_back());
  }

  Result parseType(llvm::StringRef word) {
    auto* untyped = llvm::find(types, mlir::Type());
    if (word[0] == 'T' && untyped == types.end()) {
      return expected("no more types than operands");
    }
    if (parser.parseType(last_type)) return mlir::failure();
    if (word.ends_with("~")) {
      state.addAttribute("encoding", mlir::TypeAttr::get(last_type));
      if (accept("as") && parser.parseType(last_type)) return mlir::failure();
    }
    if (word[0] == 'T') *untyped = last_type;
    if (word[0] == 'R') state.addTypes(last_type);
    return mlir::success();
  }

  Result parseDims(bool keep) {
    auto binding = llvm::dyn_cast<mlir::TupleType>(last_type);
    auto tensor = llvm::dyn_cast<mlir::RankedTensorType>(
        binding && binding.size() == 2 ? binding.getType(1) : last_type);
    if (!tensor || tensor.hasStaticShape() || parser.parseOptionalLBrace()) {
      return mlir::success();
    }
    return mlir::failure(parseWord(keep ? "%i*" : "_*") ||
                         parser.parseRBrace());
  }

  Result parseAttribute(llvm::StringRef name) {
    mlir::Attribute attribute;
    if (parser.parseAttribute(attribute)) return mlir::failure();
    auto typed = llvm::dyn_cast<mlir::TypedAttr>(attribute);
    last_type = typed ? typed.getType() : parser.getBuilder().getNoneType();
    state.addAttribute(name, attribute);
    return mlir::success();
  }

  Result parseDictionaries() {
    const auto parse_property = [&]() -> Result {
      llvm::StringRef name;
      mlir::Attribute value = parser.getBuilder().getUnitAttr();
      if (parser.parseKeyword(&name) ||
          (accept("=") && parser.parseAttribute(value))) {
        return mlir::failure();
      }
      state.addAttribute(name, value);
      return mlir::success();
    };
    if (parser.parseCommaSeparatedList(Delimiter::OptionalLessGreater,
                                       parse_property)) {
      return mlir::failure();
    }
    accept("attributes");
    return parser.parseOptionalAttrDict(state.attributes);
  }

  Result parseRegion() {
    auto region = std::make_unique<mlir::Region>();
    const auto parsed = parser.parseOptionalRegion(*region);
    if (!parsed.has_value()) return mlir::success();
    state.addRegion(std::move(region));
    return *parsed;
  }

  // For the words that take nothing from the text.
  bool deriveTypes(llvm::StringRef word) {
    if (word == "=all") {
      state.addTypes(types);
    } else if (word == "=first") {
      state.addTypes(types.front());
    } else if (word == "=last") {
      state.addTypes(last_type);
    } else if (word == "=element") {
      state.addTypes(mlir::getElementTypeOrSelf(last_type));
    } else if (word == "%element") {
      types.front() = mlir::getElementTypeOrSelf(last_type);
    } else {
      return false;
    }
    return true;
  }

  Result parseNumbers(llvm::StringRef name) {
    llvm::SmallVector<int64_t> numbers;
    const Result parsed =
        parser.parseCommaSeparatedList(Delimiter::Square, [&]() -> Result {
          const auto number =
              parser.parseOptionalInteger(numbers.emplace_back());
          if (number.has_value()) return *number;
          numbers.back() = mlir::ShapedType::kDynamic;
          return parseOperand(parser.getBuilder().getIndexType());
        });
    state.addAttribute(name, parser.getBuilder().getDenseI64ArrayAttr(numbers));
    return parsed;
  }

  Result parseWord(llvm::StringRef word) {
    if (word.consume_back("*")) {
      return parser.parseCommaSeparatedList([&] { return parseWord(word); });
    }
    if (deriveTypes(word)) return mlir::success();
    if (word == "%") return parseOperand({});
    if (word == "%i") return parseOperand(parser.getBuilder().getIndexType());
    if (word == "%_") return mlir::failure(parseOperand({}) || skip());
    if (word == "%:") {
      return mlir::failure(parseOperand({}) ||
                           parser.parseColonType(last_type) ||
                           (types.back() = last_type, parseDims(false)));
    }
    if (word == "_") return skip();
    if (llvm::isUpper(word[0])) return parseType(word);
    if (word == "dims" || word == "dims_") return parseDims(word == "dims");
    if (word == "region?") return parseRegion();
    if (word == "dict") return parseDictionaries();
    if (word == "name?") {
      std::string name;
      (void)parser.parseOptionalString(&name);
      return mlir::success();
    }
    if (word.consume_front("#")) return parseAttribute(word);
    if (word.consume_front("@")) {
      mlir::StringAttr symbol;
      return parser.parseSymbolName(symbol, word, state.attributes);
    }
    if (word != "[" && word.consume_front("[")) return parseNumbers(word);
    return accept(word) ? mlir::success() : expected("'" + word + "'");
  }

  mlir::OpAsmParser& parser;
  mlir::OperationState& state;
  llvm::SmallVector<mlir::OpAsmParser::UnresolvedOperand> operands;
  llvm::SmallVector<mlir::Type> types;
  mlir::Type last_type;
};

}  // namespace tc::iree

#endif  // TC_IREE_SYNTAX_H_
