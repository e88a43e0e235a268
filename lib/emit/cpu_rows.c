// Row kernels on a CPU. A tile of rows goes through all the passes while it is
// in the cache. Its results settle as vectors, a row to each lane, and wait in
// scratch memory for the later passes.
#include "emit/config.h"
#include "emit/row_config.h"
#include "emit/row_cursor.h"
#include "emit/shuffles.h"
#include "emit/streaming.h"

typedef struct {
  Emitter* e;
  const Rows* rows;
  RowConfig config;
  // The scratch array of each result that settles or is kept, and of each
  // value of each pass's tallies.
  PointerMap arrays;
  Value tallies[MAX_REDUCED_RESULTS][MAX_REDUCED_RESULTS * MAX_TALLY_VALUES];
  int pass;
  int height;     // in rows
  Value streams;  // see streaming.h
} Tile;

static Size extent_of_group(const Tile* tile, int group) {
  return group_extent(&tile->rows->space, group);
}

static Value group_end(const Tile* tile, int group) {
  return size_value(tile->e, extent_of_group(tile, group));
}

// Moves axes to the group before, until no access needs a division in this one.
static void split_group(Rows* rows, int group) {
  Group* inner = &rows->space.groups[group];
  Group* outer = &rows->space.groups[group - 1];
  while (inner->count > 1) {
    bool is_even = inner->axes[0] != rows->part_axis;
    for (int i = 0; i < rows->accesses.count; i++) {
      Run runs[MAX_DIMS];
      const Offset* offset = &rows->accesses.items[i].offset;
      is_even &= find_runs(&rows->space, offset, group, runs) == 1;
    }
    if (is_even) return;
    outer->axes[outer->count++] = inner->axes[0];
    memmove(inner->axes, inner->axes + 1, --inner->count * sizeof(int));
  }
}

// Scratch arrays.

static Value reserve_array(Tile* tile, Type type, Value count) {
  Emitter* e = tile->e;
  return reserve_scratch(e, mul_const(&e->b, count, element_bytes(type)));
}

static bool settles(const RowStep* step) {
  return !step->is_wide && step->ready > 0;
}

static void reserve_arrays(Tile* tile, Value kept_count, int64_t tally_count) {
  const Rows* rows = tile->rows;
  Emitter* e = tile->e;
  for (int i = 0; i < rows->step_count; i++) {
    const RowStep* step = &rows->steps[i];
    if (!step->is_kept && !settles(step)) continue;
    Value count =
        step->is_kept ? kept_count : index_constant(e, tile->config.rows);
    for (int j = 0; j < result_count(step->generic.op); j++) {
      Value tensor = result(step->generic.op, j);
      map_value(&tile->arrays, tensor,
                reserve_array(tile, type_of(tensor), count));
    }
  }
  for (int pass = 0; pass < rows->passes; pass++) {
    Tallies empty = empty_tallies(&e->b, rows, pass, 1);
    for (int i = 0; i < empty.count; i++) {
      tile->tallies[pass][i] = reserve_array(tile, type_of(empty.values[i]),
                                             index_constant(e, tally_count));
    }
  }
}

static Value read_array(Tile* tile, Value array, Value at, Type type,
                        int64_t lanes) {
  Builder* b = &tile->e->b;
  Type stored = storage_type(type);
  Value loaded =
      load(b, lanes == 1 ? stored : vector_type(lanes, stored),
           element_address(b, array, stored, at), element_bytes(stored));
  return convert(b, loaded, element_of(type));
}

static void write_array(Tile* tile, Value array, Value at, Value lanes) {
  Builder* b = &tile->e->b;
  Value stored = to_storage(b, lanes);
  store(b, stored, element_address(b, array, type_of(stored), at),
        element_bytes(type_of(stored)));
}

static void read_step(Tile* tile, const RowStep* step, Value at, int64_t lanes,
                      PointerMap* known) {
  for (int i = 0; i < result_count(step->generic.op); i++) {
    Value tensor = result(step->generic.op, i);
    map_value(known, tensor,
              read_array(tile, mapped_value(&tile->arrays, tensor), at,
                         type_of(tensor), lanes));
  }
}

static void write_step(Tile* tile, const RowStep* step, Value at,
                       Cursor* cursor) {
  for (int i = 0; i < result_count(step->generic.op); i++) {
    Value tensor = result(step->generic.op, i);
    write_array(tile, mapped_value(&tile->arrays, tensor), at,
                lanes_at(cursor, tensor));
  }
}

// What earlier passes have settled for the tile's rows from `at` on. The caller
// frees the map.
static PointerMap read_settled(Tile* tile, Value at, int64_t lanes) {
  PointerMap settled = {0};
  for (int i = 0; i < tile->rows->step_count; i++) {
    const RowStep* step = &tile->rows->steps[i];
    if (settles(step) && step->ready <= tile->pass) {
      read_step(tile, step, at, lanes, &settled);
    }
  }
  return settled;
}

static Tallies no_tallies(Tile* tile) {
  return empty_tallies(&tile->e->b, tile->rows, tile->pass,
                       (int)tile->config.lanes);
}

static Tallies read_tallies(Tile* tile, Value at) {
  Tallies tallies = no_tallies(tile);
  for (int i = 0; i < tallies.count; i++) {
    tallies.values[i] =
        read_array(tile, tile->tallies[tile->pass][i], at,
                   type_of(tallies.values[i]), tile->config.lanes);
  }
  return tallies;
}

static void write_tallies(Tile* tile, Value at, const Tallies* tallies) {
  for (int i = 0; i < tallies->count; i++) {
    write_array(tile, tile->tallies[tile->pass][i], at, tallies->values[i]);
  }
}

// What both directions do at a point.

static bool is_made_now(const Tile* tile, const RowStep* step) {
  return step->is_kept && __builtin_ctz(step->needed_in) == tile->pass;
}

// `slot` is the place of the cursor's lanes in the arrays of kept results.
static void read_kept(Tile* tile, Cursor* cursor, Value slot) {
  for (int i = 0; i < tile->rows->step_count; i++) {
    const RowStep* step = &tile->rows->steps[i];
    if (step->is_kept && (step->needed_in >> tile->pass & 1) &&
        !is_made_now(tile, step)) {
      read_step(tile, step, slot, cursor->evaluator.point.lanes,
                &cursor->known);
    }
  }
}

// Reads what earlier passes have kept, and writes what this one keeps.
static void keep(Tile* tile, Cursor* cursor, Value slot) {
  read_kept(tile, cursor, slot);
  for (int i = 0; i < tile->rows->step_count; i++) {
    const RowStep* step = &tile->rows->steps[i];
    if (is_made_now(tile, step)) write_step(tile, step, slot, cursor);
  }
}

static Cursor visit(Tile* tile, Point point, Value slot,
                    const PointerMap* settled) {
  Cursor cursor = cursor_at(tile->e, tile->rows, point, settled);
  keep(tile, &cursor, slot);
  return cursor;
}

// Tallies the terms at the cursors, or in the last pass stores their results.
// Frees them.
static void consume(Tile* tile, Cursor* cursors, int count, Tallies* tallies,
                    bool first) {
  if (tile->pass < tile->rows->passes) {
    add_terms(tallies, cursors, count, first);
  }
  for (int i = 0; i < count; i++) {
    cursors[i].evaluator.streams = tile->streams;
    if (tile->pass == tile->rows->passes) store_rows(&cursors[i], true);
    free_cursor(&cursors[i]);
  }
}

static void settle_rows(Tile* tile, Point point, Value at,
                        const Tallies* tallies) {
  const Rows* rows = tile->rows;
  PointerMap settled = read_settled(tile, at, point.lanes);
  Cursor cursor = cursor_at(tile->e, rows, point, &settled);
  settle(&cursor, tallies);
  bool is_last = tile->pass + 1 == rows->passes;
  for (int i = 0; i < rows->step_count; i++) {
    const RowStep* step = &rows->steps[i];
    if (settles(step) && step->ready == tile->pass + 1 &&
        (!is_last || rows->has_wide_results)) {
      write_step(tile, step, at, &cursor);
    }
  }
  if (is_last) store_rows(&cursor, false);
  free_cursor(&cursor);
  map_free(&settled);
}

static int pass_count(const Tile* tile) {
  return tile->rows->passes + tile->rows->has_wide_results;
}

// Lanes along a row.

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
  sweep->settled = read_settled(tile, sweep->row.index, 1);
  sweep->tallies =
      fresh ? no_tallies(tile) : read_tallies(tile, tally_slot(sweep));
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
      visit(tile, point, kept_slot(sweep, whole_end), &sweep->settled);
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
  return pass_count(tile) - 1;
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
    keep(tile, &cursors[i], kept_slot(sweep, point.position[TERMS]));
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
  for (int done = 0; done < count;) {
    int some = 1 << (31 - __builtin_clz(count - done));
    visit_vectors(sweep, point, some, cursors + done);
    done += some;
    point.position[TERMS] = add_const(b, position, (int64_t)done * point.lanes);
  }
  if (has_tail) {
    cursors[count++] =
        visit_tail(sweep, point.position[TERMS],
                   extent_of_group(tile, TERMS).factor < point.lanes);
  }
  consume(tile, cursors, count, &sweep->tallies, sweep->is_fresh);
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
  consume(sweep->tile, &cursor, 1, &sweep->tallies, false);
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
  for (tile->pass = 0; tile->pass < pass_count(tile); tile->pass++) {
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

static void emit_along(Tile* tile) {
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
  reserve_arrays(tile, mul(b, height, slots), most * tile->config.lanes);

  Value tiles =
      divide(b, index_constant(e, ROW_TASK_ELEMENTS), mul(b, height, length));
  Value each = mul(b, max_const(b, tiles, 1), height);
  Value count = group_end(tile, ROWS);
  e->tasks = divide(b, add_const(b, add(b, count, each), -1), each);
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

// Lanes across the rows, which are then a tensor's columns.

typedef struct {
  Value outer, left, right;
} Band;

static VectorLoop band_loop(Tile* tile, const Band* band) {
  return vector_loop(tile->e, band->left, band->right,
                     extent_of_group(tile, ROWS), tile->config.lanes);
}

static Point band_point(Tile* tile, const Band* band, const VectorLoop* v) {
  Value start = index_constant(tile->e, 0);
  return (Point){{band->outer, v->position, start, start},
                 ROWS,
                 (int)tile->config.lanes,
                 v->clipped};
}

// The slots for each term in an array of kept results.
static Value band_width(Tile* tile) {
  Builder* b = &tile->e->b;
  return min_const(b,
                   round_up_const(b, group_end(tile, ROWS), tile->config.lanes),
                   tile->config.rows);
}

// Returns the position after the last whole batch.
static Value sweep_band(Tile* tile, const Band* band, Share share, int batch) {
  Builder* b = &tile->e->b;
  Value left = max_const(b, sub(b, share.end, share.begin), 0);
  Value after =
      add(b, share.begin, mul_const(b, div_const(b, left, batch), batch));
  Loop term = begin_for(b, share.begin, after, batch);
  for (VectorLoop v = band_loop(tile, band); next_vectors(b, &v);) {
    Value at = sub(b, v.position, band->left);
    PointerMap settled = read_settled(tile, at, tile->config.lanes);
    Tallies tallies = read_tallies(tile, at);
    Point point = band_point(tile, band, &v);
    Cursor cursors[MAX_BATCH];
    for (int i = 0; i < batch; i++) {
      point.position[TERMS] = add_const(b, term.index, i);
      Value slot = mul_add(b, point.position[TERMS], band_width(tile), at);
      cursors[i] = visit(tile, point, slot, &settled);
    }
    consume(tile, cursors, batch, &tallies, false);
    write_tallies(tile, at, &tallies);
    map_free(&settled);
  }
  end_for(b, &term);
  return after;
}

static void pass_over_band(Tile* tile, const Band* band) {
  Emitter* e = tile->e;
  Builder* b = &e->b;
  Loop clear =
      begin_for(b, index_constant(e, 0), band_width(tile), tile->config.lanes);
  Tallies empty = no_tallies(tile);
  write_tallies(tile, clear.index, &empty);
  end_for(b, &clear);
  Point corner = {.position = {band->outer, band->left}};
  Share share =
      share_of_terms(e, tile->rows, &corner, TERMS, tile->config.batch);
  bool is_tallying = tile->pass < tile->rows->passes;
  if (is_tallying) {
    share.begin = sweep_band(tile, band, share, (int)tile->config.batch);
  }
  sweep_band(tile, band, share, 1);
  if (!is_tallying) return;
  for (VectorLoop v = band_loop(tile, band); next_vectors(b, &v);) {
    Value at = sub(b, v.position, band->left);
    Tallies tallies = read_tallies(tile, at);
    settle_rows(tile, band_point(tile, band, &v), at, &tallies);
  }
}

static void emit_across(Tile* tile) {
  Emitter* e = tile->e;
  Builder* b = &e->b;
  int64_t width = tile->config.rows;
  Value area = mul(b, group_end(tile, TERMS), band_width(tile));
  reserve_arrays(tile, area, width);
  Value across = tile_count(e, extent_of_group(tile, ROWS), width);
  Value bands = mul(b, across, group_end(tile, OUTER_ROWS));
  Value each = max_const(
      b, divide(b, index_constant(e, ROW_TASK_ELEMENTS), max_const(b, area, 1)),
      1);
  e->tasks = divide(b, add_const(b, add(b, bands, each), -1), each);
  Value begin = mul(b, e->task, each);
  Loop loop = begin_for(b, begin, minimum(b, add(b, begin, each), bands), 1);
  Band band = {.outer = loop.index};
  band.left = mul_const(b, take_dynamic_digit(b, &band.outer, across), width);
  band.right =
      minimum(b, add_const(b, band.left, width), group_end(tile, ROWS));
  for (tile->pass = 0; tile->pass < pass_count(tile); tile->pass++) {
    pass_over_band(tile, &band);
  }
  end_for(b, &loop);
}

bool emit_cpu_rows(Emitter* e, Rows* rows, RowConfig config) {
  if (!require(e->kernel, config.lanes > 1, "lanes must be at least 2") ||
      !require(e->kernel, !rows->is_across || config.rows >= config.lanes,
               "rows must be at least lanes") ||
      !require(e->kernel, rows->is_across || config.rows <= config.lanes,
               "rows must be at most lanes")) {
    return false;
  }
  split_group(rows, rows->is_across ? ROWS : TERMS);
  Tile tile = {.e = e, .rows = rows, .config = config};
  if (rows->is_across) {
    emit_across(&tile);
  } else {
    emit_along(&tile);
  }
  map_free(&tile.arrays);
  return true;
}
