#include "link/simulator_calls.h"

#include "link/simulator_instrument.h"

static LLVMValueRef field(const Instrumenter* in, LLVMValueRef base,
                          size_t offset) {
  LLVMValueRef index = LLVMConstInt(in->i64, offset, false);
  return LLVMBuildGEP2(in->builder, LLVMInt8TypeInContext(in->context), base,
                       &index, 1, "");
}

LLVMValueRef load_host_field(const Instrumenter* in, LLVMTypeRef type,
                             LLVMValueRef base, size_t offset) {
  LLVMValueRef load =
      LLVMBuildLoad2(in->builder, type, field(in, base, offset), "");
  LLVMSetAlignment(load, 4);
  return load;
}

void store_host_field(const Instrumenter* in, LLVMValueRef value,
                      LLVMValueRef base, size_t offset) {
  LLVMSetAlignment(LLVMBuildStore(in->builder, value, field(in, base, offset)),
                   4);
}

static LLVMValueRef new_site(Instrumenter* in, SiteKind kind) {
  PUSH(in->sites, (Site){LLVMGetInsertBlock(in->builder), kind});
  return int32(in, in->sites.count - 1);
}

// Calls the member of tc_sim_calls at `offset`.
static LLVMValueRef call_simulator(const Instrumenter* in, size_t offset,
                                   LLVMTypeRef result, LLVMValueRef* arguments,
                                   unsigned count) {
  LLVMTypeRef types[5];
  for (unsigned i = 0; i < count; i++) types[i] = LLVMTypeOf(arguments[i]);
  LLVMValueRef callee = load_host_field(in, in->pointer, in->calls, offset);
  return LLVMBuildCall2(in->builder,
                        LLVMFunctionType(result, types, count, false), callee,
                        arguments, count, "");
}

// Arithmetic on a GPU's shared and private addresses wraps at 32 bits.
static LLVMValueRef address_of(const Instrumenter* in, LLVMValueRef pointer) {
  unsigned space = LLVMGetPointerAddressSpace(LLVMTypeOf(pointer));
  bool narrow = space == SHARED_ADDRESS_SPACE || space == PRIVATE_ADDRESS_SPACE;
  LLVMValueRef address =
      LLVMBuildPtrToInt(in->builder, pointer, narrow ? in->i32 : in->i64, "");
  return LLVMBuildZExtOrBitCast(in->builder, address, in->i64, "");
}

LLVMValueRef translate_pointer(Instrumenter* in, size_t offset,
                               LLVMValueRef pointer, LLVMValueRef size,
                               unsigned alignment) {
  LLVMValueRef arguments[] = {
      in->thread, address_of(in, pointer),
      LLVMBuildZExtOrBitCast(in->builder, size, in->i64, ""),
      int32(in, alignment), new_site(in, ORDINARY_SITE)};
  return call_simulator(in, offset, in->pointer, arguments, 5);
}

// Small vectors travel as integers, which the back end handles much faster.
static LLVMTypeRef carrier_type(const Instrumenter* in, LLVMTypeRef type) {
  if (LLVMGetTypeKind(type) != LLVMVectorTypeKind) return type;
  unsigned bits = LLVMSizeOfTypeInBits(in->layout, type);
  return bits <= 64 ? LLVMIntTypeInContext(in->context, bits) : type;
}

static LLVMValueRef as_operand(const Instrumenter* in, LLVMValueRef value) {
  LLVMTypeRef type = LLVMTypeOf(value);
  if (LLVMGetTypeKind(type) == LLVMPointerTypeKind)
    return address_of(in, value);
  if (LLVMGetTypeKind(type) == LLVMIntegerTypeKind &&
      LLVMGetIntTypeWidth(type) < 32) {
    return LLVMBuildZExt(in->builder, value, in->i32, "");
  }
  return LLVMBuildBitCast(in->builder, value, carrier_type(in, type), "");
}

static SiteKind kind_of_site(tc_sim_opcode opcode) {
  switch (opcode) {
    case TC_SIM_MULTIPLY_MATRIX:
    case TC_SIM_WGMMA:
      return MATRIX_SITE;
    case TC_SIM_BARRIER:
    case TC_SIM_NAMED_BARRIER:
    case TC_SIM_MBARRIER_TEST:
    case TC_SIM_MBARRIER_WAIT:
      return BARRIER_SITE;
    default:
      return ORDINARY_SITE;
  }
}

void call_instruction(Instrumenter* in, tc_sim_opcode opcode, uint32_t modifier,
                      const LLVMValueRef* operands, unsigned count) {
  size_t offset = offsetof(tc_sim_registers, operands);
  for (unsigned i = 0; i < count; i++) {
    LLVMValueRef value = as_operand(in, operands[i]);
    store_host_field(in, value, in->thread, offset);
    offset += round_up(LLVMStoreSizeOfType(in->layout, LLVMTypeOf(value)), 4);
  }
  LLVMValueRef arguments[] = {in->thread, int32(in, opcode),
                              int32(in, modifier),
                              new_site(in, kind_of_site(opcode))};
  call_simulator(in, offsetof(tc_sim_calls, execute),
                 LLVMVoidTypeInContext(in->context), arguments, 4);
}

LLVMValueRef load_result(const Instrumenter* in, LLVMTypeRef type) {
  return load_host_field(in, type, in->thread,
                         offsetof(tc_sim_registers, results));
}
