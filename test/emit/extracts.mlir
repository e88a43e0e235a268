// RUN: tc-opt %s --tc-import --tc-set-target=target=cpu:x86-64-v3 --tc-graph --tc-emit | FileCheck %s

// A pad's row is three runs, with no clamp or selection left in them.
// CHECK-LABEL: module @elementwise_2x24_f32
// CHECK-NOT: arith.{{maxsi|select}}
// CHECK: llvm.store {{.*}} vector<4xf32>
// CHECK-NOT: arith.{{maxsi|select}}
// CHECK: llvm.load {{.*}} -> vector<16xf32>
// CHECK: llvm.store {{.*}} vector<16xf32>
// CHECK-NOT: llvm.load
// CHECK: llvm.store {{.*}} vector<4xf32>
func.func @pad(%x: tensor<2x16xf32>) -> tensor<2x24xf32> {
  %zero = arith.constant 0.0 : f32
  %0 = tensor.pad %x low[0, 4] high[0, 4] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<2x16xf32> to tensor<2x24xf32>
  return %0 : tensor<2x24xf32>
}

// A scalar branch picks the piece.
// CHECK-LABEL: module @elementwise_5x16_f32
// CHECK: scf.if
// CHECK: llvm.load {{.*}} -> vector<16xf32>
// CHECK: else
// CHECK: llvm.load {{.*}} -> vector<16xf32>
func.func @concat(%x: tensor<2x16xf32>, %y: tensor<3x16xf32>) -> tensor<5x16xf32> {
  %0 = tensor.concat dim(0) %x, %y : (tensor<2x16xf32>, tensor<3x16xf32>) -> tensor<5x16xf32>
  return %0 : tensor<5x16xf32>
}

// Where no lane is clamped, the slice is a plain load. Otherwise its elements
// still lie within one window.
// CHECK-LABEL: module @elementwise_8_f32
// CHECK: scf.if
// CHECK: llvm.load {{.*}} -> vector<8xf32>
// CHECK: else
// CHECK: llvm.x86.avx2.permd
func.func @slice(%x: tensor<100xf32>, %offset: index) -> tensor<8xf32> {
  %0 = tensor.extract_slice %x[%offset] [8] [1] : tensor<100xf32> to tensor<8xf32>
  return %0 : tensor<8xf32>
}

// CHECK-LABEL: module @elementwise_8_i32
// CHECK-COUNT-2: llvm.load {{.*}} -> vector<8xi32>
// CHECK: vector.shuffle
// CHECK: llvm.store
func.func @every_other(%x: tensor<15xi32>) -> tensor<8xi32> {
  %0 = tensor.extract_slice %x[0] [8] [2] : tensor<15xi32> to tensor<8xi32>
  return %0 : tensor<8xi32>
}
