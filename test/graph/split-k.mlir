// RUN: tc-opt %s --tc-set-target=target=cpu:x86-64-v3 --linalg-generalize-named-ops --tc-split-k | FileCheck %s

// CHECK-LABEL: @one_row
// CHECK: tensor.expand_shape %arg0 {{.*}} into tensor<16x256xf32>
// CHECK: tensor.expand_shape %arg1 {{.*}} into tensor<16x256x2048xf32>
// CHECK: arith.mulf
// CHECK: ins(%{{.*}} : tensor<16x2048xf32>) outs(%arg2 : tensor<2048xf32>)
func.func @one_row(%x: tensor<4096xf32>, %w: tensor<4096x2048xf32>, %init: tensor<2048xf32>) -> tensor<2048xf32> {
  %y = linalg.vecmat ins(%x, %w : tensor<4096xf32>, tensor<4096x2048xf32>) outs(%init : tensor<2048xf32>) -> tensor<2048xf32>
  return %y : tensor<2048xf32>
}

!square = tensor<1024x1024xf32>

// CHECK-LABEL: @many_tiles
// CHECK-NOT: tensor.expand_shape
func.func @many_tiles(%x: !square, %w: !square, %init: !square) -> !square {
  %y = linalg.matmul ins(%x, %w : !square, !square) outs(%init : !square) -> !square
  return %y : !square
}
