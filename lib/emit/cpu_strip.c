#include "emit/cpu_strip.h"

#include "emit/cpu_epilogue.h"
#include "emit/cpu_prefetch.h"
#include "emit/cpu_weights.h"

enum { MAX_UNROLLED_INTEGER_SUMS = 8, MAX_LOOP_MULTIPLIES = 96 };

Value lhs_word(const CpuTask* t, Value m, Value word, TurnStep step) {
  Builder* b = t->b;
  if (t->config.pack_lhs) {
    Value address = element_address(b, t->lhs_rows, t->c->sum_type,
                                    add(b, lhs_row(t, m), word));
    return load_factor(t->e, t->sum_vector, address, step);
  }
  if (t->c->lhs.k_contiguous &&
      loads_factors_together(t->e, t->sum_vector, step)) {
    word =
        add_const(b, word, first_loaded_step(t->sum_vector, step) - step.index);
    Value words = read_words_along_k(&t->lhs, m, word, t->lanes, false);
    return factor_in(b, words, step);
  }
  Value scalar =
      extract_lane(b, read_words_along_k(&t->lhs, m, word, 1, false), 0);
  return splat(b, scalar, t->lanes);
}

static Value rhs_words(const CpuTask* t, const Tile* tile, int vector,
                       Value word, Value depth) {
  Builder* b = t->b;
  int64_t panel = t->config.panel_n;
  int64_t column = (int64_t)vector * t->lanes;
  if (t->config.pack_rhs) {
    Value down = mul_const(b, depth, panel);
    return load_at(
        b, t->sum_vector, t->rhs_panels,
        add_const(b, add(b, scratch_panel(t, tile->n), down), column));
  }
  if (t->prepacked.address.ptr) {
    Value down = mul_const(b, word, panel);
    return read_prepacked(
        t,
        add_const(b, add(b, prepacked_panel(t, tile->n), down),
                  column / panel * t->prepacked.panel_stride + column % panel));
  }
  return read_words_along_x(
      &t->rhs, add_const(b, tile->n, column), word, t->lanes,
      tile->clipped && (vector + 1 == tile->vectors || !is_known(t->c->n)));
}

// `depth` counts from the start of the block.
static void multiply_word(const CpuTask* t, const Tile* tile, Value word,
                          Value depth, TurnStep step) {
  Value* rhs = NEW(Value, tile->vectors);
  for (int v = 0; v < tile->vectors; v++)
    rhs[v] = rhs_words(t, tile, v, word, depth);
  for (int row = 0; row < tile->rows; row++) {
    Value lhs = lhs_word(t, tile_row(t, tile, row), word, step);
    for (int v = 0; v < tile->vectors; v++) {
      Value* sum = &tile->sums[row * tile->vectors + v];
      *sum = multiply_add(t, lhs, rhs[v], *sum);
    }
  }
  free(rhs);
}

static void multiply_words(const CpuTask* t, const Tile* tile, Value begin,
                           Value end, int step) {
  Builder* b = t->b;
  Loop depth = begin_for_carrying(b, begin, end, step,
                                  tile->rows * tile->vectors, tile->sums);
  if (t->config.prefetch && step > 1)
    prefetch_next_block(t, tile, depth.index, step);
  // Rows that stream from memory are taken from far apart, so that each stream
  // runs on into its next row.
  bool streams = reads_rows(t) && !has_one_block(t) && step > 1;
  Value first = add(b, t->word_begin, depth.index);
  Value gap = index_constant(t->e, 1);
  if (streams) {
    first = div_const(b, first, step);
    gap = div_const(b, t->tiles.words, step);
  }
  for (int i = 0; i < step; i++) {
    multiply_word(t, tile, add(b, first, mul_const(b, gap, i)),
                  add_const(b, depth.index, i),
                  streams ? (TurnStep){0, 1} : (TurnStep){i, step});
  }
  end_for(b, &depth);
}

static Value tile_sum_offset(const CpuTask* t, const Tile* tile, int i) {
  return sum_offset(
      t, tile->m, index_constant(t->e, i / tile->vectors),
      add_const(t->b, tile->n, (int64_t)(i % tile->vectors) * t->lanes));
}

// A core that also runs another thread has no slots to spare for the loop's own
// instructions.
static int words_per_turn(const CpuTask* t, int sums) {
  int twice = 2 * WORDS_PER_STEP;
  bool doubles = is_float(t->sum_vector) && has_many_rows(t) &&
                 !reads_rows(t) && twice * sums <= MAX_LOOP_MULTIPLIES &&
                 words_divide_by(t, twice) &&
                 is_constant(mod_const(t->b, t->tiles.block_words, twice), 0);
  return doubles ? twice : WORDS_PER_STEP;
}

static void multiply_tile(const CpuTask* t, Tile tile) {
  Builder* b = t->b;
  prefetch_for_epilogue(t, &tile);
  int count = tile.rows * tile.vectors;
  tile.sums = NEW(Value, count);
  for (int i = 0; i < count; i++) {
    tile.sums[i] = zero(b, t->sum_vector);
    if (has_one_block(t)) continue;
    Value so_far =
        load_at(b, t->sum_vector, t->sums, tile_sum_offset(t, &tile, i));
    tile.sums[i] = choose(b, compare_const(b, EQUAL, t->word_begin, 0),
                          tile.sums[i], so_far);
  }
  // LLVM regroups unrolled integer adds until their operands spill.
  bool unrolls = is_float(t->sum_vector) || multiplies_bytes(t) ||
                 count <= MAX_UNROLLED_INTEGER_SUMS;
  Value start = index_constant(t->e, 0);
  int64_t known = 0;
  if (unrolls && (!match_int(t->whole_depth, &known) || known > 0)) {
    multiply_words(t, &tile, start, t->whole_depth, words_per_turn(t, count));
    start = t->whole_depth;
  }
  if (!same_value(start, t->depth))
    multiply_words(t, &tile, start, t->depth, 1);
  if (t->epilogue.in_registers) {
    finish_tile(t, &tile);
  } else {
    for (int i = 0; i < count; i++) {
      store_at(b, tile.sums[i], t->sums, tile_sum_offset(t, &tile, i));
    }
  }
  free(tile.sums);
}

void multiply_strip(const CpuTask* t, Value m, int rows, bool may_overhang) {
  Builder* b = t->b;
  int64_t columns = t->config.register_n;
  // Packed panels are padded.
  Size extent = t->c->n;
  if (!reads_rows(t)) {
    extent = is_known(extent)
                 ? known_size(round_up(extent.factor, t->config.panel_n))
                 : size_times(extent, known_size(columns));
  }
  for (VectorLoop n = vector_loop(t->e, t->n_begin, t->n_end, extent, columns);
       next_vectors(b, &n);) {
    multiply_tile(
        t, (Tile){.m = m,
                  .n = n.position,
                  .rows = rows,
                  .may_overhang = may_overhang,
                  .vectors = (int)ceil_div(n.width, t->lanes),
                  .clipped = n.clipped &&
                             !is_multiple(extent, is_known(extent) ? t->lanes
                                                                   : columns)});
  }
}
