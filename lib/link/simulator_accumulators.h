// Lets the simulator see a wgmma's results being used before the wait for them.
#ifndef TC_LIB_LINK_SIMULATOR_ACCUMULATORS_H_
#define TC_LIB_LINK_SIMULATOR_ACCUMULATORS_H_

#include "link/simulator_calls.h"

// Follows `in->accumulators` through phis, casts and vectors, each with the
// number of its group beside it, and checks that number wherever the value is
// computed with or stored.
void tc_check_accumulator_uses(Instrumenter* in);

#endif  // TC_LIB_LINK_SIMULATOR_ACCUMULATORS_H_
