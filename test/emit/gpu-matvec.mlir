// RUN: tc-compile %s --target=cuda:sm_90a --emit=kernels -o %t
// RUN: FileCheck %s --check-prefix=KERNELS < %t
// RUN: tc-compile %t --emit=gpu | FileCheck %s

// RUN: sed 's/lanes = 8/lanes = 6/' %t | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=POWERS
// POWERS: error: {{.*}} lanes, lines and threads must be powers of two
// RUN: sed 's/threads_k = [0-9]*/threads_k = 1/' %t | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=THREADS
// THREADS: error: {{.*}} from a warp to 1024 threads
// RUN: sed 's/lines = 8/lines = 16/' %t | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=WHOLE
// WHOLE: error: {{.*}} the matrix must be whole patches
// RUN: sed 's/patches = [0-9]*/patches = 16/' %t | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=PATCHES
// PATCHES: error: {{.*}} cannot hold that many patches

// The matrix's eight loads and the vector's one are in flight before any is
// used, and bf16 is widened by a shift or a mask.
// KERNELS-LABEL: @one_row
// KERNELS: config {instruction = "dot", lanes = 8 : i64, lines = 8
// CHECK-LABEL: gpu.module @matmul_1x4096x4104_bf16
// CHECK: scf.for
// CHECK-COUNT-9: llvm.load {{.*}} {alignment = 16 : i64} : !llvm.ptr<1> -> vector<8xbf16>
// CHECK-NOT: arith.extf
// CHECK: arith.shli {{.*}} : vector<4xi32>
// CHECK-COUNT-8: vector.fma
// CHECK: gpu.shuffle
// CHECK: gpu.barrier
// CHECK: arith.truncf
func.func @one_row(%x: tensor<1x4104xbf16>, %w: tensor<4104x4096xbf16>) -> tensor<1x4096xbf16> {
  %y = "mps.matmul"(%x, %w) : (tensor<1x4104xbf16>, tensor<4104x4096xbf16>) -> tensor<1x4096xbf16>
  return %y : tensor<1x4096xbf16>
}

// KERNELS-LABEL: @any_rows
// KERNELS: %[[FEW:.*]] = arith.cmpi sle, %{{.*}}, %c4
// KERNELS: scf.if %[[FEW]]
// KERNELS: tc.kernel "matmul_Dx1024x1024_f32" {{.*}} config {instruction = "dot", {{.*}} rows = 1
// KERNELS: } else {
// KERNELS: tc.kernel "matmul_Dx1024x1024_f32" {{.*}} tile_m =
func.func @any_rows(%x: tensor<?x1024xf32>, %w: tensor<1024x1024xf32>, %start: tensor<?x1024xf32>)
    -> tensor<?x1024xf32> {
  %y = linalg.matmul ins(%x, %w : tensor<?x1024xf32>, tensor<1024x1024xf32>)
      outs(%start : tensor<?x1024xf32>) -> tensor<?x1024xf32>
  return %y : tensor<?x1024xf32>
}
