// Recognizes a sliding window by what its maps index, whatever the op was
// called: convolutions, pooling, and the sums of a local response norm.
#ifndef TC_EMIT_WINDOW_H_
#define TC_EMIT_WINDOW_H_

#include "emit/kernel.h"

// A dimension of the image is indexed by `first + stride * axis + dilation *
// tap`, where `axis` is a parallel loop and `tap` a reduction. Either may be
// NO_LOOP, and its coefficient is then 0.
typedef struct {
  int axis, tap;
  int64_t first, stride, dilation;
} WindowDim;

typedef struct {
  int input;  // the image, among the op's operands
  int rank;
  WindowDim dims[MAX_DIMS];
  // How many results a contraction makes from the same elements of the image;
  // 0 for any other body.
  int64_t filters;
} Window;

static inline int last_dim(const Window* window) {
  return window->rank > 0 ? window->rank - 1 : 0;
}

// Whether the image is contiguous along what is summed, and not along results.
static inline bool has_channels_last(const Window* window) {
  return window->dims[last_dim(window)].axis == NO_LOOP;
}

// False unless the window has a static size, and the op is fusable.
bool match_window(const Generic* generic, Window* out);
// Whether it is a 1x1 convolution that skips nothing.
bool is_pointwise(const Window* window);
// Whether enough filters share the image to make it a matrix product.
bool is_dense_convolution(const Window* window);
// Whether the op is a window that HERO_WINDOW takes: any other.
bool is_lanewise_window(const Generic* generic);

// Whether `op` pads a tensor with one value, and only windows read the result.
// They then put the padding in as they read.
bool pads_only_windows(Op op);

// Whether `user` is a dense convolution of the op's result. A CPU stages or
// packs that from memory, even where it is only a fill.
bool feeds_convolution(Op op, const Generic* user);

// What a kernel's window slides over.
typedef struct {
  Value tensor;   // an argument of the kernel
  Value padding;  // null where there is none
  Sizes padded;
  int64_t low[MAX_DIMS], high[MAX_DIMS];
} Image;

// Whether `op` pads a tensor with one value. Outside a kernel, that may be any
// tensor.
bool match_pad(Op op, Image* out);
// False where the image is computed in the kernel by anything but a pad.
bool match_image(const Generic* hero, const Window* window, Image* out);

// As "conv_3x3", "depthwise_conv_5" or "max_pool_2x2".
void append_window_name(Text* text, const Generic* hero, const Window* window);

#endif  // TC_EMIT_WINDOW_H_
