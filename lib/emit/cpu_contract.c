// The contraction emitter for CPUs. cpu_config.h describes the tiling.
#include "emit/contract.h"
#include "emit/cpu_pack.h"
#include "emit/prepack.h"

// The byte instruction wants one operand unsigned. Flipping the top bit adds
// 128 to the right one, and 128 times each row's sum is taken off at the end.
enum { SIGN_BIT = -128 };

enum { CACHE_LINE_BYTES = 64, MAX_UNROLLED_INTEGER_SUMS = 8 };

typedef struct {
  Emitter* e;
  Builder* b;
  const Contraction* c;
  CpuConfig config;
  int lanes;
  Type sum_vector;
  Value words;          // of all of K
  int64_t block_words;  // of tile_k
  Operand lhs, rhs;
  Prepacked prepacked;

  Value batch, m_begin, m_end, n_begin, n_end;
  Value word_begin, word_end;

  // In the worker's scratch. Strides are in words.
  Value lhs_rows, lhs_stride, row_excess, rhs_panels, sums;
  int64_t sums_stride;
} Task;

static bool has_one_block(const Task* t) {
  int64_t words = 0;
  return t->config.along_k ||
         (match_int(t->words, &words) && t->block_words >= words);
}

static bool words_divide_by(const Task* t, int64_t unit) {
  int64_t words = 0;
  return match_int(t->words, &words)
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
  Loop word =
      begin_for_carrying(b, row, add(b, row, t->words), t->lanes, 1, &sum);
  sum = multiply_add(t, load_at(b, t->sum_vector, t->lhs_rows, word.index),
                     sign_bits, sum);
  end_for(b, &word);
  store_at(b, sum_lanes(b, sum), t->row_excess, sub(b, m.index, t->m_begin));
  end_for(b, &m);
}

static void pack_lhs(const Task* t) {
  PackedBlock block = {t->m_begin, t->m_end,    index_constant(t->e, 0),
                       t->words,   t->lhs_rows, t->lhs_stride};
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
  return mul_const(t->b, sub(t->b, n, t->n_begin), t->block_words);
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
      t->word_end, t->rhs_panels, index_constant(t->e, t->block_words * panel)};
  pack_panels(&t->rhs, &block, panel);
}

// A register tile: `rows` rows from m on, by `vectors` vectors from n on.
typedef struct {
  Value m, n;
  int rows, vectors;
  bool clipped;  // the last vector, where the right operand is read in place
  Value* sums;
} Tile;

static Value lhs_word(const Task* t, Value m, Value word) {
  Builder* b = t->b;
  Value scalar =
      t->config.pack_lhs
          ? load_at(b, t->c->sum_type, t->lhs_rows, add(b, lhs_row(t, m), word))
          : extract_lane(b, read_words_along_k(&t->lhs, m, word, 1, false), 0);
  return splat(b, scalar, t->lanes);
}

static Value rhs_words(const Task* t, const Tile* tile, int vector,
                       Value word) {
  Builder* b = t->b;
  int64_t panel = t->config.panel_n;
  int64_t column = (int64_t)vector * t->lanes;
  if (t->config.pack_rhs) {
    Value down = mul_const(b, sub(b, word, t->word_begin), panel);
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

static void multiply_word(const Task* t, const Tile* tile, Value word) {
  Value* rhs = NEW(Value, tile->vectors);
  for (int v = 0; v < tile->vectors; v++) rhs[v] = rhs_words(t, tile, v, word);
  for (int row = 0; row < tile->rows; row++) {
    Value m = add_const(t->b, tile->m, row);
    if (row > 0 && !is_known(t->c->m))
      m = minimum(t->b, m, add_const(t->b, t->m_end, -1));
    Value lhs = lhs_word(t, m, word);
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
static void prefetch_next_block(const Task* t, const Tile* tile, Value word) {
  Builder* b = t->b;
  int64_t rows = estimate(t->c->m);
  if (!keeps_rhs(t)) rows = min64(t->config.tile_m, rows);
  int64_t strips = ceil_div(rows, t->config.register_m);
  Value strip =
      div_const(b, keeps_rhs(t) ? tile->m : sub(b, tile->m, t->m_begin),
                t->config.register_m);
  int64_t slowdown = 1;
  while (2 * slowdown <= strips) slowdown *= 2;
  Value next = add(b, mul_const(b, strip, ceil_div(t->block_words, strips)),
                   div_const(b, sub(b, word, t->word_begin), slowdown));
  Value n = tile->n;
  if (has_one_block(t)) {
    n = add_const(b, n, t->config.tile_n);
  } else {
    next = add(b, t->word_end, next);
  }
  for (int i = 0; i < ceil_div(WORDS_PER_STEP, slowdown); i++) {
    prefetch_word(t, n, add_const(b, next, i));
  }
}

static void multiply_words(const Task* t, const Tile* tile, Value begin,
                           Value end, int step) {
  Loop word = begin_for_carrying(t->b, begin, end, step,
                                 tile->rows * tile->vectors, tile->sums);
  if (t->config.prefetch && step > 1) prefetch_next_block(t, tile, word.index);
  // Rows that stream from memory are taken from far apart, so that each stream
  // runs on into its next row.
  bool streams = reads_rows(t) && !has_one_block(t) && step > 1;
  Value first = streams ? div_const(t->b, word.index, step) : word.index;
  for (int i = 0; i < step; i++) {
    Value gap =
        streams ? div_const(t->b, t->words, step) : index_constant(t->e, 1);
    multiply_word(t, tile, add(t->b, first, mul_const(t->b, gap, i)));
  }
  end_for(t->b, &word);
}

// With one block of K, a strip's sums are finished at once, so every strip
// reuses the same few rows of scratch.
static Value sum_offset(const Task* t, Value strip, Value row, Value n) {
  Builder* b = t->b;
  if (!has_one_block(t)) row = add(b, sub(b, strip, t->m_begin), row);
  return add(b, mul_const(b, row, t->sums_stride), sub(b, n, t->n_begin));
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
  if (!has_one_block(t) ||
      estimate(total_size(type_of(tensor))) * element_bytes(element) <=
          t->e->target.cpu->l2_bytes ||
      lane_step(&t->c->space, &layout, GROUP_N, 1) != 1) {
    return;
  }
  for (int row = 0; row < tile->rows; row++) {
    Point point = {.position = {t->batch, add_const(b, tile->m, row), tile->n}};
    Value offset = offset_value(t->e, &t->c->space, &layout, &point);
    prefetch_bytes(
        b, element_address(b, address_of(t->e, tensor), element, offset),
        t->config.register_n * element_bytes(element));
  }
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
  int step = unrolls ? WORDS_PER_STEP : 1;
  bool has_rest = !words_divide_by(t, step);
  Value whole_words = mul_const(b, div_const(b, t->words, step), step);
  Value whole_end =
      has_rest ? minimum(b, t->word_end, whole_words) : t->word_end;
  int64_t known = 0;
  if (!match_int(whole_words, &known) || known > 0) {
    multiply_words(t, &tile, t->word_begin, whole_end, step);
  }
  if (has_rest) multiply_words(t, &tile, whole_end, t->word_end, 1);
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
    lhs[row] = read_words_along_k(&t->lhs, add_const(b, tile->m, row), word,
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
  Branch last_block =
      begin_if(b, has_one_block(t) ? (Value){0}
                                   : compare(b, EQUAL, t->word_end, t->words));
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

static Value reserve_words(const Task* t, Value stride, int64_t rows) {
  return reserve_scratch(
      t->e, mul_const(t->b, stride, rows * element_bytes(t->c->sum_type)));
}

static void lay_out_scratch(Task* t) {
  const CpuConfig* config = &t->config;
  match_int(padded_stride(t, index_constant(t->e, config->tile_n)),
            &t->sums_stride);
  int64_t sum_rows = has_one_block(t) ? config->register_m : config->tile_m;
  t->sums = reserve_words(t, index_constant(t->e, t->sums_stride), sum_rows);
  if (config->pack_rhs) {
    t->rhs_panels =
        reserve_words(t, index_constant(t->e, t->block_words), config->tile_n);
  }
  if (config->pack_lhs) {
    t->lhs_stride = padded_stride(t, t->words);
    t->lhs_rows = reserve_words(t, t->lhs_stride, config->tile_m);
  }
  if (multiplies_bytes(t)) {
    t->row_excess = reserve_words(t, index_constant(t->e, 1), config->tile_m);
  }
}

// Consecutive tasks share their block of one operand: the left if that is
// packed, else the right. Returns whether the last task had another.
static Value locate_task(Task* t) {
  Builder* b = t->b;
  const CpuConfig* config = &t->config;
  Value tiles_m = tile_count(t->e, t->c->m, config->tile_m);
  Value tiles_n = tile_count(t->e, t->c->n, config->tile_n);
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
  t->m_begin = mul_const(b, config->pack_lhs ? outer : inner, config->tile_m);
  t->n_begin = mul_const(b, config->pack_lhs ? inner : outer, config->tile_n);
  t->m_end = minimum(b, add_const(b, t->m_begin, config->tile_m),
                     size_value(t->e, t->c->m));
  t->n_end = minimum(b, add_const(b, t->n_begin, config->tile_n),
                     size_value(t->e, t->c->n));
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

bool emit_cpu_contraction(Emitter* e, const Contraction* c) {
  Builder* b = &e->b;
  Task t = {.e = e, .b = b, .c = c, .lanes = cpu_lanes(c, e->target.cpu)};
  if (!read_cpu_config(c, e->target.cpu, &t.config)) return false;
  t.sum_vector = vector_type(t.lanes, c->sum_type);
  t.words = tile_count(e, c->k, t.config.k_per_word);
  t.block_words = ceil_div(t.config.tile_k, t.config.k_per_word);
  int64_t words = 0;
  if (match_int(t.words, &words)) {
    t.block_words = min64(t.block_words, round_up(words, WORDS_PER_STEP));
  }
  Value changed = locate_task(&t);
  if (!find_prepacked(e, c, &t.config, t.batch, &t.prepacked)) return false;
  t.lhs = operand_for(&t, &c->lhs);
  t.rhs = operand_for(&t, &c->rhs);
  lay_out_scratch(&t);

  if (t.config.pack_lhs) {
    Branch stale = begin_if(b, changed);
    pack_lhs(&t);
    end_if(b, &stale);
  }
  Loop blocks = {0};
  t.word_begin = index_constant(e, 0);
  if (!has_one_block(&t)) {
    // Even with no terms, one block must store the results.
    blocks =
        begin_for(b, t.word_begin, max_const(b, t.words, 1), t.block_words);
    t.word_begin = blocks.index;
  }
  t.word_end = add_const(b, t.word_begin, t.block_words);
  if (!words_divide_by(&t, t.block_words) || !is_known(c->k)) {
    t.word_end = minimum(b, t.word_end, t.words);
  }
  if (t.config.pack_rhs) {
    Branch stale = begin_if(b, keeps_rhs(&t) ? changed : (Value){0});
    pack_rhs(&t);
    end_if(b, &stale);
  }
  multiply_block(&t);
  if (!has_one_block(&t)) end_for(b, &blocks);
  return true;
}
