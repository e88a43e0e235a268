// Tries the tilings that the general emitter has for a contraction, and keeps
// the one that gpu_cost.h finds quickest.
#include <math.h>

#include "emit/gpu_config.h"

enum {
  MAX_THREADS = 256,
  SCHEDULERS = 4,  // of a multiprocessor, each with a matrix unit
  SHARED_BYTES_PER_CYCLE = 128,
  BARRIER_CYCLES = 30,
  RESULTS_PER_CYCLE = 16,
};

static double products_per_cycle(const Contraction* c, const GpuModel* gpu,
                                 const MatrixInstruction* instruction) {
  const GpuRates* rates = &gpu->rates;
  double bytes = element_bytes(gpu_input_type(c, instruction));
  if (instruction == gpu->outer_product) {
    return rates->vector_products * fmin(1, 4 / bytes);
  }
  if (bytes == 4 && !instruction->rounds_to_tf32) return rates->vector_products;
  return rates->matrix_products * 2 / bytes;
}

static Workload tiled_workload(const Contraction* c, const GpuModel* gpu,
                               const GpuConfig* config) {
  double m = (double)config->tile_m;
  double n = (double)config->tile_n;
  double slabs = (double)ceil_div(estimate(c->k), config->tile_k);
  double depth = slabs * (double)config->tile_k;
  int64_t warps = config->warps_m * config->warps_n;
  int64_t bytes = element_bytes(gpu_input_type(c, config->instruction));
  double multiplying = m * n * depth /
                       products_per_cycle(c, gpu, config->instruction) *
                       fmax(1, (double)SCHEDULERS / (double)warps);
  // Each element is written once, and read by a row or a column of warps.
  double sharing = ((m * (double)(config->warps_n + 1)) +
                    (n * (double)(config->warps_m + 1))) *
                   depth * (double)bytes / SHARED_BYTES_PER_CYCLE;
  double step_bytes =
      (fmin(m, (double)estimate(c->m)) * stored_bytes(c, &c->lhs)) +
      (fmin(n, (double)estimate(c->n)) * stored_bytes(c, &c->rhs));
  int64_t threads = warps * gpu->warp_size;
  return (Workload){
      .blocks = (double)estimate(c->batch) *
                (double)ceil_div(estimate(c->m), config->tile_m) *
                (double)ceil_div(estimate(c->n), config->tile_n),
      .memory_bytes = contraction_bytes(c),
      .threads = threads,
      .registers = 64 + (config->tile_m * config->tile_n / threads),
      .shared_bytes = config->stages * (config->tile_m + config->tile_n) *
                      config->tile_k * bytes,
      .busy_cycles =
          overlapped(multiplying, sharing) + (slabs * BARRIER_CYCLES),
      .loaded_bytes = step_bytes * depth,
      .bytes_in_flight =
          step_bytes * (double)(config->tile_k * max64(1, config->stages - 1)),
      .idle_cycles =
          (2 * gpu->rates.memory_latency) + (m * n / RESULTS_PER_CYCLE)};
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

GpuChoice choose_gpu_config(const Contraction* c, const GpuModel* gpu,
                            bool allow_tf32) {
  GpuConfig config = {.instruction = choose_instruction(c, gpu, allow_tf32),
                      .stages = 2,
                      .group_m = 8};
  GpuConfig best = config;
  double least = INFINITY;
  int64_t largest = bit_width(c->sum_type) > 32 ? 64 : 128;
  int64_t shallowest =
      config.instruction == gpu->outer_product
          ? 8
          : 64 / element_bytes(gpu_input_type(c, config.instruction));
  for (int64_t m = largest; m >= config.instruction->m; m /= 2) {
    for (int64_t n = largest; n >= max64(16, config.instruction->n); n /= 2) {
      config.tile_m = m;
      config.tile_n = n;
      // Small tiles take deeper slabs, to have as much work between barriers.
      config.tile_k =
          shallowest * (estimate(c->k) > shallowest && m + n <= 128 ? 2 : 1);
      choose_warps(gpu, &config);
      Workload work = tiled_workload(c, gpu, &config);
      double cycles = estimated_cycles(gpu, &work);
      if (cycles < least || best.tile_m == 0) {
        least = cycles;
        best = config;
      }
    }
  }
  return (GpuChoice){write_gpu_config(context_of(c->kernel.op), &best), least};
}
