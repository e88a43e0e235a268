// RUN: split-file %s %t
// RUN: tc-compile %t/cache.mlir --emit=kernels | FileCheck %t/cache.mlir
// RUN: tc-compile %t/cache.mlir -o %t/cache.tcm
// RUN: tc-run %t/cache.tcm --input=2x3x2xf32=0 --input=2x2xf32=1,2,3,4 --input=1x1xi32=1 \
// RUN:   --expect=3x2x2xf32=0,0,0,0,1,2,3,4,0,0,0,0 --expect=2x3x2xf32=0,0,1,3,0,0,0,0,2,4,0,0
// RUN: tc-compile %t/globals.mlir --emit=kernels | FileCheck %t/globals.mlir
// RUN: tc-compile %t/globals.mlir -o %t/globals.tcm
// RUN: tc-run %t/globals.tcm --input=1x2xf32=1,10 --expect=1x2xf32=826,2576 --expect=2x2xf32=0

//--- cache.mlir
// CHECK-NOT: tc.kernel {{.*}} -> tensor<3x2x2xf32>
// CHECK: %[[NEW:.*]] = tc.kernel {{.*}} hero "scatter" (%{{.*}}, %{{.*}}, %arg0)
// CHECK: index_axes = array<i64: 1>{{.*}} window_axes = array<i64: -1, 2, 0>
// CHECK: return %{{.*}}, %[[NEW]]
func.func @main(%view: !hal.buffer_view, %row: tensor<2x2xf32>, %at: tensor<1x1xi32>) -> tensor<3x2x2xf32> {
  %cache = hal.tensor.import %view : !hal.buffer_view -> tensor<2x3x2xf32>
  %empty = tensor.empty() : tensor<3x2x2xf32>
  %turned = linalg.transpose ins(%cache : tensor<2x3x2xf32>) outs(%empty : tensor<3x2x2xf32>) permutation = [1, 2, 0]
  %rows = tensor.expand_shape %row [[0, 1], [2]] output_shape [1, 2, 2] : tensor<2x2xf32> into tensor<1x2x2xf32>
  %new = iree_linalg_ext.scatter dimension_map = [0] unique_indices(true)
      ins(%rows, %at : tensor<1x2x2xf32>, tensor<1x1xi32>) outs(%turned : tensor<3x2x2xf32>) {
  ^bb0(%incoming: f32, %present: f32):
    iree_linalg_ext.yield %incoming : f32
  } -> tensor<3x2x2xf32>
  %back = linalg.transpose ins(%new : tensor<3x2x2xf32>) outs(%cache : tensor<2x3x2xf32>) permutation = [2, 0, 1]
  %kept = hal.tensor.alias %back : tensor<2x3x2xf32> to %view : !hal.buffer_view
  return %new : tensor<3x2x2xf32>
}

//--- globals.mlir
// @early is read before it is stored to, and so stays.
// CHECK-NOT: @squares
// CHECK-NOT: @fourths
// CHECK: ml_program.global {{.*}} @early
// CHECK-LABEL: func.func @main
// CHECK: %[[W:.*]] = tc.kernel "pack_{{.*}} {tc.prepare}
// CHECK: hero "contract" (%arg0, %[[W]]
!w = tensor<2x2xf32>
util.global private @squares : !w
util.global private @fourths : !w
util.global private @early : !w
util.global private @seen : !w
util.initializer {
  %w = arith.constant dense<[[2.0, 2.0], [3.0, 4.0]]> : !w
  %first = util.global.load @early : !w
  util.global.store %first, @seen : !w
  util.global.store %w, @early : !w
  %squares = arith.mulf %w, %w : !w
  util.global.store %squares, @squares : !w
  util.return
}
util.initializer {
  %squares = util.global.load @squares : !w
  %fourths = arith.mulf %squares, %squares : !w
  util.global.store %fourths, @fourths : !w
  util.return
}
func.func @main(%x: tensor<1x2xf32>) -> (tensor<1x2xf32>, !w) {
  %w = util.global.load @fourths : !w
  %seen = util.global.load @seen : !w
  %y = "mps.matmul"(%x, %w) : (tensor<1x2xf32>, !w) -> tensor<1x2xf32>
  return %y, %seen : tensor<1x2xf32>, !w
}
