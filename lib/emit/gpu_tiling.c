// Tries the tilings that the general emitter has for a contraction, and keeps
// the one that gpu_cost.h finds quickest.
#include <math.h>

#include "emit/gpu_contract.h"

enum {
  SCHEDULERS = 4,  // of a multiprocessor, each with a matrix unit
  SHARED_BYTES_PER_CYCLE = 128,
  BARRIER_CYCLES = 40,
  READ_LATENCY = 150,  // of a step's fragments
  // To issue a copy, load or store with its address, for each 32 lanes; and
  // with fused arithmetic.
  MOVE_CYCLES = 4,
  EVALUATED_MOVE_CYCLES = 12,
  RESULTS_PER_CYCLE = 16,
  // Past this, LLVM keeps moving values to and from AMD's accumulation
  // registers.
  MAX_REGISTERS = 256,
  // More would be slow to compile, and little quicker.
  MAX_MOVES = 64,
  // A narrower share would not fill one ldmatrix.
  LEAST_WARP_COLUMNS = 16,
};

typedef struct {
  const Contraction* c;
  const GpuModel* gpu;
  int64_t batch, m, n, k;  // estimates
  int64_t element_bytes, sum_bytes;
  double lhs_bytes, rhs_bytes;  // of an element in global memory
  double products_per_cycle, memory_bytes;
  GpuConfig best;
  double least_cycles;
} Search;

static double products_per_cycle(const Search* search,
                                 const MatrixInstruction* instruction) {
  const GpuRates* rates = &search->gpu->rates;
  double bytes = (double)search->element_bytes;
  if (instruction == search->gpu->outer_product) {
    return rates->vector_products * fmin(1, 4 / bytes);
  }
  if (bytes == 4 && !instruction->rounds_to_tf32) return rates->vector_products;
  return rates->matrix_products * 2 / bytes;
}

static double slab_cycles(const Search* search, const GpuConfig* config,
                          const GpuNeeds* needs) {
  const Contraction* c = search->c;
  double m = (double)config->tile_m;
  double n = (double)config->tile_n;
  double k = (double)config->tile_k;
  double turns = (double)(config->warps_m * config->warps_n) / SCHEDULERS;
  double multiplying = m * n * k / search->products_per_cycle / fmin(1, turns);
  // Each element is written, and then read by a row or a column of warps.
  double writes = needs->is_copied ? 1 : 2;
  double sharing = ((m * ((double)config->warps_n + writes)) +
                    (n * ((double)config->warps_m + writes))) *
                   k * (double)search->element_bytes / SHARED_BYTES_PER_CYCLE;
  bool is_evaluated = c->lhs.reads_more || c->rhs.reads_more ||
                      (search->gpu->has_async_copies && !needs->is_copied);
  double move = is_evaluated ? EVALUATED_MOVE_CYCLES : MOVE_CYCLES;
  double moving = fmax(1, turns) * (double)needs->moves * move *
                  search->gpu->warp_size / 32;
  // It takes two steps for one's reads to hide behind the other's products.
  bool has_one_step =
      config->instruction->k > 1 &&
      config->tile_k * search->element_bytes < 2L * search->gpu->warp_size;
  return overlapped(multiplying, overlapped(sharing, moving)) +
         (config->stages == 1 ? 2 * BARRIER_CYCLES : BARRIER_CYCLES) +
         (has_one_step ? READ_LATENCY : 0);
}

// For each step of K. A tile that is narrower than a line still loads all of
// it.
static double loaded_bytes(const Search* search, const Factor* factor,
                           int64_t side) {
  bool is_lhs = factor->group == GROUP_M;
  double element = is_lhs ? search->lhs_bytes : search->rhs_bytes;
  double bytes = (double)side * element;
  if (!factor->k_contiguous) bytes = fmax(bytes, search->gpu->rates.line_bytes);
  return fmin(bytes, (double)(is_lhs ? search->m : search->n) * element);
}

static double config_cycles(const Search* search, const GpuConfig* config,
                            const GpuNeeds* needs) {
  const GpuModel* gpu = search->gpu;
  double slabs = (double)ceil_div(search->k, config->tile_k);
  double slab_bytes = (double)config->tile_k *
                      (loaded_bytes(search, &search->c->lhs, config->tile_m) +
                       loaded_bytes(search, &search->c->rhs, config->tile_n));
  // Nothing is asked for between a slab's arrival and the next turn's loads.
  double slabs_in_flight =
      (double)(needs->is_copied ? max64(1, config->stages - 1) : 1) - 0.25;
  Workload work = {
      .blocks = (double)search->batch *
                (double)ceil_div(search->m, config->tile_m) *
                (double)ceil_div(search->n, config->tile_n),
      .memory_bytes = search->memory_bytes,
      .threads = config->warps_m * config->warps_n * gpu->warp_size,
      .registers = needs->registers,
      .shared_bytes = needs->shared_bytes,
      .busy_cycles = slabs * slab_cycles(search, config, needs),
      .loaded_bytes = slabs * slab_bytes,
      .bytes_in_flight = slab_bytes * slabs_in_flight,
      .idle_cycles =
          (2 * gpu->rates.memory_latency) +
          (slab_bytes / gpu->rates.multiprocessor_bytes) +
          ((double)(config->tile_m * config->tile_n) / RESULTS_PER_CYCLE)};
  // Tiles of other sizes have odd pieces, and more addresses to keep.
  return estimated_cycles(gpu, &work) *
         (is_power_of_two(config->tile_m * config->tile_n) ? 1 : 1.04);
}

static bool fits(const Search* search, const GpuConfig* config,
                 const GpuNeeds* needs) {
  const GpuModel* gpu = search->gpu;
  int64_t threads = config->warps_m * config->warps_n * gpu->warp_size;
  return needs->shared_bytes <= gpu->portable_shared_bytes &&
         needs->moves <= MAX_MOVES &&
         needs->registers <= min64(min64(gpu->thread_registers, MAX_REGISTERS),
                                   gpu->multiprocessor_registers / threads);
}

// What it would need if it moved its operands at no cost. Planning their moves
// takes a while, and most configs lose without that.
static GpuNeeds least_needs(const Search* search, const GpuConfig* config) {
  int64_t threads = config->warps_m * config->warps_n * search->gpu->warp_size;
  int64_t stages = min64(config->stages, ceil_div(search->k, config->tile_k));
  return (GpuNeeds){
      .shared_bytes = stages * (config->tile_m + config->tile_n) *
                      config->tile_k * search->element_bytes,
      .registers = ceil_div(config->tile_m * config->tile_n * search->sum_bytes,
                            4 * threads),
      .is_copied = search->gpu->has_async_copies};
}

// Of two that are as quick, the earlier stays.
static void consider(Search* search, const GpuConfig* config) {
  double to_beat = 0.995 * search->least_cycles;
  GpuNeeds needs = least_needs(search, config);
  if (!fits(search, config, &needs) ||
      config_cycles(search, config, &needs) >= to_beat) {
    return;
  }
  needs = gpu_contraction_needs(search->c, search->gpu, config);
  double cycles = config_cycles(search, config, &needs);
  if (fits(search, config, &needs) && cycles < to_beat) {
    search->least_cycles = cycles;
    search->best = *config;
  }
}

static void consider_slabs(Search* search, GpuConfig config) {
  enum {
    DEEPEST_BYTES = 512,
    DEEPEST = 256,
    SHALLOWEST = 8,
    DEEPEST_OUTER = 32
  };
  static const int copied_stages[] = {3, 4, 2, 6, 0};
  static const int loaded_stages[] = {1, 2, 0};
  const GpuModel* gpu = search->gpu;
  int64_t depth = search->k;
  bool is_outer = config.instruction == gpu->outer_product;
  int64_t most = is_outer
                     ? DEEPEST_OUTER
                     : min64(DEEPEST, DEEPEST_BYTES / search->element_bytes);
  while (most / 2 >= max64(depth, max64(4, config.instruction->k))) most /= 2;
  int64_t least = min64(most, max64(SHALLOWEST, config.instruction->k));
  for (config.tile_k = most; config.tile_k >= least; config.tile_k /= 2) {
    const int* stages = gpu->has_async_copies ? copied_stages : loaded_stages;
    for (; *stages; stages++) {
      config.stages = *stages;
      consider(search, &config);
    }
  }
}

// Keeps each warp's share nearest to square, since that reads the least. False
// where the tile cannot be shared among so many.
static bool place_warps(GpuConfig* config, int64_t warps) {
  const MatrixInstruction* instruction = config->instruction;
  int64_t least = INT64_MAX;
  for (int64_t down = 1; down <= warps; down *= 2) {
    int64_t across = warps / down;
    int64_t sides = (config->tile_m / down) + (config->tile_n / across);
    if (config->tile_m % (down * instruction->m) == 0 &&
        config->tile_n % (across * instruction->n) == 0 &&
        config->tile_n / across >= LEAST_WARP_COLUMNS && sides < least) {
      least = sides;
      config->warps_m = down;
      config->warps_n = across;
    }
  }
  return least != INT64_MAX;
}

static void consider_warps(Search* search, GpuConfig config) {
  int64_t warps = SCHEDULERS;
  while (warps > 0 && !place_warps(&config, warps)) warps /= 2;
  if (warps > 0) consider_slabs(search, config);
  if (place_warps(&config, 2L * SCHEDULERS)) consider_slabs(search, config);
}

// For operands that are so costly to move that no config is within the limits.
static void take_smallest(Search* search, GpuConfig config) {
  config.tile_m = config.instruction->m;
  config.tile_n = config.instruction->n;
  config.tile_k = max64(4, config.instruction->k);
  config.warps_m = config.warps_n = 1;
  config.stages = 2;
  GpuNeeds needs = gpu_contraction_needs(search->c, search->gpu, &config);
  search->best = config;
  search->least_cycles = config_cycles(search, &config, &needs);
}

GpuChoice choose_gpu_config(const Contraction* c, const GpuModel* gpu,
                            bool allow_tf32) {
  // Those that are no powers of two fill the last wave of some shapes.
  static const int sides[] = {128, 256, 64, 32, 16, 160, 192, 96};
  GpuConfig config = {.instruction = choose_instruction(c, gpu, allow_tf32),
                      .group_m = gpu->chiplets > 1 ? 4 : 8};
  Search search = {
      .c = c,
      .gpu = gpu,
      .element_bytes = element_bytes(gpu_input_type(c, config.instruction)),
      .batch = estimate(c->batch),
      .m = estimate(c->m),
      .n = estimate(c->n),
      .k = estimate(c->k),
      .sum_bytes = element_bytes(c->sum_type),
      .lhs_bytes = stored_bytes(c, &c->lhs),
      .rhs_bytes = stored_bytes(c, &c->rhs),
      .memory_bytes = contraction_bytes(c),
      .least_cycles = INFINITY};
  search.products_per_cycle = products_per_cycle(&search, config.instruction);
  for (int i = 0; i < COUNT_OF(sides) * COUNT_OF(sides); i++) {
    config.tile_m = sides[i / COUNT_OF(sides)];
    config.tile_n = sides[i % COUNT_OF(sides)];
    // A tile's size is worth fitting only to a size that is known.
    if ((is_power_of_two(config.tile_m * config.tile_n) ||
         is_known(size_times(c->batch, size_times(c->m, c->n)))) &&
        config.tile_m / 2 < max64(search.m, max64(16, config.instruction->m)) &&
        config.tile_n / 2 < max64(search.n, max64(16, config.instruction->n))) {
      consider_warps(&search, config);
    }
  }
  if (!search.best.instruction) take_smallest(&search, config);
  return (GpuChoice){write_gpu_config(context_of(c->kernel.op), &search.best),
                     search.least_cycles};
}
