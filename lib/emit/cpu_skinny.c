#include "emit/cpu_skinny.h"

#include "emit/config.h"

enum {
  // Hardware prefetchers start afresh at each gap.
  STREAMED_ROW_BYTES = 16 << 10,
  STREAMED_TURN_BYTES = 64,
  WIDE_STREAMED_WORDS = 16,
  // Memory delivers this many streams faster than fewer, and no slower than
  // more.
  WEIGHT_STREAMS = 4,
  // Sums that keep two multipliers busy.
  INDEPENDENT_SUMS = 8,
  STREAMED_TASK_BYTES = 32 << 10,
};

void tile_dot_products(const Contraction* c, const CpuModel* cpu,
                       CpuConfig* config) {
  config->along_k = true;
  if (!cpu->dots_signed_bytes)
    config->k_per_word = min64(config->k_per_word, 2);
  config->register_m = estimate(c->m);
  config->register_n = min64(estimate(c->n), size_is(c->m, 1)      ? 8
                                             : estimate(c->m) == 2 ? 4
                                                                   : 3);
  config->panel_n = config->register_n;
  config->tile_m = estimate(c->m);
  config->tile_n = even_tile_size(estimate(c->n), 128,
                                  config->register_n * cpu_lanes(c, cpu));
  config->tile_k = estimate(c->k);
}

void tile_streamed_rows(const Contraction* c, const CpuModel* cpu,
                        CpuConfig* config) {
  // Short turns keep all the streams moving. Where one vector is a whole turn,
  // loading and storing the sums would outweigh it.
  bool is_wide = cpu->vector_bytes >= STREAMED_TURN_BYTES;
  int64_t turn_bytes = is_wide ? 2 * cpu->vector_bytes : STREAMED_TURN_BYTES;
  config->register_n = config->panel_n =
      min64(config->register_n, turn_bytes / element_bytes(c->sum_type));
  config->tile_m = round_up(estimate(c->m), row_unit(config));
  config->tile_n = even_tile_size(
      estimate(c->n), STREAMED_ROW_BYTES / element_bytes(c->sum_type),
      config->register_n);
  config->tile_k =
      (is_wide ? WIDE_STREAMED_WORDS : WORDS_PER_STEP) * config->k_per_word;
}

void tile_weight_streams(const Contraction* c, const CpuModel* cpu,
                         CpuConfig* config) {
  int lanes = cpu_lanes(c, cpu);
  int64_t rows = max64(1, estimate(c->m));
  int64_t room = (int64_t)cpu->tiles[0].rows * cpu->tiles[0].vectors / rows;
  int64_t vectors = min64(room, ceil_div(estimate(c->n), lanes));
  bool is_wide = vectors >= INDEPENDENT_SUMS;
  config->streams = true;
  config->register_m = rows;
  config->panel_n = is_wide ? INDEPENDENT_SUMS / WEIGHT_STREAMS * lanes : lanes;
  config->register_n = config->panel_n * min64(vectors, WEIGHT_STREAMS);
  config->tile_m = round_up(rows, row_unit(config));
  config->tile_k = round_up(estimate(c->k), WORDS_PER_STEP);
  int64_t column_bits =
      config->tile_k * bit_width(type_of(factor_input(c, &c->rhs)));
  config->tile_n =
      even_tile_size(estimate(c->n),
                     min64(MAX_TILE_N, 8LL * STREAMED_TASK_BYTES / column_bits),
                     config->register_n);
}

bool check_weight_streams(const Contraction* c, const CpuConfig* config) {
  return require(c->kernel.op,
                 is_float(c->sum_type) && !config->pack_rhs &&
                     config->tile_k >= estimate(c->k) &&
                     is_multiple(c->m, config->register_m),
                 "streams takes floats, all of K at once and whole register "
                 "tiles of rows, with no pack_rhs");
}

void share_panels(const CpuConfig* usual, CpuConfig* config) {
  config->panel_n = usual->panel_n;
  if (config->register_m == 1 && !config->pack_rhs) {
    config->register_n = round_up(config->register_n, usual->panel_n);
  } else {
    config->register_m = min64(config->register_m, usual->register_m);
    config->register_n = usual->register_n;
  }
  config->tile_n = round_up(config->tile_n, config->register_n);
}
