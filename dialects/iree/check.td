#ifndef IREE_CHECK_DIALECT
#define IREE_CHECK_DIALECT

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpBase.td"

def Check_Dialect : Dialect {
  let name = "check";
  let summary = "IREE's test assertions. A failed one does not stop the call.";
  let cppNamespace = "::tc::check";
}

class Check_ScalarOrTensorOf<Type element>
    : AnyTypeOf<[element, RankedTensorOf<[element]>]>;
defvar Check_Integers = Check_ScalarOrTensorOf<AnyTypeOf<[AnyInteger, Index]>>;
defvar Check_Floats = Check_ScalarOrTensorOf<AnyFloat>;

class Check_TruthOp<string mnemonic, string meaning>
    : Op<Check_Dialect, mnemonic> {
  let summary = meaning;
  let arguments = (ins Check_Integers:$got);
  let assemblyFormat = "`` custom<Subject>($got) `)` attr-dict `:` type($got)";
}

def Check_ExpectTrueOp : Check_TruthOp<"expect_true", "The value is not zero">;
def Check_ExpectFalseOp : Check_TruthOp<"expect_false", "The value is zero">;
def Check_ExpectAllTrueOp
    : Check_TruthOp<"expect_all_true", "No element is zero">;

// Compares `got` with an operand named `want`, or a literal named `value`.
class Check_ComparisonOp<string mnemonic, string want>
    : Op<Check_Dialect, mnemonic,
         !if(!eq(want, "want"), [AllTypesMatch<["got", "want"]>], [])> {
  let hasVerifier = !eq(want, "value");
  let extraClassDefinition = !if(hasVerifier, [{
    mlir::LogicalResult $cppClass::verify() {
      return verifyLiteral(*this, getGot().getType(), getValue().getType());
    }
  }], "");
}

class Check_EqOp<string mnemonic, string want, dag inputs>
    : Check_ComparisonOp<mnemonic, want> {
  let summary = "The bytes are equal";
  let arguments = inputs;
  let assemblyFormat =
      "`` custom<Subject>($got) `,` $" # want # " `)` attr-dict `:` type($got)";
}

def Check_ExpectEqOp
    : Check_EqOp<"expect_eq", "want", (ins AnyType:$got, AnyType:$want)>;
def Check_ExpectEqConstOp : Check_EqOp<"expect_eq_const", "value",
    (ins AnyType:$got, TypedAttrInterface:$value)>;

class Check_AlmostEqOp<string mnemonic, string want, dag inputs>
    : Check_ComparisonOp<mnemonic, want> {
  let summary = "|got - want| <= atol + rtol * |want|, or both are NaN";
  let arguments = !con(inputs,
      (ins OptionalAttr<F32Attr>:$atol, OptionalAttr<F32Attr>:$rtol));
  let assemblyFormat = "`` custom<Subject>($got) `,` $" # want # [{
    `` custom<Tolerances>($atol, $rtol) `)` attr-dict `:` type($got)
  }];
}

def Check_ExpectAlmostEqOp : Check_AlmostEqOp<"expect_almost_eq", "want",
    (ins Check_Floats:$got, Check_Floats:$want)>;
def Check_ExpectAlmostEqConstOp : Check_AlmostEqOp<"expect_almost_eq_const",
    "value", (ins Check_Floats:$got, TypedAttrInterface:$value)>;

#endif  // IREE_CHECK_DIALECT
