// A strip of a CPU contraction as register tiles, with vectors along N.
#ifndef TC_EMIT_CPU_STRIP_H_
#define TC_EMIT_CPU_STRIP_H_

#include "emit/cpu_factors.h"
#include "emit/cpu_task.h"

void multiply_strip(const CpuTask* t, Value m, int rows, bool may_overhang);

// In all lanes.
Value lhs_word(const CpuTask* t, Value m, Value word, TurnStep step);

#endif  // TC_EMIT_CPU_STRIP_H_
