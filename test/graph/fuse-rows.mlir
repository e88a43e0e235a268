// RUN: tc-compile %s --target=cpu:x86-64-v3 --emit=kernels | FileCheck %s
// RUN: tc-compile %s --target=cpu:x86-64-v3 --remarks -o %t.tcm 2>&1 | FileCheck %s --check-prefix=REMARK

#each = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

// CHECK-LABEL: @softmax
// CHECK: tc.kernel "softmax_64x49_f32" hero "rows"
// CHECK: math.exp {{.*}}tc.never_positive
// CHECK: arith.mulf
// CHECK-NOT: tc.kernel
// REMARK: kernel softmax_64x49_f32 fuses {{[0-9]+}} ops, runs on each call, in 3 passes along rows
func.func @softmax(%x: tensor<64x49xf32>) -> tensor<64x49xf32> {
  %0 = linalg.softmax dimension(1) ins(%x : tensor<64x49xf32>) outs(%x : tensor<64x49xf32>) -> tensor<64x49xf32>
  return %0 : tensor<64x49xf32>
}

// The shift is a minimum, so the exponent may be anything.
// CHECK-LABEL: @shifted_up
// CHECK: hero "rows"
// CHECK-NOT: tc.never_positive
// CHECK-NOT: tc.kernel
func.func @shifted_up(%x: tensor<8x40xf32>, %init: tensor<8xf32>) -> tensor<8xf32> {
  %least = linalg.reduce { arith.minimumf } ins(%x : tensor<8x40xf32>) outs(%init : tensor<8xf32>) dimensions = [1]
  %0 = linalg.generic {indexing_maps = [#each, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x, %least : tensor<8x40xf32>, tensor<8xf32>) outs(%init : tensor<8xf32>) {
  ^bb0(%a: f32, %m: f32, %sum: f32):
    %d = arith.subf %a, %m : f32
    %e = math.exp %d : f32
    %r = arith.addf %sum, %e : f32
    linalg.yield %r : f32
  } -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// A row's element needs the sum of another row.
// CHECK-LABEL: @crossed
// CHECK: tc.kernel "reduce_16x16_f32_add" hero "rows"
// CHECK: tc.kernel "elementwise_16x16_f32_sub"
func.func @crossed(%x: tensor<16x16xf32>, %init: tensor<16xf32>) -> tensor<16x16xf32> {
  %sums = linalg.reduce { arith.addf } ins(%x : tensor<16x16xf32>) outs(%init : tensor<16xf32>) dimensions = [1]
  %0 = linalg.generic {indexing_maps = [#each, affine_map<(i, j) -> (j)>, #each], iterator_types = ["parallel", "parallel"]}
      ins(%x, %sums : tensor<16x16xf32>, tensor<16xf32>) outs(%x : tensor<16x16xf32>) {
  ^bb0(%a: f32, %s: f32, %unused: f32):
    %r = arith.subf %a, %s : f32
    linalg.yield %r : f32
  } -> tensor<16x16xf32>
  return %0 : tensor<16x16xf32>
}

// CHECK-LABEL: @dot
// CHECK: tc.kernel "reduce_parts_{{[0-9]+}}x1000003_f32_add" hero "rows"
// CHECK: tc.in_parts
// CHECK: tc.kernel "reduce_1x{{[0-9]+}}_f32_add" hero "rows"
func.func @dot(%x: tensor<1000003xf32>, %y: tensor<1000003xf32>, %init: tensor<f32>) -> tensor<f32> {
  %0 = linalg.dot ins(%x, %y : tensor<1000003xf32>, tensor<1000003xf32>) outs(%init : tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: @matvec
// CHECK: hero "contract"
func.func @matvec(%a: tensor<8x40xf32>, %x: tensor<40xf32>, %init: tensor<8xf32>) -> tensor<8xf32> {
  %0 = linalg.matvec ins(%a, %x : tensor<8x40xf32>, tensor<40xf32>) outs(%init : tensor<8xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}
