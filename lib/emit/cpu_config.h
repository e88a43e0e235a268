// How a contraction is tiled on a CPU, and the cost model that chooses it.
//
// A task makes tile_m by tile_n results. It steps through K in blocks of
// tile_k, so that a block of the right operand stays in the L2 cache, and
// covers each block with register tiles.
#ifndef TC_EMIT_CPU_CONFIG_H_
#define TC_EMIT_CPU_CONFIG_H_

#include "emit/contraction.h"

// Packed operands are padded to a multiple of this many words along K, and the
// inner loop takes as many at a time.
enum { WORDS_PER_STEP = 4 };

enum {
  MAX_TILE_N = 1024,
  FEW_ROWS = 48,
  // From here, multiplying by a packed weight takes longer than fetching it.
  MIN_BUSY_ROWS = 16,
  // So many rows hide the fetching of the right operand well enough.
  MAX_PREFETCHING_ROWS = 256,
  // A task should outlast the microsecond that it takes to hand it over.
  MIN_TASK_INSTRUCTIONS = 1 << 14,
  // Tasks for the threads to share, where more would cost something.
  ENOUGH_TASKS = 16,
  // What a config for a dynamic N or K is planned for.
  ASSUMED_EXTENT = 4096,
};

typedef struct {
  int64_t register_m, register_n;
  int64_t tile_m, tile_n, tile_k;
  // The width of a packed panel. A register tile reads one or several.
  int64_t panel_n;
  // A word is what one lane multiplies at a time: 1 element of the sum's type,
  // 2 of i16, or 4 of i8.
  int64_t k_per_word;
  // Whether an operand is copied into the worker's scratch, or read in place.
  int64_t pack_lhs, pack_rhs;
  // The next block of the right operand is fetched while this one is in use.
  int64_t prefetch;
  // Vectors run along K and not N: dot products, which need no transposing.
  int64_t along_k;
  // Where not 0, a task takes all of K for its few rows, and a register tile's
  // panels lie far apart in the packed weight. See cpu_streams.h.
  int64_t streams;
  // Where M is dynamic: the config for calls of at most its `most_rows`, or
  // null.
  Attr fewer_rows;
  int64_t most_rows;  // of this one
} CpuConfig;

// The size, a multiple of `unit`, of equal tiles no larger than `limit`.
int64_t even_tile_size(int64_t extent, int64_t limit, int64_t unit);
// What tile_m must be a multiple of.
int64_t row_unit(const CpuConfig* config);

int cpu_lanes(const Contraction* c, const CpuModel* cpu);
Attr choose_cpu_config(const Contraction* c, const CpuModel* cpu,
                       bool rhs_prepacked);
// Into how many parts, at most, K should be cut to give the threads work.
int64_t wanted_k_parts(const Contraction* c, const CpuModel* cpu,
                       bool rhs_prepacked);
// False after an error.
bool read_cpu_config(const Contraction* c, const CpuModel* cpu, Attr config,
                     CpuConfig* out);

#endif  // TC_EMIT_CPU_CONFIG_H_
