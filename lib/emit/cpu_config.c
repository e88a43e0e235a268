#include "emit/cpu_config.h"

#include <math.h>

#include "emit/config.h"

static const ConfigField fields[] = {
    CONFIG_FIELD(CpuConfig, register_m, 1, 32),
    CONFIG_FIELD(CpuConfig, register_n, 1, 512),
    CONFIG_FIELD(CpuConfig, tile_m, 1, 1 << 14),
    CONFIG_FIELD(CpuConfig, tile_n, 1, 1 << 14),
    CONFIG_FIELD(CpuConfig, tile_k, 1, 1LL << 46),
    CONFIG_FIELD(CpuConfig, k_per_word, 1, 4),
    CONFIG_FIELD(CpuConfig, pack_lhs, 0, 1),
    CONFIG_FIELD(CpuConfig, pack_rhs, 0, 1),
    CONFIG_FIELD(CpuConfig, along_k, 0, 1),
    {0}};

enum {
  L1_BYTES = 32 << 10,
  MAX_BLOCK_WORDS = 1024,
  MAX_PACKED_LHS_BYTES = 4 << 20,
  MAX_TILE_M = 1024,
  // Up to here, reading the right operand costs more than multiplying by it.
  SKINNY_ROWS = 4,
  // A task should outlast the microsecond that it takes to hand it over.
  MIN_TASK_INSTRUCTIONS = 1 << 14,
  // Enough for a many-core machine to share evenly.
  WANTED_TASKS = 64,
};

int cpu_lanes(const Contraction* c, const CpuModel* cpu) {
  return cpu->vector_bytes / element_bytes(c->sum_type);
}

static int most_k_per_word(const Contraction* c, const CpuModel* cpu) {
  if (is_float(c->sum_type) || bit_width(c->sum_type) != 32) return 1;
  int64_t bits =
      max64(bit_width(c->lhs.exact_type), bit_width(c->rhs.exact_type));
  if (bits <= 8 && cpu->dot_of_bytes) return 4;
  return bits <= 16 ? 2 : 1;
}

static Type input_type(const Contraction* c, const Factor* factor) {
  return type_of(operand(c->kernel.hero.op, factor->input));
}

bool can_prepack(const Contraction* c) {
  const Factor* rhs = &c->rhs;
  Projection projection;
  if (rhs->input < 0 || rhs->reads_more || c->n == 1 ||
      !match_projection(&c->kernel.hero, rhs->input, &projection)) {
    return false;
  }
  Type type = input_type(c, rhs);
  unsigned seen = 0;
  for (int dim = 0; dim < projection.rank; dim++) {
    int loop = projection.loop[dim];
    if (loop == NO_LOOP) {
      if (shape_of(type).dims[dim] != 1) return false;
    } else if (seen >> loop & 1) {
      return false;
    } else {
      seen |= 1U << loop;
    }
  }
  const Group* k = &c->space.groups[GROUP_K];
  for (int i = 0; i < k->count; i++) {
    if (!(seen >> k->axes[i] & 1)) return false;
  }
  return same_type(element_of(type), storage_type(type));
}

// Whether the factor is just what lies in memory.
static bool is_plain(const Contraction* c, const Factor* factor) {
  return mlirValueIsABlockArgument(factor->value) &&
         !factor_source(c, factor).ptr;
}

// Of one step along K: two multiplies and two loads start in a cycle, half a
// vector comes from the L2 cache, and a sum takes four cycles to be ready.
static double tile_cycles(int64_t rows, int vectors) {
  if (rows == 0) return 0;
  double loads = (double)(rows + vectors);
  double busiest = fmax((double)(rows * vectors), loads) / 2;
  return fmax(fmax(busiest, 2.0 * vectors), 4) + loads / 16;
}

static void choose_register_tile(const Contraction* c, const CpuModel* cpu,
                                 CpuConfig* config) {
  int lanes = cpu_lanes(c, cpu);
  double best = INFINITY;
  for (const RegisterTile* tile = cpu->tiles; tile->rows; tile++) {
    int64_t rows = min64(tile->rows, c->m);
    int vectors = (int)min64(tile->vectors, ceil_div(c->n, lanes));
    int64_t whole_strips = c->m / rows;
    double cycles = (double)ceil_div(c->n, (int64_t)vectors * lanes) *
                    ((double)whole_strips * tile_cycles(rows, vectors) +
                     tile_cycles(c->m % rows, vectors));
    if (cycles < 0.97 * best) {
      best = cycles;
      config->register_m = rows;
      config->register_n = (int64_t)vectors * lanes;
    }
  }
}

// The size, a multiple of `unit`, of equal tiles no larger than `limit`.
static int64_t even_tile(int64_t extent, int64_t limit, int64_t unit) {
  int64_t units = ceil_div(extent, unit);
  return unit * ceil_div(units, ceil_div(units, max64(1, limit / unit)));
}

// pack_rows takes rows in fours.
static int64_t row_unit(const CpuConfig* config) {
  int64_t unit = config->register_m;
  while (config->pack_lhs && unit % WORDS_PER_STEP != 0) unit *= 2;
  return unit;
}

static int64_t task_count(const Contraction* c, const CpuConfig* config) {
  return c->batch * ceil_div(c->m, config->tile_m) *
         ceil_div(c->n, config->tile_n);
}

// Halves one side of the tile while there is work enough for more tasks.
static void split_tasks(const Contraction* c, const CpuModel* cpu,
                        CpuConfig* config, int group, int64_t least) {
  int64_t* tile = group == GROUP_M ? &config->tile_m : &config->tile_n;
  int64_t unit = group == GROUP_M ? row_unit(config) : config->register_n;
  int64_t steps = ceil_div(c->k, cpu_lanes(c, cpu) * config->k_per_word);
  while (*tile >= 2 * max64(least, unit) &&
         task_count(c, config) < WANTED_TASKS &&
         // A lone row is bound by its loads, and as slow as several.
         (double)max64(config->tile_m, SKINNY_ROWS) * (double)config->tile_n *
                 (double)steps >=
             2 * MIN_TASK_INSTRUCTIONS) {
    *tile = even_tile(group_extent(&c->space, group), round_up(*tile / 2, unit),
                      unit);
  }
}

static void tile_dot_products(const Contraction* c, const CpuModel* cpu,
                              CpuConfig* config) {
  config->along_k = true;
  config->k_per_word = min64(config->k_per_word, 2);
  config->register_m = even_tile(c->m, SKINNY_ROWS, 1);
  config->register_n = min64(c->n, config->register_m == 1   ? 8
                                   : config->register_m == 2 ? 4
                                                             : 3);
  config->tile_m = even_tile(c->m, MAX_TILE_M, config->register_m);
  int64_t unit = config->register_n * cpu_lanes(c, cpu);
  config->tile_n = even_tile(c->n, 128, unit);
  config->tile_k = c->k;
  split_tasks(c, cpu, config, GROUP_M, 0);
}

// The right operand is read once, a few long rows at a time, and the sums stay
// in the L1 cache.
static void tile_streamed_rows(const Contraction* c, const CpuModel* cpu,
                               CpuConfig* config) {
  int64_t sum_bytes = element_bytes(c->sum_type);
  config->tile_m = round_up(c->m, row_unit(config));
  config->tile_n = even_tile(c->n, 4096 / sum_bytes, config->register_n);
  config->tile_k = 8 * config->k_per_word;
  if (task_count(c, config) == 1) {
    split_tasks(c, cpu, config, GROUP_N, config->tile_n / 2);
  }
}

static void tile_for_caches(const Contraction* c, const CpuModel* cpu,
                            CpuConfig* config, bool rhs_prepacked) {
  int64_t word_bytes = element_bytes(c->sum_type);
  int64_t words = ceil_div(c->k, config->k_per_word);
  int64_t block_words = even_tile(words, MAX_BLOCK_WORDS, WORDS_PER_STEP);
  config->tile_k = block_words * config->k_per_word;
  config->tile_n = even_tile(
      c->n, min64(1024, cpu->l2_bytes / 2 / (block_words * word_bytes)),
      config->register_n);
  int64_t most_rows = MAX_TILE_M;
  if (config->pack_lhs) {
    most_rows = min64(most_rows, MAX_PACKED_LHS_BYTES / (words * word_bytes));
  }
  config->tile_m = even_tile(c->m, most_rows, row_unit(config));

  // Splitting M is free where a worker's next task finds the same block of the
  // right operand ready.
  bool keeps_rhs =
      !config->pack_rhs || (block_words >= words && !config->pack_lhs);
  if (keeps_rhs && (rhs_prepacked || task_count(c, config) > 2)) {
    split_tasks(c, cpu, config, GROUP_M, 64);
  }
  split_tasks(c, cpu, config, GROUP_N, 256 / word_bytes);
  split_tasks(c, cpu, config, GROUP_M, keeps_rhs ? 16 : 256);
}

Attr choose_cpu_config(const Contraction* c, const CpuModel* cpu,
                       bool rhs_prepacked) {
  CpuConfig config = {.k_per_word = most_k_per_word(c, cpu)};
  bool skinny = c->m <= SKINNY_ROWS;
  if (skinny && c->rhs.k_contiguous && !rhs_prepacked &&
      c->k >= cpu_lanes(c, cpu)) {
    tile_dot_products(c, cpu, &config);
    return write_config(context_of(c->kernel.op), fields, &config,
                        (NamedAttr){0});
  }
  choose_register_tile(c, cpu, &config);
  config.pack_lhs = config.k_per_word > 1 || !is_plain(c, &c->lhs) ||
                    (c->m > 1 && lane_step(&c->space, &c->lhs.offset, GROUP_K,
                                           INT32_MAX) != 1);
  bool plain = is_plain(c, &c->rhs) && config.k_per_word == 1;
  bool one_pass = c->m <= config.register_m || skinny;
  bool fits_l1 =
      (double)c->k * (double)c->n * element_bytes(c->sum_type) <= L1_BYTES;
  if (rhs_prepacked) {
    config.pack_rhs = !plain && !one_pass;
  } else {
    config.pack_rhs =
        lane_step(&c->space, &c->rhs.offset, GROUP_N, cpu_lanes(c, cpu)) != 1 ||
        !(one_pass || (plain && fits_l1));
  }
  if (!rhs_prepacked && !config.pack_rhs && !fits_l1 &&
      c->n > config.register_n) {
    tile_streamed_rows(c, cpu, &config);
  } else {
    tile_for_caches(c, cpu, &config, rhs_prepacked);
  }
  return write_config(context_of(c->kernel.op), fields, &config,
                      (NamedAttr){0});
}

bool read_cpu_config(const Contraction* c, const CpuModel* cpu,
                     CpuConfig* out) {
  Op op = c->kernel.op;
  int lanes = cpu_lanes(c, cpu);
  if (!read_config(op, fields, out) ||
      !require(op,
               is_power_of_two(out->k_per_word) &&
                   out->k_per_word <= most_k_per_word(c, cpu),
               "k_per_word does not suit these types on this CPU") ||
      !require(op,
               out->tile_m % row_unit(out) == 0 &&
                   out->tile_n % out->register_n == 0 &&
                   out->tile_n % lanes == 0,
               "a tile must be whole register tiles and vectors")) {
    return false;
  }
  if (out->along_k) {
    return require(op,
                   !out->pack_lhs && !out->pack_rhs && out->k_per_word <= 2 &&
                       out->tile_k >= c->k,
                   "along_k packs nothing and takes all of K at once");
  }
  return require(op, out->register_n % lanes == 0,
                 "register_n must be whole vectors") &&
         require(op, out->tile_k % (WORDS_PER_STEP * out->k_per_word) == 0,
                 "tile_k must be a multiple of 4 words") &&
         require(op, out->pack_lhs || out->k_per_word == 1,
                 "k_per_word above 1 needs pack_lhs");
}
