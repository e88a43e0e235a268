// RUN: tc-opt %s --tc-import --tc-set-target=target=cuda:sm_80 --tc-graph --tc-emit --tc-map | FileCheck %s --check-prefixes=CHECK,CUDA
// RUN: tc-opt %s --tc-import --tc-set-target=target=rocm:gfx942 --tc-graph --tc-emit --tc-map | FileCheck %s --check-prefixes=CHECK,ROCM

// CHECK: gpu.module @matmul_64x64x64_bf16_trunc
// CHECK: llvm.mlir.global internal @[[SHARED:.*]]() {addr_space = 3 : i32, alignment = 16 : i64}
// CHECK: gpu.func @matmul_64x64x64_bf16_trunc(%{{.*}}: !llvm.ptr<1> {llvm.noalias}
// CHECK-SAME: kernel attributes {known_block_size = array<i32: {{[0-9]+}}, 1, 1>}
// CHECK: llvm.mlir.addressof @[[SHARED]]
// CUDA: nvvm.ldmatrix
// CUDA: nvvm.mma.sync {{.*}} multiplicandAPtxType = #nvvm.mma_type<bf16>
// ROCM: amdgpu.mfma 16x16x16 {{.*}} vector<4xbf16>, vector<4xbf16>, vector<4xf32>
// CHECK-NOT: tc.
// CHECK: gpu.return
func.func @main(%a: tensor<64x64xbf16>) -> tensor<64x64xbf16> {
  %0 = "mps.matmul"(%a, %a) : (tensor<64x64xbf16>, tensor<64x64xbf16>) -> tensor<64x64xbf16>
  return %0 : tensor<64x64xbf16>
}
