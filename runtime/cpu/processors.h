// The processors that the calling thread may run on.
#ifndef TC_RUNTIME_CPU_PROCESSORS_H_
#define TC_RUNTIME_CPU_PROCESSORS_H_

#include <stddef.h>

#include "tc/status.h"

enum { TC_MAX_PROCESSORS = 4096 };

// How many it can keep busy, under its affinity mask and any CPU quota.
tc_status tc_count_processors(size_t* out);

// Moves the calling thread to another processor if it has one, and leaves it
// free to come back.
void tc_leave_processor(int processor);

#endif  // TC_RUNTIME_CPU_PROCESSORS_H_
