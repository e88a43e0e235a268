// Compares a kernel's output with its reference's, element by element.
#ifndef TC_TOOLS_BISECT_COMPARE_H_
#define TC_TOOLS_BISECT_COMPARE_H_

#include "run/host_tensor.h"

typedef struct {
  int64_t wrong, unbounded;  // elements
  // Of the element that is furthest out, as a multiple of what it is allowed.
  int64_t worst;
  double worst_share, worst_allowance;
  double largest_difference, largest_allowance;
} comparison;

// `bounds` are as in tc_replay. A `tolerance` stands in for them on floats.
// Elements that have no bound become what `got` has.
comparison compare_output(const host_tensor* got, host_tensor* expected,
                          const host_tensor* bounds,
                          const tc_tolerance* tolerance);

#endif  // TC_TOOLS_BISECT_COMPARE_H_
