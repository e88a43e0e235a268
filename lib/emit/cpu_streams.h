// Multiplies a few rows by a packed weight, at the speed at which it arrives.
//
// Hardware prefetchers take a while to get going, and keep several long streams
// moving better than one. So the weight's panels are dealt into as many runs as
// a register tile has panels, and tile i takes panel i of each run. A worker's
// consecutive tasks then read on where the last one stopped.
#ifndef TC_EMIT_CPU_STREAMS_H_
#define TC_EMIT_CPU_STREAMS_H_

#include "emit/cpu_task.h"

// The whole task, once its left operand is ready.
void stream_weights(const CpuTask* t);

#endif  // TC_EMIT_CPU_STREAMS_H_
