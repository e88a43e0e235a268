// RUN: tc-compile %s --target=cpu:x86-64-v3 --emit=kernels -o %t
// RUN: FileCheck %s < %t

// CHECK: tc.kernel "winograd_pack_2x36x2x32x16_f32"{{.*}} {tc.prepare}
// CHECK: tc.pack {{.*}}batch_dims = array<i32: 0, 1>, k_dims = array<i32: 2>, n_dims = array<i32: 3>, winograd = 4
// CHECK: tc.kernel "conv_3x3_1x32x32x64_f32" hero "winograd"{{.*}}output_tile = 4

// RUN: sed 's/output_tile = 4/output_tile = 3/' %t | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=ODD
// ODD: error: {{.*}} output_tile must be 2 or 4

// RUN: sed 's/output_tile = 4/output_tile = 2/' %t | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=STALE
// STALE: error: {{.*}} its filters are not transformed to match

// RUN: sed 's/winograd = 4/winograd = 2/' %t | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=PACK
// PACK: error: this kernel holds no filters that a CPU can transform

func.func @main(%x: tensor<1x34x34x32xf32>, %out: tensor<1x32x32x64xf32>) -> tensor<1x32x32x64xf32> {
  %w = arith.constant dense<2.0> : tensor<3x3x32x64xf32>
  %y = linalg.conv_2d_nhwc_hwcf ins(%x, %w : tensor<1x34x34x32xf32>, tensor<3x3x32x64xf32>)
      outs(%out : tensor<1x32x32x64xf32>) -> tensor<1x32x32x64xf32>
  return %y : tensor<1x32x32x64xf32>
}
