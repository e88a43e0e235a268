// RUN: tc-compile %s --target=cpu:x86-64-v3 --emit=kernels -o %t.cpu
// RUN: FileCheck %s < %t.cpu
// It has no matrix instruction for f32.
// RUN: tc-compile %s --target=sim:sm_80 --emit=kernels | FileCheck %s --check-prefix=GPU
// GPU-NOT: hero "attention"

// An edited dump is checked.
// RUN: sed 's/tile_k = 32/tile_k = 24/' %t.cpu | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=KEYS
// KEYS: error: the kernel's config cannot work: tile_k must be a multiple of four vectors
// RUN: sed 's/tile_m = 12/tile_m = 13/' %t.cpu | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=QUERIES
// QUERIES: error: the kernel's config cannot work: tile_m must be a multiple of register_m
// RUN: sed 's/math.exp/math.sin/' %t.cpu | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=EDITED
// EDITED: error: these ops are not an attention; give the kernel the hero "loops"
// RUN: sed 's/cpu:x86-64-v3/sim:sm_80/' %t.cpu | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=TARGET
// TARGET: error: sm_80 cannot fuse an attention of these types and head sizes; give the kernel the hero "loops"

!heads = tensor<2x9x8xf32>
!scores = tensor<2x9x9xf32>
!rows = tensor<2x9xf32>
#each = affine_map<(h, q, k) -> (h, q, k)>
#row = affine_map<(h, q, k) -> (h, q)>

func.func private @score(%q: !heads, %k: !heads) -> !scores {
  %zeros = arith.constant dense<0.0> : !scores
  %0 = linalg.batch_matmul indexing_maps = [affine_map<(h, q, k, d) -> (h, q, d)>,
      affine_map<(h, q, k, d) -> (h, k, d)>, affine_map<(h, q, k, d) -> (h, q, k)>]
      ins(%q, %k : !heads, !heads) outs(%zeros : !scores) -> !scores
  return %0 : !scores
}

func.func private @softmax(%x: !scores) -> !scores {
  %0 = linalg.softmax dimension(2) ins(%x : !scores) outs(%x : !scores) -> !scores
  return %0 : !scores
}

func.func private @mix(%weights: !scores, %v: !heads) -> !heads {
  %zeros = arith.constant dense<0.0> : !heads
  %0 = linalg.batch_matmul ins(%weights, %v : !scores, !heads) outs(%zeros : !heads) -> !heads
  return %0 : !heads
}

// The heads are read from where a projection leaves them, and stored as the next one reads them.
// CHECK-LABEL: @layer
// CHECK-NOT: tc.kernel
// CHECK: tc.kernel "attention_2x9x9x8_f32" hero "attention" {{.*}} (tensor<9x2x8xf32>) -> tensor<9x2x8xf32>
// CHECK-NOT: tc.kernel
// CHECK: tc.kernel "matmul_9x5x16_f32"
// CHECK-NOT: tc.kernel
func.func @layer(%x: tensor<9x2x8xf32>, %w: tensor<16x5xf32>, %bias: tensor<9x5xf32>) -> tensor<9x5xf32> {
  %empty = tensor.empty() : !heads
  %h = linalg.transpose ins(%x : tensor<9x2x8xf32>) outs(%empty : !heads) permutation = [1, 0, 2]
  %s = call @score(%h, %h) : (!heads, !heads) -> !scores
  %p = call @softmax(%s) : (!scores) -> !scores
  %o = call @mix(%p, %h) : (!scores, !heads) -> !heads
  %t = linalg.transpose ins(%o : !heads) outs(%x : tensor<9x2x8xf32>) permutation = [1, 0, 2]
  %c = tensor.collapse_shape %t [[0], [1, 2]] : tensor<9x2x8xf32> into tensor<9x16xf32>
  %r = linalg.matmul ins(%c, %w : tensor<9x16xf32>, tensor<16x5xf32>) outs(%bias : tensor<9x5xf32>) -> tensor<9x5xf32>
  return %r : tensor<9x5xf32>
}

// CHECK-LABEL: @softmax_of_columns
// CHECK-NOT: hero "attention"
func.func @softmax_of_columns(%x: !heads) -> !heads {
  %s = call @score(%x, %x) : (!heads, !heads) -> !scores
  %p = linalg.softmax dimension(1) ins(%s : !scores) outs(%s : !scores) -> !scores
  %o = call @mix(%p, %x) : (!scores, !heads) -> !heads
  return %o : !heads
}

// CHECK-LABEL: @product_read_at_two_places
// CHECK-NOT: hero "attention"
func.func @product_read_at_two_places(%x: !heads, %y: !heads) -> !heads {
  %s = call @score(%x, %y) : (!heads, !heads) -> !scores
  %t = linalg.transpose ins(%s : !scores) outs(%s : !scores) permutation = [0, 2, 1]
  %both = arith.addf %s, %t : !scores
  %p = call @softmax(%both) : (!scores) -> !scores
  %o = call @mix(%p, %x) : (!scores, !heads) -> !heads
  return %o : !heads
}

// CHECK-LABEL: @weights_changed
// CHECK-NOT: hero "attention"
func.func @weights_changed(%x: !heads, %kept: !scores) -> !heads {
  %s = call @score(%x, %x) : (!heads, !heads) -> !scores
  %p = call @softmax(%s) : (!scores) -> !scores
  %d = arith.mulf %p, %kept : !scores
  %o = call @mix(%d, %x) : (!scores, !heads) -> !heads
  return %o : !heads
}

// CHECK-LABEL: @scores_as_values
// CHECK-NOT: hero "attention"
func.func @scores_as_values(%x: !heads) -> !scores {
  %zeros = arith.constant dense<0.0> : !scores
  %s = call @score(%x, %x) : (!heads, !heads) -> !scores
  %p = call @softmax(%s) : (!scores) -> !scores
  %o = linalg.batch_matmul ins(%p, %s : !scores, !scores) outs(%zeros : !scores) -> !scores
  return %o : !scores
}

// The shift is not the maximum where the reduction starts from an argument.
// CHECK-LABEL: @other_shift
// CHECK-NOT: hero "attention"
func.func @other_shift(%x: !heads, %start: !rows) -> !heads {
  %s = call @score(%x, %x) : (!heads, !heads) -> !scores
  %m = linalg.reduce { arith.maximumf } ins(%s : !scores) outs(%start : !rows) dimensions = [2]
  %p = linalg.generic {indexing_maps = [#row, #each], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%m : !rows) outs(%s : !scores) {
  ^bb0(%shift: f32, %score: f32):
    %d = arith.subf %score, %shift : f32
    %e = math.exp %d : f32
    linalg.yield %e : f32
  } -> !scores
  %o = call @mix(%p, %x) : (!scores, !heads) -> !heads
  return %o : !heads
}
