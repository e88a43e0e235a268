// A CPU's row kernels whose input is contiguous along each row, as the lanes
// are.
#include "emit/cpu_tile.h"
#include "emit/shuffles.h"
#include "emit/streaming.h"

typedef struct {
  Tile* tile;
  Value top, count;  // the tile's rows
  // Whether the loop over those is the innermost. With short rows of dynamic
  // length, that keeps the branches out of it.
  bool rows_inside;
  Loop row;
  Point point;
  PointerMap settled;
  Tallies tallies;  // none outside the loop over rows
  bool is_fresh;    // whether the tallies are known to be empty
} Sweep;

static Value tally_slot(const Sweep* sweep) {
  return mul_const(&sweep->tile->e->b, sweep->row.index, sweep->point.lanes);
}

static Value slots_in_run(const Tile* tile) {
  return round_up_const(&tile->e->b, group_end(tile, TERMS),
                        tile->config.lanes);
}

static Value kept_slot(const Sweep* sweep, Value position) {
  const Tile* tile = sweep->tile;
  Builder* b = &tile->e->b;
  Value run = mul_add(b, sweep->row.index, group_end(tile, OUTER_TERMS),
                      sweep->point.position[OUTER_TERMS]);
  return mul_add(b, run, slots_in_run(tile), position);
}

static void begin_rows(Sweep* sweep, bool fresh) {
  Tile* tile = sweep->tile;
  Builder* b = &tile->e->b;
  sweep->row = begin_for(b, index_constant(tile->e, 0), sweep->count, 1);
  sweep->point.position[ROWS] = add(b, sweep->top, sweep->row.index);
  sweep->settled = load_settled(tile, sweep->row.index, 1);
  sweep->tallies =
      fresh ? no_lane_tallies(tile) : read_tallies(tile, tally_slot(sweep));
  sweep->is_fresh = fresh;
}

static void end_rows(Sweep* sweep) {
  write_tallies(sweep->tile, tally_slot(sweep), &sweep->tallies);
  sweep->tallies.count = 0;
  map_free(&sweep->settled);
  end_for(&sweep->tile->e->b, &sweep->row);
}

static Loop begin_tallying(Sweep* sweep, Value begin, Value end, int64_t step) {
  sweep->is_fresh = false;
  return begin_for_carrying(&sweep->tile->e->b, begin, end, step,
                            sweep->tallies.count, sweep->tallies.values);
}

static Branch begin_tallying_if(Sweep* sweep, Value condition) {
  sweep->is_fresh = false;
  return begin_if_carrying(&sweep->tile->e->b, condition, sweep->tallies.count,
                           sweep->tallies.values);
}

// The vector that ends with the row, and so overlaps the last whole one: a
// masked store would be slow. With `clipped` the row may be shorter than that.
static Cursor visit_tail(Sweep* sweep, Value whole_end, bool clipped) {
  Tile* tile = sweep->tile;
  Builder* b = &tile->e->b;
  Point point = sweep->point;
  Value start = add_const(b, group_end(tile, TERMS), -point.lanes);
  point.position[TERMS] = clipped ? max_const(b, start, 0) : start;
  point.clipped = clipped;
  Cursor cursor =
      visit_point(tile, point, kept_slot(sweep, whole_end), &sweep->settled);
  Value repeated = sub(b, whole_end, point.position[TERMS]);
  repeated = splat(b, convert(b, repeated, int_type(b, 32)), point.lanes);
  cursor.counts = both(
      b,
      compare(b, GREATER_EQUAL, lane_numbers(b, type_of(repeated)), repeated),
      lane_mask(tile->e, &tile->rows->space, &point));
  return cursor;
}

// The pass with the most arithmetic to hide the memory's latency behind.
static int busiest_pass(const Tile* tile) {
  for (int i = 0; i < tile->rows->step_count; i++) {
    const RowStep* step = &tile->rows->steps[i];
    if (step->is_kept) return __builtin_ctz(step->needed_in);
  }
  return sweep_count(tile) - 1;
}

// Only the first pass reads memory and only the last writes it. This keeps both
// going in between: it fetches the next tile's inputs, and this one's results.
static void fetch_ahead(const Tile* tile, Point point, int64_t count) {
  Emitter* e = tile->e;
  const Rows* rows = tile->rows;
  if (!tile->config.prefetch || tile->pass != busiest_pass(tile)) return;
  Point next = point;
  next.position[ROWS] = add_const(&e->b, point.position[ROWS], tile->height);
  for (int i = 0; i < rows->accesses.count; i++) {
    const Access* access = &rows->accesses.items[i];
    bool is_input = mlirValueIsABlockArgument(access->tensor);
    if (lane_step(&rows->space, &access->offset, TERMS, 1) != 1 ||
        lane_step(&rows->space, &access->offset, ROWS, 1) == 0 ||
        (!is_input && tile->pass == rows->passes)) {
      continue;
    }
    Type stored = storage_type(type_of(access->tensor));
    Value address =
        element_address(&e->b, address_of(e, access->tensor), stored,
                        offset_value(e, &rows->space, &access->offset,
                                     is_input ? &next : &point));
    for (int64_t at = 0; at < count * element_bytes(stored);
         at += CACHE_LINE_BYTES) {
      prefetch(&e->b, byte_address(&e->b, address, at));
    }
  }
}

// Visits a power of two of whole vectors. Where it can, it computes their kept
// steps as one long vector, since a CPU does not look far enough ahead to
// overlap such long chains of instructions by itself.
static void visit_vectors(Sweep* sweep, Point point, int count,
                          Cursor* cursors) {
  Tile* tile = sweep->tile;
  Builder* b = &tile->e->b;
  Value start = point.position[TERMS];
  Point all = point;
  all.lanes *= count;
  bool together = all.lanes <= MAX_LANES;
  Cursor whole = cursor_at(tile->e, tile->rows, all, &sweep->settled);
  if (together) read_kept(tile, &whole, kept_slot(sweep, start));
  for (int i = 0; i < count; i++) {
    point.position[TERMS] = add_const(b, start, (int64_t)i * point.lanes);
    cursors[i] = cursor_at(tile->e, tile->rows, point, &sweep->settled);
    for (int j = 0; together && j < tile->rows->step_count; j++) {
      const RowStep* step = &tile->rows->steps[j];
      if (!is_made_now(tile, step)) continue;
      for (int k = 0; k < result_count(step->generic.op); k++) {
        Value tensor = result(step->generic.op, k);
        map_value(&cursors[i].known, tensor,
                  slice_lanes(b, lanes_at(&whole, tensor), i * point.lanes,
                              point.lanes));
      }
    }
    exchange_kept(tile, &cursors[i], kept_slot(sweep, point.position[TERMS]));
  }
  free_cursor(&whole);
}

// `count` whole vectors, and with `has_tail` the tail of a static row.
static void take_vectors(Sweep* sweep, Value position, int count,
                         bool has_tail) {
  Tile* tile = sweep->tile;
  Builder* b = &tile->e->b;
  if (count == 0 && !has_tail) return;
  if (sweep->rows_inside) begin_rows(sweep, false);
  Cursor cursors[MAX_BATCH];
  Point point = sweep->point;
  point.position[TERMS] = position;
  fetch_ahead(tile, point, (int64_t)count * point.lanes + has_tail);
  for (int some = MAX_BATCH, done = 0; some > 0; some /= 2) {
    if (!(count & some)) continue;
    visit_vectors(sweep, point, some, cursors + done);
    done += some;
    point.position[TERMS] = add_const(b, position, (int64_t)done * point.lanes);
  }
  if (has_tail) {
    cursors[count++] =
        visit_tail(sweep, point.position[TERMS],
                   extent_of_group(tile, TERMS).factor < point.lanes);
  }
  consume_cursors(tile, cursors, count, &sweep->tallies, sweep->is_fresh);
  sweep->is_fresh = false;
  if (sweep->rows_inside) end_rows(sweep);
}

// Returns the position after the last whole batch.
static Value take_batches(Sweep* sweep, Value begin, Value end) {
  int64_t batch = sweep->tile->config.batch;
  Builder* b = &sweep->tile->e->b;
  int64_t step = batch * sweep->point.lanes;
  Value batches = div_const(b, max_const(b, sub(b, end, begin), 0), step);
  Value after = add(b, begin, mul_const(b, batches, step));
  int64_t known;
  if (match_int(batches, &known) && known <= 1) {
    take_vectors(sweep, begin, (int)(known * batch), false);
    return after;
  }
  Loop loop = begin_tallying(sweep, begin, after, step);
  take_vectors(sweep, loop.index, (int)batch, false);
  end_for(b, &loop);
  return after;
}

static void take_tail(Sweep* sweep, Value whole_end, bool clipped) {
  if (sweep->rows_inside) begin_rows(sweep, false);
  Cursor cursor = visit_tail(sweep, whole_end, clipped);
  consume_cursors(sweep->tile, &cursor, 1, &sweep->tallies, false);
  if (sweep->rows_inside) end_rows(sweep);
}

static void sweep_terms(Sweep* sweep) {
  Tile* tile = sweep->tile;
  Builder* b = &tile->e->b;
  int lanes = sweep->point.lanes;
  Size terms = extent_of_group(tile, TERMS);
  Share share =
      share_of_terms(tile->e, tile->rows, &sweep->point, TERMS, lanes);
  Value position = take_batches(sweep, share.begin, share.end);
  int64_t left;
  if (match_int(sub(b, share.end, position), &left)) {
    take_vectors(sweep, position, (int)(left / lanes), left % lanes != 0);
    return;
  }
  for (int count = MAX_BATCH / 2; count > 0; count /= 2) {
    if (count >= tile->config.batch) continue;
    Value after = add_const(b, position, (int64_t)count * lanes);
    Value fits = compare(b, LESS_EQUAL, after, share.end);
    Branch some = begin_tallying_if(sweep, fits);
    take_vectors(sweep, position, count, false);
    end_if(b, &some);
    position = choose(b, fits, after, position);
  }
  if (is_multiple(terms, lanes)) return;
  Branch tail = begin_tallying_if(sweep, compare(b, LESS, position, share.end));
  if (is_known(terms) || tile->pass < tile->rows->passes) {
    take_tail(sweep, position, !is_known(terms) || terms.factor < lanes);
  } else {
    Branch is_short = begin_if(b, compare_const(b, LESS, share.end, lanes));
    take_tail(sweep, position, true);
    begin_else(b, &is_short);
    take_tail(sweep, position, false);
    end_if(b, &is_short);
  }
  end_if(b, &tail);
}

static void sweep_rows(Tile* tile, Value top, Value count) {
  Emitter* e = tile->e;
  Sweep sweep = {.tile = tile,
                 .top = top,
                 .count = count,
                 .rows_inside = tile->height > 1 && tile->rows->part_axis < 0 &&
                                !is_known(extent_of_group(tile, TERMS)),
                 .point = {{[OUTER_TERMS] = index_constant(e, 0)},
                           TERMS,
                           (int)tile->config.lanes,
                           false}};
  begin_rows(&sweep, true);
  if (sweep.rows_inside) end_rows(&sweep);
  if (tile->rows->space.groups[OUTER_TERMS].count == 0) {
    sweep_terms(&sweep);
  } else {
    Share share = share_of_terms(e, tile->rows, &sweep.point, OUTER_TERMS, 1);
    Loop outer = begin_tallying(&sweep, share.begin, share.end, 1);
    sweep.point.position[OUTER_TERMS] = outer.index;
    sweep_terms(&sweep);
    end_for(&e->b, &outer);
  }
  if (!sweep.rows_inside) end_rows(&sweep);
}

static void settle_tile(Tile* tile, Value top, int height) {
  Emitter* e = tile->e;
  Tallies* each = NEW(Tallies, height);
  for (int i = 0; i < height; i++) {
    each[i] = read_tallies(tile, index_constant(e, i * tile->config.lanes));
  }
  Tallies merged = merge_rows(&e->b, each, height);
  free(each);
  Value start = index_constant(e, 0);
  Point point = {{start, top, start, start},
                 ROWS,
                 height,
                 !is_multiple(extent_of_group(tile, ROWS), height)};
  settle_rows(tile, point, start, &merged);
}

static void emit_tiles(Tile* tile, Value begin, Value end, int height) {
  Emitter* e = tile->e;
  Builder* b = &e->b;
  tile->height = height;
  Loop top = begin_for(b, begin, end, height);
  Value count = index_constant(e, height);
  if (!is_multiple(extent_of_group(tile, ROWS), height)) {
    count = minimum(b, sub(b, end, top.index), count);
  }
  for (tile->pass = 0; tile->pass < sweep_count(tile); tile->pass++) {
    sweep_rows(tile, top.index, count);
    if (tile->pass < tile->rows->passes) settle_tile(tile, top.index, height);
  }
  end_for(b, &top);
}

// Null unless every wide result is contiguous along the rows.
static Value streaming_condition(const Tile* tile, Size terms) {
  const Rows* rows = tile->rows;
  Value streams = {0};
  for (int i = 0; i < rows->accesses.count; i++) {
    const Access* access = &rows->accesses.items[i];
    if (mlirValueIsABlockArgument(access->tensor)) continue;
    if (lane_step(&rows->space, &access->offset, TERMS, 1) != 1)
      return (Value){0};
    Size element = known_size(element_bytes(type_of(access->tensor)));
    Size total =
        size_times(size_times(terms, element), extent_of_group(tile, ROWS));
    Size run = size_times(extent_of_group(tile, TERMS), element);
    streams = both(&tile->e->b, streams,
                   result_streams(tile->e, access->tensor, total, run,
                                  LARGE_RESULT_BYTES));
  }
  return streams;
}

void emit_along_rows(Tile* tile) {
  Emitter* e = tile->e;
  Builder* b = &e->b;
  int most = (int)tile->config.rows;
  Size terms = size_times(extent_of_group(tile, OUTER_TERMS),
                          extent_of_group(tile, TERMS));
  Value length = max_const(b, size_value(e, terms), 1);
  Value height = index_constant(e, most);
  Value is_long = {0};
  if (!is_known(terms) && most > 1) {
    is_long = compare_const(b, GREATER, length, CPU_SHORT_ROW);
    height = choose(b, is_long, index_constant(e, 1), height);
  }
  Value slots = mul(b, group_end(tile, OUTER_TERMS), slots_in_run(tile));
  reserve_tile_arrays(tile, mul(b, height, slots), most * tile->config.lanes);

  Value tiles =
      divide(b, index_constant(e, ROW_TASK_ELEMENTS), mul(b, height, length));
  Value each = mul(b, max_const(b, tiles, 1), height);
  Value count = group_end(tile, ROWS);
  e->tasks = ceil_divide(b, count, each);
  Value begin = mul(b, e->task, each);
  Value end = minimum(b, add(b, begin, each), count);
  if (tile->config.streams) tile->streams = streaming_condition(tile, terms);
  Branch branch = begin_if(b, is_long);
  if (is_long.ptr) {
    emit_tiles(tile, begin, end, 1);
    begin_else(b, &branch);
  }
  emit_tiles(tile, begin, end, most);
  end_if(b, &branch);
  end_streaming(e, tile->streams);
}
