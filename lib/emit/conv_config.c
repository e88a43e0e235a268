#include "emit/conv_config.h"

#include <math.h>

#include "emit/config.h"
#include "emit/prepack.h"

static const ConfigField fields[] = {
    CONFIG_FIELD(ConvConfig, register_m, 1, 32),
    CONFIG_FIELD(ConvConfig, register_n, 1, 512),
    CONFIG_FIELD(ConvConfig, tile_m, 1, 1 << 14),
    CONFIG_FIELD(ConvConfig, tile_n, 1, 1 << 14),
    CONFIG_FIELD(ConvConfig, tile_k, 1, 1 << 14),
    {0}};

enum {
  // Each reads all its filters, and repeats the rows around it.
  BAND_PIXELS = 256,
  MIN_BAND_PIXELS = 128,
  CACHE_SHARES = 4,
  // So that a block is whole cache lines where channels are contiguous.
  CHANNEL_UNIT = 16,
  // The steps of K in a block. A panel's filters and the next panel's then fit
  // the L1 cache.
  BLOCK_STEPS = 144,
  // Where pixels share cache lines, longer blocks measure faster.
  PLANAR_BLOCK_STEPS = 288,
  // The lines of the stage that a register tile reads must stay there too.
  BLOCK_CHANNELS = 64,
  // Each tile of N stages the image again, which this many products hide.
  PRODUCTS_PER_STAGED = 384,
  // Each row of a register tile keeps an address in a register.
  MAX_ROWS = 12,
  MAX_BOX_ELEMENTS = 1 << 24,
};

static int64_t extent_along(const Convolution* v, int axis) {
  return estimate(v->c.space.axes.dims[axis]);
}

// The longest reduction that indexes a dimension of the image by itself.
static int find_channel_axis(const Convolution* v) {
  int best = NO_LOOP;
  for (int i = 0; i < v->window.rank; i++) {
    const WindowDim* dim = &v->window.dims[i];
    if (dim->axis == NO_LOOP && dim->dilation == 1 &&
        (best == NO_LOOP ||
         extent_along(v, dim->tap) > extent_along(v, best))) {
      best = dim->tap;
    }
  }
  return best;
}

static void measure_groups(Contraction* c) {
  c->batch = group_extent(&c->space, BATCH);
  c->m = group_extent(&c->space, GROUP_M);
  c->n = group_extent(&c->space, GROUP_N);
}

// Moves the outermost axis of M to the batch.
static void narrow_band(Contraction* c) {
  Offset layout = result_offset(&c->kernel, 0);
  Group* pixels = &c->space.groups[GROUP_M];
  add_axis(&c->space, BATCH, pixels->axes[0], &layout);
  memmove(pixels->axes, pixels->axes + 1, --pixels->count * sizeof(int));
  measure_groups(c);
}

void put_image_left(Contraction* c, const Window* window) {
  if (c->rhs.input != window->input) return;
  Factor image = c->rhs;
  c->rhs = c->lhs;
  c->lhs = image;
  c->lhs.group = GROUP_M;
  c->rhs.group = GROUP_N;
  Group pixels = c->space.groups[GROUP_N];
  c->space.groups[GROUP_N] = c->space.groups[GROUP_M];
  c->space.groups[GROUP_M] = pixels;
  measure_groups(c);
}

static void put_channels_first(Convolution* v) {
  Group* k = &v->c.space.groups[GROUP_K];
  for (int i = k->count - 1; i > 0; i--) {
    if (k->axes[i] != v->channel_axis) continue;
    k->axes[i] = k->axes[i - 1];
    k->axes[i - 1] = v->channel_axis;
  }
}

bool has_planar_result(const Convolution* v) {
  Offset layout = result_offset(&v->c.kernel, 0);
  return lane_step(&v->c.space, &layout, GROUP_M, 1) == 1;
}

int64_t taps_per_channel(const Convolution* v) {
  return v->c.k.factor /
         (v->channel_axis == NO_LOOP ? 1 : extent_along(v, v->channel_axis));
}

// Vectors of results must be contiguous, and a dynamic batch is often 1.
static bool is_band_too_wide(const Convolution* v) {
  const Space* space = &v->c.space;
  const Group* pixels = &space->groups[GROUP_M];
  if (pixels->count < 2) return false;
  Offset layout = result_offset(&v->c.kernel, 0);
  if (has_planar_result(v) &&
      lane_step(space, &layout, GROUP_M, INT32_MAX) != 1) {
    return true;
  }
  const WindowDim* outermost = &v->window.dims[0];
  return !is_known(space->axes.dims[pixels->axes[0]]) &&
         outermost->axis == pixels->axes[0] && outermost->tap == NO_LOOP;
}

bool match_convolution(const Contraction* c, Convolution* out) {
  *out = (Convolution){.c = *c};
  // One tap on one channel leaves no loop to sum along.
  if (c->space.groups[GROUP_K].count == 0) return false;
  const Generic* hero = &c->kernel.hero;
  if (!match_window(hero, &out->window) ||
      !is_dense_convolution(&out->window) ||
      !match_image(hero, &out->window, &out->image)) {
    return false;
  }
  put_image_left(&out->c, &out->window);
  out->channel_axis = find_channel_axis(out);
  put_channels_first(out);
  while (is_band_too_wide(out)) narrow_band(&out->c);
  // That is a matmul, whose emitter wastes lanes only on small planes.
  if (is_pointwise(&out->window) && !out->image.padding.ptr &&
      !(has_planar_result(out) && estimate(out->c.m) <= BAND_PIXELS)) {
    return false;
  }
  Op source = factor_source(&out->c, &out->c.rhs);
  return out->c.space.groups[GROUP_M].count > 0 && !out->c.lhs.reads_more &&
         can_prepack(&out->c) && !is_dequantized(&out->c) &&
         (!source.ptr || op_is(source, "tc.unpack")) &&
         taps_per_channel(out) <= MAX_BOX_ELEMENTS / BAND_PIXELS;
}

// The pixels in each step of M's first axis.
static Size slice_pixels(const Convolution* v) {
  const Group* pixels = &v->c.space.groups[GROUP_M];
  Size size = known_size(1);
  for (int i = 1; i < pixels->count; i++) {
    size = size_times(size, v->c.space.axes.dims[pixels->axes[i]]);
  }
  return size;
}

static void plan_band(Convolution* v) {
  while (!is_known(slice_pixels(v)) ||
         slice_pixels(v).factor > v->config.tile_m) {
    narrow_band(&v->c);
  }
  int64_t tile[MAX_DIMS];
  const Space* space = &v->c.space;
  for (int axis = 0; axis < MAX_DIMS; axis++) tile[axis] = 1;
  for (int group = GROUP_M; group <= GROUP_K; group += GROUP_K - GROUP_M) {
    for (int i = 0; i < space->groups[group].count; i++) {
      int axis = space->groups[group].axes[i];
      tile[axis] = extent_along(v, axis);
    }
  }
  int first = space->groups[GROUP_M].axes[0];
  tile[first] = min64(tile[first], v->config.tile_m / slice_pixels(v).factor);
  if (v->channel_axis != NO_LOOP) {
    tile[v->channel_axis] = min64(tile[v->channel_axis], v->config.tile_k);
  }
  v->box = plan_box(&v->window, tile);
}

int64_t band_pixels(const Convolution* v) {
  return slice_pixels(v).factor *
         v->box.tile[v->c.space.groups[GROUP_M].axes[0]];
}

static int64_t task_count(const Convolution* v) {
  return estimate(v->c.batch) * ceil_div(estimate(v->c.m), v->config.tile_m) *
         ceil_div(v->c.n.factor, v->config.tile_n);
}

// A copy of `whole` with bands of equal size, of up to `limit` pixels.
static Convolution with_bands(const Convolution* whole, int64_t limit) {
  Convolution v = *whole;
  v.config.tile_m = limit;
  v.config.tile_k = 1;
  plan_band(&v);
  int64_t slice = slice_pixels(&v).factor;
  v.config.tile_m = even_tile_size(estimate(v.c.m), limit, slice);
  plan_band(&v);
  return v;
}

// Two multiplies and two loads start in a cycle, and a sum takes four cycles to
// be ready. A tile with just enough sums to cover that loses a little.
static double step_cycles(int64_t rows, int64_t vectors) {
  double loads = (double)(rows + vectors);
  return fmax(fmax((double)(rows * vectors), loads) / 2, 4.5) + (loads / 16);
}

static void choose_register_tile(Convolution* v, const CpuModel* cpu) {
  int64_t lanes = cpu_lanes(&v->c, cpu);
  int64_t filters = ceil_div(v->c.n.factor, lanes);
  double best = INFINITY;
  for (const RegisterTile* tile = cpu->tiles; tile->rows; tile++) {
    int64_t vectors = min64(tile->vectors, filters);
    int64_t most = min64(tile->rows, MAX_ROWS);
    for (int64_t rows = most; rows > most / 2; rows--) {
      double cycles = (double)ceil_div(filters, vectors) *
                      (double)ceil_div(v->config.tile_m, rows) *
                      step_cycles(rows, vectors);
      if (cycles >= 0.97 * best) continue;
      best = cycles;
      v->config.register_m = rows;
      v->config.register_n = vectors * lanes;
    }
  }
}

// The elements that the sums may take, and likewise a staged block. They share
// the L2 cache with the next block and the filters that stream through it.
static int64_t cache_room(const Convolution* v, const CpuModel* cpu) {
  return cpu->l2_bytes / CACHE_SHARES / element_bytes(v->c.sum_type);
}

static void choose_channels(Convolution* v, int64_t limit) {
  if (v->channel_axis == NO_LOOP) return;
  int64_t channels = extent_along(v, v->channel_axis);
  int64_t unit = limit >= CHANNEL_UNIT ? CHANNEL_UNIT : 1;
  v->config.tile_k = min64(channels, even_tile_size(channels, limit, unit));
  plan_band(v);
}

static void choose_filters(Convolution* v, const CpuModel* cpu) {
  ConvConfig* config = &v->config;
  int64_t panel_sums = config->tile_m * config->register_n;
  int64_t panels = ceil_div(v->c.n.factor, config->register_n);
  int64_t least = ceil_div(PRODUCTS_PER_STAGED * v->box.elements,
                           config->tile_k * taps_per_channel(v) * panel_sums);
  int64_t count = even_tile_size(panels, cache_room(v, cpu) / panel_sums, 1);
  config->tile_n = count * config->register_n;
  // The fewer the tasks, the more staging it is worth to have twice as many.
  while (task_count(v) < ENOUGH_TASKS && count > 1 &&
         count * ENOUGH_TASKS >= 4 * least * task_count(v)) {
    count = even_tile_size(panels, ceil_div(count, 2), 1);
    config->tile_n = count * config->register_n;
  }
}

static Convolution plan(const Convolution* whole, const CpuModel* cpu,
                        int64_t pixels) {
  Convolution v = with_bands(whole, pixels);
  int64_t fitting = 2 * cache_room(&v, cpu) / v.box.elements;
  int64_t steps =
      has_channels_last(&v.window) ? BLOCK_STEPS : PLANAR_BLOCK_STEPS;
  int64_t most = min64(steps / taps_per_channel(&v), BLOCK_CHANNELS);
  choose_channels(&v, min64(max64(most, CHANNEL_UNIT), fitting));
  choose_register_tile(&v, cpu);
  choose_filters(&v, cpu);
  return v;
}

Attr choose_conv_config(const Convolution* whole, const CpuModel* cpu) {
  int64_t pixels = BAND_PIXELS;
  Convolution v = plan(whole, cpu, pixels);
  while (pixels > MIN_BAND_PIXELS
             ? v.box.elements > cache_room(&v, cpu) ||
                   task_count(&v) < ENOUGH_TASKS / 2
             : pixels > 1 && v.box.elements > cpu->l2_bytes) {
    pixels /= 2;
    v = plan(whole, cpu, pixels);
  }
  return write_config(context_of(v.c.kernel.op), fields, &v.config,
                      (NamedAttr){0});
}

bool apply_conv_config(Convolution* v, const CpuModel* cpu) {
  Op op = v->c.kernel.op;
  ConvConfig* config = &v->config;
  if (!read_config(op, fields, config)) return false;
  plan_band(v);
  return require(op,
                 config->register_n % cpu_lanes(&v->c, cpu) == 0 &&
                     config->tile_n % config->register_n == 0,
                 "a tile must be whole register tiles and vectors") &&
         require(op, v->box.elements <= MAX_BOX_ELEMENTS,
                 "a task would stage too much of the image");
}

CpuConfig filter_layout(const Convolution* v) {
  return (CpuConfig){.panel_n = v->config.register_n, .k_per_word = 1};
}
