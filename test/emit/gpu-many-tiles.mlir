// CUDA launches a block for each of these matrices. HIP cannot, so there they loop.
// RUN: tc-compile %s --target=cuda:sm_80 --emit=vector | FileCheck %s --check-prefix=CUDA
// CUDA: tasks = 100000000 :

// RUN: tc-compile %s --target=rocm:gfx942 --emit=vector | FileCheck %s --check-prefix=HIP
// HIP: tasks = 1048576 :
// HIP: scf.for {{.*}} to %c100000000_i64 step %c1048576_i64
// HIP: tc.mma

!matrices = tensor<100000000x16x16xf16>
func.func @main(%a: !matrices, %b: !matrices) -> !matrices {
  %0 = "mps.matmul"(%a, %b) : (!matrices, !matrices) -> !matrices
  return %0 : !matrices
}
