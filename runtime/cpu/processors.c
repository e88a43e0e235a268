#include "cpu/processors.h"

#include <sched.h>

#include "core/failure.h"
#include "cpu/quota.h"

typedef cpu_set_t processor_set[TC_MAX_PROCESSORS / CPU_SETSIZE];

tc_status tc_count_processors(size_t* out) {
  processor_set allowed;
  if (sched_getaffinity(0, sizeof allowed, allowed) != 0) {
    return tc_system_failure("cannot count the processors");
  }
  size_t count = (size_t)CPU_COUNT_S(sizeof allowed, allowed);
  size_t quota = tc_threads_within_quota("");
  *out = count < quota ? count : quota;
  return NULL;
}

void tc_leave_processor(int processor) {
  processor_set allowed;
  if (sched_getaffinity(0, sizeof allowed, allowed) != 0) return;
  CPU_CLR_S(processor, sizeof allowed, allowed);
  if (sched_setaffinity(0, sizeof allowed, allowed) != 0) return;
  CPU_SET_S(processor, sizeof allowed, allowed);
  sched_setaffinity(0, sizeof allowed, allowed);
}
