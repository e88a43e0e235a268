// RUN: tc-compile %s --target=cuda:sm_80 --emit=kernels -o %t.ampere
// RUN: FileCheck %s --check-prefix=KERNELS < %t.ampere
// RUN: tc-compile %t.ampere --emit=vector | FileCheck %s --check-prefix=AMPERE
// RUN: tc-compile %s --target=cuda:sm_90a --emit=kernels -o %t.hopper
// RUN: tc-compile %t.hopper --emit=vector | FileCheck %s --check-prefix=HOPPER
// RUN: tc-compile %s --target=rocm:gfx942 --emit=vector | FileCheck %s --check-prefix=AMD

// An edited dump is checked.
// RUN: sed 's/tile_k = [0-9]*/tile_k = 48/' %t.ampere | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=SIZES
// SIZES: error: the kernel's config cannot work: its sizes must be powers of two
// RUN: sed 's/warps = [0-9]*/warps = 16/' %t.ampere | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=WARPS
// WARPS: error: the kernel's config cannot work: each warp needs the queries of one to four instructions
// RUN: sed 's/m16n8k16.bf16/m16n8k16.f16/' %t.ampere | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=TYPES
// TYPES: error: the kernel's config cannot work: the target has no such instruction for these types
// RUN: sed 's/cuda:sm_90a/cuda:sm_80/' %t.hopper | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=WGMMA
// WGMMA: error: the kernel's config cannot work: wgmma needs sm_90a
// RUN: sed 's/tile_k = [0-9]*/tile_k = 256/; s/stages = [0-9]*/stages = 8/' %t.hopper | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=SHARED
// SHARED: error: the kernel's config cannot work: it needs more shared memory than a block has
// RUN: sed 's/x36xf32/x32xf32/g' %t.ampere | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=PARTS
// PARTS: error: tensor<16x2x32xf32> cannot hold 2 to 64 parts of this attention

!heads = tensor<80x128x32xbf16>
!mask = tensor<128x128xi1>
#q = affine_map<(h, q, d, k, v) -> (h, q, d)>
#k = affine_map<(h, q, d, k, v) -> (h, k, d)>
#v = affine_map<(h, q, d, k, v) -> (h, k, v)>
#scale = affine_map<(h, q, d, k, v) -> ()>
#mask = affine_map<(h, q, d, k, v) -> (q, k)>
#result = affine_map<(h, q, d, k, v) -> (h, q, v)>

func.func private @attend(%x: !heads, %mask: !mask) -> !heads {
  %scale = arith.constant 0.125 : bf16
  %0 = iree_linalg_ext.attention {indexing_maps = [#q, #k, #v, #scale, #mask, #result]}
      ins(%x, %x, %x, %scale, %mask : !heads, !heads, !heads, bf16, !mask) outs(%x : !heads) {
  ^bb0(%score: f32):
    iree_linalg_ext.yield %score : f32
  } -> !heads
  return %0 : !heads
}

// Each layer takes in the comparison, though they share it, and so skips the masked keys.
// KERNELS-LABEL: @layers
// KERNELS-NOT: tc.kernel
// KERNELS: tc.kernel "attention_80x128x128x32_bf16" hero "attention" (%arg0) config
// KERNELS-NOT: tc.kernel
// KERNELS: arith.cmpi sle
// KERNELS-NOT: tc.kernel
// KERNELS: tc.kernel "attention_80x128x128x32_bf16" hero "attention" (%0) config
// KERNELS-NOT: tc.kernel

// Tiles on the diagonal are masked. For the others, the scale is folded into the power.
// AMPERE-LABEL: func.func @attention_80x128x128x32_bf16(
// AMPERE: scf.for
// AMPERE: tc.copy_async 16
// AMPERE: tc.mma "mma.m16n8k16.bf16"
// AMPERE: arith.cmpi
// AMPERE: scf.for
// AMPERE-NOT: {{arith.cmpi|llvm.store}}
// AMPERE: vector.fma
// AMPERE-NOT: {{arith.cmpi|llvm.store}}
// AMPERE: llvm.nvvm.ex2.approx.ftz.f32
// AMPERE-NOT: {{arith.cmpi|llvm.store}}
// AMPERE: tc.load_matrices {{.*}} {transposed}
// AMPERE-NOT: {{arith.cmpi|llvm.store}}
// AMPERE: scf.yield

// The weights of one tile are worked out while those of the last are multiplied.
// HOPPER-LABEL: func.func @attention_80x128x128x32_bf16(
// HOPPER: setmaxnreg.dec
// HOPPER: cp.async.bulk.tensor.g2s.tile.3d
// HOPPER: setmaxnreg.inc
// HOPPER: tc.wgmma {{.*}}rhs_transposed
// HOPPER: tc.wgmma_wait {pending = 1
// HOPPER: llvm.nvvm.ex2.approx.ftz.f32
// HOPPER: tc.wgmma_wait {pending = 0

// Every read of a fragment is 16 bytes.
// AMD-LABEL: func.func @attention_80x128x128x32_bf16(
// AMD: scf.for
// AMD: tc.buffer_load
// AMD: llvm.load {{.*}} !llvm.ptr<3> -> vector<8xbf16>
// AMD: tc.mma "v_mfma_f32_32x32x8_bf16"
// AMD: tc.pick_bytes
// AMD: llvm.amdgcn.exp2.f32
// AMD-NOT: llvm.store
// AMD: llvm.load {{.*}} !llvm.ptr<3> -> vector<8xbf16>
// AMD-NOT: llvm.store
// AMD: tc.mma
func.func @layers(%x: !heads) -> !heads {
  %empty = tensor.empty() : !mask
  %causal = linalg.generic {indexing_maps = [affine_map<(q, k) -> (q, k)>],
      iterator_types = ["parallel", "parallel"]} outs(%empty : !mask) {
  ^bb0(%out: i1):
    %q = linalg.index 0 : index
    %k = linalg.index 1 : index
    %seen = arith.cmpi sle, %k, %q : index
    linalg.yield %seen : i1
  } -> !mask
  %0 = call @attend(%x, %causal) : (!heads, !mask) -> !heads
  %1 = call @attend(%0, %causal) : (!heads, !mask) -> !heads
  return %1 : !heads
}

!query = tensor<2x1x32xbf16>
!cache = tensor<2x2048x32xbf16>

// The cache is widened as it is read.
// KERNELS-LABEL: @decode
// KERNELS-NOT: tc.kernel
// KERNELS: %[[SUMS:.*]] = tc.kernel "attention_2x1x2048x32_bf16" hero "attention" {{.*}} -> tensor<16x2x36xf32>
// KERNELS: arith.sitofp
// KERNELS: tc.attention_parts
// KERNELS: tc.kernel "attention_2x1x2048x32_bf16_merge" hero "attention_merge" ({{.*}}, %[[SUMS]])
// AMPERE-LABEL: func.func @attention_2x1x2048x32_bf16_merge(
// AMPERE-NOT: {{tc.mma|atomic}}
// AMPERE: llvm.nvvm.ex2.approx.ftz.f32
func.func @decode(%q: !query, %bytes: tensor<2x2048x32xi8>, %v: !cache) -> !query {
  %k = arith.sitofp %bytes : tensor<2x2048x32xi8> to !cache
  %scale = arith.constant 0.125 : bf16
  %0 = iree_linalg_ext.attention {indexing_maps = [#q, #k, #v, #scale, #result]}
      ins(%q, %k, %v, %scale : !query, !cache, !cache, bf16) outs(%q : !query) {
  ^bb0(%score: f32):
    iree_linalg_ext.yield %score : f32
  } -> !query
  return %0 : !query
}
