// Row kernels on a CPU. A tile of rows goes through all the passes while it is
// in the cache. Its results settle as vectors, a row to each lane, and wait in
// scratch memory for the later passes.
#ifndef TC_EMIT_CPU_TILE_H_
#define TC_EMIT_CPU_TILE_H_

#include "emit/row_config.h"
#include "emit/row_cursor.h"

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

static inline Size extent_of_group(const Tile* tile, int group) {
  return group_extent(&tile->rows->space, group);
}

static inline Value group_end(const Tile* tile, int group) {
  return size_value(tile->e, extent_of_group(tile, group));
}

void reserve_tile_arrays(Tile* tile, Value kept_count, int64_t tally_count);
// What earlier passes have settled for the tile's rows from `at` on. The caller
// frees the map.
PointerMap load_settled(Tile* tile, Value at, int64_t lanes);
Tallies no_lane_tallies(Tile* tile);
Tallies read_tallies(Tile* tile, Value at);
void write_tallies(Tile* tile, Value at, const Tallies* tallies);
bool is_made_now(const Tile* tile, const RowStep* step);
// `slot` is the place of the cursor's lanes in the arrays of kept results.
void read_kept(Tile* tile, Cursor* cursor, Value slot);
// Reads what earlier passes have kept, and writes what this one keeps.
void exchange_kept(Tile* tile, Cursor* cursor, Value slot);
Cursor visit_point(Tile* tile, Point point, Value slot,
                   const PointerMap* settled);
// Tallies the terms at the cursors, or in the last pass stores their results.
// Frees them.
void consume_cursors(Tile* tile, Cursor* cursors, int count, Tallies* tallies,
                     bool first);
void settle_rows(Tile* tile, Point point, Value at, const Tallies* tallies);
int sweep_count(const Tile* tile);

// In cpu_rows.c and cpu_columns.c, by the direction of the lanes.
void emit_along_rows(Tile* tile);
void emit_across_rows(Tile* tile);

#endif  // TC_EMIT_CPU_TILE_H_
