// A reduction in parts divides its terms as its emitter likes, so only their
// total can be checked. Its ops, read literally, give that total in each part.
#ifndef TC_REPLAY_PARTS_H_
#define TC_REPLAY_PARTS_H_

#include "ir/ops.h"

// A module whose `main` turns the kernel's outputs into such totals; null for
// any other kernel. The caller destroys it.
Op build_totals(Op kernel);
// Makes the program that isolate_kernel gave for it return them too.
void return_totals(Op program, Op kernel);

#endif  // TC_REPLAY_PARTS_H_
