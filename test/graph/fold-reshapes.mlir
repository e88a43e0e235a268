// RUN: tc-opt %s --linalg-generalize-named-ops --tc-unify-extents --cse --tc-fold-copies --tc-fold-reshapes --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @split_moves_up_to_the_operands
// CHECK: tensor.expand_shape %arg1 {{.*}} into tensor<4x2x3xf32>
// CHECK: linalg.generic {{.*}} outs({{.*}} : tensor<5x2x3xf32>)
// CHECK-NOT: _shape
// CHECK: math.exp
func.func @split_moves_up_to_the_operands(%x: tensor<5x4xf32>, %w: tensor<4x6xf32>) -> tensor<5x2x3xf32> {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : tensor<5x6xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%e : tensor<5x6xf32>) -> tensor<5x6xf32>
  %y = linalg.matmul ins(%x, %w : tensor<5x4xf32>, tensor<4x6xf32>) outs(%zeros : tensor<5x6xf32>) -> tensor<5x6xf32>
  %heads = tensor.expand_shape %y [[0], [1, 2]] output_shape [5, 2, 3] : tensor<5x6xf32> into tensor<5x2x3xf32>
  %out = tensor.empty() : tensor<5x2x3xf32>
  %z = linalg.exp ins(%heads : tensor<5x2x3xf32>) outs(%out : tensor<5x2x3xf32>) -> tensor<5x2x3xf32>
  return %z : tensor<5x2x3xf32>
}

// CHECK-LABEL: @join_moves_down_past_a_transpose
// CHECK: linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d1, d0)>
// CHECK-SAME: ins(%arg0 :
// CHECK: math.exp
// CHECK: tensor.collapse_shape
// CHECK-NEXT: return
func.func @join_moves_down_past_a_transpose(%x: tensor<2x3xf32>) -> tensor<6xf32> {
  %e = tensor.empty() : tensor<3x2xf32>
  %t = linalg.transpose ins(%x : tensor<2x3xf32>) outs(%e : tensor<3x2xf32>) permutation = [1, 0]
  %flat = tensor.collapse_shape %t [[0, 1]] : tensor<3x2xf32> into tensor<6xf32>
  %out = tensor.empty() : tensor<6xf32>
  %z = linalg.exp ins(%flat : tensor<6xf32>) outs(%out : tensor<6xf32>) -> tensor<6xf32>
  return %z : tensor<6xf32>
}

// CHECK-LABEL: @no_common_factors
// CHECK: math.exp
// CHECK: tensor.expand_shape
// CHECK: math.log
func.func @no_common_factors(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %e = tensor.empty() : tensor<2x3xf32>
  %y = linalg.exp ins(%x : tensor<2x3xf32>) outs(%e : tensor<2x3xf32>) -> tensor<2x3xf32>
  %flat = tensor.collapse_shape %y [[0, 1]] : tensor<2x3xf32> into tensor<6xf32>
  %other = tensor.expand_shape %flat [[0, 1]] output_shape [3, 2] : tensor<6xf32> into tensor<3x2xf32>
  %out = tensor.empty() : tensor<3x2xf32>
  %z = linalg.log ins(%other : tensor<3x2xf32>) outs(%out : tensor<3x2xf32>) -> tensor<3x2xf32>
  return %z : tensor<3x2xf32>
}

// The gather is a copy only once the check has passed.
// CHECK-LABEL: @gather_of_equal_extent
// CHECK: tensor.extract %arg0
// CHECK: tc.require
// CHECK-NOT: tc.require
// CHECK: linalg.generic {{.*}} ins(%arg0 :
// CHECK-NOT: tensor.extract
func.func @gather_of_equal_extent(%x: tensor<?xf32>, %like: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : tensor<?xf32>
  %n = tensor.dim %like, %c0 : tensor<?xf32>
  %is_one = arith.cmpi eq, %m, %c1 : index
  %e = tensor.empty(%n) : tensor<?xf32>
  %before = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%e : tensor<?xf32>) {
  ^bb0(%out: f32):
    %i = linalg.index 0 : index
    %at = arith.select %is_one, %c0, %i : index
    %v = tensor.extract %x[%at] : tensor<?xf32>
    linalg.yield %v : f32
  } -> tensor<?xf32>
  %same = arith.cmpi eq, %m, %n : index
  tc.require %same, "first"()
  tc.require %same, "again"()
  %after = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%e : tensor<?xf32>) {
  ^bb0(%out: f32):
    %i = linalg.index 0 : index
    %at = arith.select %is_one, %c0, %i : index
    %v = tensor.extract %x[%at] : tensor<?xf32>
    linalg.yield %v : f32
  } -> tensor<?xf32>
  return %before, %after : tensor<?xf32>, tensor<?xf32>
}
