#include "link/builtins.h"

__asm__(
    ".pushsection .rodata\n"
    "tc_builtins_start: .incbin \"" TC_BUILTINS_ARCHIVE
    "\"\n"
    "tc_builtins_end:\n"
    ".popsection");
extern const char tc_builtins_start[] __attribute__((visibility("hidden")));
extern const char tc_builtins_end[] __attribute__((visibility("hidden")));

Text x86_64_builtins(void) {
  return (Text){
      .data = (char*)tc_builtins_start,
      .length = (uintptr_t)tc_builtins_end - (uintptr_t)tc_builtins_start};
}

// LLVM calls its library for integers of up to 128 bits, and expands the same
// ops in line for wider ones.
enum { REGISTER_BITS = 64, EXPANDED_BITS = 192 };

// The type to compute in, or null where `type` needs no library.
static LLVMTypeRef expanded_type(LLVMTypeRef type) {
  bool is_vector = LLVMGetTypeKind(type) == LLVMVectorTypeKind;
  LLVMTypeRef element = is_vector ? LLVMGetElementType(type) : type;
  unsigned bits = LLVMGetIntTypeWidth(element);
  if (bits <= REGISTER_BITS || bits >= EXPANDED_BITS) return NULL;
  element = LLVMIntTypeInContext(LLVMGetTypeContext(type), EXPANDED_BITS);
  return is_vector ? LLVMVectorType(element, LLVMGetVectorSize(type)) : element;
}

// Null where `op` can stay.
static LLVMValueRef build_expanded(LLVMBuilderRef b, LLVMValueRef op) {
  LLVMOpcode opcode = LLVMGetInstructionOpcode(op);
  bool is_signed = opcode == LLVMSDiv || opcode == LLVMSRem ||
                   opcode == LLVMSIToFP || opcode == LLVMFPToSI;
  bool is_unsigned = opcode == LLVMUDiv || opcode == LLVMURem ||
                     opcode == LLVMUIToFP || opcode == LLVMFPToUI;
  if (!is_signed && !is_unsigned) return NULL;
  bool from_float = opcode == LLVMFPToSI || opcode == LLVMFPToUI;
  LLVMValueRef x = LLVMGetOperand(op, 0);
  LLVMTypeRef type = LLVMTypeOf(op);
  LLVMTypeRef wide = expanded_type(from_float ? type : LLVMTypeOf(x));
  if (!wide) return NULL;
  LLVMPositionBuilderBefore(b, op);
  if (from_float) {
    return LLVMBuildTrunc(b, LLVMBuildCast(b, opcode, x, wide, ""), type, "");
  }
  x = LLVMBuildIntCast2(b, x, wide, is_signed, "");
  if (opcode == LLVMSIToFP || opcode == LLVMUIToFP) {
    return LLVMBuildCast(b, opcode, x, type, "");
  }
  LLVMValueRef y =
      LLVMBuildIntCast2(b, LLVMGetOperand(op, 1), wide, is_signed, "");
  return LLVMBuildTrunc(b, LLVMBuildBinOp(b, opcode, x, y, ""), type, "");
}

static void expand_block(LLVMBuilderRef b, LLVMBasicBlockRef block) {
  for (LLVMValueRef op = LLVMGetFirstInstruction(block), next; op; op = next) {
    next = LLVMGetNextInstruction(op);
    LLVMValueRef expanded = build_expanded(b, op);
    if (!expanded) continue;
    LLVMReplaceAllUsesWith(op, expanded);
    LLVMInstructionEraseFromParent(op);
  }
}

void avoid_builtins(LLVMModuleRef module) {
  LLVMBuilderRef b = LLVMCreateBuilderInContext(LLVMGetModuleContext(module));
  for (LLVMValueRef function = LLVMGetFirstFunction(module); function;
       function = LLVMGetNextFunction(function)) {
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block)) {
      expand_block(b, block);
    }
  }
  LLVMDisposeBuilder(b);
}
