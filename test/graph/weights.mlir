// RUN: tc-opt %s --tc-import --tc-set-target=target=cpu:x86-64-v3 --tc-graph | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: tc-opt %s --tc-import --tc-set-target=target=cuda:sm_80 --tc-graph | FileCheck %s --check-prefixes=CHECK,GPU

!x = tensor<8x2xf32>
!w = tensor<2x3xf32>
!y = tensor<8x3xf32>

// CHECK-LABEL: @computed_weight
// CHECK: %[[W:.*]] = tc.kernel "elementwise_2x3_f32_mul" {{.*}} {tc.prepare}
// CPU: %[[PACKED:.*]] = tc.kernel "pack_1x1x4x8x1_f32" hero "pack" (%[[W]]) attributes {tc.prepare}
// CPU: hero "contract" (%arg0, %[[PACKED]]) config {{{.*}}pack_rhs = false
// CPU: tc.unpack
// GPU: hero "contract" (%arg0, %[[W]]) config {instruction = "dot"
func.func @computed_weight(%x: !x) -> !y {
  %w = arith.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : !w
  %0 = "mps.multiply"(%w, %w) : (!w, !w) -> !w
  %1 = "mps.matmul"(%x, %0) : (!x, !w) -> !y
  return %1 : !y
}

// CHECK-LABEL: @opaque_weight
// CHECK: %[[W:.*]] = tc.opaque
// CHECK-NEXT: hero "contract" (%arg0, %[[W]])
// CHECK-NOT: tc.prepare
func.func @opaque_weight(%x: !x) -> !y {
  %w = util.unfoldable_constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : !w
  %0 = "mps.matmul"(%x, %w) : (!x, !w) -> !y
  return %0 : !y
}
