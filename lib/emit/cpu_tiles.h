// The sizes of a CPU contraction's tiles, as a call has them. They are the
// config's, unless N or K is dynamic: then that is for a large problem, and the
// kernel fits it to the one that comes.
#ifndef TC_EMIT_CPU_TILES_H_
#define TC_EMIT_CPU_TILES_H_

#include "emit/cpu_config.h"

typedef struct {
  Value m, n;
  Value words;        // of all of K
  Value block_words;  // a multiple of WORDS_PER_STEP, unless along_k
  Value blocks;       // at least 1
} CpuTiles;

CpuTiles size_cpu_tiles(Emitter* e, const Contraction* c,
                        const CpuConfig* config);

#endif  // TC_EMIT_CPU_TILES_H_
