// Rearranges vectors in registers. Counts are powers of two.
#ifndef TC_EMIT_SHUFFLES_H_
#define TC_EMIT_SHUFFLES_H_

#include "ir/builder.h"

enum { MAX_LANES = 64 };

// Both give at most MAX_LANES lanes.
Value concatenate(Builder* b, const Value* vectors, int count);
// Lane 0 of each vector, then lane 1 of each, and so on.
Value interleave(Builder* b, const Value* vectors, int count);
// The vectors are the rows of `count` by `count` squares that lie side by side.
// Transposes each square in place.
void transpose_squares(Builder* b, Value* vectors, int count);

#endif  // TC_EMIT_SHUFFLES_H_
