// How a CPU contraction's sums become its results.
#ifndef TC_EMIT_CPU_EPILOGUE_H_
#define TC_EMIT_CPU_EPILOGUE_H_

#include "emit/cpu_task.h"

// Builds no code. The task must have its config, lanes and batch.
Epilogue survey_epilogue(const CpuTask* t);
// From the tile's registers, where the epilogue is `in_registers`.
void finish_tile(const CpuTask* t, const Tile* tile);
// Otherwise from the scratch: the rows from `strip` on, of at most `rows`.
void finish_strip(const CpuTask* t, Value strip, Value rows);

#endif  // TC_EMIT_CPU_EPILOGUE_H_
