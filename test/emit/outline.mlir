// RUN: tc-opt %s --tc-import --tc-graph --tc-outline-kernels | FileCheck %s

!t = tensor<8xf32>

// Equal kernels share a module. One that differs, even in a constant, does not.
// CHECK-LABEL: func.func @main
// CHECK-NEXT: tc.launch @elementwise_8_f32_mul(
// CHECK-NEXT: tc.launch @elementwise_8_f32_mul(
// CHECK-NEXT: tc.launch @[[OTHER:elementwise_8_f32_mul_[0-9]+]](
// CHECK: module @elementwise_8_f32_mul attributes {tc.summary =
// CHECK-SAME: {type = (tensor<8xf32>) -> tensor<8xf32>, work = [array<i64: 1, 8>]}}
// CHECK: module @[[OTHER]] attributes
// CHECK-NOT: module @
func.func @main(%x: !t, %y: !t) -> (!t, !t, !t) {
  %two = arith.constant dense<2.0> : !t
  %three = arith.constant dense<3.0> : !t
  %0 = arith.mulf %x, %two : !t
  %1 = arith.mulf %y, %two : !t
  %2 = arith.mulf %y, %three : !t
  return %0, %1, %2 : !t, !t, !t
}
