// The observer is part of tc/runtime.h. This is for programs that include it by
// its own name.
#ifndef TC_OBSERVER_H_
#define TC_OBSERVER_H_

#include "tc/runtime.h"

#endif  // TC_OBSERVER_H_
