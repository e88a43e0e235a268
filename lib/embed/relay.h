// Moves a compile to a thread of its own, whose stack and floating-point
// settings are known, while its callbacks stay on the caller's.
#ifndef TC_EMBED_RELAY_H_
#define TC_EMBED_RELAY_H_

#include "tc/compiler.h"

// Any thread may call the callbacks of `options` and `output`.
typedef void RelayedWork(tc_compile_options options, tc_sink output,
                         void* data);

// Returns when `work` has. The result is 0, or why the thread did not start.
int run_on_own_thread(RelayedWork* work, const tc_compile_options* options,
                      tc_sink output, void* data);

#endif  // TC_EMBED_RELAY_H_
