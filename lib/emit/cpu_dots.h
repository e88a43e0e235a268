// A strip of a CPU contraction as dot products, with vectors along K.
#ifndef TC_EMIT_CPU_DOTS_H_
#define TC_EMIT_CPU_DOTS_H_

#include "emit/cpu_task.h"

// Here each vector of the tile holds the partial sums of one result.
void dot_strip(const CpuTask* t, Value m, int rows);

#endif  // TC_EMIT_CPU_DOTS_H_
