#include "link/simulator_accumulators.h"

// NULL if the value does not come from a wgmma.
static LLVMValueRef group_of(const Instrumenter* in, LLVMValueRef value) {
  for (int i = 0; i < in->accumulators.count; i++) {
    if (in->accumulators.items[i].value == value)
      return in->accumulators.items[i].group;
  }
  return NULL;
}

// Whether the instruction only gives the registers another name.
static bool renames(LLVMValueRef user) {
  switch (LLVMGetInstructionOpcode(user)) {
    case LLVMBitCast:
    case LLVMFreeze:
    case LLVMInsertElement:
    case LLVMInsertValue:
    case LLVMExtractElement:
    case LLVMExtractValue:
    case LLVMShuffleVector:
      return true;
    default:
      return false;
  }
}

// An aggregate may gather the results of several groups, so only the element
// that is followed keeps its group when it is taken out again.
static bool extracts_other_element(LLVMValueRef user) {
  if (LLVMIsAExtractValueInst(user)) return *LLVMGetIndices(user) != 0;
  return LLVMIsAExtractElementInst(user) &&
         !LLVMIsNull(LLVMGetOperand(user, 1));
}

static bool inserts_elsewhere(LLVMValueRef user, LLVMValueRef value) {
  if (LLVMIsAShuffleVectorInst(user)) {
    return LLVMGetOperand(user, 0) != value || LLVMGetMaskValue(user, 0) != 0;
  }
  bool into_vector = LLVMIsAInsertElementInst(user);
  if (!into_vector && !LLVMIsAInsertValueInst(user)) return false;
  bool first = into_vector ? LLVMIsNull(LLVMGetOperand(user, 2))
                           : *LLVMGetIndices(user) == 0;
  return LLVMGetOperand(user, first) != value;
}

// The next wgmma may take sums that are in flight.
static bool feeds_wgmma(const Instrumenter* in, LLVMValueRef user) {
  if (!LLVMIsAStoreInst(user)) return false;
  LLVMValueRef place = LLVMIsAGetElementPtrInst(LLVMGetOperand(user, 1));
  return place && LLVMGetOperand(place, 0) == in->thread &&
         LLVMConstIntGetZExtValue(LLVMGetOperand(place, 1)) >=
             offsetof(tc_sim_registers, accumulators);
}

static void follow(Instrumenter* in, Accumulator source, LLVMValueRef user) {
  if (group_of(in, user) || feeds_wgmma(in, user)) return;
  LLVMPositionBuilderBefore(in->builder, user);
  if (LLVMIsAPHINode(user)) {
    PUSH(in->accumulators,
         (Accumulator){user, LLVMBuildPhi(in->builder, in->i32, "")});
  } else if (!renames(user)) {
    call_instruction(in, TC_SIM_WGMMA_USE, 0, &source.group, 1);
  } else if (!extracts_other_element(user) &&
             !inserts_elsewhere(user, source.value)) {
    PUSH(in->accumulators, (Accumulator){user, source.group});
  }
}

static void complete_phi(const Instrumenter* in, Accumulator phi) {
  for (unsigned i = 0; i < LLVMCountIncoming(phi.value); i++) {
    LLVMValueRef group = group_of(in, LLVMGetIncomingValue(phi.value, i));
    if (!group) group = int32(in, 0);
    LLVMBasicBlockRef from = LLVMGetIncomingBlock(phi.value, i);
    LLVMAddIncoming(phi.group, &group, &from, 1);
  }
}

void tc_check_accumulator_uses(Instrumenter* in) {
  for (int i = 0; i < in->accumulators.count; i++) {
    Accumulator source = in->accumulators.items[i];
    for (LLVMUseRef use = LLVMGetFirstUse(source.value); use;
         use = LLVMGetNextUse(use)) {
      follow(in, source, LLVMGetUser(use));
    }
  }
  for (int i = 0; i < in->accumulators.count; i++) {
    if (LLVMIsAPHINode(in->accumulators.items[i].value)) {
      complete_phi(in, in->accumulators.items[i]);
    }
  }
}
