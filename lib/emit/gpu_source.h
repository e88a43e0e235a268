// Where in global memory the lines of a slab come from.
#ifndef TC_EMIT_GPU_SOURCE_H_
#define TC_EMIT_GPU_SOURCE_H_

#include "emit/gpu_slab.h"

// The group along which a line's lanes lie.
static inline int lane_group(const Slab* slab) {
  return slab->factor->k_contiguous ? GROUP_K : slab->factor->group;
}

// A line of a piece: `step` beyond `own`, in the slab's rows and K.
typedef struct {
  SlabStart start;
  Position own;
  Step step;
} Line;

// Offsets into the stored tensor, which add up to that of a line. They are
// apart so that the main loop computes only `uniform`.
typedef struct {
  Value first;    // the same in all threads, and for all slabs
  Value uniform;  // the same in all threads
  Value own;      // the same for all slabs, wherever K is evenly strided
  Value step;     // both of those; a constant where strides are static
  Value valid;    // null, or whether to read it and not take zeros
} Source;

Source locate_line(const Slab* slab, const Line* line);
// Whether `own` is the same for all of a thread's lines.
bool shares_one_offset(const Slab* slab);
// Whether `own` plus `step` is always an offset that a buffer load takes.
bool fits_buffer(const Slab* slab);

// For lines that are evaluated: the nearest place within the operand.
Point line_point(const Slab* slab, const Line* line);
// Null where it cannot be past the end of K.
Value is_within_k(const Slab* slab, const Line* line);

#endif  // TC_EMIT_GPU_SOURCE_H_
