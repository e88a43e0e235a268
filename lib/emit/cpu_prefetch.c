#include "emit/cpu_prefetch.h"

#include "emit/cpu_weights.h"
#include "emit/streaming.h"

// A tile's part in fetching the next block.
typedef struct {
  Value n, word;  // where that begins, for the tile's columns
  // The rows that work on this block, and those of them that come before the
  // tile.
  Value rows, rows_before;
  int64_t least_rows;  // that are likely
} Share;

static Share find_share(const CpuTask* t, const Tile* tile) {
  Builder* b = t->b;
  Share share = {.rows = size_value(t->e, t->c->m), .rows_before = tile->m};
  if (!keeps_rhs(t)) {
    share.rows = minimum(b, share.rows, t->tiles.m);
    share.rows_before = sub(b, tile->m, t->m_begin);
  }
  share.least_rows = t->config.most_rows > FEW_ROWS ? FEW_ROWS : FEW_ROWS / 4;
  match_int(share.rows, &share.least_rows);

  // The next block lies below this one, or beside it, or is the first again.
  Value origin = index_constant(t->e, 0);
  share.word = origin;
  share.n = add(b, tile->n, t->tiles.n);
  if (keeps_lhs(t)) {
    share.n = choose(b, compare(b, LESS, t->n_end, size_value(t->e, t->c->n)),
                     share.n, sub(b, tile->n, t->n_begin));
  }
  if (!has_one_block(t)) {
    Value goes_on = compare(b, LESS, t->word_end, t->tiles.words);
    share.word = choose(b, goes_on, t->word_end, origin);
    share.n = choose(b, goes_on, tile->n, share.n);
  }
  return share;
}

// How far into the next block the fetching is, at `unit` to a word. The
// divisions are the same on every turn.
static Value progress(const CpuTask* t, const Share* share, Value done,
                      int64_t unit) {
  Builder* b = t->b;
  Value rows = max_const(b, share->rows, 1);
  Value per_row =
      ceil_divide(b, mul_const(b, t->tiles.block_words, unit), rows);
  Value per_word =
      ceil_divide(b, index_constant(t->e, t->config.register_m * unit), rows);
  return add(b, mul(b, share->rows_before, per_row), mul(b, done, per_word));
}

static void prefetch_bytes(Builder* b, Value address, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += CACHE_LINE_BYTES) {
    prefetch(b, byte_address(b, address, at));
  }
}

static void prefetch_panel(const CpuTask* t, const Share* share, Value done,
                           int step) {
  Builder* b = t->b;
  const CpuConfig* config = &t->config;
  int64_t word_bytes = config->panel_n * config->k_per_word *
                       bit_width(t->prepacked.element) / 8;
  Value start = prepacked_address(t, share->n, share->word);
  prefetch_bytes(
      b,
      element_address(b, start, int_type(b, 8),
                      progress(t, share, done, word_bytes)),
      ceil_div(step * word_bytes * config->register_m, share->least_rows));
}

// The columns of a register tile, in `rows` rows of `group` from `point` on.
// They are taken to lie evenly, which keeps the addresses cheap.
static void prefetch_columns(const CpuTask* t, const Matrix* matrix,
                             Point point, int group, int64_t rows) {
  Builder* b = t->b;
  const Space* space = &t->c->space;
  Type element = storage_type(type_of(matrix->tensor));
  Run runs[MAX_DIMS];
  if (find_runs(space, &matrix->offset, group, runs) == 0) rows = 1;
  Value address =
      element_address(b, address_of(t->e, matrix->tensor), element,
                      offset_value(t->e, space, &matrix->offset, &point));
  for (int64_t row = 0; row < rows; row++) {
    if (row > 0) {
      address = element_address(b, address, element,
                                size_value(t->e, runs[0].stride));
    }
    prefetch_bytes(b, address, t->config.register_n * element_bytes(element));
  }
}

static void prefetch_rows(const CpuTask* t, const Share* share, Value done,
                          int step) {
  enum { FRACTION = 256 };
  Builder* b = t->b;
  const Factor* rhs = &t->c->rhs;
  int64_t k_per_word = t->config.k_per_word;
  Value word = add(b, share->word,
                   div_const(b, progress(t, share, done, FRACTION), FRACTION));
  int64_t words = ceil_div(step * t->config.register_m, share->least_rows);
  Point point = {.position = {[BATCH] = t->batch,
                              [GROUP_N] = share->n,
                              [GROUP_K] = mul_const(b, word, k_per_word)}};
  prefetch_columns(t, &(Matrix){factor_input(t->c, rhs), rhs->offset}, point,
                   GROUP_K, words * k_per_word);
}

void prefetch_next_block(const CpuTask* t, const Tile* tile, Value done,
                         int step) {
  Share share = find_share(t, tile);
  if (t->prepacked.address.ptr) {
    prefetch_panel(t, &share, done, step);
  } else {
    prefetch_rows(t, &share, done, step);
  }
}

void prefetch_for_epilogue(const CpuTask* t, const Tile* tile) {
  Builder* b = t->b;
  Type type = type_of(result(t->e->kernel, 0));
  if (estimate(total_size(type)) * element_bytes(storage_type(type)) <=
          t->e->target.cpu->l2_bytes / 2 ||
      !has_many_rows(t)) {
    return;
  }
  Branch finishes = begin_if(
      b, has_one_block(t) ? (Value){0}
                          : compare(b, EQUAL, t->word_end, t->tiles.words));
  for (int i = 0; i < t->epilogue.matrix_count; i++) {
    prefetch_columns(t, &t->epilogue.matrices[i],
                     (Point){.position = {t->batch, tile->m, tile->n}}, GROUP_M,
                     tile->rows);
  }
  end_if(b, &finishes);
}
