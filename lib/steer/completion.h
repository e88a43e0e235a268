// Makes a whole config of the keys that a spec pins. The others keep the cost
// model's values, or take the nearest that work with the pinned ones.
#ifndef TC_STEER_COMPLETION_H_
#define TC_STEER_COMPLETION_H_

#include "steer/trial.h"

// `base`, which may be null, with the entries of `changes`.
Attr overlay(Attr base, Attr changes);

// Null where there is no such config; `reason` then says why.
Attr complete_config(Op kernel, const Target* target, const Choice* model,
                     Attr pinned, Text* reason);

#endif  // TC_STEER_COMPLETION_H_
