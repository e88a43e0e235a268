#include "link/simulator_instrument.h"

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <stddef.h>
#include <string.h>

#include "ir/support.h"
#include "link/simulator_intrinsics.h"
#include "tc/simulator_abi.h"

typedef struct {
  LLVMValueRef kernel;
  bool amd;
  char** error;
  LLVMContextRef context;
  LLVMTargetDataRef layout;
  LLVMBuilderRef builder;
  LLVMTypeRef i32, i64, pointer;
  // The new function's first two parameters.
  LLVMValueRef thread;
  LLVMValueRef calls;
  uint32_t site_count;
} Instrumenter;

bool tc_simulator_lacks(char** error, const char* what, const char* name,
                        LLVMValueRef kernel) {
  *error =
      format_string("the simulator does not model %s '%s', used in kernel %s",
                    what, name, name_of(kernel));
  return false;
}

static LLVMValueRef int32(const Instrumenter* in, uint32_t value) {
  return LLVMConstInt(in->i32, value, false);
}

static LLVMValueRef field(const Instrumenter* in, LLVMValueRef base,
                          size_t offset) {
  LLVMValueRef index = LLVMConstInt(in->i64, offset, false);
  return LLVMBuildGEP2(in->builder, LLVMInt8TypeInContext(in->context), base,
                       &index, 1, "");
}

static LLVMValueRef load_field(const Instrumenter* in, LLVMTypeRef type,
                               LLVMValueRef base, size_t offset) {
  LLVMValueRef load =
      LLVMBuildLoad2(in->builder, type, field(in, base, offset), "");
  LLVMSetAlignment(load, 4);
  return load;
}

// Calls the member of tc_sim_calls at `offset`.
static LLVMValueRef call_simulator(const Instrumenter* in, size_t offset,
                                   LLVMTypeRef result, LLVMValueRef* arguments,
                                   unsigned count) {
  LLVMTypeRef types[5];
  for (unsigned i = 0; i < count; i++) types[i] = LLVMTypeOf(arguments[i]);
  LLVMValueRef callee = load_field(in, in->pointer, in->calls, offset);
  return LLVMBuildCall2(in->builder,
                        LLVMFunctionType(result, types, count, false), callee,
                        arguments, count, "");
}

static void execute(Instrumenter* in, tc_sim_opcode opcode, uint32_t modifier) {
  LLVMValueRef arguments[] = {in->thread, int32(in, opcode),
                              int32(in, modifier), int32(in, in->site_count++)};
  call_simulator(in, offsetof(tc_sim_calls, execute),
                 LLVMVoidTypeInContext(in->context), arguments, 4);
}

// Arithmetic on a GPU's shared and private addresses wraps at 32 bits.
static LLVMValueRef address_of(const Instrumenter* in, LLVMValueRef pointer) {
  unsigned space = LLVMGetPointerAddressSpace(LLVMTypeOf(pointer));
  bool narrow = space == SHARED_ADDRESS_SPACE || space == PRIVATE_ADDRESS_SPACE;
  LLVMValueRef address =
      LLVMBuildPtrToInt(in->builder, pointer, narrow ? in->i32 : in->i64, "");
  return LLVMBuildZExtOrBitCast(in->builder, address, in->i64, "");
}

// Asks the tc_sim_access at `offset` for the host memory behind `pointer`.
static LLVMValueRef translate(Instrumenter* in, size_t offset,
                              LLVMValueRef pointer, LLVMValueRef size,
                              unsigned alignment) {
  LLVMValueRef arguments[] = {
      in->thread, address_of(in, pointer),
      LLVMBuildZExtOrBitCast(in->builder, size, in->i64, ""),
      int32(in, alignment), int32(in, in->site_count++)};
  return call_simulator(in, offset, in->pointer, arguments, 5);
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
  LLVMSetOperand(access, pointer_index,
                 translate(in, offset, LLVMGetOperand(access, pointer_index),
                           size, LLVMGetAlignment(access)));
  if (!LLVMIsAtomic(access)) LLVMSetAlignment(access, 1);
  drop_metadata(access);
}

static LLVMValueRef translate_argument(Instrumenter* in, size_t offset,
                                       LLVMValueRef call, unsigned index) {
  LLVMAttributeRef align =
      LLVMGetCallSiteEnumAttribute(call, index + 1, attribute_kind("align"));
  return translate(in, offset, LLVMGetOperand(call, index),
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

// Small vectors travel as integers, which the back end handles much faster.
static LLVMTypeRef carrier_type(const Instrumenter* in, LLVMTypeRef type) {
  if (LLVMGetTypeKind(type) != LLVMVectorTypeKind) return type;
  unsigned bits = LLVMSizeOfTypeInBits(in->layout, type);
  return bits <= 64 ? LLVMIntTypeInContext(in->context, bits) : type;
}

static size_t mailbox_size(const Instrumenter* in, LLVMTypeRef type) {
  return round_up(LLVMStoreSizeOfType(in->layout, type), 4);
}

static void store_operands(const Instrumenter* in, LLVMValueRef call) {
  size_t offset = offsetof(tc_sim_registers, operands);
  for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++) {
    LLVMValueRef value = LLVMGetOperand(call, i);
    LLVMTypeRef type = LLVMTypeOf(value);
    value =
        LLVMGetTypeKind(type) == LLVMPointerTypeKind
            ? address_of(in, value)
            : LLVMBuildBitCast(in->builder, value, carrier_type(in, type), "");
    LLVMSetAlignment(
        LLVMBuildStore(in->builder, value, field(in, in->thread, offset)), 4);
    offset += mailbox_size(in, LLVMTypeOf(value));
  }
}

static void replace_simulated(Instrumenter* in, LLVMValueRef call,
                              const tc_simulated_intrinsic* intrinsic) {
  store_operands(in, call);
  execute(in, intrinsic->opcode, intrinsic->modifier);
  if (!LLVMGetFirstUse(call)) return;
  LLVMReplaceAllUsesWith(call, load_field(in, LLVMTypeOf(call), in->thread,
                                          offsetof(tc_sim_registers, results)));
}

static bool instrument_call(Instrumenter* in, LLVMValueRef call) {
  LLVMValueRef callee = LLVMGetCalledValue(call);
  if (LLVMIsAInlineAsm(callee)) {
    size_t length;
    return tc_simulator_lacks(in->error, "the inline assembly",
                              LLVMGetInlineAsmAsmString(callee, &length),
                              in->kernel);
  }
  const char* name = name_of(callee);
  const tc_simulated_intrinsic* intrinsic =
      tc_find_simulated_intrinsic(call, name, in->amd);
  if (intrinsic) {
    replace_simulated(in, call, intrinsic);
  } else if (LLVMIsAMemIntrinsic(call)) {
    replace_memory_intrinsic(in, call);
  } else if (strcmp(name, "llvm.trap") == 0 ||
             strcmp(name, "llvm.debugtrap") == 0) {
    execute(in, TC_SIM_TRAP, 0);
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
      LLVMInstructionEraseFromParent(instruction);
      break;
    case LLVMUnreachable:
      execute(in, TC_SIM_TRAP, 0);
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
  LLVMValueRef next = LLVMGetFirstInstruction(block);
  while (next) {
    LLVMValueRef instruction = next;
    next = LLVMGetNextInstruction(instruction);
    if (!instrument(in, instruction)) return false;
  }
  if (branches_back(block, function)) {
    LLVMPositionBuilderBefore(in->builder, LLVMGetBasicBlockTerminator(block));
    execute(in, TC_SIM_LOOP, 0);
  }
  return true;
}

static bool load_parameters(const Instrumenter* in, LLVMValueRef parameters) {
  unsigned byval = attribute_kind("byval");
  for (unsigned i = 0; i < LLVMCountParams(in->kernel); i++) {
    if (LLVMGetEnumAttributeAtIndex(in->kernel, i + 1, byval)) {
      return tc_simulator_lacks(in->error, "the parameter attribute", "byval",
                                in->kernel);
    }
    LLVMValueRef parameter = LLVMGetParam(in->kernel, i);
    LLVMValueRef place =
        load_field(in, in->pointer, parameters, i * sizeof(void*));
    LLVMReplaceAllUsesWith(parameter,
                           load_field(in, LLVMTypeOf(parameter), place, 0));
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
  return true;
}

LLVMValueRef tc_instrument_kernel(LLVMValueRef kernel, bool amd,
                                  uint32_t* site_count, char** error) {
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
  *site_count = in.site_count;
  return moved ? function : NULL;
}
