// How a dense convolution is tiled on a CPU, and the cost model that chooses
// it.
//
// It is a contraction whose M is the pixels, N the filters, and K the channels
// and then the window's taps. A task makes a band of up to tile_m pixels for
// tile_n filters. It stages the image tile_k channels at a time, and covers
// each such block with register tiles whose vectors run along the filters.
#ifndef TC_EMIT_CONV_CONFIG_H_
#define TC_EMIT_CONV_CONFIG_H_

#include "emit/cpu_config.h"
#include "emit/window_stage.h"

typedef struct {
  int64_t register_m, register_n;
  int64_t tile_m, tile_n, tile_k;
} ConvConfig;

typedef struct {
  // The left factor reads the image. M is the band's axes: it covers all but
  // the first. The other axes of the pixels count as batch.
  Contraction c;
  Window window;
  Image image;
  int channel_axis;  // the first of K; NO_LOOP where there is one channel
  ConvConfig config;
  Box box;
} Convolution;

// Makes the image the left factor, and so M the pixels.
void put_image_left(Contraction* c, const Window* window);
// False where the kernel's contraction is no convolution that the emitter
// takes. It leaves M all the pixels that a band could cover.
bool match_convolution(const Contraction* c, Convolution* out);
Attr choose_conv_config(const Convolution* whole, const CpuModel* cpu);
// Narrows M to the band, and plans the box. False after an error.
bool apply_conv_config(Convolution* v, const CpuModel* cpu);
// What prepack.h needs to know.
CpuConfig filter_layout(const Convolution* v);

// The pixels of a whole band.
int64_t band_pixels(const Convolution* v);
// The steps of K for each channel.
int64_t taps_per_channel(const Convolution* v);
// Whether the result is contiguous along the pixels, as in NCHW.
bool has_planar_result(const Convolution* v);

bool emit_convolution(Emitter* e);

#endif  // TC_EMIT_CONV_CONFIG_H_
