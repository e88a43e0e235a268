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
} CpuConfig;

int cpu_lanes(const Contraction* c, const CpuModel* cpu);
// Whether tc.pack can lay the right operand out ahead of time.
bool can_prepack(const Contraction* c);
Attr choose_cpu_config(const Contraction* c, const CpuModel* cpu,
                       bool rhs_prepacked);
// Into how many parts, at most, K should be cut to give the threads work.
int64_t wanted_k_parts(const Contraction* c, const CpuModel* cpu,
                       bool rhs_prepacked);
// False after an error.
bool read_cpu_config(const Contraction* c, const CpuModel* cpu, CpuConfig* out);

#endif  // TC_EMIT_CPU_CONFIG_H_
