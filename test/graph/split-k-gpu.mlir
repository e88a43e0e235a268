// DEFINE: %{split} = tc-opt --tc-set-target=target=rocm:gfx942 --linalg-generalize-named-ops --tc-split-k
// RUN: %{split} %s | FileCheck %s
// RUN: sed 's/^module/& attributes {tc.k_parts = 3}/' %s | %{split} | FileCheck %s --check-prefix=GIVEN
// RUN: sed 's/^module/& attributes {tc.k_parts = 0}/' %s | not %{split} 2>&1 | FileCheck %s --check-prefix=BAD

// BAD: error: tc.k_parts must be an integer from 1 to 512

!square = tensor<4096x4096xf16>

module {
// Three does not divide K, so it takes the next fewer.
// GIVEN-LABEL: @one_tile
// GIVEN: %[[PARTS:.*]] = linalg.generic {{.*}} tensor<32x2x32768xf16>, tensor<2x32768x32xf16>) outs({{.*}} : tensor<2x32x32xf32>)
// GIVEN: ins(%arg2, %[[PARTS]], %[[PARTS]] :
// CHECK-LABEL: @one_tile
// CHECK: tensor.expand_shape %arg0 {{.*}} into tensor<32x[[PARTS:[0-9][0-9]+]]x{{[0-9]+}}xf16>
// CHECK: ins(%{{.*}} : tensor<[[PARTS]]x32x32xf32>) outs(%arg2
func.func @one_tile(%x: tensor<32x65536xf16>, %w: tensor<65536x32xf16>, %init: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %y = linalg.matmul ins(%x, %w : tensor<32x65536xf16>, tensor<65536x32xf16>) outs(%init : tensor<32x32xf32>) -> tensor<32x32xf32>
  return %y : tensor<32x32xf32>
}

// CHECK-LABEL: @many_tiles
// CHECK-NOT: tensor.expand_shape
func.func @many_tiles(%x: !square, %w: !square, %init: tensor<4096x4096xf32>) -> tensor<4096x4096xf32> {
  %y = linalg.matmul ins(%x, %w : !square, !square) outs(%init : tensor<4096x4096xf32>) -> tensor<4096x4096xf32>
  return %y : tensor<4096x4096xf32>
}
}
