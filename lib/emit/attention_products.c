#include "emit/attention_products.h"

#include "emit/attention_config.h"
#include "emit/cpu_factors.h"
#include "emit/shuffles.h"
#include "emit/streaming.h"

enum {
  MAX_TILE_SUMS = 32,
  UNROLLED_DEPTH = 4,
  MAX_PREFETCHED_BYTES = 1024,
  KEYS_AHEAD = 128,

  // Squares of this side are transposed without crossing 16-byte lanes.
  SQUARE = 4,
};

static Type floats(const Emitter* e) {
  return vector_type(float_lanes(e), f32_type(&e->b));
}

Value scratch_element(Builder* b, ScratchRows rows, Value row, Value column) {
  Value start =
      element_address(b, rows.base, f32_type(b), mul(b, row, rows.stride));
  return element_address(b, start, f32_type(b), column);
}

Value evaluate_padded(Emitter* e, const Space* space, const Traced* x,
                      Point point) {
  Evaluator evaluator = evaluator_at(e, space, point);
  Value lanes = evaluate_traced(&evaluator, x);
  free_evaluator(&evaluator);
  Value inside = lane_mask(e, space, &point);
  return inside.ptr ? choose(&e->b, inside, lanes, zero(&e->b, type_of(lanes)))
                    : lanes;
}

static bool is_in_memory(const Emitter* e, const Access* access) {
  return access->tensor.ptr && map_find(&e->addresses, access->tensor.ptr);
}

static Value access_address(Emitter* e, const Space* space,
                            const Access* access, const Point* point) {
  return element_address(&e->b, address_of(e, access->tensor),
                         storage_type(type_of(access->tensor)),
                         offset_value(e, space, &access->offset, point));
}

void prefetch_channels(Emitter* e, const Space* space, const Access* access,
                       Point point) {
  Run runs[MAX_DIMS];
  if (!is_in_memory(e, access) ||
      find_runs(space, &access->offset, CHANNELS, runs) != 1 ||
      !size_is(runs[0].stride, 1) || !is_known(runs[0].extent)) {
    return;
  }
  Builder* b = &e->b;
  Type stored = storage_type(type_of(access->tensor));
  point.position[CHANNELS] = index_constant(e, 0);
  Value first = access_address(e, space, access, &point);
  int64_t bytes = min64(runs[0].extent.factor * element_bytes(stored),
                        MAX_PREFETCHED_BYTES);
  for (int64_t at = 0; at < bytes; at += CACHE_LINE_BYTES) {
    prefetch(b, byte_address(b, first, at));
  }
}

void prefetch_key(const FactorBlock* block, Value head, Value key) {
  Access source = source_of(&block->product->shared);
  prefetch_channels(block->e, &block->product->space, &source,
                    (Point){.position = {[HEADS] = head, [KEYS] = key}});
}

// Reading the block.

static Size extent_of_group(const FactorBlock* block, const Stretch* stretch) {
  return group_extent(&block->product->space, stretch->group);
}

static bool lies_along_depth(const FactorBlock* block) {
  Offset offset = source_of(&block->product->shared).offset;
  const Space* space = &block->product->space;
  int lanes = float_lanes(block->e);
  return lane_step(space, &offset, block->width.group, lanes) != 1 &&
         lane_step(space, &offset, block->depth.group, SQUARE) == 1;
}

// `depth` and `width` count from the block's corner. The point says only how
// the lanes lie.
static Point block_point(const FactorBlock* block, Value depth, Value width,
                         Point point) {
  Builder* b = &block->e->b;
  point.position[HEADS] = block->head;
  point.position[block->depth.group] = add(b, block->depth.first, depth);
  point.position[block->width.group] = add(b, block->width.first, width);
  return point;
}

static Value read_block(const FactorBlock* block, Value depth, Value width,
                        Point point) {
  return evaluate_padded(block->e, &block->product->space,
                         &block->product->shared,
                         block_point(block, depth, width, point));
}

// Several rows take so long over each part of a block that the hardware stops
// fetching ahead.
static void prefetch_ahead(const FactorBlock* block, Value depth, Value width) {
  Emitter* e = block->e;
  Builder* b = &e->b;
  Access source = source_of(&block->product->shared);
  if (!is_in_memory(e, &source)) return;
  Point point = block_point(block, depth, width, (Point){0});
  point.position[KEYS] = add_const(b, point.position[KEYS], KEYS_AHEAD);
  prefetch(b, access_address(e, &block->product->space, &source, &point));
}

// For reading a whole vector's worth of columns one by one.
static Value column_inside(const FactorBlock* block, Value first, int lane) {
  Builder* b = &block->e->b;
  Value column = add_const(b, first, lane);
  return is_multiple(extent_of_group(block, &block->width),
                     float_lanes(block->e))
             ? column
             : minimum(b, column, add_const(b, block->width.count, -1));
}

// Covers the stretch from its own start. `lanes` divides its `first`.
static VectorLoop stretch_loop(const FactorBlock* block, const Stretch* stretch,
                               int lanes) {
  Emitter* e = block->e;
  VectorLoop loop = vector_loop(e, index_constant(e, 0), stretch->count,
                                extent_of_group(block, stretch), lanes);
  loop.whole_end = sub(&e->b, loop.whole_end, stretch->first);
  return loop;
}

// Packing.

static int64_t panel_width(const FactorBlock* block) {
  return (int64_t)block->panel_vectors * float_lanes(block->e);
}

void reserve_panels(FactorBlock* block, Value depth, Value width) {
  Builder* b = &block->e->b;
  block->panel_depth = round_up_const(b, depth, SQUARE);
  Value count =
      mul(b, block->panel_depth, round_up_const(b, width, panel_width(block)));
  block->panels = reserve_scratch(block->e, mul_const(b, count, sizeof(float)));
}

// The rows of the panel that holds this column, from that on.
static ScratchRows panel_from(const FactorBlock* block, Value column) {
  Builder* b = &block->e->b;
  Value within = mod_const(b, column, panel_width(block));
  Value start =
      add(b, mul(b, sub(b, column, within), block->panel_depth), within);
  return (ScratchRows){element_address(b, block->panels, f32_type(b), start),
                       index_constant(block->e, panel_width(block))};
}

static void store_in_panel(const FactorBlock* block, ScratchRows panel,
                           Value depth, Value lanes) {
  Emitter* e = block->e;
  store(&e->b, lanes,
        scratch_element(&e->b, panel, depth, index_constant(e, 0)),
        e->target.cpu->vector_bytes);
}

static void pack_rows(const FactorBlock* block) {
  Emitter* e = block->e;
  Builder* b = &e->b;
  int lanes = (int)panel_width(block);
  Loop depth = begin_for(b, index_constant(e, 0), block->depth.count, 1);
  for (VectorLoop v = stretch_loop(block, &block->width, lanes);
       next_vectors(b, &v);) {
    Point point = {
        .lane_group = block->width.group, .lanes = lanes, .clipped = v.clipped};
    store_in_panel(block, panel_from(block, v.position), depth.index,
                   read_block(block, depth.index, v.position, point));
  }
  end_for(b, &depth);
}

static void pack_turned(const FactorBlock* block) {
  Emitter* e = block->e;
  Builder* b = &e->b;
  int lanes = float_lanes(e);
  Loop width = begin_for(b, index_constant(e, 0), block->width.count, lanes);
  ScratchRows panel = panel_from(block, width.index);
  for (VectorLoop v = stretch_loop(block, &block->depth, SQUARE);
       next_vectors(b, &v);) {
    Point point = {.lane_group = block->depth.group,
                   .lanes = SQUARE,
                   .clipped = v.clipped};
    Value vectors[SQUARE];
    for (int i = 0; i < SQUARE; i++) {
      Value pieces[MAX_LANES / SQUARE];
      for (int j = 0; j < lanes / SQUARE; j++) {
        Value column = column_inside(block, width.index, j * SQUARE + i);
        pieces[j] = read_block(block, v.position, column, point);
      }
      vectors[i] = concatenate(b, pieces, lanes / SQUARE);
    }
    transpose_squares(b, vectors, SQUARE);
    for (int i = 0; i < SQUARE; i++) {
      store_in_panel(block, panel, add_const(b, v.position, i), vectors[i]);
    }
  }
  end_for(b, &width);
}

void pack_block(const FactorBlock* block) {
  if (lies_along_depth(block)) {
    pack_turned(block);
  } else {
    pack_rows(block);
  }
}

// Register tiles, with lanes along the width.

typedef struct {
  const FactorBlock* block;
  const Strip* strip;
  bool is_packed;
  bool clipped;
  int vectors;
  Value column;  // the first
  Value sums[MAX_TILE_SUMS];
} Tile;

static Value tile_factor(const Tile* tile, Value depth, int step, int vector) {
  const FactorBlock* block = tile->block;
  Emitter* e = block->e;
  Builder* b = &e->b;
  int64_t lanes = float_lanes(e);
  if (!tile->is_packed) {
    return read_block(block, add_const(b, depth, step),
                      add_const(b, tile->column, vector * lanes),
                      (Point){.lane_group = block->width.group,
                              .lanes = (int)lanes,
                              .clipped = tile->clipped});
  }
  int64_t within = vector * lanes % panel_width(block);
  Value column = mul_const(b, block->panel_depth, vector * lanes - within);
  column = add_const(b, column, within + step * panel_width(block));
  return load(
      b, floats(e),
      scratch_element(b, panel_from(block, tile->column), depth, column),
      e->target.cpu->vector_bytes);
}

static void add_products(Tile* tile, Value depth, TurnStep step) {
  Emitter* e = tile->block->e;
  Builder* b = &e->b;
  const Strip* strip = tile->strip;
  ScratchRows rows = {element_address(b, strip->rows.base, f32_type(b), depth),
                      strip->rows.stride};
  Value factors[MAX_TILE_SUMS];
  if (!tile->is_packed && strip->count > 1) {
    for (int at = 0; at < tile->vectors * float_lanes(e);
         at += CACHE_LINE_BYTES / (int)sizeof(float)) {
      prefetch_ahead(tile->block, depth, add_const(b, tile->column, at));
    }
  }
  for (int j = 0; j < tile->vectors; j++) {
    factors[j] = tile_factor(tile, depth, step.index, j);
  }
  for (int i = 0; i < strip->count; i++) {
    Value address = scratch_element(b, rows, index_constant(e, i),
                                    index_constant(e, step.index));
    Value x = load_factor(e, floats(e), address, step);
    for (int j = 0; j < tile->vectors; j++) {
      Value* sum = &tile->sums[i * tile->vectors + j];
      *sum = mul_add(b, x, factors[j], *sum);
    }
  }
}

static void sum_depths(Tile* tile, Value begin, Value end, int unrolled) {
  Builder* b = &tile->block->e->b;
  Loop loop = begin_for_carrying(
      b, begin, end, unrolled, tile->strip->count * tile->vectors, tile->sums);
  for (int step = 0; step < unrolled; step++) {
    add_products(tile, loop.index, (TurnStep){step, unrolled});
  }
  end_for(b, &loop);
}

static Value sum_address(const Tile* tile, int index) {
  Emitter* e = tile->block->e;
  ScratchRows sums = tile->strip->sums;
  sums.base = element_address(&e->b, sums.base, f32_type(&e->b), tile->column);
  return scratch_element(
      &e->b, sums, index_constant(e, index / tile->vectors),
      index_constant(e, (int64_t)(index % tile->vectors) * float_lanes(e)));
}

static void multiply_tile(Tile* tile, int unrolled) {
  const FactorBlock* block = tile->block;
  Emitter* e = block->e;
  Builder* b = &e->b;
  int count = tile->strip->count * tile->vectors;
  int alignment = e->target.cpu->vector_bytes;
  for (int i = 0; i < count; i++) {
    tile->sums[i] = tile->strip->accumulates
                        ? load(b, floats(e), sum_address(tile, i), alignment)
                        : zero(b, floats(e));
  }
  Value depth = block->depth.count;
  Value whole = whole_part(b, depth, unrolled);
  sum_depths(tile, index_constant(e, 0), whole, unrolled);
  if (!is_multiple(extent_of_group(block, &block->depth), unrolled)) {
    sum_depths(tile, whole, depth, 1);
  }
  for (int i = 0; i < count; i++) {
    store(b, tile->sums[i], sum_address(tile, i), alignment);
  }
}

// Covers whole vectors up to `end` with the widest tiles, then narrower ones.
static void multiply_tiles(Tile* tile, Value end) {
  Emitter* e = tile->block->e;
  Builder* b = &e->b;
  bool is_full =
      tile->is_packed && tile->strip->count == e->target.cpu->tiles[0].rows;
  int unrolled = is_full ? UNROLLED_DEPTH : 1;
  Value done = index_constant(e, 0);
  for (tile->vectors = tile_vectors(e->target.cpu, tile->strip->count);
       tile->vectors > 0; tile->vectors /= 2) {
    int64_t step = (int64_t)tile->vectors * float_lanes(e);
    Value reach = whole_part(b, end, step);
    int64_t known;
    if (match_int(done, &known) && is_constant(reach, known)) continue;
    Loop loop = begin_for(b, done, reach, step);
    tile->column = loop.index;
    multiply_tile(tile, unrolled);
    end_for(b, &loop);
    done = reach;
    unrolled = 1;
  }
}

void multiply_packed(const FactorBlock* block, const Strip* strip) {
  Tile tile = {.block = block, .strip = strip, .is_packed = true};
  multiply_tiles(&tile, round_up_const(&block->e->b, block->width.count,
                                       float_lanes(block->e)));
}

// Dot products, with lanes along the depth.

// Lane i of the result is the sum of the lanes of vector i.
static Value sum_each(Builder* b, Value* vectors, int lanes) {
  for (int distance = 1; distance < lanes; distance *= 2) {
    int64_t kept[MAX_LANES];
    int64_t swapped[MAX_LANES];
    for (int i = 0; i < lanes; i++) {
      kept[i] = i & distance ? lanes + i : i;
      swapped[i] = kept[i] ^ distance;
    }
    for (int i = 0; i < lanes; i += 2 * distance) {
      Value x = vectors[i];
      Value y = vectors[i + distance];
      vectors[i] = add(b, shuffle(b, x, y, lanes, kept),
                       shuffle(b, x, y, lanes, swapped));
    }
  }
  return vectors[0];
}

// Of one row, with a vector's worth of columns.
typedef struct {
  const FactorBlock* block;
  const Strip* strip;
  Value row, column;
} Dots;

static void add_dots(const Dots* dots, Value depth, bool clipped, Value* sums) {
  const FactorBlock* block = dots->block;
  Emitter* e = block->e;
  Builder* b = &e->b;
  int64_t share = ceil_div(float_lanes(e), dots->strip->count);
  Value fetched = add(b, dots->column, mul_const(b, dots->row, share));
  for (int i = 0; dots->strip->count > 1 && i < share; i++) {
    prefetch_ahead(block, depth, add_const(b, fetched, i));
  }
  Point point = {.lane_group = block->depth.group,
                 .lanes = float_lanes(e),
                 .clipped = clipped};
  Value x = load(b, floats(e),
                 scratch_element(b, dots->strip->rows, dots->row, depth),
                 e->target.cpu->vector_bytes);
  for (int i = 0; i < point.lanes; i++) {
    Value y =
        read_block(block, depth, column_inside(block, dots->column, i), point);
    sums[i] = mul_add(b, x, y, sums[i]);
  }
}

static Value dot_products(const Dots* dots) {
  const FactorBlock* block = dots->block;
  Emitter* e = block->e;
  Builder* b = &e->b;
  int lanes = float_lanes(e);
  Value sums[MAX_LANES];
  for (int i = 0; i < MAX_LANES; i++) {
    sums[i] = i == 0 ? zero(b, floats(e)) : sums[0];
  }
  Value whole = whole_part(b, block->depth.count, lanes);
  Loop loop =
      begin_for_carrying(b, index_constant(e, 0), whole, lanes, lanes, sums);
  add_dots(dots, loop.index, false, sums);
  end_for(b, &loop);
  if (!is_multiple(extent_of_group(block, &block->depth), lanes)) {
    Branch tail = begin_if_carrying(
        b, compare(b, LESS, whole, block->depth.count), lanes, sums);
    add_dots(dots, whole, true, sums);
    end_if(b, &tail);
  }
  return sum_each(b, sums, lanes);
}

static void multiply_by_dots(const FactorBlock* block, const Strip* strip) {
  Emitter* e = block->e;
  Builder* b = &e->b;
  Value start = index_constant(e, 0);
  Loop width = begin_for(b, start, block->width.count, float_lanes(e));

  Loop row = begin_for(b, start, index_constant(e, strip->count), 1);
  Value sums = dot_products(&(Dots){block, strip, row.index, width.index});
  Value stored = scratch_element(b, strip->sums, row.index, start);
  if (strip->accumulates) {
    sums = add(b, sums, load_at(b, floats(e), stored, width.index));
  }
  store_at(b, sums, stored, width.index);
  end_for(b, &row);
  end_for(b, &width);
}

void multiply_in_place(const FactorBlock* block, const Strip* strip) {
  if (lies_along_depth(block)) {
    multiply_by_dots(block, strip);
    return;
  }
  Builder* b = &block->e->b;
  int lanes = float_lanes(block->e);
  Tile tile = {.block = block, .strip = strip};
  Value whole = whole_part(b, block->width.count, lanes);
  multiply_tiles(&tile, whole);
  if (is_multiple(extent_of_group(block, &block->width), lanes)) return;
  Branch tail = begin_if(b, compare(b, LESS, whole, block->width.count));
  tile.clipped = true;
  tile.vectors = 1;
  tile.column = whole;
  multiply_tile(&tile, 1);
  end_if(b, &tail);
}
