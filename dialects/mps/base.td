// What the mps and mpsx dialects share.
#ifndef MPS_BASE
#define MPS_BASE

include "mlir/IR/OpBase.td"

class Mps_BaseDialect<string prefix> : Dialect {
  let name = prefix;
  let description = [{
    Only the generic form exists. A result may be unranked, so shapes and
    element types are checked on import, where they are inferred.
  }];
  let cppNamespace = "::tc::mps";
  let extraClassDeclaration = [{
    mlir::Attribute parseAttribute(mlir::DialectAsmParser& parser,
                                   mlir::Type type) const override;
  }];
}

// `rest` holds the attributes, and operands that are optional or variadic.
class Mps_BaseOp<Dialect dialect, string mnemonic, string meaning,
                 list<string> operandNames, dag rest>
    : Op<dialect, mnemonic> {
  let summary = meaning;
  let arguments = !con(!dag(ins, !listsplat(AnyTensor, !size(operandNames)),
                            operandNames), rest);
  let results = (outs AnyTensor:$result);
}

// These are stored untyped: MLIR drops an attribute in `{...}` that is not of
// its storage's class, where the verifier should refuse it.
class Mps_Attr<Pred holds, string meaning> : Attr<holds, meaning> {
  let returnType = "::mlir::Attribute";
  let convertFromStorage = "$_self";
}

class IsA<string classes> : CPred<"::llvm::isa<" # classes # ">($_self)">;

def Mps_Flag : OptionalAttr<
    Mps_Attr<IsA<"::mlir::BoolAttr, ::mlir::UnitAttr">, "true, false or bare">>;
def Mps_Int : Mps_Attr<Or<[AnyI32Attr.predicate, AnyI64Attr.predicate]>,
                       "a 32- or 64-bit integer">;
def Mps_Float : Mps_Attr<IsA<"::mlir::FloatAttr">, "a float">;
def Mps_String : Mps_Attr<IsA<"::mlir::StringAttr">, "a string">;
def Mps_Ints : Mps_Attr<IsA<"::mlir::DenseIntElementsAttr">, "dense integers">;
def Mps_Type : Mps_Attr<TypeAttrOf<Type<Neg<IsShapedTypePred>>>.predicate,
                        "an element type">;
// Import checks the keyword.
def Mps_Keyword : Mps_Attr<IsA<"::mlir::OpaqueAttr">, "#mps.NAME<...>">;

defvar Transposes = (ins Mps_Flag:$transpose_lhs, Mps_Flag:$transpose_rhs);

#endif  // MPS_BASE
