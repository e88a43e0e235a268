// Wide accesses need rows that begin on 16 bytes. Where a row's length is
// dynamic the host program can test that, and launch a kernel whose config says
// `guarded`.
#ifndef TC_EMIT_GPU_GUARD_H_
#define TC_EMIT_GPU_GUARD_H_

#include "emit/contraction.h"

// The host also tests that no such length is above this, so that the rows of a
// slab lie within one buffer.
enum { MAX_GUARDED_EXTENT = 1 << 20 };

// The same contraction, with what the host tests in `space.aligned`: the rows
// of its operands and its result. That is empty where no operand needs it.
Contraction with_guard(const Contraction* c);
// Null where the guard would gain little.
Attr choose_guarded_config(const Contraction* guarded, const GpuModel* gpu);
bool is_guarded_config(Attr config);

#endif  // TC_EMIT_GPU_GUARD_H_
