#include "link/simulator_instrument.h"

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <stddef.h>
#include <string.h>

#include "ir/support.h"
#include "link/simulator_accumulators.h"
#include "link/simulator_assembly.h"
#include "link/simulator_calls.h"
#include "link/simulator_intrinsics.h"
#include "tc/simulator_abi.h"

bool tc_simulator_lacks(char** error, const char* what, const char* name,
                        LLVMValueRef kernel) {
  *error =
      format_string("the simulator does not model %s '%s', used in kernel %s",
                    what, name, name_of(kernel));
  return false;
}

// Promises about aliasing and invariance do not hold for the host memory.
static void drop_metadata(LLVMValueRef instruction) {
  size_t count;
  LLVMValueMetadataEntry* entries =
      LLVMInstructionGetAllMetadataOtherThanDebugLoc(instruction, &count);
  for (unsigned i = 0; i < count; i++) {
    LLVMSetMetadata(instruction, LLVMValueMetadataEntriesGetKind(entries, i),
                    NULL);
  }
  LLVMDisposeValueMetadataEntries(entries);
}

static void instrument_access(Instrumenter* in, LLVMValueRef access,
                              size_t offset) {
  unsigned pointer_index = LLVMIsAStoreInst(access) ? 1 : 0;
  LLVMValueRef value = LLVMIsALoadInst(access)
                           ? access
                           : LLVMGetOperand(access, 1 - pointer_index);
  LLVMValueRef size = LLVMConstInt(
      in->i64, LLVMStoreSizeOfType(in->layout, LLVMTypeOf(value)), false);
  LLVMSetOperand(
      access, pointer_index,
      translate_pointer(in, offset, LLVMGetOperand(access, pointer_index), size,
                        LLVMGetAlignment(access)));
  if (!LLVMIsAtomic(access)) LLVMSetAlignment(access, 1);
  drop_metadata(access);
}

static LLVMValueRef translate_argument(Instrumenter* in, size_t offset,
                                       LLVMValueRef call, unsigned index) {
  LLVMAttributeRef align =
      LLVMGetCallSiteEnumAttribute(call, index + 1, attribute_kind("align"));
  return translate_pointer(in, offset, LLVMGetOperand(call, index),
                           LLVMGetOperand(call, 2),
                           align ? LLVMGetEnumAttributeValue(align) : 1);
}

// memset, memcpy or memmove.
static void replace_memory_intrinsic(Instrumenter* in, LLVMValueRef call) {
  LLVMValueRef source = LLVMGetOperand(call, 1);
  LLVMValueRef size = LLVMGetOperand(call, 2);
  bool copies = LLVMGetTypeKind(LLVMTypeOf(source)) == LLVMPointerTypeKind;
  if (copies) {
    source = translate_argument(in, offsetof(tc_sim_calls, load), call, 1);
  }
  LLVMValueRef target =
      translate_argument(in, offsetof(tc_sim_calls, store), call, 0);
  if (copies) {
    LLVMBuildMemMove(in->builder, target, 1, source, 1, size);
  } else {
    LLVMBuildMemSet(in->builder, target, source, size, 1);
  }
}

static bool replace_simulated(Instrumenter* in, LLVMValueRef call,
                              const tc_simulated_intrinsic* intrinsic) {
  enum { MAX_OPERANDS = 16, WIDEST_BUFFER_ACCESS = 16 };
  LLVMValueRef operands[MAX_OPERANDS] = {0};
  unsigned count = LLVMGetNumArgOperands(call);
  for (unsigned i = 0; i < count; i++) operands[i] = LLVMGetOperand(call, i);
  uint32_t modifier = intrinsic->modifier;
  bool loads = intrinsic->opcode == TC_SIM_BUFFER_LOAD;
  if (loads || intrinsic->opcode == TC_SIM_BUFFER_STORE) {
    modifier =
        LLVMStoreSizeOfType(in->layout, LLVMTypeOf(loads ? call : operands[0]));
    if (modifier > WIDEST_BUFFER_ACCESS) return false;
  }
  call_instruction(in, intrinsic->opcode, modifier, operands, count);
  if (LLVMGetFirstUse(call)) {
    LLVMReplaceAllUsesWith(call, load_result(in, LLVMTypeOf(call)));
  }
  return true;
}

static bool instrument_call(Instrumenter* in, LLVMValueRef call) {
  LLVMValueRef callee = LLVMGetCalledValue(call);
  if (LLVMIsAInlineAsm(callee)) {
    size_t length;
    return tc_simulate_assembly(in, call) ||
           tc_simulator_lacks(in->error, "the inline assembly",
                              LLVMGetInlineAsmAsmString(callee, &length),
                              in->kernel);
  }
  const char* name = name_of(callee);
  const tc_simulated_intrinsic* intrinsic =
      tc_find_simulated_intrinsic(call, name, in->amd);
  if (intrinsic) {
    if (!replace_simulated(in, call, intrinsic)) {
      return tc_simulator_lacks(in->error, "this call to", name, in->kernel);
    }
  } else if (LLVMIsAMemIntrinsic(call)) {
    replace_memory_intrinsic(in, call);
  } else if (strcmp(name, "llvm.trap") == 0 ||
             strcmp(name, "llvm.debugtrap") == 0) {
    call_instruction(in, TC_SIM_TRAP, 0, NULL, 0);
  } else if (!tc_simulator_ignores_intrinsic(name)) {
    return (LLVMIsAFunction(callee) && tc_is_portable_intrinsic(call, name)) ||
           tc_simulator_lacks(in->error, "this call to", name, in->kernel);
  }
  LLVMInstructionEraseFromParent(call);
  return true;
}

// Where the host's division would trap, a GPU's gives some value.
static void guard_division(const Instrumenter* in, LLVMValueRef division,
                           bool is_signed) {
  LLVMBuilderRef b = in->builder;
  LLVMValueRef divisor = LLVMGetOperand(division, 1);
  LLVMTypeRef type = LLVMTypeOf(divisor);
  LLVMValueRef ones = LLVMConstAllOnes(type);
  LLVMValueRef one = LLVMConstNeg(ones);
  if (!LLVMIsConstant(divisor)) divisor = LLVMBuildFreeze(b, divisor, "");
  LLVMValueRef traps =
      LLVMBuildICmp(b, LLVMIntEQ, divisor, LLVMConstNull(type), "");
  if (is_signed) {
    LLVMValueRef dividend = LLVMBuildFreeze(b, LLVMGetOperand(division, 0), "");
    LLVMValueRef lowest = LLVMBuildNot(b, LLVMBuildLShr(b, ones, one, ""), "");
    LLVMValueRef overflows =
        LLVMBuildAnd(b, LLVMBuildICmp(b, LLVMIntEQ, dividend, lowest, ""),
                     LLVMBuildICmp(b, LLVMIntEQ, divisor, ones, ""), "");
    traps = LLVMBuildOr(b, traps, overflows, "");
    LLVMSetOperand(division, 0, dividend);
  }
  LLVMSetOperand(division, 1, LLVMBuildSelect(b, traps, one, divisor, ""));
}

static bool instrument(Instrumenter* in, LLVMValueRef instruction) {
  LLVMPositionBuilderBefore(in->builder, instruction);
  LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
  switch (opcode) {
    case LLVMCall:
      return instrument_call(in, instruction);
    case LLVMLoad:
      instrument_access(in, instruction, offsetof(tc_sim_calls, load));
      break;
    case LLVMStore:
      instrument_access(in, instruction, offsetof(tc_sim_calls, store));
      break;
    case LLVMAtomicRMW:
    case LLVMAtomicCmpXchg:
      instrument_access(in, instruction, offsetof(tc_sim_calls, atomic));
      break;
    case LLVMFence:
      // The back end makes a release wait for the loads into LDS.
      if (in->amd &&
          LLVMGetOrdering(instruction) != LLVMAtomicOrderingAcquire) {
        call_instruction(in, TC_SIM_COPY_WAIT_ALL, 0, NULL, 0);
      }
      LLVMInstructionEraseFromParent(instruction);
      break;
    case LLVMUnreachable:
      call_instruction(in, TC_SIM_TRAP, 0, NULL, 0);
      break;
    case LLVMSDiv:
    case LLVMSRem:
    case LLVMUDiv:
    case LLVMURem:
      guard_division(in, instruction, opcode == LLVMSDiv || opcode == LLVMSRem);
      break;
    default:
      break;
  }
  return true;
}

// Whether `block` can branch to itself or to one that `function` already has.
// Every cycle has such a block.
static bool branches_back(LLVMBasicBlockRef block, LLVMValueRef function) {
  LLVMValueRef terminator = LLVMGetBasicBlockTerminator(block);
  for (unsigned i = 0; i < LLVMGetNumSuccessors(terminator); i++) {
    LLVMBasicBlockRef successor = LLVMGetSuccessor(terminator, i);
    if (LLVMGetBasicBlockParent(successor) == function) return true;
  }
  return false;
}

static bool move_block(Instrumenter* in, LLVMBasicBlockRef block,
                       LLVMValueRef function) {
  LLVMRemoveBasicBlockFromParent(block);
  LLVMAppendExistingBasicBlock(function, block);
  memset(in->held, 0, sizeof in->held);
  LLVMValueRef next = LLVMGetFirstInstruction(block);
  while (next) {
    LLVMValueRef instruction = next;
    next = LLVMGetNextInstruction(instruction);
    if (!instrument(in, instruction)) return false;
  }
  if (branches_back(block, function)) {
    LLVMPositionBuilderBefore(in->builder, LLVMGetBasicBlockTerminator(block));
    call_instruction(in, TC_SIM_LOOP, 0, NULL, 0);
  }
  return true;
}

static bool load_parameters(const Instrumenter* in, LLVMValueRef parameters) {
  unsigned byval = attribute_kind("byval");
  for (unsigned i = 0; i < LLVMCountParams(in->kernel); i++) {
    LLVMValueRef parameter = LLVMGetParam(in->kernel, i);
    if (!LLVMGetFirstUse(parameter)) continue;
    if (LLVMGetEnumAttributeAtIndex(in->kernel, i + 1, byval)) {
      return tc_simulator_lacks(in->error, "the parameter attribute",
                                "byval without nvvm.grid_constant", in->kernel);
    }
    LLVMValueRef place =
        load_host_field(in, in->pointer, parameters, i * sizeof(void*));
    LLVMReplaceAllUsesWith(
        parameter, load_host_field(in, LLVMTypeOf(parameter), place, 0));
  }
  return true;
}

static bool move_body(Instrumenter* in, LLVMValueRef function) {
  LLVMPositionBuilderAtEnd(
      in->builder, LLVMAppendBasicBlockInContext(in->context, function, ""));
  if (!load_parameters(in, LLVMGetParam(function, 2))) return false;
  LLVMBuildBr(in->builder, LLVMGetFirstBasicBlock(in->kernel));
  for (LLVMBasicBlockRef block; (block = LLVMGetFirstBasicBlock(in->kernel));) {
    if (!move_block(in, block, function)) return false;
  }
  tc_check_accumulator_uses(in);
  return true;
}

LLVMValueRef tc_instrument_kernel(LLVMValueRef kernel, bool amd,
                                  Text* in_main_loop, char** error) {
  LLVMModuleRef module = LLVMGetGlobalParent(kernel);
  LLVMContextRef context = LLVMGetModuleContext(module);
  LLVMTypeRef pointer = LLVMPointerTypeInContext(context, 0);
  LLVMTypeRef parameters[] = {pointer, pointer, pointer};
  // The name is taken, so LLVM adds a suffix, which keeps it clear of libm's.
  LLVMValueRef function = LLVMAddFunction(
      module, name_of(kernel),
      LLVMFunctionType(LLVMVoidTypeInContext(context), parameters, 3, false));
  LLVMSetLinkage(function, LLVMInternalLinkage);
  Instrumenter in = {.kernel = kernel,
                     .amd = amd,
                     .error = error,
                     .context = context,
                     .layout = LLVMGetModuleDataLayout(module),
                     .builder = LLVMCreateBuilderInContext(context),
                     .i32 = LLVMInt32TypeInContext(context),
                     .i64 = LLVMInt64TypeInContext(context),
                     .pointer = pointer,
                     .thread = LLVMGetParam(function, 0),
                     .calls = LLVMGetParam(function, 1)};
  bool moved = move_body(&in, function);
  LLVMDisposeBuilder(in.builder);
  if (moved)
    tc_mark_main_loops(function, in.sites.items, in.sites.count, in_main_loop);
  free(in.sites.items);
  free(in.accumulators.items);
  return moved ? function : NULL;
}
