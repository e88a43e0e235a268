// Asks the cost model and the emitters about a kernel's config, on a copy of
// the kernel. So pins need to know nothing of any one kind of config.
#ifndef TC_STEER_TRIAL_H_
#define TC_STEER_TRIAL_H_

#include "target/target.h"

// What tc-configure-kernels would make of a kernel. The config is null for one
// that takes none.
typedef struct {
  Attr config, hero, label;
} Choice;

// False after an error.
bool ask_cost_model(Op kernel, const Target* target, Choice* out);

// Whether the kernel, with this config and hero, can be emitted. Nothing is
// reported. If not, `reason`, where that is not null, gets the error's text.
bool config_works(Op kernel, const Target* target, const Choice* choice,
                  Text* reason);

#endif  // TC_STEER_TRIAL_H_
