// RUN: tc-opt %s --emit-bytecode | tc-opt | FileCheck %s

// Import checks these ops, so whatever was written must reach it.
// CHECK-LABEL: @kept_as_written
func.func @kept_as_written(%a: tensor<2x2xf32>) {
  // CHECK: "mps.matmul"(%arg0, %arg0) <{transpose_b = true, transpose_lhs}>
  %0 = "mps.matmul"(%a, %a) <{transpose_lhs, transpose_b = true}> : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  // CHECK: "mpsx.any"(%arg0) {mode = #mps.scatter_mode<set>} : (tensor<2x2xf32>) -> tensor<*xf32>
  %1 = "mpsx.any"(%a) {mode = #mps.scatter_mode<set>} : (tensor<2x2xf32>) -> tensor<*xf32>
  return
}
