// The GPU intrinsics that the simulator models.
#ifndef TC_LIB_LINK_SIMULATOR_INTRINSICS_H_
#define TC_LIB_LINK_SIMULATOR_INTRINSICS_H_

#include <llvm-c/Types.h>
#include <stdbool.h>
#include <stdint.h>

#include "tc/simulator_abi.h"

typedef struct {
  const char* pattern;  // a glob for the name
  tc_sim_opcode opcode;
  uint32_t modifier;
} tc_simulated_intrinsic;

// The instruction that `call`, to the intrinsic `name`, stands for. NULL if it
// is not modelled or belongs to the other vendor.
const tc_simulated_intrinsic* tc_find_simulated_intrinsic(LLVMValueRef call,
                                                          const char* name,
                                                          bool amd);

// Whether the intrinsic `name` has no effect that the simulator could show.
bool tc_simulator_ignores_intrinsic(const char* name);

// Whether the host's back end can compile `call`, to `name`, as it is.
bool tc_is_portable_intrinsic(LLVMValueRef call, const char* name);

#endif  // TC_LIB_LINK_SIMULATOR_INTRINSICS_H_
