// Makes a kernel's body call the simulator for all that a host cannot do
// faithfully or safely: memory accesses, GPU intrinsics, traps and loops.
#ifndef TC_LIB_LINK_SIMULATOR_INSTRUMENT_H_
#define TC_LIB_LINK_SIMULATOR_INSTRUMENT_H_

#include <llvm-c/Core.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "ir/support.h"

// The same on both vendors.
enum { SHARED_ADDRESS_SPACE = 3, PRIVATE_ADDRESS_SPACE = 5 };

// Moves the body of `kernel`, whose variables must be addresses by now, into a
// new function with the signature of tc_sim_kernel's `run`. Returns NULL, with
// a message in `*error` for the caller to free, if something is not modelled.
// `in_main_loop` gets a byte for each site.
LLVMValueRef tc_instrument_kernel(LLVMValueRef kernel, bool amd,
                                  Text* in_main_loop, char** error);

// Says in `*error` that `what` is not modelled, and returns false.
bool tc_simulator_lacks(char** error, const char* what, const char* name,
                        LLVMValueRef kernel);

static inline const char* name_of(LLVMValueRef value) {
  size_t length;
  return LLVMGetValueName2(value, &length);
}

static inline unsigned attribute_kind(const char* name) {
  return LLVMGetEnumAttributeKindForName(name, strlen(name));
}

#endif  // TC_LIB_LINK_SIMULATOR_INSTRUMENT_H_
