// The emitter for Winograd's method. winograd.h describes the tiling. Each
// transform is a loop over the columns of a tile and one over its rows, in
// place in the scratch, which keeps the code small and the streams few.
#include "emit/config.h"
#include "emit/cpu_config.h"
#include "emit/cpu_factors.h"
#include "emit/window_stage.h"
#include "emit/winograd.h"

enum { LINE_BYTES = 64, LINE_FLOATS = LINE_BYTES / sizeof(float) };

// A vector of channels or filters for each [point][tile], in the scratch.
typedef struct {
  Value memory;
  int64_t length, tile_stride, point_stride;
} Points;

typedef struct {
  Emitter* e;
  Builder* b;
  const Winograd* w;
  const WinogradConfig* config;
  Image image;
  int m, side, lanes;
  Type vector;
  Value filters;  // the task's

  Value first_tile, tiles, n_begin, n_end;
  Value zeros;  // a pixel of padding
  Points inputs, sums;
} Task;

static Loop begin_count(const Task* t, int64_t count, int64_t step) {
  return begin_for(t->b, index_constant(t->e, 0), index_constant(t->e, count),
                   step);
}

static Value advanced(const Task* t, Value address, Value count,
                      int64_t stride) {
  return element_address(t->b, address, t->vector,
                         mul_const(t->b, count, stride));
}

static Value tiles_along(const Task* t, int group) {
  return tile_count(t->e, group_extent(&t->w->pixels, group), t->m);
}

// The first result of one of the task's tiles.
static Point locate_tile(const Task* t, Value tile) {
  Builder* b = t->b;
  Value number = add(b, t->first_tile, tile);
  Point point = {.lane_group = GROUP_N, .lanes = t->lanes};
  int groups[] = {PIXEL_COLUMN, PIXEL_ROW};
  for (int i = 0; i < COUNT_OF(groups); i++) {
    Value digit = take_dynamic_digit(b, &number, tiles_along(t, groups[i]));
    point.position[groups[i]] = mul_const(b, digit, t->m);
  }
  point.position[BATCH] = number;
  return point;
}

// The first channel of what a result reads at its first tap, or else padding.
static Value pixel_address(const Task* t, const Point* point) {
  Builder* b = t->b;
  const Window* window = &t->w->window;
  Value offset = index_constant(t->e, 0);
  Value inside = {0};
  for (int i = 0; i < window->rank; i++) {
    const WindowDim* dim = &window->dims[i];
    Index index = {.constant = dim->first - t->image.low[i]};
    if (dim->axis != NO_LOOP) index.per_axis[dim->axis] = dim->stride;
    Offset along = plain_offset(&index);
    Value at = offset_value(t->e, &t->w->pixels, &along, point);
    Value extent = image_extent(t->e, &t->image, i);
    if (index.constant < 0) {
      inside = both(b, inside, compare_const(b, GREATER_EQUAL, at, 0));
    }
    if (t->image.high[i] > 0 || dim->stride * dim->dilation > 0) {
      inside = both(b, inside, compare(b, LESS, at, extent));
    }
    offset = add(b, mul(b, offset, extent), at);
  }
  return choose(b, inside,
                advanced(t, address_of(t->e, t->image.tensor), offset, 1),
                t->zeros);
}

typedef void (*LineTransform)(Builder* b, int m, const Value* from, Value* to);

static void store_line(const Task* t, const Value* line, int count, Value first,
                       int64_t stride) {
  for (int i = 0; i < count; i++) {
    store(t->b, line[i], advanced(t, first, index_constant(t->e, i), stride),
          sizeof(float));
  }
}

// Transforms in place `lines` lines of a tile's points, to `made` values each.
// Lines lie `across` points apart, and the points of one `along`.
typedef struct {
  LineTransform transform;
  int lines, made, across, along;
} Sweep;

static void sweep(const Task* t, const Points* points, Value tile, Sweep how) {
  Builder* b = t->b;
  int64_t stride = how.along * points->point_stride;
  Loop line = begin_count(t, how.lines, 1);
  Value start =
      advanced(t, tile, line.index, how.across * points->point_stride);
  Loop at = begin_count(t, points->length, t->lanes);
  Value first = advanced(t, start, at.index, 1);
  Value from[MAX_INPUT_TILE];
  Value to[MAX_INPUT_TILE];
  for (int i = 0; i < t->side; i++) {
    from[i] = load_at(b, t->vector, first, index_constant(t->e, i * stride));
  }
  how.transform(b, t->m, from, to);
  store_line(t, to, how.made, first, stride);
  end_for(b, &at);
  end_for(b, &line);
}

// The last vector of channels overlaps the one before.
static void read_column(const Task* t, Point point, Value points) {
  Builder* b = t->b;
  int64_t channels = t->w->channels;
  Value rows[MAX_INPUT_TILE];
  for (int i = 0; i < t->side; i++) {
    rows[i] = pixel_address(t, &point);
    point.position[PIXEL_ROW] = add_const(b, point.position[PIXEL_ROW], 1);
  }
  Loop loop = begin_count(t, channels, t->lanes);
  Value channel = channels % t->lanes == 0
                      ? loop.index
                      : min_const(b, loop.index, channels - t->lanes);
  Value from[MAX_INPUT_TILE];
  Value to[MAX_INPUT_TILE];
  for (int i = 0; i < t->side; i++) {
    from[i] =
        load(b, t->vector, advanced(t, rows[i], channel, 1), sizeof(float));
  }
  transform_image_line(b, t->m, from, to);
  store_line(t, to, t->side, advanced(t, points, channel, 1),
             t->side * t->inputs.point_stride);
  end_for(b, &loop);
}

static void transform_image(const Task* t) {
  Builder* b = t->b;
  const Points* inputs = &t->inputs;
  Loop tile = begin_for(b, index_constant(t->e, 0), t->tiles, 1);
  Value points = advanced(t, inputs->memory, tile.index, inputs->tile_stride);
  Point point = locate_tile(t, tile.index);
  Loop column = begin_count(t, t->side, 1);
  point.position[PIXEL_COLUMN] =
      add(b, point.position[PIXEL_COLUMN], column.index);
  read_column(t, point,
              advanced(t, points, column.index, inputs->point_stride));
  end_for(b, &column);
  sweep(t, inputs, points,
        (Sweep){transform_image_line, t->side, t->side, t->side, 1});
  end_for(b, &tile);
}

// One point's product for one panel of filters.
typedef struct {
  Value inputs, filters, sums;
  // What follows in each stream, which the panel's strips fetch between them.
  Value next_inputs, next_filters;
} Panel;

static int64_t task_strips(const Task* t) {
  return ceil_div(t->config->tile_m, t->config->register_m);
}

// Fetches a stream at `pace` bytes for each channel of each strip.
static void fetch_ahead(const Task* t, Value stream, Value done, int64_t pace,
                        int64_t channels) {
  Builder* b = t->b;
  Value at =
      element_address(b, stream, int_type(b, 8), mul_const(b, done, pace));
  for (int64_t i = 0; i < channels * pace; i += LINE_BYTES) {
    prefetch(b, byte_address(b, at, i));
  }
}

static int64_t input_pace(const Task* t) {
  int64_t panels = t->config->tile_n / t->config->register_n;
  return ceil_div(t->inputs.point_stride * (int64_t)sizeof(float),
                  panels * task_strips(t) * t->w->channels);
}

static void multiply_strip(const Task* t, const Panel* panel, Value strip,
                           Value tile, int rows) {
  Builder* b = t->b;
  int64_t width = t->config->register_n;
  int64_t channels = t->w->channels;
  int vectors = (int)(width / t->lanes);
  Value* sums = NEW(Value, (size_t)rows * vectors);
  Value* filters = NEW(Value, vectors);
  for (int i = 0; i < rows * vectors; i++) sums[i] = zero(b, t->vector);
  Value inputs = advanced(t, panel->inputs, tile, t->inputs.tile_stride);
  int64_t turn = min64(channels & -channels, WORDS_PER_STEP);
  Loop channel = begin_for_carrying(b, index_constant(t->e, 0),
                                    index_constant(t->e, channels), turn,
                                    rows * vectors, sums);
  Value done = add(b, mul_const(b, strip, channels), channel.index);
  fetch_ahead(t, panel->next_filters, done,
              ceil_div(width * (int64_t)sizeof(float), task_strips(t)), turn);
  fetch_ahead(t, panel->next_inputs, done, input_pace(t), turn);
  Value left = advanced(t, inputs, channel.index, 1);
  Value right = advanced(t, panel->filters, channel.index, width);
  for (int64_t step = 0; step < turn; step++) {
    for (int64_t v = 0; v < vectors; v++) {
      filters[v] =
          load_at(b, t->vector, right,
                  index_constant(t->e, (step * width) + (v * t->lanes)));
    }
    for (int row = 0; row < rows; row++) {
      Value at = index_constant(t->e, (row * t->inputs.tile_stride) + step);
      Value input =
          load_factor(t->e, t->vector, element_address(b, left, t->vector, at),
                      (TurnStep){(int)step, (int)turn});
      for (int v = 0; v < vectors; v++) {
        Value* sum = &sums[(row * vectors) + v];
        *sum = mul_add(b, input, filters[v], *sum);
      }
    }
  }
  end_for(b, &channel);
  for (int row = 0; row < rows; row++) {
    store_line(
        t, &sums[(ptrdiff_t)row * vectors], vectors,
        advanced(t, panel->sums, add_const(b, tile, row), t->sums.tile_stride),
        t->lanes);
  }
  free(filters);
  free(sums);
}

// Strips are of register_m tiles, and then of one fewer, so that none is short.
static void multiply_panel(const Task* t, const Panel* panel) {
  Builder* b = t->b;
  int rows = (int)t->config->register_m;
  Value strips = ceil_div_const(b, t->tiles, rows);
  Value tall =
      max_const(b, sub(b, t->tiles, mul_const(b, strips, rows - 1)), 0);
  Loop strip = begin_for(b, index_constant(t->e, 0), tall, 1);
  multiply_strip(t, panel, strip.index, mul_const(b, strip.index, rows), rows);
  end_for(b, &strip);
  if (rows == 1) return;
  strip = begin_for(b, tall, strips, 1);
  multiply_strip(t, panel, strip.index,
                 add(b, tall, mul_const(b, strip.index, rows - 1)), rows - 1);
  end_for(b, &strip);
}

static void multiply_points(const Task* t) {
  Builder* b = t->b;
  int64_t width = t->config->register_n;
  int64_t channels = t->w->channels;
  Loop point = begin_count(t, (int64_t)t->side * t->side, 1);
  Loop n = begin_for(b, index_constant(t->e, 0), sub(b, t->n_end, t->n_begin),
                     width);
  Value before = add(b, mul_const(b, point.index, t->config->tile_n), n.index);
  Value sums = advanced(t, t->sums.memory, point.index, t->sums.point_stride);
  Panel panel = {.inputs = advanced(t, t->inputs.memory, point.index,
                                    t->inputs.point_stride),
                 .filters = advanced(t, t->filters, before, channels),
                 .sums = advanced(t, sums, n.index, 1)};
  panel.next_filters =
      advanced(t, panel.filters, index_constant(t->e, width), channels);
  Value share = mul_const(b, div_const(b, n.index, width),
                          task_strips(t) * channels * input_pace(t));
  panel.next_inputs = element_address(
      b, panel.inputs, int_type(b, 8),
      add_const(b, share, t->inputs.point_stride * (int64_t)sizeof(float)));
  multiply_panel(t, &panel);
  end_for(b, &n);
  end_for(b, &point);
}

// Over the pixels of a tile that lie inside the result, along one axis.
static Loop begin_pixels(const Task* t, Point* point, int group) {
  Builder* b = t->b;
  Size extent = group_extent(&t->w->pixels, group);
  Value count = index_constant(t->e, t->m);
  if (!is_multiple(extent, t->m)) {
    count = minimum(b, count,
                    sub(b, size_value(t->e, extent), point->position[group]));
  }
  Loop loop = begin_for(b, index_constant(t->e, 0), count, 1);
  point->position[group] = add(b, point->position[group], loop.index);
  return loop;
}

static void finish_tile(const Task* t, Point point, Value points) {
  Builder* b = t->b;
  Contraction c = t->w->c;
  c.space = t->w->pixels;
  Loop row = begin_pixels(t, &point, PIXEL_ROW);
  Loop column = begin_pixels(t, &point, PIXEL_COLUMN);
  Value sums = advanced(t, points,
                        add(b, mul_const(b, row.index, t->side), column.index),
                        t->sums.point_stride);
  for (VectorLoop n =
           vector_loop(t->e, t->n_begin, t->n_end, t->w->c.n, t->lanes);
       next_vectors(b, &n);) {
    point.position[GROUP_N] = n.position;
    point.clipped = n.clipped;
    finish_contraction(
        t->e, &c, point,
        load_at(b, t->vector, sums, sub(b, n.position, t->n_begin)));
  }
  end_for(b, &column);
  end_for(b, &row);
}

static void transform_results(const Task* t) {
  Loop tile = begin_for(t->b, index_constant(t->e, 0), t->tiles, 1);
  Value points = advanced(t, t->sums.memory, tile.index, t->sums.tile_stride);
  sweep(t, &t->sums, points,
        (Sweep){transform_result_line, t->side, t->m, 1, t->side});
  sweep(t, &t->sums, points,
        (Sweep){transform_result_line, t->m, t->m, t->side, 1});
  finish_tile(t, locate_tile(t, tile.index), points);
  end_for(t->b, &tile);
}

static Value reserve_floats(const Task* t, int64_t count) {
  return reserve_scratch(t->e,
                         index_constant(t->e, count * (int64_t)sizeof(float)));
}

// An odd number of cache lines, so that neighbours fall into different sets.
static int64_t odd_lines(int64_t floats) {
  return (ceil_div(floats, LINE_FLOATS) | 1) * LINE_FLOATS;
}

static Points reserve_points(const Task* t, int64_t length) {
  enum { CONFLICT_FLOATS = 256 };
  Points points = {.length = round_up(length, t->lanes)};
  points.tile_stride =
      length % CONFLICT_FLOATS == 0 ? odd_lines(length) : points.length;
  points.point_stride =
      odd_lines(task_strips(t) * t->config->register_m * points.tile_stride);
  points.memory =
      reserve_floats(t, (int64_t)t->side * t->side * points.point_stride);
  return points;
}

static void lay_out_scratch(Task* t) {
  Builder* b = t->b;
  t->inputs = reserve_points(t, t->w->channels);
  t->sums = reserve_points(t, t->config->tile_n);
  t->zeros = reserve_floats(t, t->inputs.length);
  Branch is_first = begin_if(b, compare_const(b, LESS, t->e->previous_task, 0));
  Loop at = begin_count(t, t->inputs.length, t->lanes);
  store_at(b, zero(b, t->vector), t->zeros, at.index);
  end_for(b, &at);
  end_if(b, &is_first);
}

// Consecutive tasks share their tiles. Returns whether the last had others.
static Value locate_task(Task* t, Value all_filters) {
  Emitter* e = t->e;
  Builder* b = t->b;
  const WinogradConfig* config = t->config;
  int64_t groups = ceil_div(t->w->c.n.factor, config->tile_n);
  Value all =
      mul(b, size_value(e, group_extent(&t->w->pixels, BATCH)),
          mul(b, tiles_along(t, PIXEL_ROW), tiles_along(t, PIXEL_COLUMN)));
  e->tasks = mul_const(b, ceil_div_const(b, all, config->tile_m), groups);
  Value block = e->task;
  t->n_begin = mul_const(b, take_digit(b, &block, groups), config->tile_n);
  t->n_end =
      min_const(b, add_const(b, t->n_begin, config->tile_n), t->w->c.n.factor);
  t->first_tile = mul_const(b, block, config->tile_m);
  t->tiles = is_constant(all, config->tile_m)
                 ? all
                 : min_const(b, sub(b, all, t->first_tile), config->tile_m);
  t->filters = advanced(t, all_filters, t->n_begin,
                        (int64_t)t->side * t->side * t->w->channels);
  // No task, -1, divides to no block.
  return compare(b, NOT_EQUAL, block, div_const(b, e->previous_task, groups));
}

// Null unless they are laid out as the config reads them.
static Value transformed_filters(const Winograd* w) {
  Op unpack = factor_source(&w->c, &w->c.rhs);
  if (!op_is(unpack, "tc.unpack")) return (Value){0};
  Value packed = operand(unpack, 0);
  bool fits = mlirValueIsABlockArgument(packed) &&
              same_type(type_of(packed), transformed_filters_type(w));
  return fits ? packed : (Value){0};
}

bool emit_winograd(Emitter* e) {
  Contraction c;
  Winograd w;
  Task t = {.e = e, .b = &e->b, .w = &w, .config = &w.config};
  if (!read_contraction(e->kernel, &c)) return false;
  if (!e->target.cpu || !match_winograd(&c, &w) ||
      !match_winograd_image(&w, &t.image)) {
    return error_at(location_of(e->kernel),
                    "this kernel holds no convolution for Winograd's method");
  }
  if (!apply_winograd_config(&w, e->target.cpu) ||
      !require(e->kernel, transformed_filters(&w).ptr,
               "its filters are not transformed to match")) {
    return false;
  }
  t.m = (int)w.config.output_tile;
  t.side = t.m + 2;
  t.lanes = cpu_lanes(&c, e->target.cpu);
  t.vector = vector_type(t.lanes, c.sum_type);
  Value changed = locate_task(&t, address_of(e, transformed_filters(&w)));
  lay_out_scratch(&t);
  Branch is_stale = begin_if(t.b, changed);
  transform_image(&t);
  end_if(t.b, &is_stale);
  multiply_points(&t);
  transform_results(&t);
  return true;
}
