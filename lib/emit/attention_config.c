#include "emit/attention_config.h"

#include "emit/config.h"

enum {
  ENOUGH_TASKS = 16,
  // Each task packs the keys and values anew, which fewer queries do not repay.
  LEAST_TASK_QUERIES = 192,
  LEAST_LONE_TASK_QUERIES = 48,
  DYNAMIC_TASK_QUERIES = 256,
  FEW_QUERIES = 8,
  FEW_DYNAMIC_QUERIES = 3,

  TYPICAL_CHANNELS = 128,
};

static const ConfigField fields[] = {
    CONFIG_FIELD(AttentionConfig, tile_m, 1, 1 << 16),
    CONFIG_FIELD(AttentionConfig, tile_k, 1, 1 << 16),
    CONFIG_FIELD(AttentionConfig, register_m, 1, 16),
    CONFIG_FIELD(AttentionConfig, unpacked_queries, 0, 1 << 16),
    {0}};

int tile_vectors(const CpuModel* cpu, int64_t rows) {
  int vectors = 1;
  for (int i = 0; i < MAX_REGISTER_TILES; i++) {
    RegisterTile tile = cpu->tiles[i];
    while (tile.rows >= rows && tile.vectors >= 2 * vectors) vectors *= 2;
  }
  return vectors;
}

static int64_t key_unit(const CpuModel* cpu) {
  return SCORE_VECTORS * (cpu->vector_bytes / (int64_t)sizeof(float));
}

static int64_t channel_count(const AttentionProduct* product) {
  Size channels = group_extent(&product->space, CHANNELS);
  return is_known(channels) ? channels.factor : TYPICAL_CHANNELS;
}

// The size, in units, of the fewest even parts of about `most` at most.
static int64_t even_part(Size extent, int64_t most, int64_t unit) {
  most = round_up(max64(most, 1), unit);
  if (!is_known(extent)) return most;
  int64_t total = max64(extent.factor, 1);
  return round_up(ceil_div(total, ceil_div(total, most)), unit);
}

static int64_t task_queries(const Space* space, int64_t most) {
  Size extent = group_extent(space, QUERIES);
  if (!is_known(extent)) return min64(most, DYNAMIC_TASK_QUERIES);
  int64_t queries = extent.factor;
  int64_t heads = max64(1, estimate(group_extent(space, HEADS)));
  int64_t least = heads < 4 ? LEAST_LONE_TASK_QUERIES : LEAST_TASK_QUERIES;
  int64_t parts = min64(ceil_div(ENOUGH_TASKS, heads), queries / least);
  return min64(most, ceil_div(queries, max64(parts, 1)));
}

Attr choose_attention_config(const Attention* a, const CpuModel* cpu) {
  const Space* space = &a->scoring.space;
  Size queries = group_extent(space, QUERIES);
  // A quarter of the L2 cache is for keys and values, and half for queries and
  // their sums.
  int64_t row_bytes =
      (channel_count(&a->scoring) + channel_count(&a->mixing)) * 4;
  int64_t cached_rows = cpu->l2_bytes / 4 / max64(row_bytes, 256);
  bool is_few = is_known(queries) && queries.factor <= FEW_QUERIES;
  AttentionConfig config = {
      .register_m = cpu->tiles[0].rows,
      .unpacked_queries = is_known(queries) ? FEW_QUERIES : FEW_DYNAMIC_QUERIES,
      .tile_k =
          even_part(group_extent(space, KEYS), cached_rows, key_unit(cpu))};
  if (is_few) config.register_m = even_part(queries, config.register_m, 1);
  config.tile_m = even_part(queries, task_queries(space, 2 * cached_rows),
                            config.register_m);
  return write_config(context_of(a->kernel.op), fields, &config,
                      (NamedAttr){0});
}

bool read_attention_config(const Attention* a, const CpuModel* cpu,
                           AttentionConfig* out) {
  Op kernel = a->kernel.op;
  return read_config(kernel, fields, out) &&
         require(kernel, out->tile_m % out->register_m == 0,
                 "tile_m must be a multiple of register_m") &&
         require(kernel, out->tile_k % key_unit(cpu) == 0,
                 "tile_k must be a multiple of four vectors");
}
