// What a CPU contraction fetches ahead of its register tiles.
#ifndef TC_EMIT_CPU_PREFETCH_H_
#define TC_EMIT_CPU_PREFETCH_H_

#include "emit/cpu_task.h"

// The strips that share a block each fetch a part of the next one, a little on
// every step, so that memory works while they multiply.
void prefetch_next_block(const CpuTask* t, const Tile* tile, Value done);
// The epilogue stores a whole strip at once, and would wait for every line of a
// result that is not in the cache.
void prefetch_results(const CpuTask* t, const Tile* tile);

#endif  // TC_EMIT_CPU_PREFETCH_H_
