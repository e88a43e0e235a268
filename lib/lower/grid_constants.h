#ifndef TC_LOWER_GRID_CONSTANTS_H_
#define TC_LOWER_GRID_CONSTANTS_H_

#include "ir/ops.h"

// Makes each lowered kernel take its tensor maps by value, as constants of the
// grid. Upstream's conversion would drop these attributes from a gpu.func.
void pass_maps_by_value(Op module);

#endif  // TC_LOWER_GRID_CONSTANTS_H_
