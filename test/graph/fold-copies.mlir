// RUN: tc-opt %s --linalg-generalize-named-ops --tc-fold-copies --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @transpose_into_matmul
// CHECK-NEXT: linalg.generic
// CHECK-SAME: -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d1, d2)>
// CHECK-SAME: ins(%arg0, %arg1 :
// CHECK-NOT: linalg.generic
func.func @transpose_into_matmul(%x: tensor<2x3xf32>, %w: tensor<5x3xf32>, %init: tensor<2x5xf32>) -> tensor<2x5xf32> {
  %e = tensor.empty() : tensor<3x5xf32>
  %t = linalg.transpose ins(%w : tensor<5x3xf32>) outs(%e : tensor<3x5xf32>) permutation = [1, 0]
  %y = linalg.matmul ins(%x, %t : tensor<2x3xf32>, tensor<3x5xf32>) outs(%init : tensor<2x5xf32>) -> tensor<2x5xf32>
  return %y : tensor<2x5xf32>
}

// CHECK-LABEL: @broadcast_and_widening
// CHECK: linalg.generic
// CHECK-SAME: affine_map<(d0, d1) -> (d1)>
// CHECK-SAME: ins(%arg0, %arg1 : tensor<2x5xf32>, tensor<5xf16>)
// CHECK: arith.extf
// CHECK-NEXT: arith.addf
// CHECK-NOT: linalg.generic
func.func @broadcast_and_widening(%x: tensor<2x5xf32>, %bias: tensor<5xf16>) -> tensor<2x5xf32> {
  %e1 = tensor.empty() : tensor<5xf32>
  %e = tensor.empty() : tensor<2x5xf32>
  %wide = linalg.copy ins(%bias : tensor<5xf16>) outs(%e1 : tensor<5xf32>) -> tensor<5xf32>
  %b = linalg.broadcast ins(%wide : tensor<5xf32>) outs(%e : tensor<2x5xf32>) dimensions = [0]
  %y = linalg.add ins(%x, %b : tensor<2x5xf32>, tensor<2x5xf32>) outs(%e : tensor<2x5xf32>) -> tensor<2x5xf32>
  return %y : tensor<2x5xf32>
}

// Only the broadcast says how long the sum is.
// CHECK-LABEL: @sum_of_broadcast
// CHECK-COUNT-2: linalg.generic
func.func @sum_of_broadcast(%x: tensor<5xf32>, %init: tensor<5xf32>) -> tensor<5xf32> {
  %e = tensor.empty() : tensor<2x5xf32>
  %b = linalg.broadcast ins(%x : tensor<5xf32>) outs(%e : tensor<2x5xf32>) dimensions = [0]
  %y = linalg.reduce { arith.addf } ins(%b : tensor<2x5xf32>) outs(%init : tensor<5xf32>) dimensions = [0]
  return %y : tensor<5xf32>
}

// CHECK-LABEL: @empty_reduction
// CHECK-NEXT: return %arg2
func.func @empty_reduction(%x: tensor<2x0xf32>, %w: tensor<0x5xf32>, %init: tensor<2x5xf32>) -> tensor<2x5xf32> {
  %y = linalg.matmul ins(%x, %w : tensor<2x0xf32>, tensor<0x5xf32>) outs(%init : tensor<2x5xf32>) -> tensor<2x5xf32>
  return %y : tensor<2x5xf32>
}
