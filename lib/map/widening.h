// Widening is most of the work in a kernel that streams narrow elements. These
// are quicker, exact spellings of the casts that NVIDIA's back end does slowly.
#ifndef TC_MAP_WIDENING_H_
#define TC_MAP_WIDENING_H_

#include "ir/ops.h"

// Leaves any other op alone.
void respell_widening(Op op);

#endif  // TC_MAP_WIDENING_H_
