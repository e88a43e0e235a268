// RUN: tc-compile %s --target=cpu:x86-64-v3 --emit=vector | FileCheck %s --check-prefix=CPU
// RUN: tc-compile %s --target=cuda:sm_80 --emit=vector | FileCheck %s --check-prefix=GPU
// RUN: tc-compile %s --target=cuda:sm_80 --emit=kernels | sed 's/batch = [0-9]*/batch = 1/' \
// RUN:   | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=SHORT
// RUN: tc-compile %s --emit=kernels | sed 's/tc.axis_extents/tc.other/' \
// RUN:   | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=EDITED

// SHORT: error: the kernel's config cannot work: unless online, the threads must hold all of a row
// EDITED: error: these ops are not reductions over the same rows

// The tail overlaps the last whole vector, and each power is computed once.
// CPU-LABEL: module @softmax_64x2049_f32
// CPU-NOT: masked
// CPU: math.exp {{.*}} : vector<32xf32>
// CPU: math.exp {{.*}} : vector<8xf32>
// CPU-NOT: math.exp
// CPU-NOT: masked

// The row is loaded once, before the first shuffle.
// GPU-LABEL: module @softmax_64x2049_f32
// GPU: llvm.load {{.*}} !llvm.ptr<1>
// GPU: gpu.shuffle
// GPU-NOT: llvm.load {{.*}} !llvm.ptr<1>
// GPU: gpu.barrier
// GPU-NOT: llvm.load {{.*}} !llvm.ptr<1>
func.func @softmax(%x: tensor<64x2049xf32>) -> tensor<64x2049xf32> {
  %0 = linalg.softmax dimension(1) ins(%x : tensor<64x2049xf32>) outs(%x : tensor<64x2049xf32>) -> tensor<64x2049xf32>
  return %0 : tensor<64x2049xf32>
}
