// RUN: rm -rf %t && mkdir %t && cd %t

// RUN: tc-compile - --emit llvm < %s | FileCheck %s --check-prefix=LLVM
// LLVM: define void @matmul_2x2x2_f32(
// RUN: tc-compile %s --target=cuda:sm_90a --emit=asm | FileCheck %s --check-prefix=PTX
// PTX: .target sm_90a
// PTX: .entry matmul_2x2x2_f32(
// RUN: tc-compile %s --emit=binary -o - | llvm-readelf --file-header --symbols - | FileCheck %s --check-prefix=OBJECT
// OBJECT: REL (Relocatable file)
// OBJECT: FUNC {{.*}} matmul_2x2x2_f32
// RUN: tc-compile %s --target=rocm:gfx942 --emit=binary -o - | llvm-readelf --file-header - | FileCheck %s --check-prefix=HSACO
// HSACO: ABI Version: 3
// HSACO: DYN (Shared object file)

// RUN: tc-compile %s --target=cpu,cpu,sim:sm_80 --remarks -o m.tcm 2>&1 | FileCheck %s --check-prefix=REMARKS
// REMARKS: tc-compile.mlir:{{[0-9]+}}:8: remark: cpu:{{.*}}: kernel matmul_2x2x2_f32 fuses 2 ops, runs on each call; {{.*}}tile_m=
// REMARKS-NEXT: remark: sim:sm_80: {{.*}} instruction=dot

// RUN: tc-compile %s --mlir-print-ir-after-all --mlir-timing -o m.tcm 2>&1 | FileCheck %s --check-prefix=FLAGS
// FLAGS: IR Dump After tc-fuse
// FLAGS: Execution time report

// RUN: tc-compile %s --target=rocm:gfx942 --dump-dir=stages -o m.tcm
// RUN: ls stages | FileCheck %s --check-prefix=STAGES
// STAGES: 1-linalg.mlir
// STAGES-NEXT: rocm-gfx942.2-kernels.mlir
// STAGES-NEXT: rocm-gfx942.3-vector.mlir
// STAGES-NEXT: rocm-gfx942.4-gpu.mlir
// STAGES-NEXT: rocm-gfx942.5-llvm.ll
// STAGES-NEXT: rocm-gfx942.6-asm.s
// RUN: not tc-compile stages/rocm-gfx942.4-gpu.mlir --target=cpu -o x 2>&1 | FileCheck %s --check-prefix=BOUND
// BOUND: error: this dump was made for rocm:gfx942
// RUN: not tc-compile stages/rocm-gfx942.4-gpu.mlir --emit=kernels 2>&1 | FileCheck %s --check-prefix=PAST
// PAST: error: this dump is past the kernels stage

// Without the toolkit, only assembling for CUDA fails.
// RUN: not env CUDA_HOME=%t PATH=%build/bin tc-compile %s --target=cpu,cuda:sm_80 -o x 2>&1 | FileCheck %s --check-prefix=TOOLKIT
// TOOLKIT: tc-compile: error: cuda:sm_80 needs ptxas: install the CUDA Toolkit
// RUN: env CUDA_HOME=%t PATH=%build/bin tc-compile %s --target=cpu,rocm:gfx942,sim:sm_80 -o m.tcm

// DEFINE: %{status} = sh -c 'tc-compile "$@" 2>&1; echo "exit $?"' -
// RUN: %{status} %s | FileCheck %s --check-prefix=WRONG -DWHY='name the output file with -o'
// RUN: %{status} %s --emit=ptx | FileCheck %s --check-prefix=WRONG -DWHY='unknown stage'
// RUN: %{status} %s --target=cpu:pentium9 -o x | FileCheck %s --check-prefix=WRONG -DWHY='unknown target'
// RUN: %{status} %s --fast -o x | FileCheck %s --check-prefix=WRONG -DWHY='unknown flag'
// RUN: %{status} %s --emit=binary --target=cpu,sim:sm_80 -o x | FileCheck %s --check-prefix=WRONG -DWHY='takes one target'
// RUN: %{status} %s --target=cpu --target=sim:sm_80 -o x | FileCheck %s --check-prefix=WRONG -DWHY='give --target once'
// RUN: cp %s copy.mlir && %{status} copy.mlir -o ./copy.mlir | FileCheck %s --check-prefix=WRONG -DWHY='overwrite the input'
// WRONG: tc-compile: error: {{.*}}[[WHY]]
// WRONG: exit 2
// RUN: %{status} missing.mlir -o x | FileCheck %s --check-prefix=FAILED -DWHY='cannot read missing.mlir'
// RUN: %{status} %s -o missing/x | FileCheck %s --check-prefix=FAILED -DWHY='cannot write missing/x'
// RUN: %{status} %s -o /dev/full | FileCheck %s --check-prefix=FAILED -DWHY='No space left'
// FAILED: tc-compile: error: {{.*}}[[WHY]]
// FAILED-NEXT: exit 1
// RUN: test ! -e x

func.func @main(%a: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %0 = "mps.matmul"(%a, %a) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}
