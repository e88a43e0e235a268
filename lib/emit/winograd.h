// Winograd's method F(m x m, 3 x 3) for a CPU's dense convolutions, and the
// cost model that chooses it.
//
// The result is cut into tiles of m x m pixels, each of which reads (m + 2)^2
// pixels. Transformed, those are as many points, and each point is a matrix
// product of tiles by filters, over the channels. A task makes tile_m tiles for
// tile_n filters. It keeps the transformed image for the worker's next task.
#ifndef TC_EMIT_WINOGRAD_H_
#define TC_EMIT_WINOGRAD_H_

#include "emit/contraction.h"
#include "emit/window.h"

#define HERO_WINOGRAD "winograd"
// The kernel that transforms the filters, when the module is prepared.
#define HERO_WINOGRAD_PACK "winograd_pack"

enum { WINOGRAD_TAPS = 3, MAX_OUTPUT_TILE = 4, MAX_INPUT_TILE = 6 };

typedef struct {
  int64_t output_tile;  // m
  int64_t register_m, register_n;
  int64_t tile_m, tile_n;
} WinogradConfig;

// The groups of `pixels`, beside BATCH and GROUP_N.
enum { PIXEL_ROW = GROUP_M, PIXEL_COLUMN = GROUP_K };

typedef struct {
  Contraction c;  // the left factor reads the image
  Window window;
  WindowDim row, column;
  Space pixels;
  int channel_axis;
  int64_t channels;
  WinogradConfig config;
} Winograd;

// Whether it is an f32 convolution by 3x3 filters, with no stride, dilation or
// groups. The layouts may be any.
bool match_winograd(const Contraction* c, Winograd* out);
// Whether the emitter can read the image of a kernel's convolution.
bool match_winograd_image(const Winograd* w, Image* out);
// 0 where the direct method is about as fast.
int64_t best_output_tile(const Winograd* w, const CpuModel* cpu);
Attr choose_winograd_config(const Winograd* w, const CpuModel* cpu);
// False after an error.
bool apply_winograd_config(Winograd* w, const CpuModel* cpu);
bool emit_winograd(Emitter* e);

// winograd_filters.c

// [group of tile_n filters][point][panel][channel][register_n]
Type transformed_filters_type(const Winograd* w);
// A tc.pack that makes them.
Op build_filter_transform(Builder* b, const Winograd* w, Value filters);
bool emit_filter_transform(Emitter* e);

// winograd_lines.c. The transforms along one axis, of scalars or vectors.

// 3 taps to m + 2 points.
void transform_filter_line(Builder* b, int m, const Value* taps, Value* points);
// m + 2 pixels to as many points.
void transform_image_line(Builder* b, int m, const Value* pixels,
                          Value* points);
// m + 2 points to m pixels.
void transform_result_line(Builder* b, int m, const Value* points,
                           Value* pixels);

#endif  // TC_EMIT_WINOGRAD_H_
