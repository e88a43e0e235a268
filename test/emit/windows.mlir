// RUN: tc-compile %s --target=cpu:x86-64-v3 --emit=kernels -o %t
// RUN: tc-compile %t --emit=vector | FileCheck %s

// RUN: sed 's/register_n = 16/register_n = 12/' %t | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=WHOLE
// WHOLE: error: the kernel's config cannot work: a tile must be whole register tiles

// RUN: sed 's/register_n = 16/register_n = 8/' %t | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=PACKED
// PACKED: error: {{.*}} must match the packed operand

// RUN: sed 's/hero "window"/hero "conv"/' %t | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=HERO
// HERO: error: this kernel holds no contraction

// The taps are unrolled over a tile of 6 by 2 vectors, whose sums are then
// transposed into planes.
// CHECK-LABEL: module @conv_3_1x16x24_f32
// CHECK-COUNT-36: vector.fma {{.*}} : vector<8xf32>
// CHECK-NOT: vector.fma
// CHECK: vector.shuffle
func.func @dense(%x: tensor<1x8x26xf32>, %w: tensor<16x8x3xf32>, %out: tensor<1x16x24xf32>)
    -> tensor<1x16x24xf32> {
  %y = linalg.conv_1d_ncw_fcw ins(%x, %w : tensor<1x8x26xf32>, tensor<16x8x3xf32>)
      outs(%out : tensor<1x16x24xf32>) -> tensor<1x16x24xf32>
  return %y : tensor<1x16x24xf32>
}

// A stride is a shuffle.
// CHECK-LABEL: module @sum_pool_2_1x4x32_f32
// CHECK: %[[BOTH:.*]] = llvm.load {{.*}} -> vector<16xf32>
// CHECK: vector.shuffle %[[BOTH]], %[[BOTH]] [0, 2, 4, 6, 8, 10, 12, 14]
// CHECK: vector.shuffle %{{.*}} [1, 3, 5, 7, 9, 11, 13, 15]
func.func @strided(%x: tensor<1x4x64xf32>, %out: tensor<1x4x32xf32>) -> tensor<1x4x32xf32> {
  %size = tensor.empty() : tensor<2xf32>
  %y = linalg.pooling_ncw_sum {strides = dense<2> : vector<1xi64>}
      ins(%x, %size : tensor<1x4x64xf32>, tensor<2xf32>) outs(%out : tensor<1x4x32xf32>) -> tensor<1x4x32xf32>
  return %y : tensor<1x4x32xf32>
}

// With channels last, nothing is staged.
// CHECK-LABEL: module @depthwise_conv_3_1x8x16_f32
// CHECK-NOT: scratch_bytes
// CHECK-COUNT-12: vector.fma {{.*}} : vector<8xf32>
func.func @depthwise(%x: tensor<1x10x16xf32>, %w: tensor<3x16xf32>, %out: tensor<1x8x16xf32>)
    -> tensor<1x8x16xf32> {
  %y = linalg.depthwise_conv_1d_nwc_wc ins(%x, %w : tensor<1x10x16xf32>, tensor<3x16xf32>)
      outs(%out : tensor<1x8x16xf32>) -> tensor<1x8x16xf32>
  return %y : tensor<1x8x16xf32>
}
