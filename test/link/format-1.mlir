// Inputs/format-1.tcm is this file as compiled in format version 1, with
// --target=cpu:x86-64,rocm:gfx942. Every later release must run it. Never
// compile it again.

// RUN: tc-run %S/Inputs/format-1.tcm --device=cpu --function=layer --input=2x2xf32=1,2,3,4 | FileCheck %s --check-prefix=LAYER
// LAYER: result 0: 2x3xf32=81,144,225
// LAYER-SAME: ,361,676,1089
// LAYER-NEXT: result 1: 2x2xf32=1,2,3,4

// RUN: tc-run %S/Inputs/format-1.tcm --device=cpu --check | FileCheck %s --check-prefix=CHECKED
// CHECKED: 1 passed, 0 failed

// RUN: tc-dump %S/Inputs/format-1.tcm | FileCheck %s --check-prefix=DUMP
// DUMP: cpu:x86-64
// DUMP: rocm:gfx942
// DUMP: v_mfma_f32_16x16x4_f32

// Between them, these call every entry of the host table.
func.func @layer(%x: tensor<2x2xf32>) -> (tensor<2x3xf32>, tensor<2x2xf32>) {
  %w = arith.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %0 = "mps.matmul"(%x, %w) : (tensor<2x2xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = "mps.multiply"(%0, %0) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %1, %x : tensor<2x3xf32>, tensor<2x2xf32>
}

func.func @checked() {
  %x = util.unfoldable_constant dense<[1, 2]> : tensor<2xi32>
  %0 = arith.addi %x, %x : tensor<2xi32>
  check.expect_eq_const(%0, dense<[2, 4]> : tensor<2xi32>) : tensor<2xi32>
  return
}
