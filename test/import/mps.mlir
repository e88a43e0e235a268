// RUN: tc-opt %s --tc-import --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @placeholders_follow_arguments(
// CHECK-SAME: %arg0: tensor<1xf32>, %arg1: tensor<2xf32>, %arg2: tensor<3xf32>)
func.func @placeholders_follow_arguments(%a: tensor<1xf32>) -> tensor<3xf32> {
  %0 = "mps.placeholder"() : () -> tensor<2xf32>
  %1 = "mps.placeholder"() : () -> tensor<3xf32>
  // CHECK: return %arg2
  return %1 : tensor<3xf32>
}

// CHECK-LABEL: @broadcast_and_infer(
// CHECK-SAME: -> tensor<4x5x3xi64>
// CHECK: affine_map<(d0, d1, d2) -> (d0, 0, d2)>, affine_map<(d0, d1, d2) -> (d1, 0)>
// CHECK: arith.addi
// CHECK: affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> ()>
// CHECK: arith.muli
func.func @broadcast_and_infer(%a: tensor<4x1x3xsi64>, %b: tensor<5x1xsi64>, %c: tensor<si64>) -> tensor<*xf32> {
  %0 = "mps.add"(%a, %b) : (tensor<4x1x3xsi64>, tensor<5x1xsi64>) -> tensor<*xf32>
  %1 = "mps.multiply"(%0, %c) : (tensor<*xf32>, tensor<si64>) -> tensor<*xf32>
  return %1 : tensor<*xf32>
}

// CHECK-LABEL: @unsigned(
// CHECK-SAME: tensor<2xi8> {tc.unsigned}) -> (tensor<2xi8> {tc.unsigned})
// CHECK-DAG: arith.constant dense<[-1, 1]> : tensor<2xi8>
// CHECK-DAG: arith.constant dense_resource<bytes> : tensor<2xi8>
func.func @unsigned(%a: tensor<2xui8>) -> tensor<2xui8> {
  %0 = "mps.constant"() <{value = dense<[255, 1]> : tensor<2xui8>}> : () -> tensor<2xui8>
  %1 = "mps.constant"() {value = dense_resource<bytes> : tensor<2xui8>} : () -> tensor<2xui8>
  %2 = "mps.add"(%a, %0) : (tensor<2xui8>, tensor<2xui8>) -> tensor<2xui8>
  %3 = "mps.add"(%2, %1) : (tensor<2xui8>, tensor<2xui8>) -> tensor<?xui8>
  %4 = tensor.cast %3 : tensor<?xui8> to tensor<2xui8>
  return %4 : tensor<2xui8>
}

// CHECK-LABEL: @transpose_swaps_two_axes
// CHECK: linalg.transpose {{.*}} permutation = [0, 3, 2, 1]
func.func @transpose_swaps_two_axes(%a: tensor<2x3x4x5xf16>) -> tensor<2x5x4x3xf16> {
  %0 = "mps.constant"() <{value = dense<-1> : tensor<si32>}> : () -> tensor<si32>
  %1 = "mps.constant"() <{value = dense<1> : tensor<1xi64>}> : () -> tensor<1xi64>
  %2 = "mps.transpose"(%a, %0, %1) : (tensor<2x3x4x5xf16>, tensor<si32>, tensor<1xi64>) -> tensor<2x5x4x3xf16>
  return %2 : tensor<2x5x4x3xf16>
}

// CHECK-LABEL: @batched_and_transposed
// CHECK: (d0, d1, d2, d3, d4) -> (d0, 0, d4, d2)>
// CHECK-SAME: (d0, d1, d2, d3, d4) -> (d1, d3, d4)>
// CHECK-SAME: (d0, d1, d2, d3, d4) -> (d0, d1, d2, d3)>
// CHECK-SAME: "parallel", "reduction"]
func.func @batched_and_transposed(%a: tensor<2x1x7x4xf32>, %b: tensor<3x5x7xf32>) -> tensor<2x3x4x5xf32> {
  %0 = "mps.matmul"(%a, %b) {transpose_lhs = true, transpose_rhs} : (tensor<2x1x7x4xf32>, tensor<3x5x7xf32>) -> tensor<2x3x4x5xf32>
  return %0 : tensor<2x3x4x5xf32>
}

// CHECK-LABEL: @vector_times_matrices
// CHECK: (d0, d1, d2) -> (d2)>, affine_map<(d0, d1, d2) -> (d0, d2, d1)>
func.func @vector_times_matrices(%a: tensor<7xf32>, %b: tensor<3x7x5xf32>) -> tensor<3x5xf32> {
  %0 = "mps.matmul"(%a, %b) : (tensor<7xf32>, tensor<3x7x5xf32>) -> tensor<3x5xf32>
  return %0 : tensor<3x5xf32>
}

// CHECK-LABEL: @half_sigmoid
// CHECK: %[[ONE:.*]] = arith.constant 1.000000e+00 : f32
// CHECK: %[[X:.*]] = arith.extf %in : bf16 to f32
// CHECK: %[[NEGATED:.*]] = arith.negf %[[X]]
// CHECK: %[[EXP:.*]] = math.exp %[[NEGATED]]
// CHECK: %[[SUM:.*]] = arith.addf %[[EXP]], %[[ONE]]
// CHECK: %[[Y:.*]] = arith.divf %[[ONE]], %[[SUM]]
// CHECK: arith.truncf %[[Y]] : f32 to bf16
func.func @half_sigmoid(%a: tensor<3xbf16>) -> tensor<3xbf16> {
  %0 = "mps.sigmoid"(%a) : (tensor<3xbf16>) -> tensor<3xbf16>
  return %0 : tensor<3xbf16>
}

// What -1 stands for is static where the dynamic extents cancel.
// CHECK-LABEL: @dynamic_reshape
// CHECK-SAME: -> tensor<?x2x4xf32>
// CHECK-NOT: tensor.extract
// CHECK: tc.view
func.func @dynamic_reshape(%a: tensor<?x8xf32>) -> tensor<*xf32> {
  %0 = "mps.constant"() <{value = dense<0> : tensor<1xsi32>}> : () -> tensor<1xsi32>
  %1 = "mps.constant"() <{value = dense<[2, -1]> : tensor<2xsi32>}> : () -> tensor<2xsi32>
  %2 = "mps.dimension_size"(%a, %0) : (tensor<?x8xf32>, tensor<1xsi32>) -> tensor<1xsi32>
  %3 = "mps.concat"(%2, %1, %0) : (tensor<1xsi32>, tensor<2xsi32>, tensor<1xsi32>) -> tensor<3xsi32>
  %4 = "mps.reshape"(%a, %3) : (tensor<?x8xf32>, tensor<3xsi32>) -> tensor<*xf32>
  return %4 : tensor<*xf32>
}

{-# dialect_resources: { builtin: { bytes: "0x01000000FE02" } } #-}
