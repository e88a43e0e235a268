// Lets a contraction read integers of 2 or 4 bits where they lie packed, in
// place of the tensor of bytes that import spreads them over.
#ifndef TC_GRAPH_SUB_BYTES_H_
#define TC_GRAPH_SUB_BYTES_H_

#include "ir/generic.h"

typedef struct {
  Value bytes;
  int bits;  // of an element
} Unpacking;

// Whether `op`, which may be null, spreads a static tensor's elements.
bool match_unpacking(Op op, Unpacking* out);
// The input is that op's result, in any shape.
void read_sub_bytes(Op generic, int input, const Unpacking* unpacking);
// Where the input is bytes computed from weights, and their values can be shown
// to fit 4 bits, packs them two to a byte and reads that. So it does not matter
// how a program has spelled its own unpacking.
void repack_nibbles(Op generic, int input);

#endif  // TC_GRAPH_SUB_BYTES_H_
