// The contraction emitter for CPUs. cpu_config.h describes the tiling.
#include "emit/contract.h"
#include "emit/cpu_dots.h"
#include "emit/cpu_epilogue.h"
#include "emit/cpu_streams.h"
#include "emit/cpu_strip.h"
#include "emit/cpu_weights.h"

// Two multiplies start in a cycle, and each takes four.
enum { SUMS_IN_FLIGHT = 8 };

static Value read_factor(const Operand* operand, Point point) {
  const CpuTask* t = operand->source;
  const Factor* factor = operand->group == GROUP_M ? &t->c->lhs : &t->c->rhs;
  return factor_lanes(t, factor, point, (Value){0});
}

static void find_row_excess(const CpuTask* t) {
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

static void pack_lhs(const CpuTask* t) {
  PackedBlock block = {t->m_begin,     t->m_end,    index_constant(t->e, 0),
                       t->tiles.words, t->lhs_rows, t->lhs_stride};
  pack_rows(&t->lhs, &block);
  if (offsets_bytes(t)) find_row_excess(t);
}

static void pack_rhs(const CpuTask* t) {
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

static void multiply_rows(const CpuTask* t, Value m, int rows,
                          bool may_overhang) {
  if (t->config.along_k) {
    dot_strip(t, m, rows);
  } else {
    multiply_strip(t, m, rows, may_overhang);
  }
}

// A short last strip has code of its own. Where M is dynamic there is code for
// halves, down to one row, and a strip repeats its last row to fill the
// nearest.
static void multiply_up_to(const CpuTask* t, Value m, int rows, bool is_whole) {
  Builder* b = t->b;
  Size all = t->c->m;
  int fewer = is_known(all) ? (is_whole ? (int)(all.factor % rows) : 0)
              : is_multiple(all, t->config.register_m) ? 0
                                                       : rows / 2;
  if (fewer == 0) {
    multiply_rows(t, m, rows, !is_known(all));
    return;
  }
  Branch needs_all =
      begin_if(b, compare_const(b, GREATER, sub(b, t->m_end, m), fewer));
  multiply_rows(t, m, rows, !is_known(all));
  begin_else(b, &needs_all);
  multiply_up_to(t, m, fewer, false);
  end_if(b, &needs_all);
}

static void finish_last_block(const CpuTask* t, Value m, Value rows) {
  Builder* b = t->b;
  if (t->epilogue.in_registers) return;
  Branch last_block = begin_if(
      b, has_one_block(t) ? (Value){0}
                          : compare(b, EQUAL, t->word_end, t->tiles.words));
  finish_strip(t, m, rows);
  end_if(b, &last_block);
}

// A strip of a row or two has too few sums to keep the multipliers busy. It is
// better for several strips to give up one row each.
static bool evens_out_strips(const CpuTask* t) {
  const CpuConfig* config = &t->config;
  int64_t rows = config->register_m;
  int64_t vectors = config->register_n / t->lanes;
  Size all = t->c->m;
  if (!has_many_rows(t) || is_multiple(all, rows) ||
      (rows - 1) * vectors < SUMS_IN_FLIGHT) {
    return false;
  }
  if (!is_known(all)) return true;
  int64_t rest = all.factor % rows;
  return rest * vectors < SUMS_IN_FLIGHT &&
         is_constant(t->tiles.m, config->tile_m) &&
         all.factor % config->tile_m >= (rows - rest) * (rows - 1);
}

static void multiply_even_strips(const CpuTask* t) {
  Builder* b = t->b;
  int rows = (int)t->config.register_m;
  Value all = sub(b, t->m_end, t->m_begin);
  Value strips = ceil_div_const(b, all, rows);
  Value whole = max_const(b, sub(b, all, mul_const(b, strips, rows - 1)), 0);
  Loop strip = begin_for(b, index_constant(t->e, 0), strips, 1);
  Value m = add(b, add(b, t->m_begin, mul_const(b, strip.index, rows - 1)),
                minimum(b, strip.index, whole));
  Value is_whole = compare(b, LESS, strip.index, whole);
  Branch branch = begin_if(b, is_whole);
  multiply_rows(t, m, rows, false);
  begin_else(b, &branch);
  multiply_rows(t, m, rows - 1, !is_known(t->c->m));
  end_if(b, &branch);
  finish_last_block(t, m,
                    choose(b, is_whole, index_constant(t->e, rows),
                           index_constant(t->e, rows - 1)));
  end_for(b, &strip);
}

static void multiply_block(const CpuTask* t) {
  if (evens_out_strips(t)) {
    multiply_even_strips(t);
    return;
  }
  int rows = (int)min64(t->config.register_m, estimate(t->c->m));
  Loop m = begin_for(t->b, t->m_begin, t->m_end, rows);
  multiply_up_to(t, m.index, rows, true);
  finish_last_block(t, m.index, index_constant(t->e, rows));
  end_for(t->b, &m);
}

// Rows 4 KiB apart would fight over the same sets of the L1 cache.
static Value padded_stride(const CpuTask* t, Value words) {
  Builder* b = t->b;
  enum { PADDING = 16 };
  int64_t period = 1024 / element_bytes(t->c->sum_type);
  words = round_up_const(b, words, t->lanes);
  Value is_off_period = min_const(b, mod_const(b, words, period), 1);
  return add(b, add_const(b, words, PADDING),
             mul_const(b, is_off_period, -PADDING));
}

static Value reserve_words(const CpuTask* t, Value stride, Value rows) {
  return reserve_scratch(t->e, mul_const(t->b, mul(t->b, stride, rows),
                                         element_bytes(t->c->sum_type)));
}

static void lay_out_scratch(CpuTask* t) {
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
  if (offsets_bytes(t)) {
    t->row_excess = reserve_words(t, index_constant(t->e, 1), t->tiles.m);
  }
}

// Consecutive tasks share their part of one operand. Returns whether the last
// task had another.
static Value locate_task(CpuTask* t) {
  Builder* b = t->b;
  bool across = keeps_lhs(t);
  Value tiles_m = ceil_divide(b, size_value(t->e, t->c->m), t->tiles.m);
  Value tiles_n = ceil_divide(b, size_value(t->e, t->c->n), t->tiles.n);
  t->e->tasks = mul(b, size_value(t->e, t->c->batch), mul(b, tiles_m, tiles_n));
  Value sharers = across ? tiles_n : tiles_m;
  Value number = t->e->task;
  Value inner = take_dynamic_digit(b, &number, sharers);
  // No task, -1, divides to no block.
  Value changed =
      compare(b, NOT_EQUAL, number, divide(b, t->e->previous_task, sharers));
  Value outer = take_dynamic_digit(b, &number, across ? tiles_m : tiles_n);
  t->batch = number;
  t->m_begin = mul(b, across ? outer : inner, t->tiles.m);
  t->n_begin = mul(b, across ? inner : outer, t->tiles.n);
  t->m_end =
      minimum(b, add(b, t->m_begin, t->tiles.m), size_value(t->e, t->c->m));
  t->n_end =
      minimum(b, add(b, t->n_begin, t->tiles.n), size_value(t->e, t->c->n));
  return changed;
}

static Operand operand_for(const CpuTask* t, const Factor* factor) {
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

static void multiply_by_depth(CpuTask* t) {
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

static void multiply_blocks(CpuTask* t, Value changed) {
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
  CpuTask t = {.e = e,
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
  t.epilogue = survey_epilogue(&t);
  lay_out_scratch(&t);
  if (config->pack_lhs) {
    Branch stale = begin_if(b, changed);
    pack_lhs(&t);
    end_if(b, &stale);
  }
  if (config->streams) {
    stream_weights(&t);
  } else {
    multiply_blocks(&t, changed);
  }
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
