// Kernels with no reduction that read an operand across its rows. Tiles of it
// are turned in registers, or in a GPU's shared memory.
#ifndef TC_EMIT_TRANSPOSE_H_
#define TC_EMIT_TRANSPOSE_H_

#include "emit/kernel.h"
#include "target/target.h"

#define HERO_TRANSPOSE "transpose"

// Null where the kernel is better left to elementwise.h.
Attr choose_transpose_config(const Kernel* kernel, const Target* target);

#endif  // TC_EMIT_TRANSPOSE_H_
