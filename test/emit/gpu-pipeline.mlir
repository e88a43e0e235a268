// The general GPU contraction emitter, under configs that replace tc's own.
// DEFINE: %{target} = cuda:sm_80
// DEFINE: %{config} = instruction = "mma.m16n8k16.f16", tile_m = 64, tile_n = 64, tile_k = 32, warps_m = 2, warps_n = 2, stages = 4
// DEFINE: %{dump} = tc-compile %s --target=%{target} --emit=kernels | sed 's/config {[^}]*}/config {%{config}}/'

// Three slabs set out before the loop, and two stay in flight at each wait.
// RUN: %{dump} | tc-compile - --emit=asm | FileCheck %s --check-prefix=PTX --implicit-check-not=ld.global
// PTX-COUNT-3: cp.async.commit_group
// PTX-NEXT: cp.async.wait_group 2
// PTX-NEXT: bar.sync
// PTX: ldmatrix.sync.aligned.m8n8.x4.trans
// PTX: $L__BB{{.*}}:
// PTX: cp.async.cg.shared.global {{.*}}, 16, %r
// PTX: mma.sync.aligned.m16n8k16
// PTX: cp.async.wait_group 2
// PTX-NEXT: bar.sync
// PTX: cp.async.wait_group 0
// PTX: st.global.v4

// RUN: %{dump} | tc-compile - --emit=vector | sed 's/tc.copy_async 16/tc.copy_async 12/' | not tc-compile - --emit=gpu 2>&1 | FileCheck %s --check-prefix=COPY
// COPY: <stdin>:{{[0-9]+}}:{{[0-9]+}}: error: sm_80 has no such 'tc.copy_async'

// REDEFINE: %{config} = instruction = "mma.m16n8k16.f16", tile_m = 48, tile_n = 64, tile_k = 32, warps_m = 2, warps_n = 2
// RUN: %{dump} | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=ROOM
// ROOM: error: {{.*}} each warp needs room for whole instructions

// The largest tile: the right operand is turned in registers, and nothing spills.
// REDEFINE: %{target} = rocm:gfx942
// REDEFINE: %{config} = instruction = "v_mfma_f32_16x16x16_f16", tile_m = 256, tile_n = 256, tile_k = 64, warps_m = 2, warps_n = 4, stages = 1
// RUN: %{dump} | tc-compile - --emit=asm | FileCheck %s --check-prefix=GCN --implicit-check-not=v_accvgpr --implicit-check-not=global_load
// GCN: .LBB0_{{[0-9]+}}:
// GCN: ds_read_b128
// GCN: v_mfma_f32_16x16x16_f16
// GCN: s_barrier
// GCN: ds_write_b128
// GCN: buffer_load_dwordx4
// GCN: v_mfma_f32_16x16x16_f16
// GCN: v_perm_b32
// GCN: ds_write_b64
// GCN: s_barrier
// GCN: global_store_dwordx4
// GCN: .vgpr_spill_count: 0

module attributes {tc.k_parts = 1} {
  func.func @main(%a: tensor<512x512xf16>, %b: tensor<512x512xf16>) -> tensor<512x512xf16> {
    %0 = "mps.matmul"(%a, %b) : (tensor<512x512xf16>, tensor<512x512xf16>) -> tensor<512x512xf16>
    return %0 : tensor<512x512xf16>
  }
}
