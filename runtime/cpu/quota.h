// The processor time that Linux's control groups allow this process.
#ifndef TC_RUNTIME_CPU_QUOTA_H_
#define TC_RUNTIME_CPU_QUOTA_H_

#include <stddef.h>

// How many threads can run all the time within the tightest quota of the
// process's group and those above it: at least 1, and SIZE_MAX where there is
// no quota or it cannot be read. `root` goes before every path that is read.
size_t tc_threads_within_quota(const char* root);

#endif  // TC_RUNTIME_CPU_QUOTA_H_
