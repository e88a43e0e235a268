#include "emit/cpu_tiles.h"

// The size, a multiple of `unit`, of equal tiles of about `limit` at most.
static Value even_tile(Builder* b, Value extent, Value limit, int64_t unit) {
  extent = max_const(b, extent, 1);
  Value count = ceil_divide(b, extent, max_const(b, limit, unit));
  return round_up_const(b, ceil_divide(b, extent, count), unit);
}

// A shallow block can be wider, and fill as much of the cache.
static Value fitted_n(Emitter* e, const Contraction* c, const CpuConfig* config,
                      Value block_words) {
  Builder* b = &e->b;
  int64_t area = config->tile_n * config->tile_k / config->k_per_word;
  Value widest = min_const(b, divide(b, index_constant(e, area), block_words),
                           max64(MAX_TILE_N, config->tile_n));
  return even_tile(b, size_value(e, c->n), widest, config->register_n);
}

// Few enough rows to give the threads work, and enough to pay for packing the
// right operand.
static Value fitted_m(Emitter* e, const Contraction* c, const CpuConfig* config,
                      const CpuTiles* tiles) {
  Builder* b = &e->b;
  Value m = size_value(e, c->m);
  Value words = max_const(b, tiles->words, 1);
  Value others = mul(b, size_value(e, c->batch),
                     ceil_divide(b, size_value(e, c->n), tiles->n));
  Value parts =
      ceil_divide(b, index_constant(e, ENOUGH_TASKS), max_const(b, others, 1));
  int64_t least_work =
      (int64_t)MIN_TASK_INSTRUCTIONS * cpu_lanes(c, e->target.cpu);
  Value rows = binary(
      b, "arith.maxsi", ceil_divide(b, m, parts),
      divide(b, index_constant(e, 2 * least_work), mul(b, tiles->n, words)));
  rows = min_const(b, max_const(b, rows, 2 * FEW_ROWS), config->tile_m);
  if (config->pack_lhs) {
    Value most = index_constant(e, config->tile_m * ASSUMED_EXTENT);
    rows = minimum(b, rows, divide(b, most, words));
  }
  return even_tile(b, m, rows, row_unit(config));
}

CpuTiles size_cpu_tiles(Emitter* e, const Contraction* c,
                        const CpuConfig* config) {
  Builder* b = &e->b;
  CpuTiles tiles = {.m = index_constant(e, config->tile_m),
                    .n = index_constant(e, config->tile_n),
                    .words = tile_count(e, c->k, config->k_per_word),
                    .block_words = index_constant(
                        e, ceil_div(config->tile_k, config->k_per_word)),
                    .blocks = index_constant(e, 1)};
  if (config->along_k) return tiles;
  tiles.block_words =
      minimum(b, tiles.block_words,
              round_up_const(b, max_const(b, tiles.words, 1), WORDS_PER_STEP));
  if (!(is_known(c->k) && is_known(c->n)) && config->pack_rhs) {
    tiles.block_words =
        even_tile(b, tiles.words, tiles.block_words, WORDS_PER_STEP);
    tiles.n = fitted_n(e, c, config, tiles.block_words);
    tiles.m = fitted_m(e, c, config, &tiles);
  } else if (!is_known(c->n) && config->tile_n > MAX_TILE_N) {
    // Long rows stream best, but two threads are better still.
    Value n = size_value(e, c->n);
    Value half = max_const(b, ceil_div_const(b, n, 2), MAX_TILE_N);
    tiles.n =
        even_tile(b, n, min_const(b, half, config->tile_n), config->register_n);
  } else if (!is_known(c->m)) {
    tiles.m = even_tile(b, size_value(e, c->m), tiles.m, row_unit(config));
  }
  tiles.blocks =
      ceil_divide(b, max_const(b, tiles.words, 1), tiles.block_words);
  return tiles;
}
