// RUN: tc-opt %s --tc-import --split-input-file | FileCheck %s

// Rows that start on a byte are unpacked through linear maps.
// CHECK: #[[BYTE:.+]] = affine_map<(d0, d1, d2) -> (d0, d1)>
// CHECK-LABEL: func @whole_rows(%{{.+}}: tensor<3x8xi4>)
// CHECK: tc.view {{.+}} : tensor<3x8xi4> to tensor<3x4xi8>
// CHECK: linalg.generic {indexing_maps = [#[[BYTE]],
// CHECK-NOT: tensor.extract
// CHECK: tc.view {{.+}} : tensor<3x4x2xi8> to tensor<3x8xi8>
func.func @whole_rows(%x: tensor<3x8xi4>) -> tensor<3x8xi32> {
  %0 = arith.extsi %x : tensor<3x8xi4> to tensor<3x8xi32>
  return %0 : tensor<3x8xi32>
}

// -----

// Only the low bits matter, so this is still a sum of products.
// CHECK-LABEL: func @wrapping_dot
// CHECK: iterator_types = ["reduction"]
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.muli {{.+}} : i8
// CHECK-NEXT: arith.addi {{.+}} : i8
// CHECK-NEXT: linalg.yield
func.func @wrapping_dot(%x: tensor<8xi4>, %sum: tensor<i4>) -> tensor<i4> {
  %0 = linalg.dot ins(%x, %x : tensor<8xi4>, tensor<8xi4>) outs(%sum : tensor<i4>) -> tensor<i4>
  return %0 : tensor<i4>
}

// -----

// CHECK-LABEL: func @half_sum
// CHECK: iterator_types = ["reduction"]{{.+}} outs({{.+}} : tensor<f32>, tensor<f32>)
func.func @half_sum() -> f16 {
  %x = util.unfoldable_constant dense<(1.0, 2.0)> : tensor<8xcomplex<f16>>
  %zero = arith.constant dense<(0.0, 0.0)> : tensor<complex<f16>>
  %0 = linalg.dot ins(%x, %x : tensor<8xcomplex<f16>>, tensor<8xcomplex<f16>>)
      outs(%zero : tensor<complex<f16>>) -> tensor<complex<f16>>
  %1 = tensor.extract %0[] : tensor<complex<f16>>
  %2 = complex.abs %1 : complex<f16>
  return %2 : f16
}

// -----

// The angle wraps, so this is no identity.
// CHECK-LABEL: func @log_of_exp
// CHECK: math.atan2
func.func @log_of_exp(%z: complex<f32>) -> complex<f32> {
  %0 = complex.exp %z : complex<f32>
  %1 = complex.log %0 : complex<f32>
  return %1 : complex<f32>
}
