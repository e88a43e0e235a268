// How long the memory of a host-level tensor is needed, and which results of a
// tc.kernel or tc.launch may take over an operand's.
#ifndef TC_GRAPH_LIFETIME_H_
#define TC_GRAPH_LIFETIME_H_

#include "graph/graph.h"

// The operand whose contents a result starts as, or -1.
int updated_operand(Op kernel, int result_index);
// That operand, or else the one that the result may overwrite, or -1.
int donor_operand(Op kernel, int result_index);

// The uses that need the memory of `storage`, through any views of it. The
// caller frees the items.
typedef ARRAY(MlirOpOperand) UseArray;
UseArray memory_uses(Value storage);

typedef struct {
  Op op;           // null where the block does not use the memory
  bool is_nested;  // whether the regions of `op` use it
} LastUse;
// `block` may be null, as that of a missing `else` is.
LastUse last_use(Value storage, MlirBlock block);

// Whether nothing in the kernel's block needs this operand's memory later, and
// the kernel has it as no other operand.
bool dies_at(Op kernel, int operand_index);

// Appends the values that control flow may pass on as `storage`, if any.
void append_origins(Value storage, ValueArray* origins);

// The argument that a function's result updates in place, or -1.
int in_place_argument(Op function, int result_index);

#endif  // TC_GRAPH_LIFETIME_H_
