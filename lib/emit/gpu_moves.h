// Moves data from a GPU's global memory towards shared memory. A null `valid`
// is true; where it is false nothing is read, and zeros take its place.
#ifndef TC_EMIT_GPU_MOVES_H_
#define TC_EMIT_GPU_MOVES_H_

#include "emit/emitter.h"

// With has_async_copies: 4, 8 or 16 bytes, aligned to their size. They have
// arrived, for this thread, once it has committed them and waited.
void copy_async(Builder* b, Value shared, Value global, int bytes, Value valid);
void commit_copies(Builder* b);
// Until no more than the latest `pending` commits are on their way.
void wait_for_copies(Builder* b, int pending);

// With has_buffer_loads. The offsets of a buffer's elements stay below this.
#define MAX_BUFFER_BYTES INT32_MAX
// `base` and `valid` are the same in all threads.
Value open_buffer(Builder* b, Value base, Value valid);
// Up to 16 bytes, at `offset` elements; aligned to their size.
Value load_from_buffer(Builder* b, Type type, Value buffer, Value offset,
                       Value valid);
// The same, `step` elements further. That is the same in all threads, and so
// takes none of their registers. Neither it nor `offset` is negative.
Value load_past_offset(Builder* b, Type type, Value buffer, Value offset,
                       Value step, Value valid);

// The same bits as 32-bit words, where they fill some. What a loop carries in
// narrower elements, the back ends would unpack.
Value in_words(Builder* b, Value x);
// Turns `count` vectors of `lanes` elements into `lanes` vectors of `count`.
// Both numbers are powers of two.
void transpose_vectors(Builder* b, const Value* vectors, int count, Value* out);

// Hints for AMD's scheduler. Those between two fences give the order of the
// instructions there, in groups of one kind.
typedef enum { MATRIX_INSTRUCTIONS, SHARED_STORES } InstructionKind;
void schedule_fence(Builder* b);
void schedule_group(Builder* b, InstructionKind kind, int count);

#endif  // TC_EMIT_GPU_MOVES_H_
