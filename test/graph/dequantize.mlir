// RUN: tc-opt %s --tc-import --tc-set-target=target=cpu:x86-64-v3 --tc-graph | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: tc-opt %s --tc-import --tc-set-target=target=cuda:sm_80 --tc-graph | FileCheck %s --check-prefixes=CHECK,GPU
// RUN: tc-compile %s --target=cpu:x86-64-v3 --emit=kernels -o %t
// RUN: sed 's/streams = true/streams = false/' %t | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=IN-PLACE
// IN-PLACE: error: {{.*}} a quantized weight needs pack_rhs or streams
// RUN: sed 's/tile_k = 64/tile_k = 32/' %t | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=DEPTH
// DEPTH: error: {{.*}} streams takes floats, all of K at once

#all = affine_map<(g, k, n) -> (g, k, n)>
#shared = affine_map<(g, k, n) -> (g, n)>
#same = affine_map<(k, n) -> (k, n)>
!x = tensor<1x64xf32>
!w = tensor<64x128xf32>
!y = tensor<1x128xf32>

// CHECK-LABEL: @nibbles_in_groups
// CHECK: %[[W:.*]] = tc.view %{{.*}} : tensor<2x32x64xi8> to tensor<2x32x128xi4>
// CHECK-NOT: hero "none"
// CPU: tc.kernel "pack_1x8x16x16x4_i4" hero "pack" (%[[W]])
// CPU: tc.kernel "pack_1x8x4x16x1_f32"
// CPU: hero "contract" {{.*}} streams = true
// GPU: hero "contract" (%{{.*}}, %[[W]],
// CHECK: iterator_types = ["parallel", "parallel", "reduction", "reduction"]
// CHECK: arith.extsi %{{.*}} : i4 to i32
// CHECK-NEXT: arith.sitofp
func.func @nibbles_in_groups(%x: !x, %start: !y) -> !y {
  %q = flow.tensor.constant #flow.parameter.named<"q"> : tensor<2x32x128xi4>
  %s = flow.tensor.constant #flow.parameter.named<"s"> : tensor<2x128xf32>
  %empty = tensor.empty() : tensor<2x32x128xf32>
  %groups = linalg.generic {indexing_maps = [#all, #shared, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%q, %s : tensor<2x32x128xi4>, tensor<2x128xf32>) outs(%empty : tensor<2x32x128xf32>) {
  ^bb0(%level: i4, %scale: f32, %out: f32):
    %whole = arith.sitofp %level : i4 to f32
    %real = arith.mulf %whole, %scale : f32
    linalg.yield %real : f32
  } -> tensor<2x32x128xf32>
  %w = tensor.collapse_shape %groups [[0, 1], [2]] : tensor<2x32x128xf32> into !w
  %y = linalg.matmul ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  return %y : !y
}

// CHECK-LABEL: @costly_widening
// CHECK: tc.kernel "elementwise_64x128_f32_{{.*}}exp" {{.*}} {tc.prepare}
func.func @costly_widening(%x: !x, %start: !y) -> !y {
  %q = flow.tensor.constant #flow.parameter.named<"bytes"> : tensor<64x128xi8>
  %empty = tensor.empty() : !w
  %w = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
      ins(%q : tensor<64x128xi8>) outs(%empty : !w) {
  ^bb0(%level: i8, %out: f32):
    %whole = arith.sitofp %level : i8 to f32
    %real = math.exp %whole : f32
    linalg.yield %real : f32
  } -> !w
  %y = linalg.matmul ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  return %y : !y
}

// CHECK-LABEL: @nothing_saved
// CHECK: tc.kernel "elementwise_64x128_f32_{{.*}}mul" {{.*}} {tc.prepare}
func.func @nothing_saved(%x: !x, %start: !y) -> !y {
  %q = flow.tensor.constant #flow.parameter.named<"bytes"> : tensor<64x128xi8>
  %s = flow.tensor.constant #flow.parameter.named<"each"> : !w
  %w = linalg.generic {indexing_maps = [#same, #same, #same], iterator_types = ["parallel", "parallel"]}
      ins(%q, %s : tensor<64x128xi8>, !w) outs(%s : !w) {
  ^bb0(%level: i8, %scale: f32, %out: f32):
    %whole = arith.sitofp %level : i8 to f32
    %real = arith.mulf %whole, %scale : f32
    linalg.yield %real : f32
  } -> !w
  %y = linalg.matmul ins(%x, %w : !x, !w) outs(%start : !y) -> !y
  return %y : !y
}
