// A convolution's image as one operand of a matrix product: its rows are the
// results' pixels, and K runs over the taps and channels.
//
// An element's place is a part that depends on the row plus one that depends on
// K, and so is the test for padding. A row has a bit for each tap of each
// dimension that falls outside, and a step of K the bits of its own taps. So a
// loop over K keeps two registers for each row, and tests them with one op.
#ifndef TC_EMIT_GPU_IMAGE_H_
#define TC_EMIT_GPU_IMAGE_H_

#include "emit/contraction.h"
#include "emit/window.h"

typedef struct {
  const Contraction* c;
  const Factor* factor;
  Window window;
  Image image;
  Sizes extents;  // of the window's dimensions, without their padding
  Offset offset;  // into image.tensor
  // Along K: how many elements at most are contiguous, aligned, and all inside
  // or all padding.
  int lanes;
} GpuImage;

// A planar image is gathered element by element, once for each tap. This gives
// the loop over its channels where putting them last avoids that, or NO_LOOP.
int channels_to_turn(const Generic* generic, const Window* window);

// Whether the factor reads just an image, padded or not, under a window.
bool match_gpu_image(const Contraction* c, const Factor* factor, GpuImage* out);
bool pads_with_zeros(const GpuImage* image);

typedef struct {
  Value offset;  // in elements; anything unless `inside`
  Value inside;  // null where there is no padding
} ImageElement;

// At step slab_k + k_within of K. The first is the same for the whole block and
// a multiple of `depth`, and the second is less than that.
ImageElement locate_in_image(Emitter* e, const GpuImage* image, Value batch,
                             Value row, Value slab_k, Value k_within,
                             int64_t depth);

#endif  // TC_EMIT_GPU_IMAGE_H_
