// What the passes over whole functions share.
#ifndef TC_GRAPH_GRAPH_H_
#define TC_GRAPH_GRAPH_H_

#include "emit/kernel.h"

// The func.func ops directly in `module`. The caller frees the items.
OpArray functions_in(Op module);
// For a pass that cannot fail; returns true.
bool on_each_function(Op module, void (*visit)(Op function));

// The value whose memory holds `tensor`: reshapes and tc.opaque move nothing.
Value storage_of(Value tensor);
// Whether `tensor` is a weight, or is computed when the module is prepared.
bool is_prepared(Value tensor);

// Builds a tc.kernel of copies of `ops`, given in order, and makes the users of
// `results` outside them use the kernel's. The ops are left, unused.
Op build_kernel(Builder* b, OpArray ops, Values results, const char* hero);
// Names the kernel after what it computes: matmul_10x64x128_f32_add.
void label_kernel(Op kernel);

#endif  // TC_GRAPH_GRAPH_H_
