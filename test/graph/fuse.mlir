// RUN: tc-opt %s --tc-import --linalg-generalize-named-ops --tc-fold-copies --tc-fuse | FileCheck %s

!square = tensor<4x4xf32>

// CHECK-LABEL: @swish_between_layers
// CHECK-NEXT: tc.kernel "matmul_4x4x4_f32_add_neg_exp_div" hero "contract"
// CHECK: tc.kernel "matmul_4x4x4_f32" hero "contract"
// CHECK-NOT: tc.kernel
func.func @swish_between_layers(%x: !square, %w: !square, %b: tensor<4xf32>) -> !square {
  %0 = "mps.matmul"(%x, %w) : (!square, !square) -> !square
  %1 = "mps.add"(%0, %b) : (!square, tensor<4xf32>) -> !square
  %2 = "mps.sigmoid"(%1) : (!square) -> !square
  %3 = "mps.multiply"(%1, %2) : (!square, !square) -> !square
  %4 = "mps.matmul"(%3, %w) : (!square, !square) -> !square
  return %4 : !square
}

// A block holds only its own tile of the product.
// CHECK-LABEL: @read_at_two_places
// CHECK-NEXT: hero "contract"
// CHECK: tc.kernel "elementwise_4x4_f32_add" hero "none"
func.func @read_at_two_places(%x: !square, %w: !square) -> !square {
  %0 = "mps.matmul"(%x, %w) : (!square, !square) -> !square
  %e = tensor.empty() : !square
  %t = linalg.transpose ins(%0 : !square) outs(%e : !square) permutation = [1, 0]
  %1 = "mps.add"(%0, %t) : (!square, !square) -> !square
  return %1 : !square
}

// CHECK-LABEL: @one_hero_each
// CHECK-NEXT: tc.kernel "matmul_4x4x4_f32" hero
// CHECK: tc.kernel "matmul_4x4x4_f32_add" hero
func.func @one_hero_each(%x: !square, %w: !square) -> !square {
  %0 = "mps.matmul"(%x, %w) : (!square, !square) -> !square
  %1 = "mps.matmul"(%w, %x) : (!square, !square) -> !square
  %2 = "mps.add"(%0, %1) : (!square, !square) -> !square
  return %2 : !square
}

// Fused, the sigmoid would be computed once for each row.
// CHECK-LABEL: @broadcast_of_work
// CHECK-NEXT: tc.kernel "elementwise_4_f32_neg_exp_add_div"
// CHECK: tc.kernel "elementwise_4x4_f32_mul"
func.func @broadcast_of_work(%x: !square, %gate: tensor<4xf32>) -> !square {
  %0 = "mps.sigmoid"(%gate) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "mps.multiply"(%x, %0) : (!square, tensor<4xf32>) -> !square
  return %1 : !square
}

// CHECK-LABEL: @largest_product
// CHECK-NEXT: hero "reduce"
func.func @largest_product(%x: !square, %w: !square, %init: !square) -> !square {
  %0 = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %w : !square, !square) outs(%init : !square) {
  ^bb0(%a: f32, %b: f32, %held: f32):
    %p = arith.mulf %a, %b : f32
    %m = arith.maximumf %held, %p : f32
    linalg.yield %m : f32
  } -> !square
  return %0 : !square
}

// CHECK-LABEL: @diagonal_result
// CHECK-NEXT: hero "loops"
func.func @diagonal_result(%x: tensor<4xf32>, %init: !square) -> !square {
  %0 = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%init : !square) {
  ^bb0(%a: f32, %old: f32):
    linalg.yield %a : f32
  } -> !square
  return %0 : !square
}
