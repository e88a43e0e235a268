// RUN: tc-opt %s --tc-import --split-input-file --verify-diagnostics | FileCheck %s

// A static slice is a linear map, even where it starts at 0.
// CHECK: affine_map<(d0, d1, d2) -> (d0 + d2, 3, d1 * 2 + 1)>
// CHECK-LABEL: @static_slice
// CHECK-NOT: tensor.extract
func.func @static_slice(%a: tensor<8x4x9xf32>) -> tensor<5x4xf32> {
  %0 = tensor.extract_slice %a[0, 3, 1] [5, 1, 4] [1, 1, 2] : tensor<8x4x9xf32> to tensor<5x4xf32>
  return %0 : tensor<5x4xf32>
}

// -----

// No generic reads all the pieces of a long concatenation.
// CHECK-LABEL: @long_concat
// CHECK-COUNT-3: linalg.generic {{.*}} tensor<6xf32>
// CHECK: linalg.generic {{.*}} tensor<18xf32>
!t = tensor<2xf32>
func.func @long_concat(%a: !t) -> tensor<18xf32> {
  %0 = tensor.concat dim(0) %a, %a, %a, %a, %a, %a, %a, %a, %a : (!t, !t, !t, !t, !t, !t, !t, !t, !t) -> tensor<18xf32>
  return %0 : tensor<18xf32>
}

// -----

func.func @integer_softmax(%a: tensor<4xi32>) -> tensor<4xi32> {
  // expected-error @+1 {{linalg.softmax: expected floats, got tensor<4xi32>}}
  %0 = linalg.softmax dimension(0) ins(%a : tensor<4xi32>) outs(%a : tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

// -----

func.func @winograd_filter(%a: tensor<2x3x3x5xi32>, %out: tensor<6x6x5x2xi32>) -> tensor<6x6x5x2xi32> {
  // expected-error @+1 {{linalg.winograd_filter_transform: expected floats of one type}}
  %0 = linalg.winograd_filter_transform fmr(F_4_3) ins(%a : tensor<2x3x3x5xi32>) outs(%out : tensor<6x6x5x2xi32>) -> tensor<6x6x5x2xi32>
  return %0 : tensor<6x6x5x2xi32>
}

// -----

!t = tensor<1x4x4xf32>
func.func @tosa_fft(%a: !t) -> !t {
  // expected-error @+1 {{'tosa.fft2d' is not supported}}
  %0, %1 = tosa.fft2d %a, %a {inverse = false} : (!t, !t) -> (!t, !t)
  return %0 : !t
}
