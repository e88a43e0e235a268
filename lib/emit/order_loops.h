// The plain lowering of tc.scan, tc.sort, tc.top_k and tc.scatter, for the hero
// "loops". It shares nothing with their emitters.
#ifndef TC_EMIT_ORDER_LOOPS_H_
#define TC_EMIT_ORDER_LOOPS_H_

#include "ir/ops.h"

// Replaces each such op in `function` with loops over memrefs, ready for
// bufferization. False after an error.
bool lower_order_ops(Op function);

#endif  // TC_EMIT_ORDER_LOOPS_H_
