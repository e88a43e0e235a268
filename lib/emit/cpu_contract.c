// The contraction emitter for CPUs. cpu_config.h describes the tiling.
#include "emit/contract.h"
#include "emit/cpu_pack.h"
#include "emit/cpu_tiles.h"
#include "emit/prepack.h"
#include "emit/streaming.h"

// The byte instruction wants one operand unsigned. Flipping the top bit adds
// 128 to the right one, and 128 times each row's sum is taken off at the end.
enum { SIGN_BIT = -128 };

enum { MAX_UNROLLED_INTEGER_SUMS = 8 };

typedef struct {
  Emitter* e;
  Builder* b;
  const Contraction* c;
  CpuConfig config;
  int lanes;
  Type sum_vector;
  CpuTiles tiles;
  Operand lhs, rhs;
  Prepacked prepacked;

  Value batch, m_begin, m_end, n_begin, n_end;
  Value word_begin, word_end;
  // Of the block: the words that fill whole steps, and all of them.
  Value whole_depth, depth;

  // In the worker's scratch. Strides are in words.
  Value lhs_rows, lhs_stride, row_excess, rhs_panels, sums, sums_stride;
} Task;

// Whether that is so on every call.
static bool has_one_block(const Task* t) {
  int64_t blocks = 0;
  return match_int(t->tiles.blocks, &blocks) && blocks == 1;
}

// 0 or 1.
static Value has_more_blocks(const Task* t) {
  return min_const(t->b, add_const(t->b, t->tiles.blocks, -1), 1);
}

// Whether there may be calls with one block.
static bool may_have_one_block(const Task* t) {
  return has_one_block(t) || !is_known(t->c->k);
}

static bool words_divide_by(const Task* t, int64_t unit) {
  int64_t words = 0;
  return match_int(t->tiles.words, &words)
             ? words % unit == 0
             : is_multiple(t->c->k, unit * t->config.k_per_word);
}

// Whether consecutive tasks work on the same block of the right operand.
static bool keeps_rhs(const Task* t) {
  return has_one_block(t) && !t->config.pack_lhs;
}

static bool multiplies_bytes(const Task* t) {
  return t->config.k_per_word == 4;
}

// Whether the right operand is read as it lies, with no packing at any time.
static bool reads_rows(const Task* t) {
  return !t->config.pack_rhs && !t->prepacked.address.ptr;
}

static Type multiplied_type(const Task* t) {
  int64_t k_per_word = t->config.k_per_word;
  return k_per_word == 1 ? t->c->sum_type
                         : int_type(t->b, (int)(32 / k_per_word));
}

static Value factor_lanes(const Task* t, const Factor* factor, Point point,
                          Value input) {
  Value lanes = convert(t->b, evaluate_factor(t->e, t->c, factor, point, input),
                        multiplied_type(t));
  if (factor != &t->c->rhs || !multiplies_bytes(t)) return lanes;
  return binary(t->b, "arith.xori", lanes,
                int_constant(t->b, type_of(lanes), SIGN_BIT));
}

static Value read_factor(const Operand* operand, Point point) {
  const Task* t = operand->source;
  const Factor* factor = operand->group == GROUP_M ? &t->c->lhs : &t->c->rhs;
  return factor_lanes(t, factor, point, (Value){0});
}

static Value multiply_add(const Task* t, Value lhs, Value rhs, Value sum) {
  Builder* b = t->b;
  if (t->config.k_per_word == 1) return mul_add(b, lhs, rhs, sum);
  Type elements =
      vector_type(t->lanes * t->config.k_per_word, multiplied_type(t));
  rhs = bitcast(b, rhs, elements);
  lhs = bitcast(b, lhs, elements);
  return BUILD_VALUE(b, t->sum_vector, "tc.dot",
                     .operands = VALUES(rhs, lhs, sum));
}

static Value sum_lanes(Builder* b, Value vector) {
  for (int half = (int)element_count(type_of(vector)) / 2; half > 0;
       half /= 2) {
    Value low = slice_lanes(b, vector, 0, half);
    vector = add(b, low, slice_lanes(b, vector, half, half));
  }
  return extract_lane(b, vector, 0);
}

static Value lhs_row(const Task* t, Value m) {
  return mul(t->b, sub(t->b, m, t->m_begin), t->lhs_stride);
}

static void find_row_excess(const Task* t) {
  Builder* b = t->b;
  Value sign_bits =
      int_constant(b, vector_type(4LL * t->lanes, int_type(b, 8)), SIGN_BIT);
  Loop m = begin_for(b, t->m_begin, t->m_end, 1);
  Value sum = zero(b, t->sum_vector);
  Value row = lhs_row(t, m.index);
  Loop word = begin_for_carrying(b, row, add(b, row, t->tiles.words), t->lanes,
                                 1, &sum);
  sum = multiply_add(t, load_at(b, t->sum_vector, t->lhs_rows, word.index),
                     sign_bits, sum);
  end_for(b, &word);
  store_at(b, sum_lanes(b, sum), t->row_excess, sub(b, m.index, t->m_begin));
  end_for(b, &m);
}

static void pack_lhs(const Task* t) {
  PackedBlock block = {t->m_begin,     t->m_end,    index_constant(t->e, 0),
                       t->tiles.words, t->lhs_rows, t->lhs_stride};
  pack_rows(&t->lhs, &block);
  if (multiplies_bytes(t)) find_row_excess(t);
}

// Where the panel that holds column `n` has word 0, in words.
static Value prepacked_panel(const Task* t, Value n) {
  return mul_const(t->b, div_const(t->b, n, t->config.panel_n),
                   t->prepacked.panel_stride);
}

static Value read_prepacked(const Task* t, Value offset) {
  Builder* b = t->b;
  int k_per_word = (int)t->config.k_per_word;
  Point point = {.lanes = t->lanes * k_per_word};
  Value input = load_at(b, vector_type(point.lanes, t->prepacked.element),
                        t->prepacked.address, mul_const(b, offset, k_per_word));
  return as_words(b, factor_lanes(t, &t->c->rhs, point, input), k_per_word);
}

// Where the panel that holds column `n` starts in the scratch.
static Value scratch_panel(const Task* t, Value n) {
  return mul(t->b, sub(t->b, n, t->n_begin), t->tiles.block_words);
}

static void convert_prepacked(const Task* t) {
  Builder* b = t->b;
  int64_t panel = t->config.register_n;
  Loop n = begin_for(b, t->n_begin, t->n_end, panel);
  Value from =
      add(b, prepacked_panel(t, n.index), mul_const(b, t->word_begin, panel));
  Value to = scratch_panel(t, n.index);
  Value size = mul_const(b, sub(b, t->word_end, t->word_begin), panel);
  Loop at = begin_for(b, index_constant(t->e, 0), size, t->lanes);
  Value words = read_prepacked(t, add(b, from, at.index));
  store_at(b, words, t->rhs_panels, add(b, to, at.index));
  end_for(b, &at);
  end_for(b, &n);
}

static void pack_rhs(const Task* t) {
  if (t->prepacked.address.ptr) {
    convert_prepacked(t);
    return;
  }
  int64_t panel = t->config.register_n;
  PackedBlock block = {
      t->n_begin,  t->n_end,      t->word_begin,
      t->word_end, t->rhs_panels, mul_const(t->b, t->tiles.block_words, panel)};
  pack_panels(&t->rhs, &block, panel);
}

// A register tile: `rows` rows from m on, by `vectors` vectors from n on.
typedef struct {
  Value m, n;
  int rows, vectors;
  bool clipped;  // the last vector, where the right operand is read in place
  Value* sums;
} Tile;

static Value tile_row(const Task* t, const Tile* tile, int row) {
  Value m = add_const(t->b, tile->m, row);
  if (row == 0 || is_known(t->c->m)) return m;
  return minimum(t->b, m, add_const(t->b, t->m_end, -1));
}

static Value lhs_word(const Task* t, Value m, Value word) {
  Builder* b = t->b;
  Value scalar =
      t->config.pack_lhs
          ? load_at(b, t->c->sum_type, t->lhs_rows, add(b, lhs_row(t, m), word))
          : extract_lane(b, read_words_along_k(&t->lhs, m, word, 1, false), 0);
  return splat(b, scalar, t->lanes);
}

static Value rhs_words(const Task* t, const Tile* tile, int vector, Value word,
                       Value depth) {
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
static void multiply_word(const Task* t, const Tile* tile, Value word,
                          Value depth) {
  Value* rhs = NEW(Value, tile->vectors);
  for (int v = 0; v < tile->vectors; v++)
    rhs[v] = rhs_words(t, tile, v, word, depth);
  for (int row = 0; row < tile->rows; row++) {
    Value lhs = lhs_word(t, tile_row(t, tile, row), word);
    for (int v = 0; v < tile->vectors; v++) {
      Value* sum = &tile->sums[row * tile->vectors + v];
      *sum = multiply_add(t, lhs, rhs[v], *sum);
    }
  }
  free(rhs);
}

static void prefetch_bytes(Builder* b, Value address, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += CACHE_LINE_BYTES) {
    prefetch(b, byte_address(b, address, at));
  }
}

// What a register tile's word of the right operand is made from.
static void prefetch_word(const Task* t, Value n, Value word) {
  Builder* b = t->b;
  const Factor* rhs = &t->c->rhs;
  int64_t k_per_word = t->config.k_per_word;
  Value tensor = factor_input(t->c, rhs);
  Type element = storage_type(type_of(tensor));
  int64_t row_bytes = t->config.register_n * element_bytes(element);
  if (t->prepacked.address.ptr) {
    Value first =
        add(b, prepacked_panel(t, n), mul_const(b, word, t->config.panel_n));
    prefetch_bytes(b,
                   element_address(b, t->prepacked.address, element,
                                   mul_const(b, first, k_per_word)),
                   row_bytes * k_per_word);
    return;
  }
  for (int i = 0; i < k_per_word; i++) {
    Value k = add_const(b, mul_const(b, word, k_per_word), i);
    Point point = {
        .position = {[BATCH] = t->batch, [GROUP_N] = n, [GROUP_K] = k}};
    Value offset = offset_value(t->e, &t->c->space, &rhs->offset, &point);
    prefetch_bytes(
        b, element_address(b, address_of(t->e, tensor), element, offset),
        row_bytes);
  }
}

// The strips that share a block each fetch a part of the next one, a little on
// every step, so that memory works while they multiply.
static void prefetch_next_block(const Task* t, const Tile* tile, Value done) {
  Builder* b = t->b;
  enum { FRACTION = 256, TYPICAL_STRIPS = 2 };
  const CpuConfig* config = &t->config;
  Value rows = size_value(t->e, t->c->m);
  if (!keeps_rhs(t)) rows = minimum(b, rows, t->tiles.m);
  Value strips = ceil_div_const(b, rows, config->register_m);
  Value strip =
      div_const(b, keeps_rhs(t) ? tile->m : sub(b, tile->m, t->m_begin),
                config->register_m);
  Value share = ceil_divide(b, t->tiles.block_words, strips);

  int64_t known = TYPICAL_STRIPS;
  bool is_static_count = match_int(strips, &known);
  int64_t slowdown = 1;
  while (2 * slowdown <= known) slowdown *= 2;
  if (is_static_count) {
    done = div_const(b, done, slowdown);
  } else {
    Value pace = ceil_divide(b, index_constant(t->e, FRACTION), strips);
    done = div_const(b, mul(b, done, pace), FRACTION);
  }
  Value next = add(b, mul(b, strip, share), done);
  // The next block lies below this one, or else beside it.
  next = add(b, mul(b, t->word_end, has_more_blocks(t)), next);
  Value n = add(
      b, tile->n,
      mul(b, t->tiles.n, sub(b, index_constant(t->e, 1), has_more_blocks(t))));
  for (int i = 0; i < ceil_div(WORDS_PER_STEP, slowdown); i++) {
    prefetch_word(t, n, add_const(b, next, i));
  }
}

static void multiply_words(const Task* t, const Tile* tile, Value begin,
                           Value end, int step) {
  Builder* b = t->b;
  Loop depth = begin_for_carrying(b, begin, end, step,
                                  tile->rows * tile->vectors, tile->sums);
  if (t->config.prefetch && step > 1) prefetch_next_block(t, tile, depth.index);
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
                  add_const(b, depth.index, i));
  }
  end_for(b, &depth);
}

// With one block of K, a strip's sums are finished at once, so every strip
// reuses the same few rows of scratch.
static Value sum_offset(const Task* t, Value strip, Value row, Value n) {
  Builder* b = t->b;
  row = add(b, mul(b, sub(b, strip, t->m_begin), has_more_blocks(t)), row);
  return add(b, mul(b, row, t->sums_stride), sub(b, n, t->n_begin));
}

static Value tile_sum_offset(const Task* t, const Tile* tile, int i) {
  return sum_offset(
      t, tile->m, index_constant(t->e, i / tile->vectors),
      add_const(t->b, tile->n, (int64_t)(i % tile->vectors) * t->lanes));
}

// The epilogue stores a whole strip at once, and would wait for every line of a
// result that is not in the cache.
static void prefetch_results(const Task* t, const Tile* tile) {
  Builder* b = t->b;
  Value tensor = result(t->e->kernel, 0);
  Type element = storage_type(type_of(tensor));
  Offset layout = result_offset(&t->c->kernel, 0);
  if (!may_have_one_block(t) ||
      estimate(total_size(type_of(tensor))) * element_bytes(element) <=
          t->e->target.cpu->l2_bytes ||
      lane_step(&t->c->space, &layout, GROUP_N, 1) != 1) {
    return;
  }
  Branch finishes = begin_if(
      b, has_one_block(t) ? (Value){0}
                          : compare_const(b, EQUAL, t->tiles.blocks, 1));
  for (int row = 0; row < tile->rows; row++) {
    Point point = {.position = {t->batch, add_const(b, tile->m, row), tile->n}};
    Value offset = offset_value(t->e, &t->c->space, &layout, &point);
    prefetch_bytes(
        b, element_address(b, address_of(t->e, tensor), element, offset),
        t->config.register_n * element_bytes(element));
  }
  end_if(b, &finishes);
}

static void multiply_tile(const Task* t, Tile tile) {
  Builder* b = t->b;
  prefetch_results(t, &tile);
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
    multiply_words(t, &tile, start, t->whole_depth, WORDS_PER_STEP);
    start = t->whole_depth;
  }
  if (!same_value(start, t->depth))
    multiply_words(t, &tile, start, t->depth, 1);
  for (int i = 0; i < count; i++) {
    store_at(b, tile.sums[i], t->sums, tile_sum_offset(t, &tile, i));
  }
  free(tile.sums);
}

static void multiply_strip(const Task* t, Value m, int rows) {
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
                  .vectors = (int)ceil_div(n.width, t->lanes),
                  .clipped = n.clipped &&
                             !is_multiple(extent, is_known(extent) ? t->lanes
                                                                   : columns)});
  }
}

static void add_dot_products(const Task* t, const Tile* tile, Value word,
                             bool clipped) {
  Builder* b = t->b;
  Value* lhs = NEW(Value, tile->rows);
  for (int row = 0; row < tile->rows; row++) {
    lhs[row] = read_words_along_k(&t->lhs, tile_row(t, tile, row), word,
                                  t->lanes, clipped);
  }
  for (int column = 0; column < tile->vectors; column++) {
    Value n = add_const(b, tile->n, column);
    if (!is_multiple(t->c->n, tile->vectors)) {
      n = minimum(b, n, add_const(b, size_value(t->e, t->c->n), -1));
    }
    Value rhs = read_words_along_k(&t->rhs, n, word, t->lanes, clipped);
    for (int row = 0; row < tile->rows; row++) {
      Value* sum = &tile->sums[row * tile->vectors + column];
      *sum = multiply_add(t, lhs[row], rhs, *sum);
    }
  }
  free(lhs);
}

// Here each vector of the tile holds the partial sums of one result.
static void dot_strip(const Task* t, Value m, int rows) {
  Builder* b = t->b;
  int columns = (int)t->config.register_n;
  int count = rows * columns;
  int64_t vector_k = t->lanes * t->config.k_per_word;
  Loop n = begin_for(b, t->n_begin, t->n_end, columns);
  Tile tile = {m, n.index, rows, columns, false, NEW(Value, count)};
  for (int i = 0; i < count; i++) tile.sums[i] = zero(b, t->sum_vector);
  Value whole_end =
      mul_const(b, div_const(b, size_value(t->e, t->c->k), vector_k), t->lanes);
  Loop word = begin_for_carrying(b, index_constant(t->e, 0), whole_end,
                                 t->lanes, count, tile.sums);
  add_dot_products(t, &tile, word.index, false);
  end_for(b, &word);
  if (!is_multiple(t->c->k, vector_k)) {
    Value end = size_value(t->e, t->c->k);
    Loop rest =
        begin_for_carrying(b, mul_const(b, whole_end, t->config.k_per_word),
                           end, vector_k, count, tile.sums);
    add_dot_products(t, &tile, whole_end, true);
    end_for(b, &rest);
  }
  for (int i = 0; i < count; i++) {
    store_at(b, sum_lanes(b, tile.sums[i]), t->sums,
             sum_offset(t, m, index_constant(t->e, i / columns),
                        add_const(b, n.index, i % columns)));
  }
  free(tile.sums);
  end_for(b, &n);
}

static void finish_strip(const Task* t, Value strip) {
  Builder* b = t->b;
  Value rows = min_const(b, sub(b, t->m_end, strip), t->config.register_m);
  Loop row = begin_for(b, index_constant(t->e, 0), rows, 1);
  Value m = add(b, strip, row.index);
  Value excess = {0};
  if (multiplies_bytes(t)) {
    excess = splat(
        b, load_at(b, t->c->sum_type, t->row_excess, sub(b, m, t->m_begin)),
        t->lanes);
  }
  for (VectorLoop n =
           vector_loop(t->e, t->n_begin, t->n_end, t->c->n, t->lanes);
       next_vectors(b, &n);) {
    Value sum = load_at(b, t->sum_vector, t->sums,
                        sum_offset(t, strip, row.index, n.position));
    if (excess.ptr) sum = sub(b, sum, excess);
    finish_contraction(
        t->e, t->c,
        (Point){{t->batch, m, n.position}, GROUP_N, t->lanes, n.clipped}, sum);
  }
  end_for(b, &row);
}

static void multiply_rows(const Task* t, Value m, int rows) {
  if (t->config.along_k) {
    dot_strip(t, m, rows);
  } else {
    multiply_strip(t, m, rows);
  }
}

// A short last strip has code of its own. Where M is dynamic there is code for
// halves, down to one row, and a strip repeats its last row to fill the
// nearest.
static void multiply_up_to(const Task* t, Value m, int rows, bool is_whole) {
  Builder* b = t->b;
  Size all = t->c->m;
  int fewer = is_known(all) ? (is_whole ? (int)(all.factor % rows) : 0)
              : is_multiple(all, t->config.register_m) ? 0
                                                       : rows / 2;
  if (fewer == 0) {
    multiply_rows(t, m, rows);
    return;
  }
  Branch needs_all =
      begin_if(b, compare_const(b, GREATER, sub(b, t->m_end, m), fewer));
  multiply_rows(t, m, rows);
  begin_else(b, &needs_all);
  multiply_up_to(t, m, fewer, false);
  end_if(b, &needs_all);
}

static void multiply_block(const Task* t) {
  Builder* b = t->b;
  int rows = (int)min64(t->config.register_m, estimate(t->c->m));
  Loop m = begin_for(b, t->m_begin, t->m_end, rows);
  multiply_up_to(t, m.index, rows, true);
  Branch last_block = begin_if(
      b, has_one_block(t) ? (Value){0}
                          : compare(b, EQUAL, t->word_end, t->tiles.words));
  finish_strip(t, m.index);
  end_if(b, &last_block);
  end_for(b, &m);
}

// Rows 4 KiB apart would fight over the same sets of the L1 cache.
static Value padded_stride(const Task* t, Value words) {
  Builder* b = t->b;
  enum { PADDING = 16 };
  int64_t period = 1024 / element_bytes(t->c->sum_type);
  words = round_up_const(b, words, t->lanes);
  Value is_off_period = min_const(b, mod_const(b, words, period), 1);
  return add(b, add_const(b, words, PADDING),
             mul_const(b, is_off_period, -PADDING));
}

static Value reserve_words(const Task* t, Value stride, Value rows) {
  return reserve_scratch(t->e, mul_const(t->b, mul(t->b, stride, rows),
                                         element_bytes(t->c->sum_type)));
}

static void lay_out_scratch(Task* t) {
  const CpuConfig* config = &t->config;
  t->sums_stride = padded_stride(t, t->tiles.n);
  Value sum_rows =
      has_one_block(t) ? index_constant(t->e, config->register_m) : t->tiles.m;
  t->sums = reserve_words(t, t->sums_stride, sum_rows);
  if (config->pack_rhs) {
    t->rhs_panels = reserve_words(t, t->tiles.block_words, t->tiles.n);
  }
  if (config->pack_lhs) {
    t->lhs_stride = padded_stride(t, t->tiles.words);
    t->lhs_rows = reserve_words(t, t->lhs_stride, t->tiles.m);
  }
  if (multiplies_bytes(t)) {
    t->row_excess = reserve_words(t, index_constant(t->e, 1), t->tiles.m);
  }
}

// Consecutive tasks share their block of one operand: the left if that is
// packed, else the right. Returns whether the last task had another.
static Value locate_task(Task* t) {
  Builder* b = t->b;
  const CpuConfig* config = &t->config;
  Value tiles_m = ceil_divide(b, size_value(t->e, t->c->m), t->tiles.m);
  Value tiles_n = ceil_divide(b, size_value(t->e, t->c->n), t->tiles.n);
  t->e->tasks = mul(b, size_value(t->e, t->c->batch), mul(b, tiles_m, tiles_n));
  Value sharers = config->pack_lhs ? tiles_n : tiles_m;
  Value number = t->e->task;
  Value inner = take_dynamic_digit(b, &number, sharers);
  // No task, -1, divides to no block.
  Value changed =
      compare(b, NOT_EQUAL, number, divide(b, t->e->previous_task, sharers));
  Value outer =
      take_dynamic_digit(b, &number, config->pack_lhs ? tiles_m : tiles_n);
  t->batch = number;
  t->m_begin = mul(b, config->pack_lhs ? outer : inner, t->tiles.m);
  t->n_begin = mul(b, config->pack_lhs ? inner : outer, t->tiles.n);
  t->m_end =
      minimum(b, add(b, t->m_begin, t->tiles.m), size_value(t->e, t->c->m));
  t->n_end =
      minimum(b, add(b, t->n_begin, t->tiles.n), size_value(t->e, t->c->n));
  return changed;
}

static Operand operand_for(const Task* t, const Factor* factor) {
  return (Operand){.e = t->e,
                   .space = &t->c->space,
                   .batch = t->batch,
                   .group = factor->group,
                   .k_contiguous = factor->k_contiguous,
                   .k_per_word = (int)t->config.k_per_word,
                   .lanes = t->lanes,
                   .read = read_factor,
                   .source = t};
}

static void multiply_by_depth(Task* t) {
  Builder* b = t->b;
  t->whole_depth = t->depth = sub(b, t->word_end, t->word_begin);
  bool is_one_step = !has_one_block(t) &&
                     t->config.tile_k == WORDS_PER_STEP * t->config.k_per_word;
  Value step = index_constant(t->e, WORDS_PER_STEP);
  if (words_divide_by(t, WORDS_PER_STEP)) {
    if (is_one_step && is_known(t->c->k)) t->whole_depth = t->depth = step;
    multiply_block(t);
  } else if (!is_one_step) {
    t->whole_depth =
        mul_const(b, div_const(b, t->depth, WORDS_PER_STEP), WORDS_PER_STEP);
    multiply_block(t);
  } else {
    // A tile has so little to do that it must not loop.
    Value depth = t->depth;
    Branch whole = begin_if(b, compare(b, EQUAL, depth, step));
    t->whole_depth = t->depth = step;
    multiply_block(t);
    begin_else(b, &whole);
    t->whole_depth = index_constant(t->e, 0);
    t->depth = depth;
    multiply_block(t);
    end_if(b, &whole);
  }
}

static void multiply_blocks(Task* t, Value changed) {
  Builder* b = t->b;
  Loop block = {.index = index_constant(t->e, 0)};
  if (!has_one_block(t)) block = begin_for(b, block.index, t->tiles.blocks, 1);
  t->word_begin = mul(b, block.index, t->tiles.block_words);
  t->word_end = add(b, t->word_begin, t->tiles.block_words);
  int64_t block_words = 0;
  if (!is_known(t->c->k) || !match_int(t->tiles.block_words, &block_words) ||
      !words_divide_by(t, block_words)) {
    t->word_end = minimum(b, t->word_end, t->tiles.words);
  }
  if (t->config.pack_rhs) {
    Value is_stale = {0};
    if (may_have_one_block(t) && !t->config.pack_lhs) {
      is_stale = binary(b, "arith.ori", changed,
                        compare_const(b, GREATER, t->tiles.blocks, 1));
    }
    Branch stale = begin_if(b, is_stale);
    pack_rhs(t);
    end_if(b, &stale);
  }
  multiply_by_depth(t);
  if (!has_one_block(t)) end_for(b, &block);
}

static bool emit_task(Emitter* e, const Contraction* c,
                      const CpuConfig* config) {
  Builder* b = &e->b;
  Task t = {.e = e,
            .b = b,
            .c = c,
            .config = *config,
            .lanes = cpu_lanes(c, e->target.cpu)};
  t.sum_vector = vector_type(t.lanes, c->sum_type);
  t.tiles = size_cpu_tiles(e, c, config);
  Value changed = locate_task(&t);
  if (!find_prepacked(e, c, config, t.batch, &t.prepacked)) return false;
  t.lhs = operand_for(&t, &c->lhs);
  t.rhs = operand_for(&t, &c->rhs);
  lay_out_scratch(&t);
  if (config->pack_lhs) {
    Branch stale = begin_if(b, changed);
    pack_lhs(&t);
    end_if(b, &stale);
  }
  multiply_blocks(&t, changed);
  return true;
}

static bool emit_variants(Emitter* e, const Contraction* c, Attr attr) {
  Builder* b = &e->b;
  CpuConfig config;
  if (!read_cpu_config(c, e->target.cpu, attr, &config)) return false;
  if (!config.fewer_rows.ptr) return emit_task(e, c, &config);
  Value has_few =
      compare_const(b, LESS_EQUAL, size_value(e, c->m),
                    dictionary_int(config.fewer_rows, "most_rows", 0));
  Branch branch = begin_if(b, has_few);
  if (!emit_variants(e, c, config.fewer_rows)) return false;
  Value tasks = e->tasks;
  Value scratch_bytes = e->scratch_bytes;
  e->scratch_bytes = (Value){0};
  begin_else(b, &branch);
  if (!emit_task(e, c, &config)) return false;
  end_if(b, &branch);
  e->tasks = choose(b, has_few, recomputed(e, tasks), recomputed(e, e->tasks));
  e->scratch_bytes = choose(b, has_few, recomputed(e, scratch_bytes),
                            recomputed(e, e->scratch_bytes));
  return true;
}

bool emit_cpu_contraction(Emitter* e, const Contraction* c) {
  return emit_variants(e, c, e->config);
}
