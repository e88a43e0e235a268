// Which convolutions take Winograd's method, and in what tiles.
#include <math.h>

#include "emit/config.h"
#include "emit/conv_config.h"
#include "emit/prepack.h"
#include "emit/winograd.h"

static const ConfigField fields[] = {
    CONFIG_FIELD(WinogradConfig, output_tile, 2, MAX_OUTPUT_TILE),
    CONFIG_FIELD(WinogradConfig, register_m, 1, 32),
    CONFIG_FIELD(WinogradConfig, register_n, 1, 512),
    CONFIG_FIELD(WinogradConfig, tile_m, 1, 1 << 10),
    CONFIG_FIELD(WinogradConfig, tile_n, 1, 1 << 12),
    {0}};

enum {
  // Below these there is little time to win, so sums keep their tighter bound.
  MIN_CHANNELS = 32,
  MIN_DIRECT_PRODUCTS = 1 << 23,
  // A network's weights come from memory on each call.
  WEIGHT_BYTES_PER_CYCLE = 5,
  // To transform a vector of one point, of the image or of the result.
  TRANSFORM_CYCLES = 4,
  // Fewer tiles would wait for their filters, even if they fit the cache.
  TASK_TILES = 25,
  TASK_FILTERS = 64,
};

static bool slides_by_one(const Winograd* w, const WindowDim* dim) {
  return dim->stride == 1 && dim->dilation == 1 &&
         size_is(w->c.space.axes.dims[dim->tap], WINOGRAD_TAPS);
}

// Two dimensions of the image slide, one is summed, and the rest are a batch.
static bool find_axes(Winograd* w) {
  int sliding = 0;
  int summed = 0;
  for (int i = 0; i < w->window.rank; i++) {
    const WindowDim* dim = &w->window.dims[i];
    if (dim->tap == NO_LOOP) continue;
    if (dim->axis == NO_LOOP) {
      if (dim->dilation != 1) return false;
      w->channel_axis = dim->tap;
      w->channels = w->c.space.axes.dims[dim->tap].factor;
      summed++;
    } else {
      if (!slides_by_one(w, dim)) return false;
      *(sliding++ == 0 ? &w->row : &w->column) = *dim;
    }
  }
  return sliding == 2 && summed == 1 && w->c.space.groups[GROUP_K].count == 3;
}

static void group_pixels(Winograd* w) {
  const Group* all = &w->c.space.groups[GROUP_M];
  w->pixels = w->c.space;
  Group* groups = w->pixels.groups;
  for (int i = 0; i < all->count; i++) {
    int axis = all->axes[i];
    if (axis == w->row.axis || axis == w->column.axis) continue;
    groups[BATCH].axes[groups[BATCH].count++] = axis;
  }
  groups[PIXEL_ROW] = (Group){1, {w->row.axis}};
  groups[PIXEL_COLUMN] = (Group){1, {w->column.axis}};
}

static bool is_plain_f32(const Factor* factor) {
  return factor->input >= 0 && mlirValueIsABlockArgument(factor->value) &&
         mlirTypeIsAF32(type_of(factor->value));
}

bool match_winograd(const Contraction* c, Winograd* out) {
  *out = (Winograd){.c = *c};
  if (!is_plain_f32(&c->lhs) || !is_plain_f32(&c->rhs) ||
      !match_window(&c->kernel.hero, &out->window) ||
      !is_dense_convolution(&out->window)) {
    return false;
  }
  put_image_left(&out->c, &out->window);
  const Group* groups = out->c.space.groups;
  if (groups[BATCH].count > 0 || groups[GROUP_N].count != 1 ||
      !find_axes(out) || !can_prepack(&out->c) || is_dequantized(&out->c)) {
    return false;
  }
  group_pixels(out);
  return true;
}

static bool is_zero_or_none(Value padding) {
  if (!padding.ptr) return true;
  Attr value = constant_attr(padding);
  return value.ptr && mlirFloatAttrGetValueDouble(value) == 0;
}

bool match_winograd_image(const Winograd* w, Image* out) {
  int last = last_dim(&w->window);
  return w->window.dims[last].tap == w->channel_axis &&
         match_image(&w->c.kernel.hero, &w->window, out) &&
         is_zero_or_none(out->padding) && out->low[last] == 0 &&
         out->high[last] == 0;
}

// A dynamic batch is often 1.
static int64_t count_tiles(const Winograd* w, int64_t side) {
  const Space* space = &w->pixels;
  return group_extent(space, BATCH).factor *
         ceil_div(estimate(group_extent(space, PIXEL_ROW)), side) *
         ceil_div(estimate(group_extent(space, PIXEL_COLUMN)), side);
}

// For `count` matrix products, each of `rows` by the channels by the filters.
static double product_cycles(const Winograd* w, const CpuModel* cpu,
                             int64_t count, int64_t rows) {
  double weights = (double)count * (double)w->channels * (double)w->c.n.factor;
  return weights * fmax((double)rows / (2 * cpu_lanes(&w->c, cpu)),
                        (double)sizeof(float) / WEIGHT_BYTES_PER_CYCLE);
}

int64_t best_output_tile(const Winograd* w, const CpuModel* cpu) {
  double direct = product_cycles(w, cpu, (int64_t)WINOGRAD_TAPS * WINOGRAD_TAPS,
                                 count_tiles(w, 1));
  if (min64(w->channels, w->c.n.factor) < MIN_CHANNELS ||
      direct * 2 * cpu_lanes(&w->c, cpu) < MIN_DIRECT_PRODUCTS) {
    return 0;
  }
  double least = 0.8 * direct;
  int64_t best = 0;
  for (int64_t m = 2; m <= MAX_OUTPUT_TILE; m += 2) {
    int64_t points = (m + 2) * (m + 2);
    int64_t tiles = count_tiles(w, m);
    double vectors =
        (double)(w->channels + w->c.n.factor) / cpu_lanes(&w->c, cpu);
    double cycles = product_cycles(w, cpu, points, tiles) +
                    ((double)(points * tiles) * vectors * TRANSFORM_CYCLES);
    if (cycles < least) {
      least = cycles;
      best = m;
    }
  }
  return best;
}

Attr choose_winograd_config(const Winograd* w, const CpuModel* cpu) {
  WinogradConfig config = {.output_tile = max64(best_output_tile(w, cpu), 2)};
  int64_t side = config.output_tile + 2;
  int64_t tile_bytes = side * side * w->channels * (int64_t)sizeof(float);
  int64_t tiles = count_tiles(w, config.output_tile);
  config.tile_m = even_tile_size(
      tiles, max64(cpu->l2_bytes / 2 / tile_bytes, TASK_TILES), 1);
  int lanes = cpu_lanes(&w->c, cpu);
  RegisterTile tile = cpu->tiles[0];
  config.register_m = even_tile_size(config.tile_m, tile.rows, 1);
  config.register_n =
      lanes * even_tile_size(ceil_div(w->c.n.factor, lanes), tile.vectors, 1);
  int64_t tasks =
      ceil_div(tiles, config.tile_m) * ceil_div(w->c.n.factor, TASK_FILTERS);
  int64_t filters = tasks < ENOUGH_TASKS ? TASK_FILTERS / 2 : TASK_FILTERS;
  config.tile_n = even_tile_size(w->c.n.factor, filters, config.register_n);
  return write_config(context_of(w->c.kernel.op), fields, &config,
                      (NamedAttr){0});
}

bool apply_winograd_config(Winograd* w, const CpuModel* cpu) {
  Op op = w->c.kernel.op;
  WinogradConfig* config = &w->config;
  int lanes = cpu_lanes(&w->c, cpu);
  return read_config(op, fields, config) &&
         require(op, config->output_tile % 2 == 0,
                 "output_tile must be 2 or 4") &&
         require(op, w->channels >= lanes, "the channels must fill a vector") &&
         require(op,
                 config->register_n % lanes == 0 &&
                     config->tile_n % config->register_n == 0,
                 "a tile must be whole register tiles and vectors");
}
