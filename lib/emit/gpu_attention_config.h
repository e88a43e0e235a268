// How a GPU divides an attention, and the cost model that chooses it.
#ifndef TC_EMIT_GPU_ATTENTION_CONFIG_H_
#define TC_EMIT_GPU_ATTENTION_CONFIG_H_

#include "emit/attention_form.h"
#include "target/target.h"

// The most strips of queries that a warp owns.
enum { MAX_STRIPS = 4 };
// A row of a part is its sums, in vectors of this many, and one more vector.
enum { PART_LANES = 4 };

typedef struct {
  int64_t tile_m;         // queries to a block
  int64_t tile_k;         // keys at a time
  int64_t warps;          // that hold queries
  int64_t head_group;     // heads whose blocks run together
  int64_t holds_queries;  // in registers, and not in shared memory
  // With wgmma, the mma.sync whose fragments it shares.
  const MatrixInstruction* instruction;

  bool uses_warpgroups;   // for the instruction "wgmma", which has these too:
  int64_t stages;         // tiles of keys, and of values, in shared memory
  int64_t take_turns;     // to start their products
  int64_t is_persistent;  // each block loops over tiles of queries

  // The rest follows from those and the kernel.
  Type element;                // that the instruction multiplies
  int64_t features, channels;  // padded to whole instructions
  int64_t parts;               // of the keys, each for a block of its own
} GpuAttentionConfig;

// If so, the keys and values are read once, and are all that takes time.
bool has_few_queries(const AttentionForm* form);
// Whether the emitters can take it, on matrix instructions.
bool gpu_takes_attention(const AttentionForm* form, const GpuModel* gpu);
// Null after an error.
Attr choose_gpu_attention_config(const AttentionForm* form,
                                 const GpuModel* gpu);
// False after an error.
bool read_gpu_attention_config(const AttentionForm* form, const GpuModel* gpu,
                               GpuAttentionConfig* out);

// A persistent block takes causal tiles in pairs of equal weight.
static inline int64_t jobs_in_a_row(const AttentionForm* form,
                                    const GpuAttentionConfig* config) {
  return config->is_persistent && has_key_limit(form, true) ? 2 : 1;
}

// Into how many parts to cut the keys, so that there are blocks enough.
int64_t wanted_key_parts(const AttentionForm* form, const GpuModel* gpu,
                         const GpuAttentionConfig* config);
// Parts, the axes of the heads and of the queries, and a row.
Type parts_type(const AttentionForm* form, int64_t parts);
int64_t part_row_length(const AttentionForm* form);
// 0 after an error, unless `type` is such a one.
int64_t read_part_count(const AttentionForm* form, Type type);

#endif  // TC_EMIT_GPU_ATTENTION_CONFIG_H_
