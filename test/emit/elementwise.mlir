// RUN: tc-opt %s --tc-import --tc-set-target=target=cpu:x86-64-v3 --tc-graph --tc-emit | FileCheck %s --check-prefix=CPU
// RUN: tc-opt %s --tc-import --tc-set-target=target=rocm:gfx942 --tc-graph --tc-emit | FileCheck %s --check-prefix=GPU

// Whole vectors, then a narrower one.
// CPU-LABEL: module @elementwise_3x20_f32_add
// CPU: scf.for
// CPU-COUNT-2: llvm.load {{.*}} -> vector<16xf32>
// CPU: llvm.store {{.*}} vector<16xf32>
// CPU-COUNT-2: llvm.load {{.*}} -> vector<4xf32>
// CPU: llvm.store {{.*}} vector<4xf32>

// GPU-LABEL: module @elementwise_3x20_f32_add
// GPU: gpu.thread_id
// GPU: scf.if
// GPU-COUNT-2: llvm.load {{.*}} {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xf32>
// GPU: llvm.store {{.*}} {alignment = 16 : i64} : vector<4xf32>
func.func @bias(%x: tensor<3x20xf32>, %b: tensor<20xf32>) -> tensor<3x20xf32> {
  %0 = "mps.add"(%x, %b) : (tensor<3x20xf32>, tensor<20xf32>) -> tensor<3x20xf32>
  return %0 : tensor<3x20xf32>
}

// Past 2^31 elements, indices are 64 bits wide and blocks loop.
// GPU-LABEL: module @elementwise_5000000000_f16_mul
// GPU: arith.index_cast {{.*}} to i64
// GPU: scf.for {{.*}} : i64
func.func @huge(%x: tensor<5000000000xf16>) -> tensor<5000000000xf16> {
  %0 = arith.mulf %x, %x : tensor<5000000000xf16>
  return %0 : tensor<5000000000xf16>
}

// CPU-LABEL: module @reduce_16_f32_div
// CPU: scf.for {{.*}} iter_args({{.*}}) -> (vector<8xf32>)
// CPU: arith.divf {{.*}} : vector<8xf32>
func.func @column_quotient(%x: tensor<9x16xf32>, %init: tensor<16xf32>) -> tensor<16xf32> {
  %0 = linalg.reduce { arith.divf } ins(%x : tensor<9x16xf32>) outs(%init : tensor<16xf32>) dimensions = [0]
  return %0 : tensor<16xf32>
}
