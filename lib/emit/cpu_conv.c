// The dense convolution emitter for CPUs. conv_config.h describes the tiling.
#include "emit/config.h"
#include "emit/conv_config.h"
#include "emit/cpu_factors.h"
#include "emit/prepack.h"
#include "emit/shuffles.h"

enum {
  LINE_BYTES = 64,
  MAX_UNROLLED_STEPS = 12,
  // Fewer steps than this are not worth a turn of the loop.
  MIN_UNROLLED_STEPS = 3,
  // Transposing runs this short moves nothing across a vector's halves.
  RUN_LENGTH = 4,
};

// Where a task works.
typedef struct {
  Value batch, m_begin, n_begin;
  Value first[MAX_DIMS];  // along each loop
} Place;

typedef struct {
  Emitter* e;
  Builder* b;
  const Convolution* v;
  const Contraction* c;
  int lanes, rows, vectors;
  Type sum_vector;
  int64_t channels, block_channels;
  int64_t padded_pixels;  // of a band
  Prepacked filters;
  Stage stage;

  Place place;
  Value pixels, n_end;
  // In the worker's scratch.
  Value pixel_offsets;  // into the stage
  Value sums;           // [panel][pixel][filter]
  Value planes;         // one panel's sums, as [filter][pixel]

  // The block of channels and the panel of filters in hand.
  Value channel, channel_count, n;
  Place next_block;
} Task;

static bool has_one_block(const Task* t) {
  return t->block_channels == t->channels;
}

static Value stage_lanes(const Stage* stage, Value lanes) {
  const Contraction* c = stage->user;
  Point point = {.lanes = (int)element_count(type_of(lanes))};
  return evaluate_factor(stage->e, c, &c->lhs, point, lanes);
}

// Neighbouring tasks share a band, and differ in their filters.
static Place locate(const Task* t, Value number) {
  Emitter* e = t->e;
  Builder* b = t->b;
  const Space* space = &t->c->space;
  Place place;
  for (int i = 0; i < MAX_DIMS; i++) place.first[i] = index_constant(e, 0);
  int64_t tile_n = t->v->config.tile_n;
  place.n_begin = mul_const(
      b, take_digit(b, &number, ceil_div(t->c->n.factor, tile_n)), tile_n);
  int axis = space->groups[GROUP_M].axes[0];
  int64_t tile = t->v->box.tile[axis];
  Value band = take_dynamic_digit(b, &number,
                                  tile_count(e, space->axes.dims[axis], tile));
  place.first[axis] = mul_const(b, band, tile);
  place.m_begin = mul_const(b, band, band_pixels(t->v));
  place.batch = number;
  for (int i = space->groups[BATCH].count - 1; i >= 0; i--) {
    axis = space->groups[BATCH].axes[i];
    place.first[axis] =
        take_dynamic_digit(b, &number, size_value(e, space->axes.dims[axis]));
  }
  return place;
}

// Rows of a register tile that lie past the band repeat its first pixels.
static void list_pixels(const Task* t) {
  Builder* b = t->b;
  Loop pixel = begin_for(b, index_constant(t->e, 0),
                         index_constant(t->e, t->padded_pixels), 1);
  store_at(
      b,
      box_offset(b, &t->v->box, &t->c->space.groups[GROUP_M], 0, pixel.index),
      t->pixel_offsets, pixel.index);
  end_for(b, &pixel);
}

// A register tile.
typedef struct {
  Value pixel;
  Value* rows;  // addresses in the stage
  Value* sums;
  Value ahead;  // the part of the next panel that it fetches; may be null
} Tile;

static Value filter_address(const Task* t, Value n, Value channel) {
  Builder* b = t->b;
  int64_t panel = t->v->config.register_n;
  Value offset =
      add(b, mul_const(b, div_const(b, n, panel), t->filters.panel_stride),
          mul_const(b, channel, taps_per_channel(t->v) * panel));
  return element_address(b, t->filters.address, t->filters.element, offset);
}

// `step` counts K from the block's start, and `staged` is its offset.
static void multiply_step(const Task* t, const Tile* tile, Value filters,
                          Value step, Value staged, TurnStep in_turn) {
  Builder* b = t->b;
  Value* rhs = NEW(Value, t->vectors);
  Value first = mul_const(b, step, t->v->config.register_n);
  for (int v = 0; v < t->vectors; v++) {
    Value input = load_at(b, vector_type(t->lanes, t->filters.element), filters,
                          add_const(b, first, (int64_t)v * t->lanes));
    rhs[v] = evaluate_factor(t->e, t->c, &t->c->rhs, (Point){.lanes = t->lanes},
                             input);
  }
  for (int row = 0; row < t->rows; row++) {
    Value address = element_address(b, tile->rows[row], t->c->sum_type, staged);
    Value lhs = load_factor(t->e, t->sum_vector, address, in_turn);
    for (int v = 0; v < t->vectors; v++) {
      Value* sum = &tile->sums[(row * t->vectors) + v];
      *sum = mul_add(b, lhs, rhs[v], *sum);
    }
  }
  free(rhs);
}

static int64_t band_tiles(const Task* t) {
  return ceil_div(band_pixels(t->v), t->rows);
}

// The bytes of the next panel that a tile fetches for each step of K.
static int64_t prefetch_pace(const Task* t) {
  return ceil_div(t->v->config.register_n * element_bytes(t->filters.element),
                  band_tiles(t));
}

// The tiles that share a panel each fetch a part of the next one, a little on
// every turn, so that memory works while they multiply.
static void prefetch_filters(const Task* t, const Tile* tile, Value step,
                             int64_t steps) {
  if (!tile->ahead.ptr) return;
  Builder* b = t->b;
  int64_t pace = prefetch_pace(t);
  Value at =
      element_address(b, tile->ahead, int_type(b, 8), mul_const(b, step, pace));
  for (int64_t i = 0; i < steps * pace; i += LINE_BYTES) {
    prefetch(b, byte_address(b, at, i));
  }
}

// Steps through the axes of K from `depth` on, which have `inner` steps.
static void multiply_from(const Task* t, const Tile* tile, int depth,
                          int64_t inner, Value step, Value staged) {
  Builder* b = t->b;
  const Group* k = &t->c->space.groups[GROUP_K];
  int axis = k->axes[depth];
  int64_t extent = t->v->box.tile[axis];
  bool is_channels = axis == t->v->channel_axis;
  inner /= extent;
  int64_t turn = 1;
  while (turn * inner < MIN_UNROLLED_STEPS && extent % (2 * turn) == 0 &&
         (!is_channels || t->channels % (2 * turn) == 0)) {
    turn *= 2;
  }
  Loop loop = begin_for_carrying(
      b, index_constant(t->e, 0),
      is_channels ? t->channel_count : index_constant(t->e, extent), turn,
      t->rows * t->vectors, tile->sums);
  step = add(b, step, mul_const(b, loop.index, inner));
  int64_t stride = t->v->box.stride[axis];
  staged = add(b, staged, mul_const(b, loop.index, stride));
  if (inner > MAX_UNROLLED_STEPS) {
    multiply_from(t, tile, depth + 1, inner, step, staged);
  } else {
    prefetch_filters(t, tile, step, turn * inner);
    Value filters = filter_address(t, t->n, t->channel);
    for (int64_t i = 0; i < turn * inner; i++) {
      Value tap = box_offset(b, &t->v->box, k, depth + 1,
                             index_constant(t->e, i % inner));
      multiply_step(t, tile, filters, add_const(b, step, i),
                    add(b, staged, add_const(b, tap, i / inner * stride)),
                    inner == 1 && stride == 1 ? (TurnStep){(int)i, (int)turn}
                                              : (TurnStep){0, 1});
    }
  }
  end_for(b, &loop);
}

static Value sum_offset(const Task* t, Value pixel, Value filter) {
  Builder* b = t->b;
  Value offset = add(b, mul_const(b, pixel, t->v->config.register_n), filter);
  if (has_one_block(t)) return offset;
  return add(b, offset,
             mul_const(b, sub(b, t->n, t->place.n_begin), t->padded_pixels));
}

static void store_sums(const Task* t, const Tile* tile, bool adds) {
  Builder* b = t->b;
  Value first = sum_offset(t, tile->pixel, index_constant(t->e, 0));
  for (int i = 0; i < t->rows * t->vectors; i++) {
    Value at = add_const(b, first, (int64_t)i * t->lanes);
    Value sum = tile->sums[i];
    if (adds) sum = add(b, load_at(b, t->sum_vector, t->sums, at), sum);
    store_at(b, sum, t->sums, at);
  }
}

static Value is_last_block(const Task* t) {
  if (has_one_block(t)) return (Value){0};
  return compare_const(t->b, GREATER_EQUAL, t->channel,
                       t->channels - t->block_channels);
}

// A panel's results are stored at once, which would wait for every line. In a
// planar result, the pixels take turns at the filters.
static void prefetch_results(const Task* t, const Tile* tile) {
  Builder* b = t->b;
  Value tensor = result(t->e->kernel, 0);
  if (!exceeds_cache(tensor, t->e->target.cpu)) return;
  Type element = storage_type(type_of(tensor));
  Offset layout = result_offset(&t->c->kernel, 0);
  int64_t panel = t->v->config.register_n;
  int64_t line = min64(panel, LINE_BYTES / element_bytes(element));
  Branch last = begin_if(b, is_last_block(t));
  for (int row = 0; row < t->rows; row++) {
    Value pixel = add_const(b, tile->pixel, row);
    Value n = t->n;
    if (has_planar_result(t->v)) n = add(b, n, mod_const(b, pixel, line));
    for (int64_t at = 0; at < panel; at += line) {
      Point point = {.position = {t->place.batch,
                                  add(b, t->place.m_begin, pixel),
                                  add_const(b, n, at)}};
      Value offset = offset_value(t->e, &t->c->space, &layout, &point);
      prefetch(b,
               element_address(b, address_of(t->e, tensor), element, offset));
    }
  }
  end_if(b, &last);
}

static bool streams_filters(const Task* t) {
  return exceeds_cache(factor_input(t->c, &t->c->rhs), t->e->target.cpu);
}

// Filters that stream through the cache push out even a small image.
static void prefetch_image(const Task* t, Value tile_number) {
  if (!exceeds_cache(t->v->image.tensor, t->e->target.cpu) &&
      !streams_filters(t))
    return;
  Builder* b = t->b;
  const ConvConfig* config = &t->v->config;
  int64_t tiles = band_tiles(t);
  Value panel =
      div_const(b, sub(b, t->n, t->place.n_begin), config->register_n);
  prefetch_stage(&t->stage, t->next_block.first,
                 add(b, mul_const(b, panel, tiles), tile_number),
                 tiles * config->tile_n / config->register_n);
}

// The filters that follow those in hand: the next panel, or else the first
// panel of the next block.
static Value next_filters(const Task* t) {
  Builder* b = t->b;
  Value n = add_const(b, t->n, t->v->config.register_n);
  int axis = t->v->channel_axis;
  Value channel = axis == NO_LOOP ? t->channel : t->next_block.first[axis];
  return choose(b, compare(b, LESS, n, t->n_end),
                filter_address(t, n, t->channel),
                filter_address(t, t->next_block.n_begin, channel));
}

static void multiply_panel(const Task* t) {
  Builder* b = t->b;
  int count = t->rows * t->vectors;
  int64_t steps = t->block_channels * taps_per_channel(t->v);
  Value start = index_constant(t->e, 0);
  Value ahead = next_filters(t);
  Loop number = begin_for(b, start, ceil_div_const(b, t->pixels, t->rows), 1);
  Tile tile = {mul_const(b, number.index, t->rows), NEW(Value, t->rows),
               NEW(Value, count), (Value){0}};
  if (streams_filters(t)) {
    tile.ahead =
        element_address(b, ahead, int_type(b, 8),
                        mul_const(b, number.index, steps * prefetch_pace(t)));
  }
  prefetch_image(t, number.index);
  prefetch_results(t, &tile);
  for (int row = 0; row < t->rows; row++) {
    Value offset = load_at(b, t->e->index, t->pixel_offsets,
                           add_const(b, tile.pixel, row));
    tile.rows[row] =
        element_address(b, t->stage.memory, t->c->sum_type, offset);
  }
  for (int i = 0; i < count; i++) tile.sums[i] = zero(b, t->sum_vector);
  multiply_from(t, &tile, 0, steps, start, start);
  if (has_one_block(t)) {
    store_sums(t, &tile, false);
  } else {
    Branch is_first = begin_if(b, compare_const(b, EQUAL, t->channel, 0));
    store_sums(t, &tile, false);
    begin_else(b, &is_first);
    store_sums(t, &tile, true);
    end_if(b, &is_first);
  }
  end_for(b, &number);
  free(tile.rows);
  free(tile.sums);
}

static Value panel_end(const Task* t) {
  return minimum(t->b, add_const(t->b, t->n, t->v->config.register_n),
                 t->n_end);
}

static void finish_along_filters(const Task* t) {
  Builder* b = t->b;
  Loop pixel = begin_for(b, index_constant(t->e, 0), t->pixels, 1);
  Value m = add(b, t->place.m_begin, pixel.index);
  for (VectorLoop n = vector_loop(t->e, t->n, panel_end(t), t->c->n, t->lanes);
       next_vectors(b, &n);) {
    Value sum = load_at(b, t->sum_vector, t->sums,
                        sum_offset(t, pixel.index, sub(b, n.position, t->n)));
    finish_contraction(
        t->e, t->c,
        (Point){{t->place.batch, m, n.position}, GROUP_N, t->lanes, n.clipped},
        sum);
  }
  end_for(b, &pixel);
}

// Makes the planes of `length` filters from `filter` on.
static void transpose_sums(const Task* t, Value filter, int length) {
  Builder* b = t->b;
  Type run = vector_type(length, t->c->sum_type);
  Loop pixel = begin_for(b, index_constant(t->e, 0), t->pixels, t->lanes);
  Value vectors[RUN_LENGTH];
  for (int i = 0; i < length; i++) {
    Value runs[MAX_LANES];
    for (int part = 0; part < t->lanes / length; part++) {
      Value from = add_const(b, pixel.index, ((int64_t)part * length) + i);
      runs[part] = load_at(b, run, t->sums, sum_offset(t, from, filter));
    }
    vectors[i] = concatenate(b, runs, t->lanes / length);
  }
  transpose_squares(b, vectors, length);
  for (int i = 0; i < length; i++) {
    store_at(b, vectors[i], t->planes,
             add_const(b, pixel.index, i * t->padded_pixels));
  }
  end_for(b, &pixel);
}

static void finish_pixels(const Task* t, Value n, Value plane, Value begin,
                          Value end, int lanes) {
  Builder* b = t->b;
  Loop pixel = begin_for(b, begin, end, lanes);
  Value sum = load_at(b, lanes > 1 ? t->sum_vector : t->c->sum_type, t->planes,
                      add(b, plane, pixel.index));
  Value m = add(b, t->place.m_begin, pixel.index);
  finish_contraction(
      t->e, t->c, (Point){{t->place.batch, m, n}, GROUP_M, lanes, false}, sum);
  end_for(b, &pixel);
}

// A band starts at a whole step of M's first axis, so its vectors are aligned
// wherever space.h counts on that.
static void finish_along_pixels(const Task* t) {
  Builder* b = t->b;
  int length = (int)min64(RUN_LENGTH, t->lanes);
  Value start = index_constant(t->e, 0);
  Value whole = mul_const(b, div_const(b, t->pixels, t->lanes), t->lanes);
  Value end = panel_end(t);
  Loop first = begin_for(b, t->n, end, length);
  transpose_sums(t, sub(b, first.index, t->n), length);
  Loop n = begin_for(b, first.index,
                     minimum(b, add_const(b, first.index, length), end), 1);
  Value plane = mul_const(b, sub(b, n.index, first.index), t->padded_pixels);
  finish_pixels(t, n.index, plane, start, whole, t->lanes);
  finish_pixels(t, n.index, plane, whole, t->pixels, 1);
  end_for(b, &n);
  end_for(b, &first);
}

// The block that follows this one, which after the last is the next task's.
static Place locate_next_block(const Task* t) {
  Builder* b = t->b;
  Value last = is_last_block(t);
  Value next_task = add_const(b, t->e->task, 1);
  if (!last.ptr) return locate(t, next_task);
  Place next = locate(t, choose(b, last, next_task, t->e->task));
  Value* channel = &next.first[t->v->channel_axis];
  *channel =
      choose(b, last, *channel, add_const(b, t->channel, t->block_channels));
  return next;
}

static void multiply_block(Task* t) {
  Builder* b = t->b;
  t->channel_count = index_constant(t->e, t->block_channels);
  if (t->channels % t->block_channels != 0) {
    Value left = sub(b, index_constant(t->e, t->channels), t->channel);
    t->channel_count = minimum(b, left, t->channel_count);
  }
  if (!has_one_block(t)) t->place.first[t->v->channel_axis] = t->channel;
  fill_stage(&t->stage, t->place.first);
  t->next_block = locate_next_block(t);
  Loop n = begin_for(b, t->place.n_begin, t->n_end, t->v->config.register_n);
  t->n = n.index;
  multiply_panel(t);
  Branch last = begin_if(b, is_last_block(t));
  if (has_planar_result(t->v)) {
    finish_along_pixels(t);
  } else {
    finish_along_filters(t);
  }
  end_if(b, &last);
  end_for(b, &n);
}

static Value reserve(const Task* t, Type type, int64_t count) {
  return reserve_scratch(t->e,
                         index_constant(t->e, count * element_bytes(type)));
}

static void lay_out_scratch(Task* t) {
  const ConvConfig* config = &t->v->config;
  Type type = t->c->sum_type;
  t->padded_pixels = round_up(round_up(band_pixels(t->v), t->rows), t->lanes);
  t->pixel_offsets = reserve(t, t->e->index, t->padded_pixels);
  t->sums = reserve(t, type,
                    t->padded_pixels * (has_one_block(t) ? config->register_n
                                                         : config->tile_n));
  t->planes = reserve(t, type, t->padded_pixels * RUN_LENGTH);
  t->stage = (Stage){.e = t->e,
                     .window = &t->v->window,
                     .image = &t->v->image,
                     .loops = t->c->space.axes,
                     .box = t->v->box,
                     .element = type,
                     .memory = reserve(t, type, t->v->box.elements),
                     .convert = stage_lanes,
                     .user = t->c};
}

static bool emit_task(Emitter* e, const Convolution* v) {
  Builder* b = &e->b;
  const Contraction* c = &v->c;
  Task t = {.e = e, .b = b, .v = v, .c = c};
  t.lanes = cpu_lanes(c, e->target.cpu);
  t.rows = (int)v->config.register_m;
  t.vectors = (int)(v->config.register_n / t.lanes);
  t.sum_vector = vector_type(t.lanes, c->sum_type);
  t.channels = c->k.factor / taps_per_channel(v);
  t.block_channels = min64(t.channels, v->config.tile_k);
  e->tasks = mul(
      b, mul(b, size_value(e, c->batch), tile_count(e, c->m, band_pixels(v))),
      tile_count(e, c->n, v->config.tile_n));
  t.place = locate(&t, e->task);
  t.pixels = index_constant(e, band_pixels(v));
  if (!is_multiple(c->m, band_pixels(v))) {
    t.pixels =
        minimum(b, sub(b, size_value(e, c->m), t.place.m_begin), t.pixels);
  }
  t.n_end = min_const(b, add_const(b, t.place.n_begin, v->config.tile_n),
                      c->n.factor);
  CpuConfig layout = filter_layout(v);
  if (!find_prepacked(e, c, &layout, t.place.batch, &t.filters) ||
      !require(e->kernel, t.filters.address.ptr,
               "its filters are not packed")) {
    return false;
  }
  lay_out_scratch(&t);
  Branch is_first = begin_if(b, compare_const(b, LESS, e->previous_task, 0));
  list_pixels(&t);
  end_if(b, &is_first);
  t.channel = index_constant(e, 0);
  if (has_one_block(&t)) {
    multiply_block(&t);
    return true;
  }
  Loop block =
      begin_for(b, t.channel, index_constant(e, t.channels), t.block_channels);
  t.channel = block.index;
  multiply_block(&t);
  end_for(b, &block);
  return true;
}

bool emit_convolution(Emitter* e) {
  Contraction c;
  Convolution v;
  if (!read_contraction(e->kernel, &c)) return false;
  if (!e->target.cpu || !match_convolution(&c, &v)) {
    return error_at(location_of(e->kernel),
                    "this kernel holds no convolution that a CPU can run");
  }
  return apply_conv_config(&v, e->target.cpu) && emit_task(e, &v);
}
