// An attention's keys or values, on their way by TMA through a ring of tiles in
// shared memory to wgmma.
#ifndef TC_EMIT_GPU_ATTENTION_STREAM_H_
#define TC_EMIT_GPU_ATTENTION_STREAM_H_

#include "emit/gpu_attention_block.h"
#include "emit/hopper_boxes.h"
#include "emit/hopper_sync.h"
#include "emit/hopper_wgmma.h"

typedef struct {
  Tiling tilings[MAX_GROUPS];
  View view;
  SharedTile tile;
  Value map;
  // The emitter places these two in shared memory.
  Value stages;
  Ring ring;
} Stream;

// Whether TMA can address the factor.
bool can_stream(const AttentionFactor* factor);
void plan_stream(Emitter* e, const GpuAttentionConfig* config,
                 const AttentionFactor* factor, int64_t channels, Stream* out);
// One thread fetches all of the block's tiles, into the stages from `place` on.
void fetch_tiles(const AttentionBlock* block, const Stream* stream,
                 RingPlace place);
// For a product that sums along this group.
Descriptor stage_descriptor(Builder* b, const Stream* stream, int summed_group,
                            Value stage);

#endif  // TC_EMIT_GPU_ATTENTION_STREAM_H_
