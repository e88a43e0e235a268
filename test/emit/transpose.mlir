// RUN: tc-opt %s --tc-import --tc-set-target=target=cpu:x86-64-v3 --tc-graph --tc-emit | FileCheck %s --check-prefix=CPU
// RUN: tc-opt %s --tc-import --tc-set-target=target=cuda:sm_80 --tc-graph --tc-emit | FileCheck %s --check-prefix=GPU
// RUN: tc-opt %s --tc-import --tc-set-target=target=cuda:sm_80 --tc-graph | sed 's/tile_rows = 32/tile_rows = 999/' | not tc-opt --tc-emit 2>&1 | FileCheck %s --check-prefix=BAD
// RUN: tc-opt %s --tc-import --tc-set-target=target=cuda:sm_80 --tc-graph | sed 's/turned_rows = 4/turned_rows = 2/' | not tc-opt --tc-emit 2>&1 | FileCheck %s --check-prefix=SIDE

// SIDE: lanes and turned_rows must both be a whole, aligned vector
// BAD: a tile has at most 4096 elements

// CPU-LABEL: module @transpose_2048x1024_f32
// CPU-COUNT-16: llvm.load {{.*}} -> vector<4xf32>
// CPU: vector.shuffle
// CPU-COUNT-4: llvm.store {{.*}}nontemporal{{.*}} vector<16xf32>
// CPU: llvm.x86.sse.sfence

// A thread turns 4 by 4 elements in its registers.
// GPU-LABEL: module @transpose_2048x1024_f32
// GPU-NOT: shared_bytes
// GPU-COUNT-4: llvm.load {{.*}} {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xf32>
// GPU-COUNT-4: llvm.store {{.*}} {alignment = 16 : i64} : vector<4xf32>, !llvm.ptr<1>
func.func @large(%x: tensor<1024x2048xf32>) -> tensor<2048x1024xf32> {
  %empty = tensor.empty() : tensor<2048x1024xf32>
  %0 = linalg.transpose ins(%x : tensor<1024x2048xf32>) outs(%empty : tensor<2048x1024xf32>) permutation = [1, 0]
  return %0 : tensor<2048x1024xf32>
}

// Rows that are not whole vectors pass through shared memory. Each of the 32
// columns has 33 slots.
// GPU-LABEL: module @transpose_2047x1024_f32
// GPU-SAME: shared_bytes = 4224
// GPU-COUNT-4: llvm.store {{.*}} f32, !llvm.ptr<3>
// GPU: gpu.barrier
// GPU: llvm.load {{.*}} !llvm.ptr<3> -> f32
// GPU: llvm.store {{.*}} f32, !llvm.ptr<1>
func.func @odd(%x: tensor<1024x2047xf32>) -> tensor<2047x1024xf32> {
  %empty = tensor.empty() : tensor<2047x1024xf32>
  %0 = linalg.transpose ins(%x : tensor<1024x2047xf32>) outs(%empty : tensor<2047x1024xf32>) permutation = [1, 0]
  return %0 : tensor<2047x1024xf32>
}

// Three planes are interleaved in registers.
// CPU-LABEL: module @transpose_640x3_i8
// CPU-COUNT-3: llvm.load {{.*}} -> vector<64xi8>
// CPU-COUNT-3: llvm.store {{.*}} vector<64xi8>
func.func @channels(%x: tensor<3x640xi8>) -> tensor<640x3xi8> {
  %empty = tensor.empty() : tensor<640x3xi8>
  %0 = linalg.transpose ins(%x : tensor<3x640xi8>) outs(%empty : tensor<640x3xi8>) permutation = [1, 0]
  return %0 : tensor<640x3xi8>
}
