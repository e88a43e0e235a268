// Builds the calls by which an instrumented kernel reaches the simulator.
#ifndef TC_LIB_LINK_SIMULATOR_CALLS_H_
#define TC_LIB_LINK_SIMULATOR_CALLS_H_

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "ir/support.h"
#include "link/simulator_loops.h"
#include "tc/simulator_abi.h"

// A value that comes from a wgmma, and the number of that one's group.
typedef struct {
  LLVMValueRef value;
  LLVMValueRef group;
} Accumulator;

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
  ARRAY(Site) sites;
  ARRAY(Accumulator) accumulators;
  // The values that the mailbox's accumulators hold, within one basic block.
  LLVMValueRef held[sizeof(((tc_sim_registers*)0)->accumulators) / 4];
} Instrumenter;

static inline LLVMValueRef int32(const Instrumenter* in, uint32_t value) {
  return LLVMConstInt(in->i32, value, false);
}

LLVMValueRef load_host_field(const Instrumenter* in, LLVMTypeRef type,
                             LLVMValueRef base, size_t offset);
void store_host_field(const Instrumenter* in, LLVMValueRef value,
                      LLVMValueRef base, size_t offset);

// Asks the tc_sim_access at `offset` for the host memory behind `pointer`.
LLVMValueRef translate_pointer(Instrumenter* in, size_t offset,
                               LLVMValueRef pointer, LLVMValueRef size,
                               unsigned alignment);

// The results are left in the mailbox.
void call_instruction(Instrumenter* in, tc_sim_opcode opcode, uint32_t modifier,
                      const LLVMValueRef* operands, unsigned count);
LLVMValueRef load_result(const Instrumenter* in, LLVMTypeRef type);

#endif  // TC_LIB_LINK_SIMULATOR_CALLS_H_
