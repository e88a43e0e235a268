// A CPU's row kernels whose rows are a tensor's columns. The lanes lie across
// them, and a tile is a band of neighbours.
#include "emit/cpu_tile.h"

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
    PointerMap settled = load_settled(tile, at, tile->config.lanes);
    Tallies tallies = read_tallies(tile, at);
    Point point = band_point(tile, band, &v);
    Cursor cursors[MAX_BATCH];
    for (int i = 0; i < batch; i++) {
      point.position[TERMS] = add_const(b, term.index, i);
      Value slot = mul_add(b, point.position[TERMS], band_width(tile), at);
      cursors[i] = visit_point(tile, point, slot, &settled);
    }
    consume_cursors(tile, cursors, batch, &tallies, false);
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
  Tallies empty = no_lane_tallies(tile);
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

void emit_across_rows(Tile* tile) {
  Emitter* e = tile->e;
  Builder* b = &e->b;
  int64_t width = tile->config.rows;
  Value area = mul(b, group_end(tile, TERMS), band_width(tile));
  reserve_tile_arrays(tile, area, width);
  Value across = tile_count(e, extent_of_group(tile, ROWS), width);
  Value bands = mul(b, across, group_end(tile, OUTER_ROWS));
  Value each = max_const(
      b, divide(b, index_constant(e, ROW_TASK_ELEMENTS), max_const(b, area, 1)),
      1);
  e->tasks = ceil_divide(b, bands, each);
  Value begin = mul(b, e->task, each);
  Loop loop = begin_for(b, begin, minimum(b, add(b, begin, each), bands), 1);
  Band band = {.outer = loop.index};
  band.left = mul_const(b, take_dynamic_digit(b, &band.outer, across), width);
  band.right =
      minimum(b, add_const(b, band.left, width), group_end(tile, ROWS));
  for (tile->pass = 0; tile->pass < sweep_count(tile); tile->pass++) {
    pass_over_band(tile, &band);
  }
  end_for(b, &loop);
}
