// Why a kernel does not take in the kernel that makes one of its operands.
#ifndef TC_GRAPH_UNFUSED_H_
#define TC_GRAPH_UNFUSED_H_

#include "ir/ops.h"

typedef struct {
  Op producer;
  const char* reason;  // a clause about "it", the producer, and "this" kernel
} Unfused;

// False where no kernel makes that operand in the same step.
bool find_unfused(Op kernel, int operand_index, Unfused* out);

#endif  // TC_GRAPH_UNFUSED_H_
