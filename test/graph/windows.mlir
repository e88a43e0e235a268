// DEFINE: %{target} =
// DEFINE: %{graph} = tc-opt %s --tc-import --tc-set-target=target=%{target} --tc-graph
// REDEFINE: %{target} = cpu:x86-64-v3
// RUN: %{graph} | FileCheck %s --check-prefixes=CHECK,CPU --implicit-check-not=tc.kernel
// REDEFINE: %{target} = cuda:sm_80
// RUN: %{graph} | FileCheck %s --check-prefixes=CHECK,GPU --implicit-check-not=tc.kernel

// The pad and the bias reach the convolution across the reshapes into groups.
// CHECK-LABEL: func.func @grouped
// Filters that are a fill are made once too.
// CHECK: tc.kernel "elementwise_2x8x3x3x3_f32"{{.*}} {tc.prepare}
// CPU: tc.kernel "pack_{{.*}} {tc.prepare}
// CPU: tc.kernel "conv_3x3_Dx2x8x5x5_f32" hero "conv"
// GPU: tc.kernel "conv_3x3_Dx2x8x5x5_f32" hero "contract"
// CHECK: tc.padding = array<i64: 0, 0, 0, 1, 1, 0, 0, 0, 1, 1>
func.func @grouped(%x: tensor<?x6x5x5xf32>, %bias: tensor<16xf32>) -> tensor<?x2x8x5x5xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %w = arith.constant dense<2.0> : tensor<2x8x3x3x3xf32>
  %n = tensor.dim %x, %c0 : tensor<?x6x5x5xf32>
  %padded = tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%i: index, %j: index, %k: index, %l: index):
    tensor.yield %zero : f32
  } : tensor<?x6x5x5xf32> to tensor<?x6x7x7xf32>
  %empty = tensor.empty(%n) : tensor<?x16x5x5xf32>
  %start = linalg.broadcast ins(%bias : tensor<16xf32>) outs(%empty : tensor<?x16x5x5xf32>) dimensions = [0, 2, 3]
  %image = tensor.expand_shape %padded [[0], [1, 2], [3], [4]] output_shape [%n, 2, 3, 7, 7]
      : tensor<?x6x7x7xf32> into tensor<?x2x3x7x7xf32>
  %out = tensor.expand_shape %start [[0], [1, 2], [3], [4]] output_shape [%n, 2, 8, 5, 5]
      : tensor<?x16x5x5xf32> into tensor<?x2x8x5x5xf32>
  %y = linalg.conv_2d_ngchw_gfchw ins(%image, %w : tensor<?x2x3x7x7xf32>, tensor<2x8x3x3x3xf32>)
      outs(%out : tensor<?x2x8x5x5xf32>) -> tensor<?x2x8x5x5xf32>
  return %y : tensor<?x2x8x5x5xf32>
}

// CHECK-LABEL: func.func @filters_at_run_time
// CPU: tc.kernel "pack_
// CPU-NOT: tc.prepare
// CHECK: tc.kernel "conv_3_1x7x8_f32"
func.func @filters_at_run_time(%x: tensor<1x9x4xf32>, %w: tensor<3x4x8xf32>, %out: tensor<1x7x8xf32>)
    -> tensor<1x7x8xf32> {
  %y = linalg.conv_1d_nwc_wcf ins(%x, %w : tensor<1x9x4xf32>, tensor<3x4x8xf32>)
      outs(%out : tensor<1x7x8xf32>) -> tensor<1x7x8xf32>
  return %y : tensor<1x7x8xf32>
}

// CHECK-LABEL: func.func @pointwise
// CHECK: tc.kernel "conv_1x9x8_f32" hero "contract"
func.func @pointwise(%x: tensor<1x9x4xf32>, %w: tensor<1x4x8xf32>, %out: tensor<1x9x8xf32>)
    -> tensor<1x9x8xf32> {
  %y = linalg.conv_1d_nwc_wcf ins(%x, %w : tensor<1x9x4xf32>, tensor<1x4x8xf32>)
      outs(%out : tensor<1x9x8xf32>) -> tensor<1x9x8xf32>
  return %y : tensor<1x9x8xf32>
}

// A pad that something else needs is made once.
// CHECK-LABEL: func.func @pad_is_returned
// CHECK: tc.kernel "elementwise_1x4x11_f32
// CHECK: tc.kernel "max_pool_3_1x4x9_f32" hero "window"
func.func @pad_is_returned(%x: tensor<1x4x9xf32>, %out: tensor<1x4x9xf32>)
    -> (tensor<1x4x9xf32>, tensor<1x4x11xf32>) {
  %low = arith.constant 0xFF800000 : f32
  %padded = tensor.pad %x low[0, 0, 1] high[0, 0, 1] {
  ^bb0(%i: index, %j: index, %k: index):
    tensor.yield %low : f32
  } : tensor<1x4x9xf32> to tensor<1x4x11xf32>
  %size = tensor.empty() : tensor<3xf32>
  %y = linalg.pooling_ncw_max ins(%padded, %size : tensor<1x4x11xf32>, tensor<3xf32>)
      outs(%out : tensor<1x4x9xf32>) -> tensor<1x4x9xf32>
  return %y, %padded : tensor<1x4x9xf32>, tensor<1x4x11xf32>
}
