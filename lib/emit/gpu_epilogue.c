// The sums of a GPU contraction leave through shared memory, a band of rows at
// a time. That makes the stores wide and coalesced, and the fused epilogue one
// loop instead of a copy for each register.
#include "emit/gpu_block.h"
#include "emit/lanes.h"
#include "emit/shuffles.h"
#include "emit/warp.h"

// The most pieces whose loads a thread has in flight together.
enum { MAX_BATCHED = 4 };

typedef struct {
  const Block* block;
  Emitter* e;
  Builder* b;
  int repeats;  // of the warps' pattern, down a band
  GpuTile tile;
  Fragment fragment;
  int run;    // sums that a lane writes at once
  int lanes;  // results in a piece
  // What the epilogue reads for each result, such as a residual.
  AccessArray operands;
} Band;

// As many as fit where the slabs were.
static int band_repeats(const Block* block) {
  int64_t bytes = block->slabs[LHS].spacing * block->config.tile_n *
                  element_bytes(block->c->sum_type);
  int repeats = 1;
  while (block->repeats[LHS] % (2 * repeats) == 0 &&
         bytes * 2 * repeats <= block->stages * stage_bytes(block)) {
    repeats *= 2;
  }
  return repeats;
}

static GpuTile band_tile(const Block* block) {
  return gpu_tile(block->c->sum_type,
                  band_repeats(block) * block->slabs[LHS].spacing,
                  block->config.tile_n);
}

int64_t epilogue_shared_bytes(const Block* block) {
  GpuTile tile = band_tile(block);
  return gpu_tile_bytes(&tile);
}

static bool varies_along(const Space* space, const Offset* offset, int group) {
  Run runs[MAX_DIMS];
  int count = find_runs(space, offset, group, runs);
  return count > 1 || (count == 1 && !size_is(runs[0].stride, 0));
}

static AccessArray find_full_operands(const Contraction* c) {
  AccessArray accesses = find_accesses(&c->kernel);
  int kept = 0;
  for (int i = 0; i < accesses.count; i++) {
    const Access* access = &accesses.items[i];
    if (mlirValueIsABlockArgument(access->tensor) &&
        varies_along(&c->space, &access->offset, GROUP_M) &&
        varies_along(&c->space, &access->offset, GROUP_N) &&
        !varies_along(&c->space, &access->offset, GROUP_K)) {
      accesses.items[kept++] = *access;
    }
  }
  accesses.count = kept;
  return accesses;
}

static int widest_run(const Band* band) {
  return GPU_ACCESS_BYTES / element_bytes(band->tile.element);
}

static void swizzle_band(Band* band) {
  int bytes = element_bytes(band->tile.element);
  TileAccess accesses[] = {
      {.bytes = band->run * bytes, .writes = true},
      {.bytes = (int)min64(band->lanes, widest_run(band)) * bytes}};
  memcpy(accesses[0].lane, band->fragment.lane, sizeof accesses[0].lane);
  int columns = (int)band->tile.columns;
  for (int bit = 0; bit < MAX_LANE_BITS; bit++) {
    int first = band->lanes << bit;
    accesses[1].lane[bit] = (Step){first / columns, first % columns};
  }
  avoid_conflicts(&band->tile, band->block->gpu, COUNT_OF(accesses), accesses);
}

static Band plan_band(const Block* block) {
  const Contraction* c = block->c;
  const Fragment* sums = block->config.instruction->acc;
  Band band = {.block = block,
               .e = block->e,
               .b = &block->e->b,
               .repeats = band_repeats(block),
               .tile = band_tile(block),
               .fragment = block->swapped ? transposed_fragment(sums) : *sums,
               .operands = find_full_operands(c)};
  band.run = (int)min64(contiguous_elements(&band.fragment), widest_run(&band));
  Offset layout = result_offset(&c->kernel, 0);
  int widest =
      GPU_ACCESS_BYTES / element_bytes(type_of(result(c->kernel.op, 0)));
  band.lanes = aligned_lanes(&c->space, &layout, GROUP_N,
                             (int)min64(widest, band.tile.panel_columns));
  swizzle_band(&band);
  return band;
}

static void share_band(const Band* band, Value offset, int number) {
  Builder* b = band->b;
  const Block* block = band->block;
  int columns = block->repeats[RHS];
  for (int i = 0; i < band->repeats * columns; i++) {
    Value sums = block->sums[number * band->repeats * columns + i];
    Step first = {i / columns * (int)block->slabs[LHS].spacing,
                  i % columns * (int)block->slabs[RHS].spacing};
    for (int j = 0; j < 1 << band->fragment.element_bits; j += band->run) {
      Step step = add_steps(first, element_step(&band->fragment, j));
      Value run = slice_lanes(b, sums, j, band->run);
      store(b, run, tile_address(b, &band->tile, block->shared, offset, step),
            byte_size(type_of(run)));
    }
  }
}

static Value read_sums(const Band* band, Value row, Value column) {
  Builder* b = band->b;
  Value offset = tile_offset(b, &band->tile, row, column);
  int run = (int)min64(band->lanes, widest_run(band));
  Type type = band->tile.element;
  if (band->lanes > 1) type = vector_type(run, type);
  Value runs[GPU_ACCESS_BYTES];
  for (int i = 0; i < band->lanes; i += run) {
    Value address =
        tile_address(b, &band->tile, band->block->shared, offset, (Step){0, i});
    runs[i / run] = load(b, type, address, byte_size(type));
  }
  return concatenate(b, runs, band->lanes / run);
}

typedef struct {
  Value row, column;
  Value inside;
  Evaluator evaluator;
} Piece;

// A piece that lies outside the result loads the operands of the last inside.
static Piece begin_piece(const Band* band, Value band_m, Value first) {
  Emitter* e = band->e;
  Builder* b = band->b;
  const Block* block = band->block;
  const Space* space = &block->c->space;
  Piece piece = {.row = first};
  piece.column = take_digit(b, &piece.row, band->tile.columns);
  Point point = {.lane_group = GROUP_N, .lanes = band->lanes};
  point.position[BATCH] = block->slabs[LHS].batch;
  point.position[GROUP_M] = add(b, band_m, piece.row);
  point.position[GROUP_N] = add(b, block->slabs[RHS].first_row, piece.column);
  for (int side = 0; side < SIDES; side++) {
    const Slab* slab = &block->slabs[side];
    if (is_multiple(row_count(slab), slab->rows)) continue;
    Value* position = &point.position[slab->factor->group];
    if (moves_last_tile(slab)) {
      piece.inside =
          both(b, piece.inside,
               compare(b, GREATER_EQUAL, *position, slab->first_result));
      continue;
    }
    Value end = size_value(e, row_count(slab));
    piece.inside = both(b, piece.inside, compare(b, LESS, *position, end));
    if (band->operands.count == 0) continue;
    *position = minimum(b, *position,
                        add_const(b, end, side == RHS ? -band->lanes : -1));
  }
  piece.evaluator = evaluator_at(e, space, point);
  for (int i = 0; i < band->operands.count; i++) {
    const Access* access = &band->operands.items[i];
    Value lanes = load_lanes(
        &piece.evaluator,
        &(Place){.tensor = access->tensor, .offset = access->offset});
    PUSH(piece.evaluator.known,
         (KnownElement){access->tensor, access->offset, lanes});
  }
  return piece;
}

static void finish_band(const Band* band, Value band_m) {
  Emitter* e = band->e;
  Builder* b = band->b;
  int64_t results = band->tile.rows * band->tile.columns;
  int64_t round = e->block_size * band->lanes;
  int batched = band->operands.count > 0 ? MAX_BATCHED : 1;
  while (batched > 1 && results % (batched * round) != 0) batched /= 2;
  Loop first = begin_for(b, mul_const(b, e->thread, band->lanes),
                         index_constant(e, results), batched * round);
  Piece pieces[MAX_BATCHED];
  for (int i = 0; i < batched; i++) {
    pieces[i] = begin_piece(band, band_m, add_const(b, first.index, i * round));
  }
  for (int i = 0; i < batched; i++) {
    Branch stored = begin_if(b, pieces[i].inside);
    finish_sums(&pieces[i].evaluator, band->block->c,
                read_sums(band, pieces[i].row, pieces[i].column));
    end_if(b, &stored);
    free_evaluator(&pieces[i].evaluator);
  }
  end_for(b, &first);
}

void store_tile(const Block* block) {
  Emitter* e = block->e;
  Builder* b = &e->b;
  Band band = plan_band(block);
  Position lane = step_position(b, e->thread, band.fragment.lane,
                                log2_of(block->gpu->warp_size));
  Value offset =
      tile_offset(b, &band.tile, add(b, block->warp_rows[LHS], lane.row),
                  add(b, block->warp_rows[RHS], lane.column));
  int bands = block->repeats[LHS] / band.repeats;
  Loop number = begin_for(b, index_constant(e, 0), index_constant(e, bands), 1);
  for (int i = 0; i < bands; i++) {
    Branch current = begin_if(b, compare_const(b, EQUAL, number.index, i));
    share_band(&band, offset, i);
    end_if(b, &current);
  }
  barrier(b);
  finish_band(&band, add(b, block->slabs[LHS].first_row,
                         mul_const(b, number.index, band.tile.rows)));
  if (bands > 1) barrier(b);
  end_for(b, &number);
  free(band.operands.items);
}
