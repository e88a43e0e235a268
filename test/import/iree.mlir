// RUN: tc-opt %s --tc-import --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @tensors
// CHECK-DAG: %[[LITERAL:.*]] = arith.constant dense<[1, -1]> : tensor<2xi8>
// CHECK-DAG: %[[ONE:.*]] = arith.constant 1 : i8
// CHECK: %[[HIDDEN:.*]] = tc.opaque %[[LITERAL]]
// CHECK: %[[ONES:.*]] = linalg.fill ins(%[[ONE]]
// CHECK: tc.check %[[HIDDEN]], %[[ONES]] {exact}
func.func @tensors() {
  %0 = util.unfoldable_constant dense<[1, 255]> : tensor<2xui8>
  check.expect_eq_const(%0, dense<1> : tensor<2xui8>) : tensor<2xui8>
  return
}

// CHECK-LABEL: @tolerances
// CHECK: tc.check %arg0, %arg1 {atol = 1.000000e-04 : f64, rtol = 0.000000e+00 : f64}
// CHECK: tc.check %arg0, %arg1 {atol = 5.000000e-01 : f64, rtol = 2.500000e-01 : f64}
func.func @tolerances(%a: tensor<2xf16>, %b: tensor<2xf16>) {
  check.expect_almost_eq(%a, %b) : tensor<2xf16>
  check.expect_almost_eq(%a, %b, atol 0.5, rtol 0.25) : tensor<2xf16>
  return
}

// CHECK-LABEL: @scalars_stay_opaque
// CHECK: %[[HIDDEN:.*]] = tc.opaque %{{.*}} : tensor<i32>
// CHECK: %[[SQUARE:.*]] = linalg.generic {{.*}} ins(%[[HIDDEN]] :
// CHECK: arith.muli %in, %in
// CHECK: tc.check %[[SQUARE]], %{{.*}} {exact} : tensor<i32>
func.func @scalars_stay_opaque() {
  %0 = util.unfoldable_constant 3 : i32
  %1 = arith.muli %0, %0 : i32
  check.expect_eq_const(%1, 9 : i32) : i32
  return
}

// CHECK-LABEL: @truth
// CHECK: %[[ALL:.*]] = linalg.generic {{.*}} ins(%arg0 :
// CHECK: arith.cmpi ne, %in, %c0_i32
// CHECK: %[[TRUE:.*]] = linalg.fill ins(%true
// CHECK: tc.check %[[ALL]], %[[TRUE]] {exact} : tensor<5xi1>
// CHECK: %[[ONE:.*]] = linalg.generic {{.*}} ins(%arg1 :
// CHECK: %[[FALSE:.*]] = linalg.fill ins(%false
// CHECK: tc.check %[[ONE]], %[[FALSE]] {exact} : tensor<i1>
func.func @truth(%t: tensor<5xi32>, %s: i32) {
  check.expect_all_true(%t) : tensor<5xi32>
  check.expect_false(%s) : i32
  return
}
