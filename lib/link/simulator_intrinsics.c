#include "link/simulator_intrinsics.h"

#include <fnmatch.h>
#include <llvm-c/Core.h>
#include <stddef.h>
#include <string.h>

static const char nvidia_prefix[] = "llvm.nvvm.";
static const char amd_prefix[] = "llvm.amdgcn.";

static const tc_simulated_intrinsic nvidia_intrinsics[] = {
    {"read.ptx.sreg.tid.x", TC_SIM_THREAD_ID, 0},
    {"read.ptx.sreg.tid.y", TC_SIM_THREAD_ID, 1},
    {"read.ptx.sreg.tid.z", TC_SIM_THREAD_ID, 2},
    {"read.ptx.sreg.ctaid.x", TC_SIM_BLOCK_ID, 0},
    {"read.ptx.sreg.ctaid.y", TC_SIM_BLOCK_ID, 1},
    {"read.ptx.sreg.ctaid.z", TC_SIM_BLOCK_ID, 2},
    {"read.ptx.sreg.ntid.x", TC_SIM_BLOCK_SIZE, 0},
    {"read.ptx.sreg.ntid.y", TC_SIM_BLOCK_SIZE, 1},
    {"read.ptx.sreg.ntid.z", TC_SIM_BLOCK_SIZE, 2},
    {"read.ptx.sreg.nctaid.x", TC_SIM_GRID_SIZE, 0},
    {"read.ptx.sreg.nctaid.y", TC_SIM_GRID_SIZE, 1},
    {"read.ptx.sreg.nctaid.z", TC_SIM_GRID_SIZE, 2},
    {"read.ptx.sreg.laneid", TC_SIM_LANE_ID, 0},
    {"read.ptx.sreg.warpsize", TC_SIM_WARP_SIZE, 0},
    {"barrier.cta.sync.aligned.all", TC_SIM_BARRIER, 0},
    {"shfl.sync.up.*", TC_SIM_SHUFFLE, TC_SIM_SHUFFLE_UP},
    {"shfl.sync.down.*", TC_SIM_SHUFFLE, TC_SIM_SHUFFLE_DOWN},
    {"shfl.sync.bfly.*", TC_SIM_SHUFFLE, TC_SIM_SHUFFLE_XOR},
    {"shfl.sync.idx.*", TC_SIM_SHUFFLE, TC_SIM_SHUFFLE_INDEX},
    {"ldmatrix.sync.aligned.m8n8.x1.b16.*", TC_SIM_LOAD_MATRIX, 1},
    {"ldmatrix.sync.aligned.m8n8.x1.trans.b16.*", TC_SIM_LOAD_MATRIX,
     1 | TC_SIM_TRANSPOSE},
    {"ldmatrix.sync.aligned.m8n8.x2.b16.*", TC_SIM_LOAD_MATRIX, 2},
    {"ldmatrix.sync.aligned.m8n8.x2.trans.b16.*", TC_SIM_LOAD_MATRIX,
     2 | TC_SIM_TRANSPOSE},
    {"ldmatrix.sync.aligned.m8n8.x4.b16.*", TC_SIM_LOAD_MATRIX, 4},
    {"ldmatrix.sync.aligned.m8n8.x4.trans.b16.*", TC_SIM_LOAD_MATRIX,
     4 | TC_SIM_TRANSPOSE},
    {"mma.m16n8k16.row.col.f32.f32", TC_SIM_MULTIPLY_MATRIX,
     TC_SIM_MMA_16X8X16_F16},
    {"mma.m16n8k16.row.col.bf16", TC_SIM_MULTIPLY_MATRIX,
     TC_SIM_MMA_16X8X16_BF16},
    {"mma.m16n8k8.row.col.tf32", TC_SIM_MULTIPLY_MATRIX,
     TC_SIM_MMA_16X8X8_TF32},
    {"mma.m16n8k32.row.col.s8", TC_SIM_MULTIPLY_MATRIX, TC_SIM_MMA_16X8X32_I8},
    {"mma.m16n8k32.row.col.satfinite.s8", TC_SIM_MULTIPLY_MATRIX,
     TC_SIM_MMA_16X8X32_I8 | TC_SIM_SATURATE},
    {"cp.async.c?.shared.global.4", TC_SIM_COPY_ASYNC, 4},
    {"cp.async.c?.shared.global.4.s", TC_SIM_COPY_ASYNC, 4 | TC_SIM_ZERO_FILL},
    {"cp.async.c?.shared.global.8", TC_SIM_COPY_ASYNC, 8},
    {"cp.async.c?.shared.global.8.s", TC_SIM_COPY_ASYNC, 8 | TC_SIM_ZERO_FILL},
    {"cp.async.c?.shared.global.16", TC_SIM_COPY_ASYNC, 16},
    {"cp.async.c?.shared.global.16.s", TC_SIM_COPY_ASYNC,
     16 | TC_SIM_ZERO_FILL},
    {"cp.async.commit.group", TC_SIM_COPY_COMMIT, 0},
    {"cp.async.wait.group", TC_SIM_COPY_WAIT, 0},
    {"cp.async.wait.all", TC_SIM_COPY_WAIT_ALL, 0},
    {"f2tf32.rna", TC_SIM_MATH, TC_SIM_ROUND_TO_TF32},
    {"ex2.approx.f32", TC_SIM_MATH, TC_SIM_EXP2},
    {"ex2.approx.ftz.f32", TC_SIM_MATH, TC_SIM_EXP2 | TC_SIM_FLUSH_TO_ZERO},
    {"lg2.approx.f", TC_SIM_MATH, TC_SIM_LOG2},
    {"lg2.approx.ftz.f", TC_SIM_MATH, TC_SIM_LOG2 | TC_SIM_FLUSH_TO_ZERO},
    {"sqrt.rn.f", TC_SIM_MATH, TC_SIM_SQRT},
    {"sqrt.rn.ftz.f", TC_SIM_MATH, TC_SIM_SQRT | TC_SIM_FLUSH_TO_ZERO},
    {"sqrt.approx.f", TC_SIM_MATH, TC_SIM_SQRT},
    {"sqrt.approx.ftz.f", TC_SIM_MATH, TC_SIM_SQRT | TC_SIM_FLUSH_TO_ZERO},
    {"rsqrt.approx.f", TC_SIM_MATH, TC_SIM_RSQRT},
    {"rsqrt.approx.ftz.f", TC_SIM_MATH, TC_SIM_RSQRT | TC_SIM_FLUSH_TO_ZERO},
    {"fma.rn.f", TC_SIM_MATH, TC_SIM_FMA},
    {"fma.rn.ftz.f", TC_SIM_MATH, TC_SIM_FMA | TC_SIM_FLUSH_TO_ZERO},
    {"rcp.approx.ftz.f", TC_SIM_MATH, TC_SIM_RECIPROCAL | TC_SIM_FLUSH_TO_ZERO},
    {"div.full", TC_SIM_MATH, TC_SIM_DIVIDE},
    {"div.full.ftz", TC_SIM_MATH, TC_SIM_DIVIDE | TC_SIM_FLUSH_TO_ZERO},
    {"read.ptx.sreg.clusterid.x", TC_SIM_CLUSTER_ID, 0},
    {"read.ptx.sreg.clusterid.y", TC_SIM_CLUSTER_ID, 1},
    {"read.ptx.sreg.clusterid.z", TC_SIM_CLUSTER_ID, 2},
    {"read.ptx.sreg.nclusterid.x", TC_SIM_CLUSTER_COUNT, 0},
    {"read.ptx.sreg.nclusterid.y", TC_SIM_CLUSTER_COUNT, 1},
    {"read.ptx.sreg.nclusterid.z", TC_SIM_CLUSTER_COUNT, 2},
    {"read.ptx.sreg.cluster.ctaid.x", TC_SIM_ID_IN_CLUSTER, 0},
    {"read.ptx.sreg.cluster.ctaid.y", TC_SIM_ID_IN_CLUSTER, 1},
    {"read.ptx.sreg.cluster.ctaid.z", TC_SIM_ID_IN_CLUSTER, 2},
    {"read.ptx.sreg.cluster.nctaid.x", TC_SIM_CLUSTER_SIZE, 0},
    {"read.ptx.sreg.cluster.nctaid.y", TC_SIM_CLUSTER_SIZE, 1},
    {"read.ptx.sreg.cluster.nctaid.z", TC_SIM_CLUSTER_SIZE, 2},
    {"read.ptx.sreg.cluster.ctarank", TC_SIM_ID_IN_CLUSTER, 3},
    {"read.ptx.sreg.cluster.nctarank", TC_SIM_CLUSTER_SIZE, 3},
    {"mapa*", TC_SIM_MAP_ADDRESS, 0},
    {"barrier.cluster.arrive.relaxed*", TC_SIM_CLUSTER_ARRIVE, true},
    {"barrier.cluster.arrive*", TC_SIM_CLUSTER_ARRIVE, 0},
    {"barrier.cluster.wait*", TC_SIM_CLUSTER_WAIT, 0},
    {"barrier.cta.sync.all", TC_SIM_NAMED_BARRIER, 0},
    {"barrier.cta.sync*.count", TC_SIM_NAMED_BARRIER, TC_SIM_COUNTED},
    {"barrier.cta.arrive*.count", TC_SIM_NAMED_BARRIER,
     TC_SIM_COUNTED | TC_SIM_ARRIVE},
    {"bar.warp.sync", TC_SIM_WARP_BARRIER, TC_SIM_COUNTED},
    {"elect.sync", TC_SIM_ELECT, 0},
    {"vote.all.sync", TC_SIM_VOTE, TC_SIM_VOTE_ALL},
    {"vote.any.sync", TC_SIM_VOTE, TC_SIM_VOTE_ANY},
    {"vote.uni.sync", TC_SIM_VOTE, TC_SIM_VOTE_UNIFORM},
    {"vote.ballot.sync", TC_SIM_VOTE, TC_SIM_VOTE_BALLOT},
    {"setmaxnreg.dec.*", TC_SIM_SET_REGISTERS, false},
    {"setmaxnreg.inc.*", TC_SIM_SET_REGISTERS, true},
    {"fence.proxy.async", TC_SIM_PROXY_FENCE, 0},
    {"fence.proxy.async.shared_*", TC_SIM_PROXY_FENCE, 0},
    {"fence.mbarrier_init.*", TC_SIM_MBARRIER_INIT_FENCE, 0},
    {"fence.sc.cluster", TC_SIM_MBARRIER_INIT_FENCE, 0},
    {"mbarrier.init*", TC_SIM_MBARRIER_INIT, 0},
    {"mbarrier.inval*", TC_SIM_MBARRIER_INVALIDATE, 0},
    {"mbarrier.arrive", TC_SIM_MBARRIER_ARRIVE, 0},
    {"mbarrier.arrive.shared", TC_SIM_MBARRIER_ARRIVE, 0},
    {"mbarrier.arrive.scope.*", TC_SIM_MBARRIER_ARRIVE, TC_SIM_COUNTED},
    {"mbarrier.arrive.relaxed.*", TC_SIM_MBARRIER_ARRIVE, TC_SIM_COUNTED},
    {"mbarrier.arrive.expect.tx.*", TC_SIM_MBARRIER_ARRIVE, TC_SIM_EXPECT},
    {"mbarrier.expect.tx.*", TC_SIM_MBARRIER_EXPECT, 0},
    {"mbarrier.test.wait*", TC_SIM_MBARRIER_TEST, 0},
    {"mbarrier.try.wait*", TC_SIM_MBARRIER_TEST, 0},
    {"cp.async.mbarrier.arrive.noinc*", TC_SIM_COPY_ARRIVE, TC_SIM_COUNTED},
    {"cp.async.mbarrier.arrive*", TC_SIM_COPY_ARRIVE, 0},
    {"cp.async.bulk.tensor.g2s.tile.1d", TC_SIM_TENSOR_LOAD,
     1 | TC_SIM_MULTICAST},
    {"cp.async.bulk.tensor.g2s.tile.2d", TC_SIM_TENSOR_LOAD,
     2 | TC_SIM_MULTICAST},
    {"cp.async.bulk.tensor.g2s.tile.3d", TC_SIM_TENSOR_LOAD,
     3 | TC_SIM_MULTICAST},
    {"cp.async.bulk.tensor.g2s.tile.4d", TC_SIM_TENSOR_LOAD,
     4 | TC_SIM_MULTICAST},
    {"cp.async.bulk.tensor.g2s.tile.5d", TC_SIM_TENSOR_LOAD,
     5 | TC_SIM_MULTICAST},
    {"cp.async.bulk.tensor.g2s.cta.tile.1d", TC_SIM_TENSOR_LOAD, 1},
    {"cp.async.bulk.tensor.g2s.cta.tile.2d", TC_SIM_TENSOR_LOAD, 2},
    {"cp.async.bulk.tensor.g2s.cta.tile.3d", TC_SIM_TENSOR_LOAD, 3},
    {"cp.async.bulk.tensor.g2s.cta.tile.4d", TC_SIM_TENSOR_LOAD, 4},
    {"cp.async.bulk.tensor.g2s.cta.tile.5d", TC_SIM_TENSOR_LOAD, 5},
    {"cp.async.bulk.tensor.s2g.tile.1d", TC_SIM_TENSOR_STORE, 1},
    {"cp.async.bulk.tensor.s2g.tile.2d", TC_SIM_TENSOR_STORE, 2},
    {"cp.async.bulk.tensor.s2g.tile.3d", TC_SIM_TENSOR_STORE, 3},
    {"cp.async.bulk.tensor.s2g.tile.4d", TC_SIM_TENSOR_STORE, 4},
    {"cp.async.bulk.tensor.s2g.tile.5d", TC_SIM_TENSOR_STORE, 5},
    {"cp.async.bulk.global.to.shared.cluster", TC_SIM_BULK_LOAD,
     TC_SIM_MULTICAST},
    {"cp.async.bulk.global.to.shared.cta", TC_SIM_BULK_LOAD, 0},
    {"cp.async.bulk.shared.cta.to.global", TC_SIM_BULK_STORE, 0},
    {"cp.async.bulk.commit.group", TC_SIM_BULK_COMMIT, 0},
    {"cp.async.bulk.wait.group*", TC_SIM_BULK_WAIT, 0},
    {"wgmma.fence.*", TC_SIM_WGMMA_FENCE, 0},
    {"wgmma.commit_group.*", TC_SIM_WGMMA_COMMIT, 0},
    {"wgmma.wait_group.*", TC_SIM_WGMMA_WAIT, 0},
    {"stmatrix.sync.aligned.m8n8.x1.b16*", TC_SIM_STORE_MATRIX, 1},
    {"stmatrix.sync.aligned.m8n8.x1.trans.b16*", TC_SIM_STORE_MATRIX,
     1 | TC_SIM_TRANSPOSE},
    {"stmatrix.sync.aligned.m8n8.x2.b16*", TC_SIM_STORE_MATRIX, 2},
    {"stmatrix.sync.aligned.m8n8.x2.trans.b16*", TC_SIM_STORE_MATRIX,
     2 | TC_SIM_TRANSPOSE},
    {"stmatrix.sync.aligned.m8n8.x4.b16*", TC_SIM_STORE_MATRIX, 4},
    {"stmatrix.sync.aligned.m8n8.x4.trans.b16*", TC_SIM_STORE_MATRIX,
     4 | TC_SIM_TRANSPOSE},
    {"mma.m16n8k32.row.col.f32.e4m3.e4m3.f32", TC_SIM_MULTIPLY_MATRIX,
     TC_SIM_MMA_16X8X32_E4M3},
    {"mma.m16n8k32.row.col.f32.e4m3.e5m2.f32", TC_SIM_MULTIPLY_MATRIX,
     TC_SIM_MMA_16X8X32_E4M3 | TC_SIM_MIXED},
    {"mma.m16n8k32.row.col.f32.e5m2.e4m3.f32", TC_SIM_MULTIPLY_MATRIX,
     TC_SIM_MMA_16X8X32_E5M2 | TC_SIM_MIXED},
    {"mma.m16n8k32.row.col.f32.e5m2.e5m2.f32", TC_SIM_MULTIPLY_MATRIX,
     TC_SIM_MMA_16X8X32_E5M2},
    {"ff.to.e4m3x2.rn", TC_SIM_PACK_FLOATS, TC_SIM_E4M3},
    {"f16x2.to.e4m3x2.rn", TC_SIM_NARROW_HALVES, TC_SIM_E4M3},
    {"e4m3x2.to.f16x2.rn", TC_SIM_WIDEN_TO_HALVES, TC_SIM_E4M3},
    {"ff.to.e5m2x2.rn", TC_SIM_PACK_FLOATS, TC_SIM_E5M2},
    {"f16x2.to.e5m2x2.rn", TC_SIM_NARROW_HALVES, TC_SIM_E5M2},
    {"e5m2x2.to.f16x2.rn", TC_SIM_WIDEN_TO_HALVES, TC_SIM_E5M2},
    {"ff2f16x2.rn", TC_SIM_PACK_FLOATS, TC_SIM_F16},
    {"ff2bf16x2.rn", TC_SIM_PACK_FLOATS, TC_SIM_BF16},
    {"prmt", TC_SIM_PRMT, 0},
    {0},
};

static const tc_simulated_intrinsic amd_intrinsics[] = {
    {"workitem.id.x", TC_SIM_THREAD_ID, 0},
    {"workitem.id.y", TC_SIM_THREAD_ID, 1},
    {"workitem.id.z", TC_SIM_THREAD_ID, 2},
    {"workgroup.id.x", TC_SIM_BLOCK_ID, 0},
    {"workgroup.id.y", TC_SIM_BLOCK_ID, 1},
    {"workgroup.id.z", TC_SIM_BLOCK_ID, 2},
    {"wavefrontsize", TC_SIM_WARP_SIZE, 0},
    {"mbcnt.lo", TC_SIM_COUNT_LANES, 0},
    {"mbcnt.hi", TC_SIM_COUNT_LANES, 32},
    {"s.barrier", TC_SIM_BARRIER, 0},
    {"ds.swizzle", TC_SIM_SWIZZLE, 0},
    {"ds.bpermute", TC_SIM_PERMUTE, 0},
    {"readlane.[if]64", TC_SIM_READ_WIDE_LANE, 0},
    {"readlane.[bif]*", TC_SIM_READ_LANE, 0},
    {"readfirstlane.[if][0-9]*", TC_SIM_READ_FIRST_LANE, 0},
    {"mfma.f32.16x16x4f32", TC_SIM_MULTIPLY_MATRIX, TC_SIM_MFMA_16X16X4_F32},
    {"mfma.f32.32x32x2f32", TC_SIM_MULTIPLY_MATRIX, TC_SIM_MFMA_32X32X2_F32},
    {"mfma.f32.16x16x16f16", TC_SIM_MULTIPLY_MATRIX, TC_SIM_MFMA_16X16X16_F16},
    {"mfma.f32.32x32x8f16", TC_SIM_MULTIPLY_MATRIX, TC_SIM_MFMA_32X32X8_F16},
    {"mfma.f32.16x16x16bf16.1k", TC_SIM_MULTIPLY_MATRIX,
     TC_SIM_MFMA_16X16X16_BF16},
    {"mfma.f32.32x32x8bf16.1k", TC_SIM_MULTIPLY_MATRIX,
     TC_SIM_MFMA_32X32X8_BF16},
    {"mfma.i32.16x16x32.i8", TC_SIM_MULTIPLY_MATRIX, TC_SIM_MFMA_16X16X32_I8},
    {"mfma.i32.32x32x16.i8", TC_SIM_MULTIPLY_MATRIX, TC_SIM_MFMA_32X32X16_I8},
    {"exp2.f32", TC_SIM_MATH, TC_SIM_EXP2 | TC_SIM_FLUSH_TO_ZERO},
    {"log.f32", TC_SIM_MATH, TC_SIM_LOG2 | TC_SIM_FLUSH_TO_ZERO},
    {"sqrt.f32", TC_SIM_MATH, TC_SIM_SQRT | TC_SIM_FLUSH_TO_ZERO},
    {"rsq.f32", TC_SIM_MATH, TC_SIM_RSQRT | TC_SIM_FLUSH_TO_ZERO},
    {"rcp.f32", TC_SIM_MATH, TC_SIM_RECIPROCAL | TC_SIM_FLUSH_TO_ZERO},
    {"wave.barrier", TC_SIM_WARP_BARRIER, 0},
    {"ballot.i64", TC_SIM_BALLOT, 0},
    {"update.dpp.[if]32", TC_SIM_DPP, 0},
    {"perm", TC_SIM_PERM, 0},
    {"fmed3.f32", TC_SIM_MATH, TC_SIM_MEDIAN},
    {"make.buffer.rsrc.p8.*", TC_SIM_MAKE_BUFFER, 0},
    {"raw.ptr.buffer.load.lds", TC_SIM_BUFFER_TO_SHARED, 0},
    {"raw.ptr.buffer.load.[bifv]*[0-9]", TC_SIM_BUFFER_LOAD, 0},
    {"raw.ptr.buffer.store.[bifv]*[0-9]", TC_SIM_BUFFER_STORE, 0},
    {"global.load.lds", TC_SIM_GLOBAL_TO_SHARED, 0},
    {"load.to.lds.p1", TC_SIM_GLOBAL_TO_SHARED, 0},
    {"s.waitcnt", TC_SIM_WAIT_COUNTERS, 0},
    {"mfma.i32.16x16x16i8", TC_SIM_MULTIPLY_MATRIX, TC_SIM_MFMA_16X16X16_I8},
    {"mfma.i32.32x32x8i8", TC_SIM_MULTIPLY_MATRIX, TC_SIM_MFMA_32X32X8_I8},
    {"mfma.f32.16x16x8.xf32", TC_SIM_MULTIPLY_MATRIX, TC_SIM_MFMA_16X16X8_TF32},
    {"mfma.f32.32x32x4.xf32", TC_SIM_MULTIPLY_MATRIX, TC_SIM_MFMA_32X32X4_TF32},
    {"mfma.f32.16x16x32.fp8.fp8", TC_SIM_MULTIPLY_MATRIX,
     TC_SIM_MFMA_16X16X32_E4M3},
    {"mfma.f32.16x16x32.fp8.bf8", TC_SIM_MULTIPLY_MATRIX,
     TC_SIM_MFMA_16X16X32_E4M3 | TC_SIM_MIXED},
    {"mfma.f32.16x16x32.bf8.fp8", TC_SIM_MULTIPLY_MATRIX,
     TC_SIM_MFMA_16X16X32_E5M2 | TC_SIM_MIXED},
    {"mfma.f32.16x16x32.bf8.bf8", TC_SIM_MULTIPLY_MATRIX,
     TC_SIM_MFMA_16X16X32_E5M2},
    {"mfma.f32.32x32x16.fp8.fp8", TC_SIM_MULTIPLY_MATRIX,
     TC_SIM_MFMA_32X32X16_E4M3},
    {"mfma.f32.32x32x16.fp8.bf8", TC_SIM_MULTIPLY_MATRIX,
     TC_SIM_MFMA_32X32X16_E4M3 | TC_SIM_MIXED},
    {"mfma.f32.32x32x16.bf8.fp8", TC_SIM_MULTIPLY_MATRIX,
     TC_SIM_MFMA_32X32X16_E5M2 | TC_SIM_MIXED},
    {"mfma.f32.32x32x16.bf8.bf8", TC_SIM_MULTIPLY_MATRIX,
     TC_SIM_MFMA_32X32X16_E5M2},
    {"cvt.pk.fp8.f32", TC_SIM_INSERT_PAIR, TC_SIM_E4M3_FNUZ},
    {"cvt.pk.f32.fp8", TC_SIM_EXTRACT_PAIR, TC_SIM_E4M3_FNUZ},
    {"cvt.f32.fp8", TC_SIM_EXTRACT_BYTE, TC_SIM_E4M3_FNUZ},
    {"cvt.pk.bf8.f32", TC_SIM_INSERT_PAIR, TC_SIM_E5M2_FNUZ},
    {"cvt.pk.f32.bf8", TC_SIM_EXTRACT_PAIR, TC_SIM_E5M2_FNUZ},
    {"cvt.f32.bf8", TC_SIM_EXTRACT_BYTE, TC_SIM_E5M2_FNUZ},
    {0},
};

static const char* const ignored_intrinsics[] = {
    "llvm.amdgcn.iglp.opt",
    "llvm.amdgcn.s.nop",
    "llvm.amdgcn.s.setprio",
    "llvm.amdgcn.s.sleep",
    "llvm.amdgcn.sched.barrier",
    "llvm.amdgcn.sched.group.barrier",
    "llvm.assume",
    "llvm.experimental.noalias.scope.decl",
    "llvm.lifetime.*",
    "llvm.nvvm.cp.async.bulk.*prefetch.*",
    "llvm.nvvm.fence.*",
    "llvm.nvvm.griddepcontrol.*",
    "llvm.nvvm.membar.*",
    "llvm.nvvm.nanosleep",
    "llvm.nvvm.prefetch*",
    "llvm.prefetch.*",
    NULL,
};

static bool starts_with(const char* text, const char* prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

static uint64_t immediate(LLVMValueRef call, unsigned index) {
  return LLVMConstIntGetZExtValue(LLVMGetOperand(call, index));
}

// Some of AMD's intrinsics select other instructions by an immediate operand.
static bool selects_other_mode(LLVMValueRef call, tc_sim_opcode opcode) {
  enum { CBSZ = 3, ABID, BLGP };
  return opcode == TC_SIM_MULTIPLY_MATRIX &&
         (immediate(call, CBSZ) || immediate(call, ABID) ||
          immediate(call, BLGP));
}

const tc_simulated_intrinsic* tc_find_simulated_intrinsic(LLVMValueRef call,
                                                          const char* name,
                                                          bool amd) {
  const char* prefix = amd ? amd_prefix : nvidia_prefix;
  if (!starts_with(name, prefix)) return NULL;
  const tc_simulated_intrinsic* row = amd ? amd_intrinsics : nvidia_intrinsics;
  for (; row->pattern; row++) {
    if (fnmatch(row->pattern, name + strlen(prefix), 0) != 0) continue;
    return amd && selects_other_mode(call, row->opcode) ? NULL : row;
  }
  return NULL;
}

bool tc_simulator_ignores_intrinsic(const char* name) {
  for (const char* const* pattern = ignored_intrinsics; *pattern; pattern++) {
    if (fnmatch(*pattern, name, 0) == 0) return true;
  }
  return false;
}

static bool holds_pointers(LLVMValueRef value) {
  LLVMTypeRef type = LLVMTypeOf(value);
  if (LLVMGetTypeKind(type) == LLVMVectorTypeKind)
    type = LLVMGetElementType(type);
  return LLVMGetTypeKind(type) == LLVMPointerTypeKind;
}

bool tc_is_portable_intrinsic(LLVMValueRef call, const char* name) {
  if (!LLVMGetIntrinsicID(LLVMGetCalledValue(call)) || holds_pointers(call) ||
      starts_with(name, nvidia_prefix) || starts_with(name, amd_prefix)) {
    return false;
  }
  for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++) {
    if (holds_pointers(LLVMGetOperand(call, i))) return false;
  }
  return true;
}
