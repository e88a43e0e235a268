#include "emit/gpu_attention_factor.h"

#include "emit/gpu_moves.h"

// Beyond so many loads to a thread, they are a loop, and those through
// registers do not overlap the products.
enum { MAX_FETCHED = 16, MAX_COPIES = 32 };
// Of a transposed piece: the bytes of a store, and the threads side by side.
enum { TURNED_BYTES = 8, TURNED_NEIGHBOURS = 8 };
enum { LEAST_COPIED_BYTES = 4 };

bool lies_along_sequence(const AttentionFactor* factor) {
  const Offset* offset = &factor->source.offset;
  return lane_step(factor->space, offset, CHANNELS, 1) != 1 &&
         lane_step(factor->space, offset, factor->group, 1) == 1;
}

static bool transposes(const FactorTile* t) {
  return t->is_turned == (t->lane_group == CHANNELS);
}

// So many along the lanes, and across them.
static Step oriented(const FactorTile* t, int64_t along, int64_t across) {
  return t->lane_group == CHANNELS ? (Step){(int)across, (int)along}
                                   : (Step){(int)along, (int)across};
}

static int64_t thread_count(const FactorTile* t) {
  return t->block->config.warps * t->block->e->target.gpu->warp_size;
}

// Gives threads to one direction, while its patch divides `extent`.
static void spread_threads(FactorTile* t, int64_t* patch, int64_t extent,
                           bool is_along) {
  for (; extent % (2 * *patch) == 0 && 1 << t->thread_bits < thread_count(t);
       *patch *= 2) {
    t->threads[t->thread_bits++] =
        is_along ? oriented(t, *patch, 0) : oriented(t, 0, *patch);
  }
}

FactorTile plan_factor_tile(const AttentionBlock* block,
                            const AttentionFactor* factor, GpuTile tile,
                            bool is_turned) {
  int64_t rows = is_turned ? tile.columns : tile.rows;
  int64_t channels = is_turned ? tile.rows : tile.columns;
  bool along_sequence = lies_along_sequence(factor);
  FactorTile t = {.block = block,
                  .factor = factor,
                  .tile = tile,
                  .is_turned = is_turned,
                  .lane_group = along_sequence ? factor->group : CHANNELS,
                  .lines = 1};
  int bytes = element_bytes(tile.element);
  t.lanes = aligned_lanes(factor->space, &factor->source.offset, t.lane_group,
                          GPU_ACCESS_BYTES / bytes);
  if (transposes(&t)) {
    t.lines = TURNED_BYTES / bytes;
    while (t.lanes > 2 &&
           rows * channels < thread_count(&t) * t.lanes * t.lines) {
      t.lanes /= 2;
    }
  }
  int64_t length = along_sequence ? rows : channels;
  int64_t count = rows * channels / length;
  int64_t along = t.lanes;
  int64_t across = t.lines;
  if (transposes(&t)) {
    spread_threads(&t, &along,
                   min64(length & -length, TURNED_NEIGHBOURS * along), true);
    spread_threads(&t, &across, 2 * across, false);
  } else {
    // The threads that the banks serve together fill whole rows of a panel.
    spread_threads(&t, &along, t.tile.panel_columns, true);
    spread_threads(&t, &across, BANK_ROW_BYTES / (along * bytes), false);
  }
  spread_threads(&t, &along, length, true);
  spread_threads(&t, &across, count, false);
  t.patch = oriented(&t, along, across);
  t.patches = oriented(&t, length / along, count / across);
  return t;
}

static Step in_tile(const FactorTile* t, Step step) {
  return t->is_turned ? (Step){step.column, step.row} : step;
}

TileAccess fill_access(const FactorTile* t) {
  int lanes = transposes(t) ? t->lines : t->lanes;
  TileAccess access = {.bytes = lanes * element_bytes(t->tile.element),
                       .writes = true};
  for (int bit = 0; bit < MAX_LANE_BITS; bit++) {
    access.lane[bit] = in_tile(t, t->threads[bit]);
  }
  return access;
}

static bool is_taken_as_stored(const FactorTile* t) {
  return t->factor->is_stored &&
         same_type(type_of(t->factor->value.value), t->tile.element);
}

static bool copies(const FactorTile* t) {
  return t->block->e->target.gpu->has_async_copies && is_taken_as_stored(t) &&
         !transposes(t) &&
         t->lanes * element_bytes(t->tile.element) >= LEAST_COPIED_BYTES;
}

static int patch_count(const FactorTile* t) {
  return t->patches.row * t->patches.column;
}

static bool loops(const FactorTile* t) {
  return patch_count(t) * t->lines > (copies(t) ? MAX_COPIES : MAX_FETCHED);
}

// False unless the source's offset grows by a known step along the group.
static bool match_stride(const FactorTile* t, int group, int64_t* out) {
  Run runs[MAX_DIMS];
  int count =
      find_runs(t->factor->space, &t->factor->source.offset, group, runs);
  *out = count == 1 ? runs[0].stride.factor : 0;
  return count == 0 || (count == 1 && is_known(runs[0].stride) && *out >= 0);
}

// Whether the source's elements lie at fixed distances, of under 2^31 bytes,
// from the tile's first.
static bool match_strides(const FactorTile* t, int64_t* row, int64_t* column) {
  Step size = in_tile(t, (Step){(int)t->tile.rows, (int)t->tile.columns});
  return match_stride(t, t->factor->group, row) &&
         match_stride(t, CHANNELS, column) &&
         (double)*row * size.row + (double)*column * size.column <
             (double)MAX_BUFFER_BYTES / element_bytes(t->tile.element);
}

// Where a vector lies in the tile: `at`, which a thread works out once, and a
// constant beyond that.
typedef struct {
  Position at;
  Step beyond;
} Piece;

static Piece piece_of(const FactorTile* t, Value patch) {
  Builder* b = t->block->b;
  Piece piece = {
      .at = step_position(b, t->block->thread, t->threads, t->thread_bits)};
  Value column =
      mul_const(b, take_digit(b, &patch, t->patches.column), t->patch.column);
  Value row = mul_const(b, patch, t->patch.row);
  int64_t known[2];
  if (match_int(row, &known[0]) && match_int(column, &known[1])) {
    piece.beyond = (Step){(int)known[0], (int)known[1]};
  } else {
    piece.at =
        (Position){add(b, piece.at.row, row), add(b, piece.at.column, column)};
  }
  return piece;
}

static Piece moved(Piece piece, Step step) {
  piece.beyond.row += step.row;
  piece.beyond.column += step.column;
  return piece;
}

static Value shared_address(const FactorTile* t, Piece piece) {
  Builder* b = t->block->b;
  Value offset = t->is_turned
                     ? tile_offset(b, &t->tile, piece.at.column, piece.at.row)
                     : tile_offset(b, &t->tile, piece.at.row, piece.at.column);
  return tile_address(b, &t->tile, t->shared, offset, in_tile(t, piece.beyond));
}

static Point point_at(const TileFill* fill, Value row, Value column) {
  const FactorTile* t = fill->tile;
  Point point = {{[HEADS] = t->block->head, [CHANNELS] = column},
                 t->lane_group,
                 t->lanes,
                 false};
  point.position[t->factor->group] = add(t->block->b, fill->first, row);
  return point;
}

static Point point_of(const TileFill* fill, Piece piece) {
  Builder* b = fill->tile->block->b;
  return point_at(fill, add_const(b, piece.at.row, piece.beyond.row),
                  add_const(b, piece.at.column, piece.beyond.column));
}

static bool may_lie_outside(const TileFill* fill, Piece piece, int group) {
  const FactorTile* t = fill->tile;
  if (group != CHANNELS) return group == t->factor->group && fill->may_overhang;
  int64_t reach =
      loops(t) ? (int64_t)t->patch.column * t->patches.column
               : piece.beyond.column / t->patch.column * t->patch.column +
                     t->patch.column;
  return reach > group_extent(t->factor->space, CHANNELS).factor;
}

static Value extent_value(const FactorTile* t, int group) {
  return size_value(t->block->e, group_extent(t->factor->space, group));
}

static Value is_inside(const TileFill* fill, Piece piece) {
  Builder* b = fill->tile->block->b;
  Point point = point_of(fill, piece);
  Value inside = {0};
  for (int group = QUERIES; group <= CHANNELS; group++) {
    if (!may_lie_outside(fill, piece, group)) continue;
    inside = both(b, inside,
                  compare(b, LESS, point.position[group],
                          extent_value(fill->tile, group)));
  }
  return inside;
}

static Value source_address(const FactorTile* t, Point point) {
  Emitter* e = t->block->e;
  const Access* source = &t->factor->source;
  return element_address(
      &e->b, address_of(e, source->tensor), t->tile.element,
      offset_value(e, t->factor->space, &source->offset, &point));
}

static Value tile_source(const TileFill* fill) {
  Value origin = index_constant(fill->tile->block->e, 0);
  return source_address(fill->tile, point_at(fill, origin, origin));
}

static Value lane_distance(Builder* b, Piece piece, int64_t row,
                           int64_t column) {
  return add(b, mul_const(b, piece.at.row, row),
             mul_const(b, piece.at.column, column));
}

static void copy_piece(const TileFill* fill, Piece piece) {
  const FactorTile* t = fill->tile;
  Builder* b = t->block->b;
  int bytes = element_bytes(t->tile.element);
  int64_t row;
  int64_t column;
  Value from;
  if (match_strides(t, &row, &column)) {
    from = element_address(b, tile_source(fill), t->tile.element,
                           lane_distance(b, piece, row, column));
    from = byte_address(
        b, from,
        bytes * (piece.beyond.row * row + piece.beyond.column * column));
  } else {
    from = source_address(t, point_of(fill, piece));
  }
  copy_async(b, shared_address(t, piece), from, t->lanes * bytes,
             is_inside(fill, piece));
}

// Outside the factor it reads the nearest elements, so that no load branches.
static Value evaluate_line(const TileFill* fill, Piece piece) {
  const FactorTile* t = fill->tile;
  Builder* b = t->block->b;
  Point point = point_of(fill, piece);
  for (int group = QUERIES; group <= CHANNELS; group++) {
    if (!may_lie_outside(fill, piece, group)) continue;
    Value last = add_const(b, extent_value(t, group),
                           group == t->lane_group ? -t->lanes : -1);
    point.position[group] = minimum(b, point.position[group], last);
  }
  Evaluator evaluator = evaluator_at(t->block->e, t->factor->space, point);
  Value lanes = convert(b, evaluate_exactly(&evaluator, &t->factor->value),
                        t->tile.element);
  free_evaluator(&evaluator);
  Value inside = is_inside(fill, piece);
  if (inside.ptr) lanes = choose(b, inside, lanes, zero(b, type_of(lanes)));
  return splat(b, lanes, 1);
}

static Value fetch_line(const TileFill* fill, Piece piece) {
  const FactorTile* t = fill->tile;
  Builder* b = t->block->b;
  int64_t row;
  int64_t column;
  if (!t->block->e->target.gpu->has_buffer_loads || !is_taken_as_stored(t) ||
      !match_strides(t, &row, &column)) {
    return evaluate_line(fill, piece);
  }
  Value step = index_constant(
      t->block->e, piece.beyond.row * row + piece.beyond.column * column);
  return load_past_offset(b, vector_type(t->lanes, t->tile.element),
                          open_buffer(b, tile_source(fill), (Value){0}),
                          lane_distance(b, piece, row, column), step,
                          is_inside(fill, piece));
}

static void fetch_piece(TileFill* fill, Piece piece) {
  for (int line = 0; line < fill->tile->lines; line++) {
    PUSH(fill->fetched,
         fetch_line(fill, moved(piece, oriented(fill->tile, 0, line))));
  }
}

static void store_piece(const FactorTile* t, Piece piece, const Value* lines) {
  Builder* b = t->block->b;
  Value vectors[GPU_ACCESS_BYTES] = {lines[0]};
  if (transposes(t)) transpose_vectors(b, lines, t->lines, vectors);
  for (int i = 0; i < (transposes(t) ? t->lanes : 1); i++) {
    store(b, in_words(b, vectors[i]),
          shared_address(t, moved(piece, oriented(t, i, 0))),
          byte_size(type_of(vectors[i])));
  }
}

static Branch begin_if_has_pieces(const FactorTile* t) {
  Builder* b = t->block->b;
  int64_t busy = 1 << t->thread_bits;
  return begin_if(b, busy < thread_count(t)
                         ? compare_const(b, LESS, t->block->thread, busy)
                         : (Value){0});
}

static void fill_in_loop(TileFill* fill) {
  const FactorTile* t = fill->tile;
  Emitter* e = t->block->e;
  Loop loop = begin_for(&e->b, index_constant(e, 0),
                        index_constant(e, patch_count(t)), 1);
  Piece piece = piece_of(t, loop.index);
  if (copies(t)) {
    copy_piece(fill, piece);
  } else {
    fetch_piece(fill, piece);
    store_piece(t, piece, fill->fetched.items);
  }
  end_for(&e->b, &loop);
}

TileFill begin_fill(const FactorTile* t, Value first, bool may_overhang) {
  Emitter* e = t->block->e;
  TileFill fill = {.tile = t, .first = first, .may_overhang = may_overhang};
  Branch busy = copies(t) || loops(t) ? begin_if_has_pieces(t) : (Branch){0};
  if (loops(t)) fill_in_loop(&fill);
  for (int i = 0; !loops(t) && i < patch_count(t); i++) {
    Piece piece = piece_of(t, index_constant(e, i));
    if (copies(t)) {
      copy_piece(&fill, piece);
    } else {
      fetch_piece(&fill, piece);
    }
  }
  end_if(&e->b, &busy);
  if (copies(t)) commit_copies(&e->b);
  // To save registers, a scheduler would put each load just before its wait.
  schedule_fence(&e->b);
  return fill;
}

void finish_fill(TileFill* fill) {
  const FactorTile* t = fill->tile;
  Emitter* e = t->block->e;
  if (copies(t)) {
    wait_for_copies(&e->b, 0);
  } else if (!loops(t)) {
    schedule_fence(&e->b);
    Branch busy = begin_if_has_pieces(t);
    for (int i = 0; i < patch_count(t); i++) {
      store_piece(t, piece_of(t, index_constant(e, i)),
                  fill->fetched.items + (ptrdiff_t)i * t->lines);
    }
    end_if(&e->b, &busy);
  }
  free(fill->fetched.items);
}
