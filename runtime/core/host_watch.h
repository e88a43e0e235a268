#ifndef TC_RUNTIME_CORE_HOST_WATCH_H_
#define TC_RUNTIME_CORE_HOST_WATCH_H_

#include "core/host_call.h"

// As the device's `launch`, within a call that has a watcher.
tc_status tc_host_launch_watched(tc_host_call* call, size_t kernel,
                                 const int64_t* grid,
                                 const uint64_t* arguments);

#endif  // TC_RUNTIME_CORE_HOST_WATCH_H_
