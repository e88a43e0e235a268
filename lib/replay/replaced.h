// Finds the op that a spec replaced with a user's kernel, which says what that
// kernel must compute.
#ifndef TC_REPLAY_REPLACED_H_
#define TC_REPLAY_REPLACED_H_

#include "ir/ops.h"

// Runs the passes that apply a spec on a copy of the program, in which replaced
// ops stay. The caller destroys the copy.
Op keep_replaced_ops(Op program, const char* passes);

// A module whose one function computes what the user's kernel replaced, from
// the kernel's operands; or null. The caller destroys it.
Op replaced_by(Op kernel, Op kept);

#endif  // TC_REPLAY_REPLACED_H_
