#include "emit/cpu_config.h"

#include <math.h>

#include "emit/config.h"
#include "emit/cpu_skinny.h"
#include "emit/prepack.h"

static const ConfigField fields[] = {
    CONFIG_FIELD(CpuConfig, register_m, 1, 32),
    CONFIG_FIELD(CpuConfig, register_n, 1, 512),
    CONFIG_FIELD(CpuConfig, tile_m, 1, 1 << 14),
    CONFIG_FIELD(CpuConfig, tile_n, 1, 1 << 14),
    CONFIG_FIELD(CpuConfig, tile_k, 1, 1LL << 46),
    CONFIG_FIELD(CpuConfig, panel_n, 1, 512),
    CONFIG_FIELD(CpuConfig, k_per_word, 1, 4),
    CONFIG_FIELD(CpuConfig, pack_lhs, 0, 1),
    CONFIG_FIELD(CpuConfig, pack_rhs, 0, 1),
    CONFIG_FIELD(CpuConfig, prefetch, 0, 1),
    CONFIG_FIELD(CpuConfig, along_k, 0, 1),
    {0}};

enum {
  L1_BYTES = 32 << 10,
  MAX_BLOCK_WORDS = 1024,
  // Fewer rows than this do not pay for packing the right operand again.
  MIN_PACKED_ROWS = 512,
  MAX_TILE_M = 1024,
  MIN_REREAD_N = 512,
  // Tasks for the threads to share, where more cost nothing.
  MANY_TASKS = 64,
  MIN_PART_K = 256,
};

int cpu_lanes(const Contraction* c, const CpuModel* cpu) {
  return cpu->vector_bytes / element_bytes(c->sum_type);
}

static int most_k_per_word(const Contraction* c, const CpuModel* cpu) {
  if (is_float(c->sum_type) || bit_width(c->sum_type) != 32) return 1;
  int64_t bits =
      max64(bit_width(c->lhs.exact_type), bit_width(c->rhs.exact_type));
  if (bits <= 8 && cpu->dot_of_bytes) return 4;
  return bits <= 16 && cpu->dot_of_shorts ? 2 : 1;
}

// Before fusion, every input counts as being there.
static bool is_in_memory(const Contraction* c, const Factor* factor) {
  Op source = factor_source(c, factor);
  return factor->input >= 0 && (!source.ptr || op_is(source, "tc.unpack") ||
                                !op_is(c->kernel.op, "tc.kernel"));
}

// Whether the factor is just what lies in memory.
static bool is_plain(const Contraction* c, const Factor* factor) {
  return mlirValueIsABlockArgument(factor->value) && is_in_memory(c, factor);
}

// Of one step along K: two multiplies and two loads start in a cycle, a vector
// takes one and a half to come from the L2 cache, and a sum takes four cycles
// to be ready.
static double tile_cycles(int64_t rows, int vectors) {
  if (rows == 0) return 0;
  double loads = (double)(rows + vectors);
  double busiest = fmax((double)(rows * vectors), loads) / 2;
  return fmax(fmax(busiest, 1.5 * vectors), 4) + loads / 16;
}

static void choose_register_tile(const Contraction* c, const CpuModel* cpu,
                                 CpuConfig* config) {
  int lanes = cpu_lanes(c, cpu);
  double best = INFINITY;
  config->register_m = 1;
  config->register_n = lanes;
  for (const RegisterTile* tile = cpu->tiles; tile->rows; tile++) {
    int64_t rows = min64(tile->rows, estimate(c->m));
    int vectors = (int)min64(tile->vectors, ceil_div(estimate(c->n), lanes));
    int64_t whole_strips = estimate(c->m) / rows;
    double cycles = (double)ceil_div(estimate(c->n), (int64_t)vectors * lanes) *
                    ((double)whole_strips * tile_cycles(rows, vectors) +
                     tile_cycles(estimate(c->m) % rows, vectors));
    if (cycles < 0.97 * best) {
      best = cycles;
      config->register_m = rows;
      config->register_n = (int64_t)vectors * lanes;
    }
  }
}

int64_t even_tile_size(int64_t extent, int64_t limit, int64_t unit) {
  int64_t units = ceil_div(extent, unit);
  return unit * ceil_div(units, ceil_div(units, max64(1, limit / unit)));
}

// pack_rows takes rows in fours.
int64_t row_unit(const CpuConfig* config) {
  int64_t unit = config->register_m;
  while (config->pack_lhs && unit % WORDS_PER_STEP != 0) unit *= 2;
  return unit;
}

static int64_t task_count(const Contraction* c, const CpuConfig* config) {
  return estimate(c->batch) * ceil_div(estimate(c->m), config->tile_m) *
         ceil_div(estimate(c->n), config->tile_n);
}

// A lone row is bound by its loads, and as slow as several.
static double task_instructions(const Contraction* c, const CpuModel* cpu,
                                const CpuConfig* config) {
  return (double)max64(config->tile_m, SKINNY_ROWS) * (double)config->tile_n *
         (double)ceil_div(estimate(c->k),
                          cpu_lanes(c, cpu) * config->k_per_word);
}

// Halves one side of the tile, down to `least`, until there are `wanted` tasks
// or they would be too small.
static void split_tasks(const Contraction* c, const CpuModel* cpu,
                        CpuConfig* config, int group, int64_t least,
                        int64_t wanted) {
  int64_t* tile = group == GROUP_M ? &config->tile_m : &config->tile_n;
  int64_t unit = group == GROUP_M ? row_unit(config) : config->register_n;
  while (*tile >= 2 * max64(least, unit) && task_count(c, config) < wanted &&
         task_instructions(c, cpu, config) >= 2 * MIN_TASK_INSTRUCTIONS) {
    *tile = even_tile_size(estimate(group == GROUP_M ? c->m : c->n),
                           round_up(*tile / 2, unit), unit);
  }
}

// How many rows of the left operand to pack at a time. They should stay in this
// core's share of the L3 cache, which is taken to go by the size of its L2.
static int64_t packed_rows(const CpuModel* cpu, int64_t row_bytes) {
  int64_t rows = 9LL * cpu->l2_bytes / 2 / row_bytes;
  return rows >= MIN_PACKED_ROWS ? rows : min64(2 * rows, MIN_PACKED_ROWS);
}

static void tile_for_caches(const Contraction* c, const CpuModel* cpu,
                            bool rhs_prepacked, CpuConfig* config) {
  int64_t word_bytes = element_bytes(c->sum_type);
  int64_t words = ceil_div(estimate(c->k), config->k_per_word);
  // With few rows, a block is soon done with, and the next must fit beside it.
  // It is then wide and shallow, since it arrives by rows.
  bool waits_for_memory = config->prefetch && estimate(c->m) <= FEW_ROWS;
  int64_t block_bytes = cpu->l2_bytes / (waits_for_memory   ? 4
                                         : config->prefetch ? 3
                                                            : 2);
  int64_t deepest = !waits_for_memory ? MAX_BLOCK_WORDS
                    : rhs_prepacked || estimate(c->m) > FEW_ROWS / 2 ? 128
                                                                     : 32;
  int64_t block_words = even_tile_size(words, deepest, WORDS_PER_STEP);
  config->tile_k = block_words * config->k_per_word;
  config->tile_n = even_tile_size(
      estimate(c->n),
      min64(MAX_TILE_N, block_bytes / (block_words * word_bytes)),
      config->register_n);
  int64_t most_rows = MAX_TILE_M;
  if (config->pack_lhs) {
    most_rows = min64(most_rows, packed_rows(cpu, words * word_bytes));
  }
  config->tile_m = even_tile_size(estimate(c->m), most_rows, row_unit(config));

  if (rhs_prepacked || !waits_for_memory) {
    split_tasks(c, cpu, config, GROUP_N, 256 / word_bytes, ENOUGH_TASKS);
  }
  // Splitting M is free where a worker's next task finds the same block of the
  // right operand ready.
  if (!config->pack_lhs && (!config->pack_rhs || block_words >= words)) {
    split_tasks(c, cpu, config, GROUP_M, 48, MANY_TASKS);
    split_tasks(c, cpu, config, GROUP_M, 0, ENOUGH_TASKS);
  } else {
    split_tasks(c, cpu, config, GROUP_M, 128, ENOUGH_TASKS);
    split_tasks(c, cpu, config, GROUP_M, FEW_ROWS / 2, ENOUGH_TASKS / 4);
  }
}

// Its fewer rows also crowd the L1 cache less, where they lie 4 KiB apart. With
// a short K, it must not cost the epilogue its place in the registers.
static void prefer_fused_tile(const Contraction* c, const CpuModel* cpu,
                              CpuConfig* config) {
  int64_t columns = (int64_t)cpu->fused_tile.vectors * cpu_lanes(c, cpu);
  int64_t n = estimate(c->n);
  if (columns == 0 || !is_float(c->sum_type)) return;
  int64_t padding = round_up(n, columns) - n;
  if (padding == 0 ||
      (100 * padding <= n && estimate(c->k) >= MAX_BLOCK_WORDS)) {
    config->register_m = cpu->fused_tile.rows;
    config->register_n = config->panel_n = columns;
  }
}

// Small blocks of a weight leave the L2 cache to the left operand and to the
// next block, and make tasks that threads can share evenly.
static void tile_for_weights(const Contraction* c, const CpuModel* cpu,
                             CpuConfig* config) {
  prefer_fused_tile(c, cpu, config);
  int64_t m = estimate(c->m);
  int64_t n = estimate(c->n);
  int64_t words = ceil_div(estimate(c->k), config->k_per_word);
  int64_t area = 3 * cpu->l2_bytes / 16 / element_bytes(c->sum_type);
  // The left operand is read anew for each block's columns.
  int64_t least_n = round_up(3LL * cpu_lanes(c, cpu), config->register_n);
  if (words * least_n > area) {
    least_n = round_up(4LL * cpu_lanes(c, cpu), config->register_n);
  }
  int64_t block_words = even_tile_size(
      words, min64(MAX_BLOCK_WORDS, area / least_n), 2LL * WORDS_PER_STEP);
  config->tile_k = block_words * config->k_per_word;
  config->tile_n =
      even_tile_size(n, max64(least_n, min64(MAX_TILE_N, area / block_words)),
                     n % least_n == 0 ? least_n : config->register_n);
  config->tile_m =
      even_tile_size(m,
                     m > MAX_PREFETCHING_ROWS ? MAX_PREFETCHING_ROWS / 2
                                              : m + row_unit(config),
                     row_unit(config));
  config->prefetch = block_words < words || config->tile_n < n;
  split_tasks(c, cpu, config, GROUP_M, FEW_ROWS,
              block_words < words ? ENOUGH_TASKS / 2 : MANY_TASKS / 2);
  split_tasks(c, cpu, config, GROUP_N, 0, ENOUGH_TASKS);
}

static bool should_pack_lhs(const Contraction* c, const CpuModel* cpu,
                            bool rhs_prepacked) {
  if (!is_plain(c, &c->lhs)) return true;
  if (size_is(c->m, 1)) return false;
  if (lane_step(&c->space, &c->lhs.offset, GROUP_K, INT32_MAX) != 1)
    return true;
  if (rhs_prepacked && is_plain(c, &c->rhs)) return false;
  // In place, all of it is read again for each tile of N; packed, a part at a
  // time stays in the L3 cache. But each part needs the right operand packed
  // anew.
  int64_t rows = packed_rows(cpu, estimate(c->k) * element_bytes(c->sum_type));
  return estimate(c->m) > rows && estimate(c->n) >= MIN_REREAD_N &&
         rows >= (rhs_prepacked ? MIN_PACKED_ROWS / 2 : MIN_PACKED_ROWS);
}

static CpuConfig plan(const Contraction* c, const CpuModel* cpu,
                      bool rhs_prepacked) {
  CpuConfig config = {.k_per_word = most_k_per_word(c, cpu)};
  int lanes = cpu_lanes(c, cpu);
  bool skinny = estimate(c->m) <= SKINNY_ROWS;
  if (skinny && c->rhs.k_contiguous && !rhs_prepacked &&
      estimate(c->k) >= lanes) {
    tile_dot_products(c, cpu, &config);
    return config;
  }
  choose_register_tile(c, cpu, &config);
  config.panel_n = config.register_n;
  config.pack_lhs =
      config.k_per_word > 1 || should_pack_lhs(c, cpu, rhs_prepacked);
  if (skinny && rhs_prepacked && is_float(c->sum_type)) {
    tile_weight_streams(c, cpu, &config);
    return config;
  }
  bool plain = is_plain(c, &c->rhs) && config.k_per_word == 1;
  bool one_pass = estimate(c->m) <= config.register_m || skinny;
  double rhs_bytes = (double)estimate(c->k) * (double)estimate(c->n) *
                     element_bytes(c->sum_type);
  bool fits_l1 = rhs_bytes <= L1_BYTES;
  if (rhs_prepacked) {
    config.pack_rhs = (!plain && !one_pass) || is_dequantized(c);
    // Memory delivers several streams faster than one.
    if (one_pass && !config.pack_rhs) config.panel_n = lanes;
  } else {
    config.pack_rhs =
        lane_step(&c->space, &c->rhs.offset, GROUP_N, lanes) != 1 ||
        !(one_pass || (plain && fits_l1));
  }
  if (!rhs_prepacked && !config.pack_rhs && !fits_l1 &&
      estimate(c->n) > config.register_n) {
    tile_streamed_rows(c, cpu, &config);
  } else if (rhs_prepacked && !config.pack_rhs &&
             estimate(c->m) >= MIN_BUSY_ROWS) {
    tile_for_weights(c, cpu, &config);
  } else {
    config.prefetch =
        !one_pass &&
        estimate(c->m) <= min64(MAX_PREFETCHING_ROWS, estimate(c->n) / 2) &&
        rhs_bytes > cpu->l2_bytes && is_in_memory(c, &c->rhs) &&
        (rhs_prepacked || !c->rhs.k_contiguous);
    tile_for_caches(c, cpu, rhs_prepacked, &config);
  }
  return config;
}

static CpuConfig plan_for_rows(const Contraction* c, const CpuModel* cpu,
                               bool rhs_prepacked, int64_t rows) {
  Contraction assumed = *c;
  assumed.m = known_size(rows);
  if (!is_known(c->k)) assumed.k = known_size(ASSUMED_EXTENT);
  if (!is_known(c->n)) assumed.n = known_size(ASSUMED_EXTENT);
  CpuConfig config = plan(&assumed, cpu, rhs_prepacked);
  // Where K could not be cut, shorter rows are better than idle threads.
  if (is_known(c->n))
    split_tasks(&assumed, cpu, &config, GROUP_N, MAX_TILE_N, 2);
  return config;
}

static Attr write_variant(const Contraction* c, const CpuConfig* config,
                          int64_t most_rows) {
  MlirContext context = context_of(c->kernel.op);
  return write_config_with(
      context, fields, config,
      ATTRS({"fewer_rows", config->fewer_rows},
            {"streams", config->streams ? mlirBoolAttrGet(context, true)
                                        : mlirAttributeGetNull()},
            {"most_rows", most_rows ? i64_attr(context, most_rows)
                                    : mlirAttributeGetNull()}));
}

Attr choose_cpu_config(const Contraction* c, const CpuModel* cpu,
                       bool rhs_prepacked) {
  CpuConfig usual = plan_for_rows(c, cpu, rhs_prepacked, estimate(c->m));
  const struct {
    int64_t typical, most;
  } variants[] = {
      {rhs_prepacked ? 1 : SKINNY_ROWS, rhs_prepacked ? 1 : SKINNY_ROWS},
      {FEW_ROWS / 2, FEW_ROWS}};
  // Only a right operand that comes from afar repays the code.
  bool is_large =
      !is_known(c->n) || !is_known(c->k) ||
      c->n.factor * c->k.factor * element_bytes(c->sum_type) > cpu->l2_bytes;
  for (int i = 0; !is_known(c->m) && is_large && i < COUNT_OF(variants); i++) {
    if (c->m.factor > variants[i].most) continue;
    CpuConfig config =
        plan_for_rows(c, cpu, rhs_prepacked, variants[i].typical);
    if (rhs_prepacked) share_panels(&usual, &config);
    config.tile_m = round_up(variants[i].most, row_unit(&config));
    config.fewer_rows = usual.fewer_rows;
    usual.fewer_rows = write_variant(c, &config, variants[i].most);
  }
  return write_variant(c, &usual, 0);
}

int64_t wanted_k_parts(const Contraction* c, const CpuModel* cpu,
                       bool rhs_prepacked) {
  CpuConfig config = plan(c, cpu, rhs_prepacked);
  int64_t tasks = task_count(c, &config);
  if (2 * tasks >= ENOUGH_TASKS ||
      (tasks > 1 && estimate(c->k) < MAX_BLOCK_WORDS)) {
    return 1;
  }
  // The parts must outweigh a second launch, and the pass that adds them up.
  double by_work =
      task_instructions(c, cpu, &config) / (4 * MIN_TASK_INSTRUCTIONS);
  return min64(min64(ENOUGH_TASKS / tasks, estimate(c->k) / MIN_PART_K),
               (int64_t)fmin(by_work, ENOUGH_TASKS));
}

bool read_cpu_config(const Contraction* c, const CpuModel* cpu, Attr config,
                     CpuConfig* out) {
  Op op = c->kernel.op;
  int lanes = cpu_lanes(c, cpu);
  out->fewer_rows = dictionary_entry(config, "fewer_rows");
  out->most_rows = dictionary_int(config, "most_rows", INT64_MAX);
  out->streams = dictionary_int(config, "streams", 0);
  if (!read_config_part(op, config, fields, out) ||
      !require(op, out->streams >= 0, "'streams' is true or false") ||
      (out->streams && !check_weight_streams(c, out)) ||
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
                   !out->pack_lhs && !out->pack_rhs &&
                       (out->k_per_word <= 2 || cpu->dots_signed_bytes) &&
                       (!is_known(c->k) || out->tile_k >= c->k.factor),
                   "along_k packs nothing and takes all of K at once");
  }
  return require(
             op,
             out->register_n % out->panel_n == 0 && out->panel_n % lanes == 0,
             "register_n must be whole panels, and those whole vectors") &&
         require(op, !out->pack_rhs || out->panel_n == out->register_n,
                 "pack_rhs needs panel_n to equal register_n") &&
         require(op, out->tile_k % (WORDS_PER_STEP * out->k_per_word) == 0,
                 "tile_k must be a multiple of 4 words") &&
         require(op, !out->prefetch || is_in_memory(c, &c->rhs),
                 "prefetch needs a right operand in memory") &&
         require(op, out->pack_lhs || out->k_per_word == 1,
                 "k_per_word above 1 needs pack_lhs");
}
