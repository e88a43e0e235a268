#ifndef IREE_UTIL_DIALECT
#define IREE_UTIL_DIALECT

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpBase.td"

def Util_Dialect : Dialect {
  let name = "util";
  let summary = "The ops of IREE's util dialect that tc reads";
  let cppNamespace = "::tc::util";
}

def Util_UnfoldableConstantOp : Op<Util_Dialect, "unfoldable_constant",
    [AllTypesMatch<["value", "result"]>]> {
  let summary = "A constant whose users must do their work at run time";
  let arguments = (ins TypedAttrInterface:$value);
  let results = (outs AnyType:$result);
  let assemblyFormat = "attr-dict $value";
}

#endif  // IREE_UTIL_DIALECT
