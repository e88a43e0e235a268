#include "emit/cpu_tile.h"

#include "emit/config.h"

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

void reserve_tile_arrays(Tile* tile, Value kept_count, int64_t tally_count) {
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

PointerMap load_settled(Tile* tile, Value at, int64_t lanes) {
  PointerMap settled = {0};
  for (int i = 0; i < tile->rows->step_count; i++) {
    const RowStep* step = &tile->rows->steps[i];
    if (settles(step) && step->ready <= tile->pass) {
      read_step(tile, step, at, lanes, &settled);
    }
  }
  return settled;
}

Tallies no_lane_tallies(Tile* tile) {
  return empty_tallies(&tile->e->b, tile->rows, tile->pass,
                       (int)tile->config.lanes);
}

Tallies read_tallies(Tile* tile, Value at) {
  Tallies tallies = no_lane_tallies(tile);
  for (int i = 0; i < tallies.count; i++) {
    tallies.values[i] =
        read_array(tile, tile->tallies[tile->pass][i], at,
                   type_of(tallies.values[i]), tile->config.lanes);
  }
  return tallies;
}

void write_tallies(Tile* tile, Value at, const Tallies* tallies) {
  for (int i = 0; i < tallies->count; i++) {
    write_array(tile, tile->tallies[tile->pass][i], at, tallies->values[i]);
  }
}

// What both directions do at a point.

bool is_made_now(const Tile* tile, const RowStep* step) {
  return step->is_kept && __builtin_ctz(step->needed_in) == tile->pass;
}

void read_kept(Tile* tile, Cursor* cursor, Value slot) {
  for (int i = 0; i < tile->rows->step_count; i++) {
    const RowStep* step = &tile->rows->steps[i];
    if (step->is_kept && (step->needed_in >> tile->pass & 1) &&
        !is_made_now(tile, step)) {
      read_step(tile, step, slot, cursor->evaluator.point.lanes,
                &cursor->known);
    }
  }
}

void exchange_kept(Tile* tile, Cursor* cursor, Value slot) {
  read_kept(tile, cursor, slot);
  for (int i = 0; i < tile->rows->step_count; i++) {
    const RowStep* step = &tile->rows->steps[i];
    if (is_made_now(tile, step)) write_step(tile, step, slot, cursor);
  }
}

Cursor visit_point(Tile* tile, Point point, Value slot,
                   const PointerMap* settled) {
  Cursor cursor = cursor_at(tile->e, tile->rows, point, settled);
  exchange_kept(tile, &cursor, slot);
  return cursor;
}

void consume_cursors(Tile* tile, Cursor* cursors, int count, Tallies* tallies,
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

void settle_rows(Tile* tile, Point point, Value at, const Tallies* tallies) {
  const Rows* rows = tile->rows;
  PointerMap settled = load_settled(tile, at, point.lanes);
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

int sweep_count(const Tile* tile) {
  return tile->rows->passes + tile->rows->has_wide_results;
}

bool emit_cpu_rows(Emitter* e, Rows* rows, RowConfig config) {
  if (!require(e->kernel, config.lanes > 1, "lanes must be at least 2") ||
      !require(e->kernel, is_power_of_two(config.batch),
               "batch must be a power of two") ||
      !require(e->kernel, !rows->is_across || config.rows >= config.lanes,
               "rows must be at least lanes") ||
      !require(e->kernel, rows->is_across || config.rows <= config.lanes,
               "rows must be at most lanes")) {
    return false;
  }
  split_group(rows, rows->is_across ? ROWS : TERMS);
  Tile tile = {.e = e, .rows = rows, .config = config};
  if (rows->is_across) {
    emit_across_rows(&tile);
  } else {
    emit_along_rows(&tile);
  }
  map_free(&tile.arrays);
  return true;
}
