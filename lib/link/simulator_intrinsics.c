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
    {0},
};

static const char* const ignored_intrinsics[] = {
    "llvm.amdgcn.iglp.opt",
    "llvm.amdgcn.s.nop",
    "llvm.amdgcn.s.setprio",
    "llvm.amdgcn.s.waitcnt",
    "llvm.amdgcn.sched.barrier",
    "llvm.amdgcn.sched.group.barrier",
    "llvm.assume",
    "llvm.experimental.noalias.scope.decl",
    "llvm.lifetime.*",
    "llvm.nvvm.membar.*",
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
  enum { SWIZZLE_NOT_BIT_MASK = 0x8000, CBSZ = 3, ABID, BLGP };
  if (opcode == TC_SIM_SWIZZLE)
    return immediate(call, 1) & SWIZZLE_NOT_BIT_MASK;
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
