// RUN: tc-opt %s --tc-set-target=target=cpu:x86-64-v3 --tc-import --tc-graph | FileCheck %s --check-prefix=GRAPH
// RUN: tc-opt %s --tc-set-target=target=cpu:x86-64-v3 --tc-import --tc-graph --tc-emit | FileCheck %s --check-prefix=CPU
// RUN: tc-opt %s --tc-set-target=target=cuda:sm_80 --tc-import --tc-graph --tc-emit | FileCheck %s --check-prefix=GPU --implicit-check-not=atomic

// A GPU cuts one long row into parts.
// GPU-LABEL: func @long_row
// GPU: tc.launch @top_k_1x8x4_f32
// GPU: tc.launch @top_k_1x4_f32

// The kernel writes only what changes.
// GRAPH: tc.kernel "scatter_90x64_f32_add" hero "scatter" {{.*}}tc.updates = array<i32: 2>

// CPU-LABEL: module @scan_40x300_f32_add
// CPU: vector.shuffle {{.*}} vector<8xf32>
// GPU-LABEL: module @scan_40x300_f32_add
// GPU: gpu.shuffle idx
// GPU: gpu.barrier
func.func @sums(%x: tensor<40x300xf32>) -> tensor<40x300xf32> {
  %r = tc.scan {axis = 1} ins(%x : tensor<40x300xf32>) outs(%x : tensor<40x300xf32>) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tc.yield %c : f32
  } -> tensor<40x300xf32>
  return %r : tensor<40x300xf32>
}

// What is not associative stays in order.
// CPU-LABEL: module @scan_40x300_f32_sub
// CPU-NOT: vector
// GPU-LABEL: module @scan_40x300_f32_sub
// GPU-NOT: gpu.shuffle
func.func @differences(%x: tensor<40x300xf32>) -> tensor<40x300xf32> {
  %r = tc.scan {axis = 1} ins(%x : tensor<40x300xf32>) outs(%x : tensor<40x300xf32>) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.subf %a, %b : f32
    tc.yield %c : f32
  } -> tensor<40x300xf32>
  return %r : tensor<40x300xf32>
}

// Keys are compared as integers.
// CPU-LABEL: module @sort_40x49_f32
// CPU-NOT: arith.cmpf
// CPU: arith.cmpi sgt, {{.*}} : vector<8xi32>
// GPU-LABEL: module @sort_40x49_f32
// GPU-SAME: shared_bytes = 512
func.func @short_rows(%x: tensor<40x49xf32>) -> tensor<40x49xf32> {
  %r = tc.sort {axis = 1} ins(%x : tensor<40x49xf32>) outs(%x : tensor<40x49xf32>) -> tensor<40x49xf32>
  return %r : tensor<40x49xf32>
}

// CPU-LABEL: module @top_k_4_f32
// CPU: arith.cmpi sle, {{.*}} : vector<32xi32>
func.func @long_row(%x: tensor<16384xf32>) -> tensor<4xf32> {
  %empty = tensor.empty() : tensor<4xf32>
  %r = tc.top_k {axis = 0, descending} ins(%x : tensor<16384xf32>) outs(%empty : tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// CPU-LABEL: module @scatter_90x64_f32_add
// CPU: arith.addf {{.*}} : vector<8xf32>
// GPU-LABEL: module @scatter_90x64_f32_add
// GPU: gpu.shuffle idx
func.func @add_rows(%t: tensor<90x64xf32>, %u: tensor<500x64xf32>, %i: tensor<500xi32>) -> tensor<90x64xf32> {
  %r = tc.scatter {index_axes = array<i64: 0>, index_dims = array<i64: 0>, window_axes = array<i64: -1, 1>}
      ins(%u, %i : tensor<500x64xf32>, tensor<500xi32>) outs(%t : tensor<90x64xf32>) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tc.yield %c : f32
  } -> tensor<90x64xf32>
  return %r : tensor<90x64xf32>
}
