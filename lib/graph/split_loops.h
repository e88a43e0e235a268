// Changes a generic's loops, in place, without changing what it computes.
#ifndef TC_GRAPH_SPLIT_LOOPS_H_
#define TC_GRAPH_SPLIT_LOOPS_H_

#include "graph/regrouping.h"
#include "ir/generic.h"

// Later passes add loops of their own.
enum { MAX_SPLIT_RANK = MAX_DIMS - 6 };

// Whether the op is one whose loops may change: not a sliding window or its
// padding, which emitters take in their own shape.
bool has_free_loops(const Generic* generic);

// The loops' parts that give an operand's dimensions these. A loop or a
// dimension with fewer than two stays whole. False where nothing would be
// split, or it cannot be done.
bool plan_split(const Generic* generic, int operand_index, const Parts* dims,
                Parts loops[MAX_DIMS]);
// The same for the fill or copy that makes `tensor`; false for any other op.
bool plan_split_copy(Value tensor, const Parts* dims, Generic* copy,
                     Parts loops[MAX_DIMS]);
// The operands are expanded, and the results collapsed again for their users.
void split_loops(Generic* generic, const Parts* loops);
// `tensor` with these dimensions split. An empty tensor, fill or copy is made
// anew in that shape, so that it can still fuse. The rank must stay within
// MAX_DIMS.
Value split_dims(Builder* b, Value tensor, const Parts* dims);

// Runs only this iteration of a loop, which it drops.
void fix_loop(Generic* generic, int loop, int64_t index);

// Gives an input another tensor and map, and drops the loops of extent 1 that
// then index nothing. False, with no change, if a longer loop would.
bool replace_input(Generic* generic, int input, Value tensor,
                   MlirAffineMap map);

#endif  // TC_GRAPH_SPLIT_LOOPS_H_
