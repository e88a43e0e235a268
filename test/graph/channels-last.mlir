// RUN: tc-opt %s --tc-set-target=target=cpu:x86-64-v3 --linalg-generalize-named-ops --tc-channels-last \
// RUN:   | FileCheck %s --implicit-check-not=linalg.generic

!image = tensor<1x3x9xf32>
!planes = tensor<1x8x7xf32>

// The result between the two is also returned, so it is turned back.
// CHECK-LABEL: func.func @two
// CHECK: %[[START:.*]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<1x7x8xf32>)
// CHECK: %[[Y:.*]] = linalg.generic {{.*}} ins(%arg0, %arg1 {{.*}} outs(%[[START]] : tensor<1x7x8xf32>)
// CHECK: %[[BACK:.*]] = linalg.generic {{.*}} ins(%[[Y]] {{.*}} outs(%{{.*}} : tensor<1x8x7xf32>)
// CHECK: %[[Z:.*]] = linalg.generic {{.*}} ins(%[[Y]], %arg2 {{.*}} outs(%arg3 : tensor<1x8x7xf32>)
// CHECK: return %[[BACK]], %[[Z]]
func.func @two(%x: !image, %v: tensor<8x3x3xf32>, %w: tensor<8x8x1xf32>, %start: !planes)
    -> (!planes, !planes) {
  %y = linalg.conv_1d_ncw_fcw ins(%x, %v : !image, tensor<8x3x3xf32>) outs(%start : !planes) -> !planes
  %z = linalg.conv_1d_ncw_fcw ins(%y, %w : !planes, tensor<8x8x1xf32>) outs(%start : !planes) -> !planes
  return %y, %z : !planes, !planes
}

// CHECK-LABEL: func.func @too_few_channels
// CHECK: linalg.generic {{.*}} outs(%arg2 : tensor<1x7x9xf32>)
// CHECK: linalg.generic {{.*}} outs(%arg2 : tensor<1x7x9xf32>)
func.func @too_few_channels(%x: tensor<1x7x9xf32>, %w: tensor<7x7x1xf32>, %start: tensor<1x7x9xf32>)
    -> tensor<1x7x9xf32> {
  %y = linalg.conv_1d_ncw_fcw ins(%x, %w : tensor<1x7x9xf32>, tensor<7x7x1xf32>)
      outs(%start : tensor<1x7x9xf32>) -> tensor<1x7x9xf32>
  %z = linalg.conv_1d_ncw_fcw ins(%y, %w : tensor<1x7x9xf32>, tensor<7x7x1xf32>)
      outs(%start : tensor<1x7x9xf32>) -> tensor<1x7x9xf32>
  return %z : tensor<1x7x9xf32>
}
