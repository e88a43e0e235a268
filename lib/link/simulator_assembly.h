// The inline PTX that the simulator reads: what LLVM has no intrinsic for.
#ifndef TC_LIB_LINK_SIMULATOR_ASSEMBLY_H_
#define TC_LIB_LINK_SIMULATOR_ASSEMBLY_H_

#include <stdbool.h>

#include "link/simulator_calls.h"

// Replaces `call` if it is a wgmma, a wait for one, a loop that waits on an
// mbarrier, or nothing but a way to pin registers. Otherwise returns false.
bool tc_simulate_assembly(Instrumenter* in, LLVMValueRef call);

#endif  // TC_LIB_LINK_SIMULATOR_ASSEMBLY_H_
