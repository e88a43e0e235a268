// DEFINE: %{target} =
// DEFINE: %{emit} = tc-opt %s --tc-import --tc-set-target=target=%{target} --tc-graph --tc-emit
// REDEFINE: %{target} = cpu:x86-64-v3
// RUN: %{emit} | FileCheck %s --check-prefixes=CHECK,AVX2
// REDEFINE: %{target} = cpu:znver4
// RUN: %{emit} | FileCheck %s --check-prefixes=CHECK,VNNI
// REDEFINE: %{target} = cuda:sm_80
// RUN: %{emit} | FileCheck %s --check-prefixes=CHECK,CUDA
// REDEFINE: %{target} = rocm:gfx942
// RUN: %{emit} | FileCheck %s --check-prefixes=CHECK,ROCM

!a = tensor<96x256xf16>
!b = tensor<256x128xf16>
!c = tensor<96x128xf16>

// The epilogue follows the main loop, in the same kernel.
// CHECK-LABEL: module @matmul_96x128x256_f16_trunc_add
// AVX2-COUNT-96: vector.fma {{.*}} : vector<8xf32>
// VNNI-COUNT-96: vector.fma {{.*}} : vector<16xf32>
// CUDA: tc.shared_memory
// CUDA: tc.copy_async 16
// CUDA: gpu.barrier
// CUDA: tc.load_matrices {{.*}} {transposed}
// CUDA: tc.mma "mma.m16n8k16.f16"
// CUDA: gpu.barrier
// ROCM: tc.mma "v_mfma_f32_16x16x16_f16"
// CHECK: arith.truncf
// CHECK: arith.addf {{.*}}xf16>
// CHECK: llvm.store
func.func @halves(%a: !a, %b: !b, %bias: tensor<128xf16>) -> !c {
  %0 = "mps.matmul"(%a, %b) : (!a, !b) -> !c
  %1 = "mps.add"(%0, %bias) : (!c, tensor<128xf16>) -> !c
  return %1 : !c
}

// CHECK-LABEL: module @matmul_96x128x256_i8
// AVX2: tc.dot {{.*}} : vector<16xi16>, vector<8xi32>
// VNNI: tc.dot {{.*}} : vector<64xi8>, vector<16xi32>
// CUDA: tc.mma "mma.m16n8k32.s8"
// ROCM: tc.mma "v_mfma_i32_16x16x32_i8"
func.func @bytes(%a: tensor<96x256xi8>, %b: tensor<256x128xi8>, %c: tensor<96x128xi32>) -> tensor<96x128xi32> {
  %0 = linalg.matmul ins(%a, %b : tensor<96x256xi8>, tensor<256x128xi8>) outs(%c : tensor<96x128xi32>) -> tensor<96x128xi32>
  return %0 : tensor<96x128xi32>
}

// CHECK-LABEL: module @matmul_96x96x96_f32
// CUDA-NOT: tc.mma
// CUDA: vector.fma {{.*}} : vector<16xf32>
// ROCM: tc.mma "v_mfma_f32_16x16x4_f32"
func.func @singles(%a: tensor<96x96xf32>) -> tensor<96x96xf32> {
  %0 = "mps.matmul"(%a, %a) : (tensor<96x96xf32>, tensor<96x96xf32>) -> tensor<96x96xf32>
  return %0 : tensor<96x96xf32>
}
