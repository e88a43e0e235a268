// RUN: split-file %s %t
// RUN: tc-opt %t/forms.mlir --tc-map-to-gpu | FileCheck %s
// RUN: sed 's/"s8" %%a, "u8"/"s8" %%a, "e4m3"/' %t/forms.mlir | not tc-opt --tc-map-to-gpu 2>&1 | FileCheck %s --check-prefix=TYPES
// RUN: sed 's/sm_90a/sm_80/' %t/forms.mlir | not tc-opt --tc-map-to-gpu 2>&1 | FileCheck %s --check-prefix=TARGET

// CHECK: llvm.inline_asm has_side_effects "", "=f,=f,=f,=f,0,1,2,3,~{memory}"
// CHECK: llvm.nvvm.wgmma.fence
// CHECK: setp.ne.b32 p, $10, 0; wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {$0, $1, $2, $3}, $8, $9, p, 1, 1, 1, 0; }", "=f,=f,=f,=f,0,1,2,3,l,l,r,~{memory}"
// CHECK: setp.ne.b32 p, $13, 0; {{.*}}.f32.bf16.bf16 {$0, $1, $2, $3}, {$8, $9, $10, $11}, $12, p, 1, 1, 1; }", "=f,=f,=f,=f,0,1,2,3,r,r,r,r,l,r,~{memory}"
// CHECK: m64n8k32.s32.s8.u8 {$0, $1, $2, $3}, $8, $9, p; }", "=r,=r,=r,=r,0,1,2,3,l,l,r,~{memory}"
// CHECK: "wgmma.wait_group.sync.aligned 1;", "=f,=f,=f,=f,=r,=r,=r,=r,0,1,2,3,4,5,6,7,~{memory}"
// TYPES: error: no wgmma takes these operands
// TARGET: error: sm_80 has no wgmma

//--- forms.mlir
module attributes {tc.target = "cuda:sm_90a"} {
  module @k attributes {tc.launch_info = {arguments = 0, block_size = 128, tasks = 1}} {
    func.func @k(%error: !llvm.ptr<1>) {
      %a = arith.constant 0 : i64
      %yes = arith.constant true
      %halves = arith.constant dense<1.0> : vector<8xbf16>
      %floats = arith.constant dense<0.0> : vector<4xf32>
      %integers = arith.constant dense<0> : vector<4xi32>
      %0 = tc.wgmma_fence %floats : vector<4xf32>
      %1 = tc.wgmma "f16" %a, "f16" %a, %0 if %yes {lhs_transposed} : i64, vector<4xf32>
      %2 = tc.wgmma "bf16" %halves, "bf16" %a, %1 if %yes {rhs_transposed} : vector<8xbf16>, vector<4xf32>
      %3 = tc.wgmma "s8" %a, "u8" %a, %integers if %yes : i64, vector<4xi32>
      %4:2 = tc.wgmma_wait {pending = 1 : i32} %2, %3 : vector<4xf32>, vector<4xi32>
      return
    }
  }
}
