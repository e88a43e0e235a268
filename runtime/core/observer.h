// Runs launches one at a time, and reports them to an observer.
#ifndef TC_RUNTIME_CORE_OBSERVER_H_
#define TC_RUNTIME_CORE_OBSERVER_H_

#include "core/host_call.h"

// `given` may be NULL.
tc_status tc_observer_copy(const tc_observer* given, tc_observer* out);

static inline bool tc_is_observed(const tc_host_call* call) {
  return call->observer.before || call->observer.after;
}

// As the device's `launch`.
tc_status tc_launch_observed(tc_host_call* call, size_t kernel,
                             const int64_t* grid, const uint64_t* arguments);

#endif  // TC_RUNTIME_CORE_OBSERVER_H_
