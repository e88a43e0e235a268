// RUN: tc-compile %s --emit=kernels | grep -E "func.func|tc.kernel" | FileCheck %s

// CHECK-LABEL: @siblings
// CHECK: "elementwise_2x4x3_f32{{.*}}tc.prepare
// CHECK: hero "pack"
// CHECK: "matmul_5x6x4_f32"
// CHECK-NOT: matmul
func.func @siblings(%x: tensor<5x4xf32>) -> (tensor<5x3xf32>, tensor<5x3xf32>) {
  %q = flow.tensor.constant #flow.parameter.named<"q"> : tensor<4x3xf32>
  %k = flow.tensor.constant #flow.parameter.named<"k"> : tensor<4x3xf32>
  %zeros = arith.constant dense<0.0> : tensor<5x3xf32>
  %y = linalg.matmul ins(%x, %q : tensor<5x4xf32>, tensor<4x3xf32>) outs(%zeros : tensor<5x3xf32>) -> tensor<5x3xf32>
  %z = linalg.matmul ins(%x, %k : tensor<5x4xf32>, tensor<4x3xf32>) outs(%zeros : tensor<5x3xf32>) -> tensor<5x3xf32>
  return %y, %z : tensor<5x3xf32>, tensor<5x3xf32>
}

// CHECK-LABEL: @slice_of_a_weight
// CHECK: "elementwise_4x3_f32"{{.*}}tc.prepare
// CHECK: hero "pack"
// CHECK: "matmul_5x3x4_f32"
func.func @slice_of_a_weight(%x: tensor<5x4xf32>, %init: tensor<5x3xf32>) -> tensor<5x3xf32> {
  %all = flow.tensor.constant #flow.parameter.named<"all"> : tensor<4x9xf32>
  %w = tensor.extract_slice %all[0, 3] [4, 3] [1, 1] : tensor<4x9xf32> to tensor<4x3xf32>
  %y = linalg.matmul ins(%x, %w : tensor<5x4xf32>, tensor<4x3xf32>) outs(%init : tensor<5x3xf32>) -> tensor<5x3xf32>
  return %y : tensor<5x3xf32>
}

// CHECK-LABEL: @one_row_is_read
// CHECK: "matmul_1x3x4_f32
// CHECK-NOT: tc.kernel
func.func @one_row_is_read(%x: tensor<5x4xf32>, %init: tensor<5x3xf32>) -> tensor<3xf32> {
  %w = flow.tensor.constant #flow.parameter.named<"w"> : tensor<4x3xf32>
  %y = linalg.matmul ins(%x, %w : tensor<5x4xf32>, tensor<4x3xf32>) outs(%init : tensor<5x3xf32>) -> tensor<5x3xf32>
  %row = tensor.extract_slice %y[2, 0] [1, 3] [1, 1] : tensor<5x3xf32> to tensor<3xf32>
  return %row : tensor<3xf32>
}

// CHECK-LABEL: @bias_of_halves
// CHECK-NOT: 5x3_f32
// CHECK: "matmul_5x3x4_f16
func.func @bias_of_halves(%x: tensor<5x4xf16>, %w: tensor<4x3xf16>, %bias: tensor<3xf16>) -> tensor<5x3xf16> {
  %empty = tensor.empty() : tensor<5x3xf16>
  %init = linalg.broadcast ins(%bias : tensor<3xf16>) outs(%empty : tensor<5x3xf16>) dimensions = [0]
  %y = linalg.matmul ins(%x, %w : tensor<5x4xf16>, tensor<4x3xf16>) outs(%init : tensor<5x3xf16>) -> tensor<5x3xf16>
  return %y : tensor<5x3xf16>
}
