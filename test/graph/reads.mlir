// RUN: tc-opt %s --tc-import --tc-direct-reads --tc-tabulate-indices --canonicalize | FileCheck %s

// CHECK-LABEL: func @roll(
// CHECK-SAME: %[[X:[^:]+]]:
// CHECK: linalg.generic
// CHECK-COUNT-2: tensor.extract %[[X]]
// CHECK-NOT: linalg.generic
// CHECK: return
func.func @roll(%x: tensor<9xf32>) -> tensor<9xf32> {
  %0 = tensor.extract_slice %x[6] [3] [1] : tensor<9xf32> to tensor<3xf32>
  %1 = tensor.extract_slice %x[0] [6] [1] : tensor<9xf32> to tensor<6xf32>
  %2 = tensor.concat dim(0) %0, %1 : (tensor<3xf32>, tensor<6xf32>) -> tensor<9xf32>
  return %2 : tensor<9xf32>
}

// The map becomes an extract, and its division a table.
// CHECK-LABEL: func @repeat(
// CHECK-SAME: %[[X:[^:]+]]:
// CHECK: %[[TABLE:.+]] = linalg.generic {{.*}} tensor<12xi32>
// CHECK: arith.divsi
// CHECK: linalg.generic
// CHECK-NOT: arith.divsi
// CHECK: tensor.extract %[[TABLE]]
// CHECK: tensor.extract %[[X]]
func.func @repeat(%x: tensor<8x4xf32>) -> tensor<8x12xf32> {
  %empty = tensor.empty() : tensor<8x12xf32>
  %0 = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j floordiv 3)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<8x4xf32>) outs(%empty : tensor<8x12xf32>) {
  ^bb0(%a: f32, %b: f32):
    linalg.yield %a : f32
  } -> tensor<8x12xf32>
  return %0 : tensor<8x12xf32>
}

// CHECK-LABEL: func @cache(
// CHECK: tc.scatter
func.func @cache(%x: tensor<64x32xf32>, %row: tensor<32xf32>, %at: index) -> tensor<64x32xf32> {
  %0 = tensor.insert_slice %row into %x[%at, 0] [1, 32] [1, 1] : tensor<32xf32> into tensor<64x32xf32>
  return %0 : tensor<64x32xf32>
}
