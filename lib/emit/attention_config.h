// How a CPU divides an attention.
#ifndef TC_EMIT_ATTENTION_CONFIG_H_
#define TC_EMIT_ATTENTION_CONFIG_H_

#include "emit/attention.h"
#include "target/target.h"

// A row of scores is worked on this many vectors at a time.
enum { SCORE_VECTORS = 4 };

typedef struct {
  int64_t tile_m;      // queries to a task
  int64_t tile_k;      // keys to a block
  int64_t register_m;  // queries to a strip
  // Up to so many queries read keys and values where they lie. More pack them.
  int64_t unpacked_queries;
} AttentionConfig;

Attr choose_attention_config(const Attention* a, const CpuModel* cpu);
// False after an error.
bool read_attention_config(const Attention* a, const CpuModel* cpu,
                           AttentionConfig* out);

// The most vectors, a power of two, of a register tile with so many rows.
int tile_vectors(const CpuModel* cpu, int64_t rows);

#endif  // TC_EMIT_ATTENTION_CONFIG_H_
