// RUN: tc-opt %s --tc-import --tc-graph --tc-emit --tc-build-host | FileCheck %s

!t = tensor<16x16xf32>

// Four temporaries of 1 KiB, of which two are live at a time. The last product
// goes straight into the result.
// CHECK-LABEL: func.func @tc_host_function_0
// CHECK: %[[BYTES:.*]] = arith.constant 2048 : i64
// CHECK: llvm.call %{{.*}}(%arg1, %[[BYTES]])
// CHECK-COUNT-4: llvm.call
// CHECK: %[[RESULT:.*]] = llvm.call
// CHECK: llvm.store %[[RESULT]]
// CHECK: llvm.call
// CHECK: llvm.store %[[RESULT]]
// CHECK: llvm.call
// CHECK-NEXT: return
func.func @chain(%x: !t, %w: !t) -> !t {
  %0 = "mps.matmul"(%x, %w) : (!t, !t) -> !t
  %1 = "mps.matmul"(%0, %w) : (!t, !t) -> !t
  %2 = "mps.matmul"(%1, %w) : (!t, !t) -> !t
  %3 = "mps.matmul"(%2, %w) : (!t, !t) -> !t
  %4 = "mps.matmul"(%3, %w) : (!t, !t) -> !t
  return %4 : !t
}

// Temporaries of 1, 1 and 2 KiB. Placed as they come they would take 4 KiB,
// since the first leaves a gap that the last does not fit.
// CHECK-LABEL: func.func @tc_host_function_1
// CHECK: %[[BYTES:.*]] = arith.constant 3072 : i64
// CHECK: llvm.call %{{.*}}(%arg1, %[[BYTES]])
func.func @widening(%x: !t, %w: !t, %up: tensor<16x32xf32>, %down: tensor<32x16xf32>) -> !t {
  %0 = "mps.matmul"(%x, %w) : (!t, !t) -> !t
  %1 = "mps.matmul"(%0, %w) : (!t, !t) -> !t
  %2 = "mps.matmul"(%1, %up) : (!t, tensor<16x32xf32>) -> tensor<16x32xf32>
  %3 = "mps.matmul"(%2, %down) : (tensor<16x32xf32>, tensor<32x16xf32>) -> !t
  return %3 : !t
}

// Prepare maps the weight, packs it, lets go of it, and keeps the packed one.
// CHECK-LABEL: func.func @tc_host_prepare
// CHECK: %[[PACKED:.*]] = llvm.call
// CHECK: %[[WEIGHT:.*]] = llvm.call
// CHECK: llvm.call
// CHECK: llvm.call %{{.*}}(%arg1, %[[WEIGHT]])
// CHECK: llvm.store %[[PACKED]]
func.func @weighted(%x: tensor<8x2xf32>) -> tensor<8x2xf32> {
  %w = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %0 = "mps.matmul"(%x, %w) : (tensor<8x2xf32>, tensor<2x2xf32>) -> tensor<8x2xf32>
  return %0 : tensor<8x2xf32>
}
