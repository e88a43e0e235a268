// Lanewise windows on a CPU. A task covers a box of the results with vectors, a
// few rows at a time. Where the window slides along the lanes, as in NCHW, it
// stages what it reads. Otherwise a vector is all image or all padding, and is
// read in place.
#include <math.h>

#include "emit/pool.h"
#include "emit/shuffles.h"
#include "emit/window_stage.h"

enum {
  IN_PLACE_RESULTS = 1 << 13,
  PREFETCH_BYTES = 2 << 10,
  STAGED_BYTES = 24 << 10,
  // What starting another run of the image costs, in bytes of a long one.
  RUN_START_BYTES = 128,
  // Up to this stride, whole vectors are loaded and shuffled.
  MAX_SHUFFLED_STRIDE = 4,
  MAX_BOX_ELEMENTS = 1 << 24,
};

typedef struct {
  Emitter* e;
  Builder* b;
  const Pool* pool;
  int lane_axis, row_axis;
  int lanes, rows;
  Image image;
  Stage stage;
  // Null where the image must be evaluated.
  Value (*read)(const ImageReader* reader, int row, Value outer, int64_t inner);
  Value padding;  // a row of it in the scratch, for reading in place
  bool clipped;   // the vectors in hand
  Value first[MAX_DIMS], end[MAX_DIMS];  // of the task, along each loop
  Value at[MAX_DIMS];                    // where the loops stand
} Task;

static int axis_of(const Pool* pool, int group) {
  const Group* axes = &pool->space.groups[group];
  return axes->count > 0 ? axes->axes[0] : NO_LOOP;
}

static Type image_element(const Pool* pool) {
  return element_of(type_of(operand(pool->kernel.hero.op, pool->window.input)));
}

static bool reads_in_place(const Pool* pool) {
  const WindowDim* inner = &pool->window.dims[last_dim(&pool->window)];
  Image image;
  return inner->stride == 1 && inner->tap == NO_LOOP &&
         match_image(&pool->kernel.hero, &pool->window, &image) &&
         image.low[last_dim(&pool->window)] == 0 &&
         image.high[last_dim(&pool->window)] == 0;
}

// A tile is whole vectors and rows.
static int64_t unit_of(const Pool* pool, int axis) {
  if (axis == axis_of(pool, POOL_LANES)) return pool->config.lanes;
  return axis == axis_of(pool, POOL_ROWS) ? pool->config.rows : 1;
}

static double results_in(const Pool* pool, const Box* box) {
  double results = 1;
  for (int axis = 0; axis < pool->space.axes.rank; axis++) {
    if (!pool->kernel.hero.is_reduction[axis])
      results *= (double)box->tile[axis];
  }
  return results;
}

// The time that reading takes for each result. In place, the border of a box
// comes from the cache.
static double reading_cost(const Pool* pool, const Box* box, bool in_place) {
  Sizes image =
      sizes_of(type_of(operand(pool->kernel.hero.op, pool->window.input)));
  double copied = 1;
  double run = element_bytes(image_element(pool));
  bool is_whole = true;
  for (int dim = image.rank - 1; dim >= 0; dim--) {
    copied *= (double)box->size[dim];
    if (is_whole) run *= (double)box->size[dim];
    is_whole &= box->size[dim] + 1 >= estimate(image.dims[dim]);
  }
  double copies = in_place ? 1 : copied / results_in(pool, box);
  return copies * (1 + (RUN_START_BYTES / run));
}

// Of equal tiles, the largest that are at most about half as long.
static int64_t halved(const Pool* pool, int axis, int64_t tile) {
  int64_t extent = estimate(pool->space.axes.dims[axis]);
  int64_t unit = unit_of(pool, axis);
  int64_t units = ceil_div(extent, unit);
  return unit * ceil_div(units, ceil_div(units, ceil_div(tile / unit, 2)));
}

// Halves whichever axis costs least, until the box is small enough.
static Box choose_box(const Pool* pool) {
  const Generic* hero = &pool->kernel.hero;
  int64_t tile[MAX_DIMS] = {0};
  for (int axis = 0; axis < hero->loops.rank; axis++) {
    tile[axis] = estimate(pool->space.axes.dims[axis]);
    // A dynamic batch is often 1.
    if (hero->loops.dims[axis] == DYNAMIC && unit_of(pool, axis) == 1) {
      tile[axis] = 1;
    }
    if (hero->is_reduction[axis]) continue;
    tile[axis] =
        round_up(min64(tile[axis], pool->config.tile), unit_of(pool, axis));
  }
  Box box = plan_box(&pool->window, tile);
  bool in_place = reads_in_place(pool);
  while ((in_place ? results_in(pool, &box) : (double)box.elements) >
         (double)pool->config.tile) {
    Box best = box;
    double least = INFINITY;
    for (int axis = 0; axis < hero->loops.rank; axis++) {
      memcpy(tile, box.tile, sizeof tile);
      if (hero->is_reduction[axis] || box.stride[axis] == 0) continue;
      tile[axis] = halved(pool, axis, tile[axis]);
      Box smaller = plan_box(&pool->window, tile);
      double cost = reading_cost(pool, &smaller, in_place);
      if (tile[axis] < box.tile[axis] && cost < least) {
        least = cost;
        best = smaller;
      }
    }
    if (least == INFINITY) break;
    box = best;
  }
  return box;
}

// The rows, of at most `most`, that repeat the least in the last block.
static int64_t choose_rows(Size extent, int64_t most) {
  int64_t count = estimate(extent);
  int64_t best = 1;
  for (int64_t rows = 2; rows <= min64(most, count); rows++) {
    if (ceil_div(count, rows) * (rows + 1) <=
        ceil_div(count, best) * (best + 1)) {
      best = rows;
    }
  }
  return best;
}

PoolConfig plan_cpu_pool(const Pool* pool, const CpuModel* cpu) {
  const Generic* hero = &pool->kernel.hero;
  int bytes = element_bytes(image_element(pool));
  int widest = bytes;
  for (int i = 0; i < result_count(hero->op); i++) {
    Type type = type_of(result(hero->op, i));
    // Half-precision arithmetic is done in f32.
    widest =
        (int)max64(max64(widest, element_bytes(type)), is_float(type) * 4L);
  }
  PoolConfig config = {.lanes = cpu->vector_bytes / widest};
  int64_t columns = estimate(group_extent(&pool->space, POOL_LANES));
  while (config.lanes / 2 >= columns) config.lanes /= 2;
  // Memory takes a few streams of stores faster than more.
  int64_t most = exceeds_cache(result(hero->op, 0), cpu) ? 2 : 4;
  config.rows = choose_rows(group_extent(&pool->space, POOL_ROWS),
                            most / result_count(hero->op));
  if (reads_in_place(pool)) {
    config.tile = IN_PLACE_RESULTS;
    return config;
  }
  // A wide window needs a box that is not mostly its border.
  int64_t one[MAX_DIMS];
  for (int axis = 0; axis < hero->loops.rank; axis++) {
    one[axis] = hero->is_reduction[axis] ? hero->loops.dims[axis] : 1;
  }
  int64_t reach = plan_box(&pool->window, one).elements;
  config.tile = max64(STAGED_BYTES / bytes, min64(16 * config.lanes * reach,
                                                  cpu->l2_bytes / 2 / bytes));
  return config;
}

static Value tap_offset(const Task* t, Value tap) {
  return box_offset(t->b, &t->stage.box, &t->pool->space.groups[POOL_TAPS], 0,
                    tap);
}

// Where the loops stand in the box, at the tap `outer`.
static Value staged_address(const Task* t, Value outer) {
  Builder* b = t->b;
  const Box* box = &t->stage.box;
  Value offset = tap_offset(t, outer);
  for (int axis = 0; axis < t->pool->space.axes.rank; axis++) {
    if (!t->at[axis].ptr) continue;
    Value steps = sub(b, t->at[axis], t->first[axis]);
    offset = add(b, offset, mul_const(b, steps, box->stride[axis]));
  }
  return element_address(b, t->stage.memory, t->stage.element, offset);
}

static Value load_staged(const Task* t, Value address, int64_t offset,
                         int64_t count) {
  Type type = t->stage.element;
  int bytes = element_bytes(type);
  return load(t->b, count > 1 ? vector_type(count, type) : type,
              byte_address(t->b, address, offset * bytes), bytes);
}

static Value read_staged(const ImageReader* reader, int row, Value outer,
                         int64_t inner) {
  const Task* t = reader->source;
  const Box* box = &t->stage.box;
  Value address = staged_address(t, outer);
  int64_t offset = 0;
  match_int(tap_offset(t, index_constant(t->e, inner)), &offset);
  if (row > 0) offset += row * box->stride[t->row_axis];
  int64_t stride = box->stride[t->lane_axis];
  if (stride == 1 || t->lanes == 1) {
    return load_staged(t, address, offset, t->lanes);
  }
  if (stride > MAX_SHUFFLED_STRIDE) {
    Value lanes[MAX_LANES];
    for (int i = 0; i < t->lanes; i++) {
      lanes[i] = load_staged(t, address, offset + (i * stride), 1);
    }
    return from_lanes(t->b, (Values){t->lanes, lanes});
  }
  // Neighbouring taps pick from the same loads.
  int64_t mask[MAX_LANES];
  int64_t phase = offset % stride;
  for (int i = 0; i < t->lanes; i++) mask[i] = phase + (i * stride);
  Value all = load_staged(t, address, offset - phase, t->lanes * stride);
  return shuffle(t->b, all, all, t->lanes, mask);
}

// Where the loop `axis` of the window stands, at the tap `outer + inner`.
static Value tap_position(const Task* t, int axis, Value outer, int64_t inner) {
  const Group* taps = &t->pool->space.groups[POOL_TAPS];
  for (int i = taps->count - 1;; i--) {
    int64_t extent = t->stage.box.tile[taps->axes[i]];
    Value digit = take_digit(t->b, &outer, extent);
    if (taps->axes[i] == axis) return add_const(t->b, digit, inner % extent);
    inner /= extent;
  }
}

// Where a row's tap has the task's first lane: in the image, or in the padding.
// That does not depend on the vector, so it leaves their loop.
static Value tap_address(const Task* t, int row, Value outer, int64_t inner) {
  Builder* b = t->b;
  const Image* image = &t->image;
  Value offset = index_constant(t->e, 0);
  Value inside = {0};
  for (int i = 0; i < t->pool->window.rank; i++) {
    const WindowDim* dim = &t->pool->window.dims[i];
    Value extent = image_extent(t->e, image, i);
    Value steps = index_constant(t->e, dim->first - image->low[i]);
    if (dim->tap != NO_LOOP) {
      Value tap = tap_position(t, dim->tap, outer, inner);
      steps = add(b, steps, mul_const(b, tap, dim->dilation));
    }
    Value index = steps;
    if (dim->axis != NO_LOOP) {
      Value at = (dim->axis == t->lane_axis ? t->first : t->at)[dim->axis];
      steps =
          add_const(b, steps, dim->axis == t->row_axis ? row * dim->stride : 0);
      index = add(b, mul_const(b, at, dim->stride), steps);
    }
    // Every result lies at or after the first.
    int64_t least = -1;
    match_int(steps, &least);
    if (image->low[i] > 0 && least < 0) {
      inside = both(b, inside, compare_const(b, GREATER_EQUAL, index, 0));
    }
    if (image->high[i] > 0) {
      inside = both(b, inside, compare(b, LESS, index, extent));
    }
    offset = add(b, mul(b, offset, extent), index);
  }
  Value address = element_address(b, address_of(t->e, image->tensor),
                                  t->stage.element, offset);
  return inside.ptr ? choose(b, inside, address, t->padding) : address;
}

static Value read_in_place(const ImageReader* reader, int row, Value outer,
                           int64_t inner) {
  const Task* t = reader->source;
  Builder* b = t->b;
  Type type = t->stage.element;
  Value column = t->at[t->lane_axis];
  Point point = {{[POOL_LANES] = column}, POOL_LANES, t->lanes, t->clipped};
  Value address = element_address(b, tap_address(t, row, outer, inner), type,
                                  sub(b, column, t->first[t->lane_axis]));
  // The last tap is the one that reads new lines.
  if (inner + 1 == group_extent(&t->pool->space, POOL_TAPS).factor &&
      exceeds_cache(t->image.tensor, t->e->target.cpu)) {
    prefetch(b, byte_address(b, address, PREFETCH_BYTES));
  }
  return masked_load(b, t->lanes > 1 ? vector_type(t->lanes, type) : type,
                     address, element_bytes(type),
                     lane_mask(t->e, &t->pool->space, &point));
}

static Value outer_position(const Task* t) {
  const Space* space = &t->pool->space;
  Value position = index_constant(t->e, 0);
  for (int i = 0; i < space->groups[POOL_OUTER].count; i++) {
    int axis = space->groups[POOL_OUTER].axes[i];
    position = mul(t->b, position, size_value(t->e, space->axes.dims[axis]));
    position = add(t->b, position, t->at[axis]);
  }
  return position;
}

// Stores `count` lanes from `first` on.
static void store_part(const Task* t, Point point, const Value* sums, int first,
                       int count) {
  Builder* b = t->b;
  ValueArray parts = {0};
  for (int i = 0; i < result_count(t->pool->kernel.hero.op); i++) {
    PUSH(parts, count == 1 ? extract_lane(b, sums[i], first)
                           : slice_lanes(b, sums[i], first, count));
  }
  point.position[POOL_LANES] = add_const(b, point.position[POOL_LANES], first);
  point.lanes = count;
  point.clipped = false;
  store_pooled(t->e, t->pool, point, VALUES_IN(parts));
  free(parts.items);
}

// A masked store is slow on some CPUs, so a known tail goes in halves.
static void store_row(const Task* t, Point point, const Value* sums,
                      int64_t width) {
  if (width == t->lanes) {
    store_pooled(t->e, t->pool, point,
                 (Values){result_count(t->pool->kernel.hero.op), sums});
    return;
  }
  for (int count = t->lanes / 2, first = 0; count > 0; count /= 2) {
    if (!(width & count)) continue;
    store_part(t, point, sums, first, count);
    first += count;
  }
}

// The hardware does not see the stream in rows that are stored by turns.
static void prefetch_result(const Task* t, const Point* point) {
  Value tensor = result(t->e->kernel, 0);
  if (!exceeds_cache(tensor, t->e->target.cpu)) return;
  Offset layout = result_offset(&t->pool->kernel, 0);
  Value address = element_address(
      t->b, address_of(t->e, tensor), storage_type(type_of(tensor)),
      offset_value(t->e, &t->pool->space, &layout, point));
  prefetch(t->b, byte_address(t->b, address, PREFETCH_BYTES));
}

static void make_vectors(const Task* t, int rows, const VectorLoop* column) {
  Builder* b = t->b;
  Value outer = outer_position(t);
  Point points[MAX_POOL_ROWS];
  for (int i = 0; i < rows; i++) {
    Value row = t->row_axis == NO_LOOP ? index_constant(t->e, 0)
                                       : add_const(b, t->at[t->row_axis], i);
    points[i] = (Point){
        {outer, row, column->position}, POOL_LANES, t->lanes, t->clipped};
    prefetch_result(t, &points[i]);
  }
  ImageReader reader = {t->read, t};
  ValueArray sums =
      fold_taps(t->e, t->pool, points, rows, t->read ? &reader : NULL);
  for (int i = 0; i < rows; i++) {
    store_row(t, points[i], &sums.items[i * sums.count / rows], column->width);
  }
  free(sums.items);
}

static void make_rows(Task* t, int rows) {
  int axis = t->lane_axis;
  for (VectorLoop column =
           vector_loop(t->e, t->first[axis], t->end[axis],
                       t->pool->space.axes.dims[axis], t->lanes);
       next_vectors(t->b, &column);) {
    t->at[axis] = column.position;
    t->clipped = column.clipped && t->lanes > 1;
    make_vectors(t, rows, &column);
  }
}

// A short last block has code of its own. Where only a call knows its length,
// it goes a row at a time.
static void make_plane(Task* t) {
  Builder* b = t->b;
  int axis = t->row_axis;
  if (axis == NO_LOOP) {
    make_rows(t, 1);
    return;
  }
  Size extent = t->pool->space.axes.dims[axis];
  for (VectorLoop block =
           vector_loop(t->e, t->first[axis], t->end[axis], extent, t->rows);
       next_vectors(b, &block);) {
    t->at[axis] = block.position;
    if (!block.clipped || is_known(extent)) {
      make_rows(t, (int)block.width);
      continue;
    }
    Loop row = begin_for(b, block.position, t->end[axis], 1);
    t->at[axis] = row.index;
    make_rows(t, 1);
    end_for(b, &row);
  }
}

static void make_from(Task* t, int depth) {
  const Group* outer = &t->pool->space.groups[POOL_OUTER];
  if (depth == outer->count) {
    make_plane(t);
    return;
  }
  int axis = outer->axes[depth];
  Loop loop = begin_for(t->b, t->first[axis], t->end[axis], 1);
  t->at[axis] = loop.index;
  make_from(t, depth + 1);
  end_for(t->b, &loop);
}

// Tasks follow one another as the results do in memory.
static void locate_task(Task* t) {
  Builder* b = t->b;
  Emitter* e = t->e;
  const Generic* hero = &t->pool->kernel.hero;
  Offset layout = result_offset(&t->pool->kernel, 0);
  Space all = {.axes = t->pool->space.axes};
  for (int axis = 0; axis < all.axes.rank; axis++) {
    t->first[axis] = index_constant(e, 0);
    if (!hero->is_reduction[axis]) add_axis(&all, 0, axis, &layout);
  }
  Value number = e->task;
  e->tasks = index_constant(e, 1);
  for (int i = all.groups[0].count - 1; i >= 0; i--) {
    int axis = all.groups[0].axes[i];
    int64_t tile = t->stage.box.tile[axis];
    Size extent = all.axes.dims[axis];
    Value count = tile_count(e, extent, tile);
    e->tasks = mul(b, e->tasks, count);
    t->first[axis] = mul_const(b, take_dynamic_digit(b, &number, count), tile);
    t->end[axis] = add_const(b, t->first[axis], tile);
    if (!is_multiple(extent, tile)) {
      t->end[axis] = minimum(b, t->end[axis], size_value(e, extent));
    }
  }
}

static Value reserve(const Task* t, int64_t count) {
  return reserve_scratch(
      t->e, index_constant(t->e, count * element_bytes(t->stage.element)));
}

static void fill_padding_row(Task* t) {
  Builder* b = t->b;
  int64_t length = t->stage.box.tile[t->lane_axis];
  t->padding = reserve(t, length);
  Value lanes = splat(b, padding_value(t->e, &t->image), t->lanes);
  Branch is_first = begin_if(b, compare_const(b, LESS, t->e->previous_task, 0));
  Loop at = begin_for(b, index_constant(t->e, 0), index_constant(t->e, length),
                      t->lanes);
  store_at(b, lanes, t->padding, at.index);
  end_for(b, &at);
  end_if(b, &is_first);
}

static void prepare_reading(Task* t) {
  if (reads_in_place(t->pool)) {
    t->read = read_in_place;
    if (t->image.padding.ptr) fill_padding_row(t);
  } else if (t->stage.box.elements <= MAX_BOX_ELEMENTS) {
    t->read = read_staged;
    t->stage.memory = reserve(t, t->stage.box.elements + MAX_SHUFFLED_STRIDE);
    fill_stage(&t->stage, t->first);
  }
}

bool emit_cpu_pool(Emitter* e, const Pool* pool) {
  Task t = {.e = e,
            .b = &e->b,
            .pool = pool,
            .lane_axis = axis_of(pool, POOL_LANES),
            .row_axis = axis_of(pool, POOL_ROWS),
            .lanes = (int)pool->config.lanes,
            .rows = (int)pool->config.rows};
  t.stage = (Stage){.e = e,
                    .window = &pool->window,
                    .image = &t.image,
                    .loops = pool->space.axes,
                    .box = choose_box(pool),
                    .element = image_element(pool)};
  locate_task(&t);
  if (match_image(&pool->kernel.hero, &pool->window, &t.image)) {
    prepare_reading(&t);
  }
  make_from(&t, 0);
  return true;
}
