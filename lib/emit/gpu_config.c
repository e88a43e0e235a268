#include "emit/gpu_config.h"

#include <math.h>

#include "emit/config.h"

static const ConfigField fields[] = {
    CONFIG_FIELD(GpuConfig, tile_m, 8, 256),
    CONFIG_FIELD(GpuConfig, tile_n, 8, 256),
    CONFIG_FIELD(GpuConfig, tile_k, 4, 256),
    CONFIG_FIELD(GpuConfig, warps_m, 1, 16),
    CONFIG_FIELD(GpuConfig, warps_n, 1, 16),
    OPTIONAL_FIELD(GpuConfig, stages, 1, 8, 2),
    OPTIONAL_FIELD(GpuConfig, group_m, 1, 64, 1),
    {0}};

enum {
  MAX_THREADS = 256,
  // Staging a row of a slab takes about as long as this many of its products.
  STAGING_COST = 32,
};

// The tile that the busiest multiprocessor finishes soonest with.
static void choose_tile(const Contraction* c, const GpuModel* gpu,
                        GpuConfig* config) {
  int64_t largest = bit_width(c->sum_type) > 32 ? 64 : 128;
  double best = INFINITY;
  for (int64_t m = largest; m >= config->instruction->m; m /= 2) {
    for (int64_t n = largest; n >= max64(16, config->instruction->n); n /= 2) {
      int64_t blocks = estimate(c->batch) * ceil_div(estimate(c->m), m) *
                       ceil_div(estimate(c->n), n);
      double cost = (double)ceil_div(blocks, gpu->multiprocessors) *
                    (double)(m * n + STAGING_COST * (m + n));
      if (cost < best) {
        best = cost;
        config->tile_m = m;
        config->tile_n = n;
      }
    }
  }
}

// Keeps each warp's share near square, since that reads the least.
static void choose_warps(const GpuModel* gpu, GpuConfig* config) {
  config->warps_m = config->warps_n = 1;
  while (config->warps_m * config->warps_n * gpu->warp_size < MAX_THREADS) {
    int64_t rows = config->tile_m / config->warps_m;
    int64_t columns = config->tile_n / config->warps_n;
    bool can_split_m = rows > config->instruction->m;
    bool can_split_n = columns > max64(16, config->instruction->n);
    if (can_split_n && (columns >= rows || !can_split_m)) {
      config->warps_n *= 2;
    } else if (can_split_m) {
      config->warps_m *= 2;
    } else {
      return;
    }
  }
}

Attr choose_gpu_config(const Contraction* c, const GpuModel* gpu,
                       bool allow_tf32) {
  GpuConfig config = {.instruction = choose_instruction(c, gpu, allow_tf32),
                      .stages = 2,
                      .group_m = 8};
  choose_tile(c, gpu, &config);
  choose_warps(gpu, &config);
  // Small tiles take deeper slabs, to have as much work between barriers.
  int64_t depth = config.tile_m + config.tile_n <= 128 ? 2 : 1;
  int64_t shallowest =
      64 / element_bytes(gpu_input_type(c, config.instruction));
  if (config.instruction == gpu->outer_product) shallowest = 8;
  config.tile_k = shallowest * (estimate(c->k) > shallowest ? depth : 1);
  MlirContext context = context_of(c->kernel.op);
  return write_config(
      context, fields, &config,
      (NamedAttr){"instruction",
                  string_attr(context, config.instruction->name)});
}

bool read_gpu_config(const Contraction* c, const GpuModel* gpu,
                     GpuConfig* out) {
  Op op = c->kernel.op;
  if (!read_config(op, fields, out)) return false;
  const MatrixInstruction* instruction = find_instruction(
      gpu,
      attr_string(dictionary_entry(get_attr(op, "config"), "instruction")));
  if (!instruction || !can_multiply(instruction, c)) {
    return require(op, false,
                   "the target has no such instruction for these types");
  }
  out->instruction = instruction;
  int64_t threads = out->warps_m * out->warps_n * gpu->warp_size;
  return require(
             op,
             is_power_of_two(out->tile_m * out->tile_n * out->tile_k * threads),
             "its sizes must be powers of two") &&
         require(op, threads <= 1024, "a block has at most 1024 threads") &&
         require(op,
                 out->tile_m >= out->warps_m * instruction->m &&
                     out->tile_n >= out->warps_n * instruction->n &&
                     out->tile_k >= instruction->k,
                 "each warp needs room for one instruction");
}
