// RUN: tc-compile %s --target=cuda:sm_90a --emit=kernels -o %t
// RUN: FileCheck %s --check-prefix=KERNELS < %t
// RUN: tc-compile %t --emit=vector | FileCheck %s

// A large product of halves takes the largest tile, in clusters of two.
// KERNELS-LABEL: func.func @large
// KERNELS: config {cluster_m = 2 : i64, cluster_n = 1 : i64, group_m = 8 : i64, guarded = false, instruction = "wgmma", stages = 4 : i64, take_turns = false, tile_k = 64 : i64, tile_m = 128 : i64, tile_n = 256 : i64, tma_stores = true, warpgroups = 2 : i64}

// CHECK-LABEL: module @matmul_4096x4096x4096_bf16
// CHECK-SAME: block_size = 384
// CHECK-SAME: cluster_size = 2
// CHECK: mbarrier.init
// CHECK: barrier.cluster.wait
// CHECK: setmaxnreg.dec
// CHECK: scf.for
// CHECK: scf.for
// CHECK: mbarrier.try.wait.parity
// CHECK: mbarrier.arrive.expect.tx
// One panel of the left operand, and half of the right one's four.
// CHECK-COUNT-3: cp.async.bulk.tensor.g2s.tile.2d
// CHECK-NOT: cp.async.bulk.tensor
// CHECK: setmaxnreg.inc
// CHECK: scf.for
// CHECK: scf.for
// CHECK: mbarrier.try.wait.parity
// CHECK: tc.wgmma_fence
// CHECK-COUNT-4: tc.wgmma "bf16" {{.*}} {rhs_transposed} : i64, vector<128xf32>
// CHECK: wgmma.commit_group
// CHECK: tc.wgmma_wait {pending = 1 : i32}
// CHECK: mbarrier.arrive.scope.cta.space.cluster
// CHECK: tc.wgmma_wait {pending = 0 : i32}
// CHECK: stmatrix
// CHECK: fence.proxy.async
// CHECK: cp.async.bulk.tensor.s2g.tile.2d
func.func @large(%a: tensor<4096x4096xbf16>, %b: tensor<4096x4096xbf16>) -> tensor<4096x4096xbf16> {
  %0 = "mps.matmul"(%a, %b) : (tensor<4096x4096xbf16>, tensor<4096x4096xbf16>) -> tensor<4096x4096xbf16>
  return %0 : tensor<4096x4096xbf16>
}

// Each slab of 8-bit floats is summed from 0, and then added in f32.
// CHECK-LABEL: module @matmul_512x512x1024
// CHECK: prefetch.global.L2
// CHECK: tc.wgmma "e4m3" {{.*}}, "e4m3" {{.*}} if %false
// CHECK-COUNT-3: tc.wgmma "e4m3" {{.*}} if %true
// CHECK: %[[SLAB:.*]] = tc.wgmma_wait {pending = 0 : i32}
// CHECK: arith.addf %{{.*}}, %[[SLAB]]
func.func @f8(%a: tensor<512x1024xf8E4M3FN>, %c: tensor<512x512xf32>) -> tensor<512x512xf32> {
  %0 = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %a : tensor<512x1024xf8E4M3FN>, tensor<512x1024xf8E4M3FN>) outs(%c : tensor<512x512xf32>) -> tensor<512x512xf32>
  return %0 : tensor<512x512xf32>
}

// TMA cannot take rows of 1021 halves, and f32 stays f32.
// KERNELS-LABEL: func.func @misaligned
// KERNELS: instruction = "mma.m16n8k16.f16"
func.func @misaligned(%a: tensor<1021x1021xf16>) -> tensor<1021x1021xf16> {
  %0 = "mps.matmul"(%a, %a) : (tensor<1021x1021xf16>, tensor<1021x1021xf16>) -> tensor<1021x1021xf16>
  return %0 : tensor<1021x1021xf16>
}

// KERNELS-LABEL: func.func @single
// KERNELS: instruction = "fma"
func.func @single(%a: tensor<512x512xf32>) -> tensor<512x512xf32> {
  %0 = "mps.matmul"(%a, %a) : (tensor<512x512xf32>, tensor<512x512xf32>) -> tensor<512x512xf32>
  return %0 : tensor<512x512xf32>
}

// A config that someone has edited is checked before it is used.
// RUN: sed '/wgmma/s/stages = 4/stages = 5/' %t | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=SHARED
// SHARED: error: the kernel's config cannot work: it needs more shared memory than a block has
// RUN: sed '/wgmma/s/take_turns = false/take_turns = true/' %t | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=REGISTERS
// REGISTERS: error: {{.*}} its sums need more registers than a thread has
// RUN: sed '/wgmma/s/tile_m = 128/tile_m = 64/' %t | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=ROWS
// ROWS: error: {{.*}} a warpgroup's rows must be a multiple of 64
// RUN: sed 's/4096x4096xbf16/4095x4095xbf16/g; s/4096x4096xf32/4095x4095xf32/g' %t | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=STRIDES
// STRIDES: error: {{.*}} strides that are multiples of 16 bytes
// RUN: sed 's/cuda:sm_90a/cuda:sm_80/' %t | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=TARGET
// TARGET: error: {{.*}} the target has no wgmma
