// How a CPU contraction reads a right operand that tc.pack has laid out.
#ifndef TC_EMIT_CPU_WEIGHTS_H_
#define TC_EMIT_CPU_WEIGHTS_H_

#include "emit/cpu_task.h"

// Where the panel that holds column `n` has word 0, in words.
Value prepacked_panel(const CpuTask* t, Value n);
Value read_prepacked(const CpuTask* t, Value offset);
void convert_prepacked(const CpuTask* t);

#endif  // TC_EMIT_CPU_WEIGHTS_H_
