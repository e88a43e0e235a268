// The ops that tc adds to the transform dialect. lib/steer/spec_ops.c says what
// they do, and docs/steering.md how to use them.
#ifndef TC_SPEC_OPS
#define TC_SPEC_OPS

include "mlir/Dialect/Transform/IR/TransformDialect.td"
include "mlir/Dialect/Transform/IR/TransformTypes.td"
include "mlir/Dialect/Transform/Interfaces/TransformInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Tc_SpecOp<string mnemonic, string handleEffect, string payloadEffect>
    : Op<Transform_Dialect, "tc." # mnemonic,
         [DeclareOpInterfaceMethods<TransformOpInterface>,
          DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let cppNamespace = "::tc::spec";
  let extraClassDefinition = [{
    mlir::DiagnosedSilenceableFailure $cppClass::apply(
        mlir::transform::TransformRewriter&,
        mlir::transform::TransformResults& results,
        mlir::transform::TransformState& state) {
      return apply_in_c(*this, results, state);
    }
    void $cppClass::getEffects(
        llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance>& effects) {
      mlir::transform::}] # handleEffect # [{((*this)->getOpOperands(), effects);
      mlir::transform::producesHandle((*this)->getOpResults(), effects);
      mlir::transform::}] # payloadEffect # [{(effects);
    }
  }];
}

def Tc_MatchOp : Tc_SpecOp<"match", "onlyReadsHandle", "onlyReadsPayload"> {
  let summary = "Finds the ops of a kind, by what they compute";
  let arguments = (ins StrAttr:$kind, Transform_AnyOpType:$scope,
      OptionalAttr<I64ArrayAttr>:$sizes, OptionalAttr<I64ArrayAttr>:$window,
      OptionalAttr<TypeAttr>:$type, OptionalAttr<TypeAttr>:$result_type,
      OptionalAttr<I64Attr>:$line, OptionalAttr<StrAttr>:$target);
  let results = (outs Transform_AnyOpType:$matched);
  let assemblyFormat = "$kind `in` $scope attr-dict";
}

def Tc_PinOp : Tc_SpecOp<"pin", "onlyReadsHandle", "modifiesPayload"> {
  let summary = "Sets keys in the configs of the kernels that these ops become";
  let arguments = (ins Transform_AnyOpType:$ops, DictionaryAttr:$config);
  let assemblyFormat = "$ops $config attr-dict-with-keyword";
}

def Tc_PinKernelOp
    : Tc_SpecOp<"pin_kernel", "onlyReadsHandle", "modifiesPayload"> {
  let summary = "Sets keys in the configs of the kernels that get this name";
  let arguments = (ins StrAttr:$label, OptionalAttr<StrAttr>:$target,
      DictionaryAttr:$config);
  let assemblyFormat = "$label (`for` $target^)? $config attr-dict-with-keyword";
}

def Tc_UseKernelOp
    : Tc_SpecOp<"use_kernel", "consumesHandle", "modifiesPayload"> {
  let summary = "Replaces each op with a tc.user_kernel of these attributes";
  let arguments = (ins StrAttr:$symbol, StrArrayAttr:$files,
      Transform_AnyOpType:$ops, OptionalAttr<I64Attr>:$grid,
      OptionalAttr<I64ArrayAttr>:$tile, OptionalAttr<I64Attr>:$block_size,
      OptionalAttr<I64Attr>:$shared_bytes);
  let assemblyFormat = "$symbol `from` $files `for` $ops attr-dict";
}

#endif  // TC_SPEC_OPS
