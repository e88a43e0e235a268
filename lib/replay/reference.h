// The program that a kernel is checked against, as tc_replay describes it.
#ifndef TC_REPLAY_REFERENCE_H_
#define TC_REPLAY_REFERENCE_H_

#include "ir/ops.h"

// `body` holds the ops that say what the kernel computes, and has its operands
// as arguments: usually it is the kernel's own. The caller destroys the module.
Op build_reference(Op kernel, MlirBlock body, bool allows_tf32);

// The tc.unpack that reads this argument of a kernel, or null.
Op unpacker_of(Value argument);

#endif  // TC_REPLAY_REFERENCE_H_
