// What a GPU kernel may ask of its launch: a persistent grid, and tensor maps.
// Both are parameters that follow the error word.
#ifndef TC_EMIT_GPU_LAUNCH_H_
#define TC_EMIT_GPU_LAUNCH_H_

#include "emit/emitter.h"

// The blocks that were launched, as `e->index`. That is no more than the device
// holds at once, in whole clusters, so each block must loop over `e->tasks`.
Value persistent_grid(Emitter* e);
// Whether a grid can have `e->tasks` blocks, as far as their number is known.
bool fits_one_launch(const Emitter* e);

// How Hopper's copy engine sees a tensor. Dimension 0 is the contiguous one,
// and all is counted in elements. The values are integers that the host can
// compute again, as for `e->tasks`.
typedef struct {
  Value tensor;  // as for address_of
  Value offset;  // from its start, a multiple of 16 bytes; may be null
  int rank;
  // With an extent of 0, loads give zeros and there must be no stores.
  Value extents[TC_FILE_MAP_RANK];
  // From dimension 1 on: multiples of 16 bytes, unless the extent is 1.
  Value strides[TC_FILE_MAP_RANK];
  int64_t box[TC_FILE_MAP_RANK];    // what one copy spans, up to 256
  int64_t steps[TC_FILE_MAP_RANK];  // between the elements copied; 0 means 1
  int swizzle_bytes;                // 0, 32, 64 or 128
  bool rounds_to_tf32;
} TensorMap;

// Returns a generic pointer to the encoded map.
Value add_tensor_map(Emitter* e, const TensorMap* map);

// One of the maps of an emitted kernel's module, all but its `kernel`.
tc_file_tensor_map read_tensor_map(Op module, int index);
// The words that the host passes for all of them.
int tensor_map_words(Op module);
// False after an error, where no driver could launch the module's kernel.
bool check_gpu_launch(Op module, const Target* target);

// Whether the block's shared memory is sized by the launch, not declared.
bool has_dynamic_shared_memory(const LaunchInfo* launch, const GpuModel* gpu);

#endif  // TC_EMIT_GPU_LAUNCH_H_
