#include "emit/cpu_skinny.h"

enum {
  // Hardware prefetchers start afresh at each gap.
  STREAMED_ROW_BYTES = 16 << 10,
  STREAMED_TURN_BYTES = 64,
};

void tile_dot_products(const Contraction* c, const CpuModel* cpu,
                       CpuConfig* config) {
  config->along_k = true;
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

void tile_streamed_rows(const Contraction* c, CpuConfig* config) {
  // Short turns keep all the streams moving.
  config->register_n = config->panel_n = min64(
      config->register_n, STREAMED_TURN_BYTES / element_bytes(c->sum_type));
  config->tile_m = round_up(estimate(c->m), row_unit(config));
  config->tile_n = even_tile_size(
      estimate(c->n), STREAMED_ROW_BYTES / element_bytes(c->sum_type),
      config->register_n);
  config->tile_k = WORDS_PER_STEP * config->k_per_word;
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
