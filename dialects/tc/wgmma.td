// Hopper's asynchronous matrix products. Part of tc.td.

def Tc_WgmmaOp : Tc_Op<"wgmma", [AllTypesMatch<["acc", "result"]>]> {
  let summary = "Starts a warpgroup's matrix multiply-accumulate";
  let description = [{
    An i64 operand is a descriptor of shared memory, and a vector is registers.
    The types are as PTX names them. Without `accumulates`, `acc` is not read.
    Only another `tc.wgmma` may use the result before a `tc.wgmma_wait`.
  }];
  let arguments = (ins StrAttr:$lhs_type, StrAttr:$rhs_type,
      AnyTypeOf<[I64, FixedVectorOfRank<[1]>]>:$lhs, I64:$rhs,
      FixedVectorOfRankAndType<[1], [F32, I32]>:$acc, I1:$accumulates,
      UnitAttr:$lhs_transposed, UnitAttr:$rhs_transposed);
  let results = (outs FixedVectorOfRankAndType<[1], [F32, I32]>:$result);
  let assemblyFormat = [{
    $lhs_type $lhs `,` $rhs_type $rhs `,` $acc `if` $accumulates attr-dict
    `:` type($lhs) `,` type($acc)
  }];
}

class Tc_WgmmaOrderOp<string mnemonic>
    : Tc_Op<mnemonic, [RangedTypesMatchWith<"results are as the operands",
                                            "registers", "ordered", "$_self">]> {
  let results = (outs Variadic<FixedVectorOfRank<[1]>>:$ordered);
  let assemblyFormat = "attr-dict ($registers^ `:` type($registers))?";
}

def Tc_WgmmaFenceOp : Tc_WgmmaOrderOp<"wgmma_fence"> {
  let summary = "Hands registers over to the products that follow";
  let arguments = (ins Variadic<FixedVectorOfRank<[1]>>:$registers);
}

def Tc_WgmmaWaitOp : Tc_WgmmaOrderOp<"wgmma_wait"> {
  let summary = "Waits for all but the last `pending` groups of products";
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative]>:$pending,
      Variadic<FixedVectorOfRank<[1]>>:$registers);
}
