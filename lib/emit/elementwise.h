// Kernels in which each lane makes its own results: those with no hero, and
// reductions, which it steps through in order.
#ifndef TC_EMIT_ELEMENTWISE_H_
#define TC_EMIT_ELEMENTWISE_H_

#include "emit/kernel.h"
#include "target/target.h"

Attr choose_elementwise_config(const Kernel* kernel, const Target* target);

#endif  // TC_EMIT_ELEMENTWISE_H_
