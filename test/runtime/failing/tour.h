#ifndef TC_TEST_RUNTIME_FAILING_TOUR_H_
#define TC_TEST_RUNTIME_FAILING_TOUR_H_

#include <stdbool.h>

typedef struct {
  const char* module;      // compiled from Inputs/tour.mlir
  const char* parameters;  // holds "scale", four twos
  const char* device;
} tour_plan;

// Uses each part of the API, checks the results and frees all. A step that
// fails is taken again, and must then work, unless the tour `gives_up` there.
// Returns whether a step failed.
bool tour(const tour_plan* plan, bool gives_up);

#endif  // TC_TEST_RUNTIME_FAILING_TOUR_H_
