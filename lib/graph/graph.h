// What the passes over whole functions share.
#ifndef TC_GRAPH_GRAPH_H_
#define TC_GRAPH_GRAPH_H_

#include "emit/kernel.h"

// The func.func ops directly in `module`. The caller frees the items.
OpArray functions_in(Op module);
// Visits every function's host-level blocks, inner ones first. It is for a pass
// that cannot fail, and returns true.
bool on_each_block(Op module, void (*visit)(MlirBlock block));

// Answers each tensor.dim from the extents that its tensor was made with, so
// that asking does not keep a producer from fusing.
void resolve_extents(MlirBlock block);

// The value whose memory holds `tensor`: reshapes and tc.opaque move nothing.
Value storage_of(Value tensor);
// Whether `tensor` is a weight, or is computed when the module is prepared.
bool is_prepared(Value tensor);

// What tc-expand-window-operands does to a block.
void expand_window_operands(MlirBlock block);

// Whether tc-fuse-rows takes it.
bool is_row_reduction(const Generic* generic);
// A fill, transpose or broadcast, which any kernel that reads it may repeat.
bool is_free_to_repeat(const Generic* generic);

// Builds a tc.kernel of copies of `ops`, given in order, and makes the users of
// `results` outside them use the kernel's. The ops are left, unused.
Op build_kernel(Builder* b, OpArray ops, Values results, const char* hero);
// Replaces a tc.serial with a kernel of its own, if anything uses it.
void wrap_serial(Op serial);
// Adds an operand, and returns its argument in the region.
Value add_kernel_input(Op kernel, Value value);
// Gives the region's dynamic types their symbols; build_kernel calls it.
void name_extents(Op kernel);
// The part of that which sets `result_extents`.
void list_result_extents(Op kernel);
// Names the kernel after what it computes: matmul_10x64x128_f32_add.
void label_kernel(Op kernel);

#endif  // TC_GRAPH_GRAPH_H_
