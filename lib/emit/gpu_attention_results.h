// The end of an attention on a GPU. Where the keys are cut into parts, a first
// kernel stores each part's sums, total and level for each query, and a second
// merges those in the order of the parts.
#ifndef TC_EMIT_GPU_ATTENTION_RESULTS_H_
#define TC_EMIT_GPU_ATTENTION_RESULTS_H_

#include "emit/gpu_attention_block.h"

// Stores the block's results, or its part. They pass through `shared`, which no
// thread may still be using. Returns how many bytes of that it took, which is
// more than `available` only where it must be.
int64_t store_block(const AttentionBlock* block, Value shared,
                    int64_t available);

#endif  // TC_EMIT_GPU_ATTENTION_RESULTS_H_
