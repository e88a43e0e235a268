// A convolution's padded image as one operand of a matrix product: its rows are
// the results' pixels, and K runs over the taps and channels.
//
// An element's offset is linear in those, as in any operand, so all that
// padding adds is a test. A row has a bit for each tap of each dimension that
// falls outside, and a step of K the bits of its own taps. A loop over K then
// keeps one register for each row, and tests it with one op.
#ifndef TC_EMIT_GPU_IMAGE_H_
#define TC_EMIT_GPU_IMAGE_H_

#include "emit/contraction.h"
#include "emit/window.h"

typedef struct {
  Offset offset;  // into the image's tensor, where it is not padding
  // The most elements along K that are contiguous, aligned, and all inside or
  // all padding.
  int lanes;

  const Contraction* c;
  Window window;
  Image image;
  Sizes extents;  // of the window's dimensions, without their padding
} GpuImage;

// A planar image is gathered element by element, once for each tap. This gives
// the loop over its channels where putting them last avoids that, or NO_LOOP.
int channels_to_turn(const Generic* generic, const Window* window);

// Whether the factor's input is a tensor in memory, padded with zeros, under a
// window.
bool match_gpu_image(const Contraction* c, const Factor* factor, GpuImage* out);
// Whether each slab of this depth lies within one tap.
bool keeps_tap(const GpuImage* image, int64_t depth);
// Null where there is no padding.
Value is_inside_image(Emitter* e, const GpuImage* image, const Point* point);

#endif  // TC_EMIT_GPU_IMAGE_H_
