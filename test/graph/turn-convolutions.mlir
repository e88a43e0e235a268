// RUN: tc-compile %s --target=cuda:sm_80 --emit=kernels | FileCheck %s

!image = tensor<1x16x34xf16>
!result = tensor<1x24x32xf32>

// A lone planar image is transposed on each call, and weights once.
// CHECK-LABEL: func.func @planar
// CHECK: %[[X:.*]] = tc.kernel "{{.*}}_1x34x16_f16" {{.*}} (%arg0)
// CHECK: %[[W:.*]] = tc.kernel "{{.*}}_24x3x16_f16" {{.*}} {tc.prepare}
// CHECK: tc.kernel "conv_3_1x24x32_f32" hero "contract" (%[[X]], %[[W]], %arg1)
func.func @planar(%x: !image, %start: !result) -> !result {
  %w = arith.constant dense_resource<__elided__> : tensor<24x16x3xf16>
  %y = linalg.conv_1d_ncw_fcw ins(%x, %w : !image, tensor<24x16x3xf16>) outs(%start : !result) -> !result
  return %y : !result
}

// Three channels would not fill a load.
// CHECK-LABEL: func.func @few_channels
// CHECK-NEXT: tc.kernel "conv_3_1x24x32_f32" hero "contract" (%arg0, %arg1, %arg2)
func.func @few_channels(%x: tensor<1x3x34xf16>, %w: tensor<24x3x3xf16>, %start: !result) -> !result {
  %y = linalg.conv_1d_ncw_fcw ins(%x, %w : tensor<1x3x34xf16>, tensor<24x3x3xf16>) outs(%start : !result) -> !result
  return %y : !result
}

// These filters are a matrix as they are.
// CHECK-LABEL: func.func @interleaved
// CHECK-NEXT: tc.kernel "conv_3_1x32x24_f32" hero "contract" (%arg0, %arg1, %arg2)
func.func @interleaved(%x: tensor<1x34x16xf16>, %w: tensor<3x16x24xf16>, %start: tensor<1x32x24xf32>)
    -> tensor<1x32x24xf32> {
  %y = linalg.conv_1d_nwc_wcf ins(%x, %w : tensor<1x34x16xf16>, tensor<3x16x24xf16>)
      outs(%start : tensor<1x32x24xf32>) -> tensor<1x32x24xf32>
  return %y : tensor<1x32x24xf32>
}
