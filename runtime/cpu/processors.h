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

// One turn of a busy wait. AArch64's `yield` takes no time on most cores.
static inline void tc_relax_processor(void) {
#ifdef __aarch64__
  __asm__ volatile("isb");
#else
  __builtin_ia32_pause();
#endif
}

#endif  // TC_RUNTIME_CPU_PROCESSORS_H_
