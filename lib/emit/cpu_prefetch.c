#include "emit/cpu_prefetch.h"

#include "emit/cpu_weights.h"
#include "emit/streaming.h"

static void prefetch_bytes(Builder* b, Value address, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += CACHE_LINE_BYTES) {
    prefetch(b, byte_address(b, address, at));
  }
}

// What a register tile's word of the right operand is made from.
static void prefetch_word(const CpuTask* t, Value n, Value word) {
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

void prefetch_next_block(const CpuTask* t, const Tile* tile, Value done) {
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

void prefetch_results(const CpuTask* t, const Tile* tile) {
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
