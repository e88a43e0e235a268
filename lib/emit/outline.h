// Gives each distinct kernel a module of its own, so that kernels compile in
// parallel, and equal ones once.
#ifndef TC_EMIT_OUTLINE_H_
#define TC_EMIT_OUTLINE_H_

#include "ir/builder.h"

void outline_kernels(Op module);

// A function that passes its arguments to a copy of the kernel, and returns the
// results. Returns that copy.
Op build_kernel_function(Builder* b, const char* name, Op kernel);

#endif  // TC_EMIT_OUTLINE_H_
