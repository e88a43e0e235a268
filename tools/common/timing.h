#ifndef TC_TOOLS_COMMON_TIMING_H_
#define TC_TOOLS_COMMON_TIMING_H_

#include <stddef.h>

// Since some fixed moment.
double tc_seconds_now(void);
// Sorts the values, of which there is at least one.
double tc_median(double* values, size_t count);

#endif  // TC_TOOLS_COMMON_TIMING_H_
