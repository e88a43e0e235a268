#ifndef MPS_DIALECT
#define MPS_DIALECT

include "mlir/IR/OpBase.td"

def Mps_Dialect : Dialect {
  let name = "mps";
  let summary = "The graph ops of Apple's MPSGraph";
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

class Mps_Op<string mnemonic, string meaning, dag inputs>
    : Op<Mps_Dialect, mnemonic> {
  let summary = meaning;
  let arguments = inputs;
  let results = (outs AnyTensor:$result);
}

class Mps_UnaryOp<string mnemonic, string meaning>
    : Mps_Op<mnemonic, meaning, (ins AnyTensor:$input)>;

// The operands have one element type, and broadcast as in NumPy.
class Mps_BinaryOp<string mnemonic, string meaning>
    : Mps_Op<mnemonic, meaning, (ins AnyTensor:$lhs, AnyTensor:$rhs)>;

def Mps_PlaceholderOp : Mps_Op<"placeholder", "An input of the graph", (ins)>;
def Mps_ConstantOp : Mps_Op<"constant", "A literal", (ins AnyAttr:$value)>;

def Mps_AddOp : Mps_BinaryOp<"add", "lhs + rhs">;
def Mps_MultiplyOp : Mps_BinaryOp<"multiply", "lhs * rhs">;
def Mps_SigmoidOp : Mps_UnaryOp<"sigmoid", "1 / (1 + exp(-input))">;

def Mps_TransposeOp : Mps_Op<"transpose", "Swaps two axes, given as constants",
    (ins AnyTensor:$input, AnyTensor:$first_axis, AnyTensor:$second_axis)>;

def Mps_MatmulOp : Mps_Op<"matmul",
    "lhs @ rhs, after swapping the last two axes of each flagged operand",
    (ins AnyTensor:$lhs, AnyTensor:$rhs,
         OptionalAttr<AnyAttrOf<[BoolAttr, UnitAttr]>>:$transpose_lhs,
         OptionalAttr<AnyAttrOf<[BoolAttr, UnitAttr]>>:$transpose_rhs)>;

#endif  // MPS_DIALECT
