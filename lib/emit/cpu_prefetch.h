// What a CPU contraction fetches ahead of its register tiles.
#ifndef TC_EMIT_CPU_PREFETCH_H_
#define TC_EMIT_CPU_PREFETCH_H_

#include "emit/cpu_task.h"

// The strips that share a block each fetch a part of the next one, a little on
// every turn of `step` words, so that memory works while they multiply. The
// tile has `done` words of its block.
void prefetch_next_block(const CpuTask* t, const Tile* tile, Value done,
                         int step);
// The epilogue would wait for each line of a large operand or result.
void prefetch_for_epilogue(const CpuTask* t, const Tile* tile);

#endif  // TC_EMIT_CPU_PREFETCH_H_
