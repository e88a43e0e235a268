// Gives tc_compile_options' `replay` each distinct kernel and its reference.
#ifndef TC_REPLAY_REPLAY_H_
#define TC_REPLAY_REPLAY_H_

#include "ir/ops.h"
#include "tc/compiler.h"

// The program is at the kernels stage or a later one. `kept` is from
// keep_replaced_ops, or null. False where the callback fails.
bool report_replays(const tc_compile_options* options, Op program, Op kept);

#endif  // TC_REPLAY_REPLAY_H_
