// transform.tc.match: finds ops by what they compute, whatever they are called.
#ifndef TC_STEER_MATCH_H_
#define TC_STEER_MATCH_H_

#include "bridge/spec.h"
#include "ir/ops.h"

// Sets the step's results. If there are none, it warns of what the program has
// of that kind. False after an error.
bool match_ops(SpecStep* step);

#endif  // TC_STEER_MATCH_H_
