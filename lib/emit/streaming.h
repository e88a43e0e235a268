// A CPU can store a large result past its caches, which spares it reading each
// line before it is overwritten. That takes aligned vectors and whole lines.
#ifndef TC_EMIT_STREAMING_H_
#define TC_EMIT_STREAMING_H_

#include "emit/emitter.h"

enum {
  CACHE_LINE_BYTES = 64,
  // With its operands, a larger result does not stay in the caches.
  LARGE_RESULT_BYTES = 12 << 20,
};

// False where no call can stream: the results must have `least_bytes` each, and
// be contiguous along `group`, whose rows must begin on cache lines.
bool may_stream(const Kernel* kernel, const Space* space, int group,
                int64_t least_bytes);
// The condition under which this call does, for Evaluator's `streams`; or null.
Value begin_streaming(Emitter* e, const Kernel* kernel, const Space* space,
                      int group, int64_t least_bytes);
// The same for one result of any kernel, whose contiguous rows have
// `row_bytes`.
Value result_streams(Emitter* e, Value tensor, Size total_bytes, Size row_bytes,
                     int64_t least_bytes);
// Makes the task's stores visible to other threads.
void end_streaming(Emitter* e, Value streams);

#endif  // TC_EMIT_STREAMING_H_
