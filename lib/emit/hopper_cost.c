#include "emit/hopper_cost.h"

#include <math.h>

#include "emit/hopper_epilogue.h"
#include "emit/hopper_sync.h"
#include "emit/hopper_wgmma.h"

enum {
  // Bytes that shared memory gives wgmma in a cycle, beside TMA's writes.
  OPERAND_BYTES = 96,
  SHARED_BYTES = 128,
  // A slab's waits and signals, which only another warpgroup's products hide.
  SLAB_CYCLES = 64,
  // From the start of a tile's last products until its first sums can be read.
  DRAIN_CYCLES = 200,
  CLUSTER_START_CYCLES = 400,
  // In a matrix. Fewer would leave most of the smallest tile unused.
  LEAST_RESULTS = 1024,
  // With more, an epilogue has too few registers left.
  MOST_SUM_REGISTERS = 160,
  // Two in use, and at least one on its way.
  LEAST_STAGES = 3,
  MOST_STAGES = 16,
  // How many times its estimate a dynamic problem may well be.
  LARGER = 16,
};

typedef struct {
  const Contraction* c;
  const GpuModel* gpu;
  HopperPlan plan;
  double memory_bytes;
  int result_bytes, epilogue_length;
  // Loads of an element for each result are narrow where the sums lie.
  bool reads_whole_tensor;
  HopperConfig best;
  double best_cycles, least_score;
} Search;

static double slab_cycles(const Search* search) {
  const HopperConfig* config = &search->plan.config;
  // The rate is that of 16-bit elements, and holds for the bytes of any other.
  double multiplying = (double)(WGMMA_ROWS * config->tile_n) * WGMMA_K_BYTES /
                       2 / search->gpu->rates.warpgroup_products;
  double reading =
      (double)(WGMMA_ROWS + config->tile_n) * WGMMA_K_BYTES / OPERAND_BYTES;
  double count =
      (double)tile_bytes(&search->plan.lhs.slab) / (WGMMA_ROWS * WGMMA_K_BYTES);
  double products = count * fmax(multiplying, reading);
  bool is_alone = config->warpgroups == 1 || config->take_turns;
  if (search->plan.sums_slabs_apart && is_alone) {
    return products + SLAB_CYCLES +
           (double)sum_registers(&search->plan, config);
  }
  return overlapped(products, (is_alone ? 3 : 2) * SLAB_CYCLES);
}

// For one tile, with each scheduler's warps to hide each other's latencies.
static double epilogue_cycles(const Search* search) {
  const HopperPlan* plan = &search->plan;
  const HopperConfig* config = &plan->config;
  const GpuRates* rates = &search->gpu->rates;
  double results = (double)(config->tile_m * config->tile_n);
  double bytes = results * search->result_bytes;
  double warps = (double)config->tile_m / (double)plan->warpgroup_rows;
  double computing = results * (search->epilogue_length + 1) /
                     rates->vector_products * (1 + (0.5 / warps));
  double sending = bytes / rates->multiprocessor_bytes;
  if (config->tma_stores) {
    double buffered =
        warps * WARPGROUP_WARPS * (double)hopper_memory(plan).warp_buffer_bytes;
    return overlapped(computing,
                      fmax(0, bytes - buffered) / rates->multiprocessor_bytes);
  }
  double turning = 2 * results * 4 / SHARED_BYTES;
  double chunks = results / warps / WGMMA_ROWS / (double)plan->chunk.columns;
  return overlapped(computing + turning, sending) +
         (search->reads_whole_tensor ? chunks * rates->memory_latency : 0);
}

static double fetched_bytes(const HopperOperand* operand, Size extent,
                            int64_t side) {
  double inside = fmin(1, (double)estimate(extent) / (double)side);
  // Each row of a panel is a request to the cache, however short.
  double waste = operand->slab.panel_bytes < WIDEST_PANEL_BYTES ? 1.25 : 1;
  return inside * waste * (double)tile_bytes(&operand->slab) /
         (double)operand->sharing_blocks;
}

// For a batch of `copies` such problems.
static double config_cycles(const Search* search, double copies) {
  const Contraction* c = search->c;
  const HopperPlan* plan = &search->plan;
  const HopperConfig* config = &plan->config;
  double tiles = copies * (double)estimate(c->batch) *
                 (double)round_up(estimate_tiles(&plan->tilings[GROUP_M]),
                                  config->cluster_m) *
                 (double)round_up(estimate_tiles(&plan->tilings[GROUP_N]),
                                  config->cluster_n);
  double rounds = ceil(tiles / search->gpu->multiprocessors);
  double slabs = (double)estimate_tiles(&plan->tilings[GROUP_K]);
  double multiplying = slabs * slab_cycles(search);
  double finishing = DRAIN_CYCLES + epilogue_cycles(search);
  double period = config->take_turns
                      ? fmax(multiplying, (multiplying + finishing) / 2)
                      : multiplying + finishing;
  double slab_bytes = fetched_bytes(&plan->lhs, c->m, config->tile_m) +
                      fetched_bytes(&plan->rhs, c->n, config->tile_n);
  Workload work = {
      .blocks = tiles / rounds,
      .memory_bytes = copies * search->memory_bytes,
      .threads = (1 + config->warpgroups) * WARPGROUP_THREADS,
      .registers = sum_registers(plan, config),
      .shared_bytes = hopper_memory(plan).end,
      .busy_cycles = multiplying + ((rounds - 1) * period),
      .loaded_bytes = rounds * slabs * slab_bytes,
      .bytes_in_flight = (double)(config->stages - 1) * slab_bytes,
      .idle_cycles = (2 * search->gpu->rates.memory_latency) + finishing +
                     (cluster_size(config) > 1 ? CLUSTER_START_CYCLES : 0)};
  return estimated_cycles(search->gpu, &work);
}

// Gives it as many stages as fit.
static void consider(Search* search, HopperConfig config) {
  HopperPlan* plan = &search->plan;
  config.stages = LEAST_STAGES;
  if (apply_hopper_config(search->c, search->gpu, &config, plan)) return;
  HopperMemory memory = hopper_memory(plan);
  int64_t spare = (search->gpu->max_shared_bytes - memory.end) /
                  (memory.stage_bytes + ring_bytes(1));
  plan->config.stages = min64(MOST_STAGES, LEAST_STAGES + spare);
  double cycles = config_cycles(search, 1);
  // A small tile may suit the estimate of a dynamic size, and nothing larger.
  const Contraction* c = search->c;
  bool is_static = is_known(c->batch) && is_known(c->m) && is_known(c->n);
  double large = is_static ? cycles : config_cycles(search, LARGER);
  double score = cycles * large * large * large;
  if (score < search->least_score) {
    search->least_score = score;
    search->best_cycles = cycles;
    search->best = plan->config;
  }
}

// What runs at once is then near square.
static int64_t group_height(const GpuModel* gpu, const HopperConfig* config) {
  int64_t area = gpu->multiprocessors * config->tile_m * config->tile_n;
  int64_t rows = config->tile_m * config->cluster_m;
  int64_t group = 1;
  while (2 * group * rows * group * rows <= area) group *= 2;
  return group;
}

static void consider_roles(Search* search, HopperConfig config) {
  static const HopperConfig roles[] = {{.warpgroups = 2},
                                       {.warpgroups = 1},
                                       {.warpgroups = 2, .take_turns = true}};
  static const int clusters[][2] = {{1, 1}, {2, 1}, {1, 2}};
  for (int i = 0; i < COUNT_OF(roles); i++) {
    config.warpgroups = roles[i].warpgroups;
    config.take_turns = roles[i].take_turns;
    if (sum_registers(&search->plan, &config) > MOST_SUM_REGISTERS) continue;
    for (int j = 0; j < (search->gpu->has_clusters ? COUNT_OF(clusters) : 1);
         j++) {
      config.cluster_m = clusters[j][0];
      config.cluster_n = clusters[j][1];
      config.group_m = group_height(search->gpu, &config);
      consider(search, config);
    }
  }
}

// The widest panel, unless much of it would lie past the end of K's first
// piece.
static int64_t slab_depth(const HopperPlan* plan) {
  int bytes = element_bytes(type_of(plan->lhs.view.tensor));
  int64_t extent = estimate(plan->tilings[GROUP_K].pieces[0].extent);
  int64_t depth = WIDEST_PANEL_BYTES / bytes;
  while (depth * bytes > WGMMA_K_BYTES &&
         4 * round_up(extent, depth / 2) <= 3 * round_up(extent, depth)) {
    depth /= 2;
  }
  return depth;
}

// False where it finds no config.
static bool run_search(Search* search, bool allow_tf32, bool guarded) {
  static const int rows[] = {128, 256, 64};
  static const int columns[] = {256, 192, 160, 128, 96, 64, 32};
  const Contraction* c = search->c;
  HopperPlan* plan = &search->plan;
  if (!search->gpu->has_warpgroup_mma ||
      (double)estimate(c->m) * (double)estimate(c->n) < LEAST_RESULTS ||
      plan_hopper_operands(c, guarded, plan) ||
      (!allow_tf32 && strcmp(plan->lhs.type, "tf32") == 0)) {
    return false;
  }
  search->memory_bytes = contraction_bytes(c);
  search->result_bytes = element_bytes(type_of(result(c->kernel.op, 0)));
  search->epilogue_length = epilogue_length(c);
  search->reads_whole_tensor = epilogue_reads_whole_tensor(c);
  search->least_score = INFINITY;
  // Threads store vectors only where they know the rows to be aligned.
  HopperConfig config = {
      .tile_k = slab_depth(plan),
      .tma_stores =
          plan->can_store_by_tma && (!search->reads_whole_tensor ||
                                     !has_aligned_strides(&plan->result, NULL)),
      .guarded = guarded};
  for (int m = 0; m < COUNT_OF(rows); m++) {
    for (int n = 0; n < COUNT_OF(columns); n++) {
      config.tile_m = rows[m];
      config.tile_n = columns[n];
      consider_roles(search, config);
    }
  }
  return !isinf(search->least_score);
}

GpuChoice choose_hopper_config(const Contraction* c, const GpuModel* gpu,
                               bool allow_tf32) {
  Search search = {.c = c, .gpu = gpu};
  if (!run_search(&search, allow_tf32, false)) return (GpuChoice){0};
  return (GpuChoice){
      write_hopper_config(context_of(c->kernel.op), &search.best),
      search.best_cycles};
}

Attr choose_guarded_hopper_config(const Contraction* c, const GpuModel* gpu,
                                  bool allow_tf32, SizeArray* doubts) {
  Search search = {.c = c, .gpu = gpu};
  if (!run_search(&search, allow_tf32, true)) return mlirAttributeGetNull();
  has_aligned_strides(&search.plan.lhs.view, doubts);
  has_aligned_strides(&search.plan.rhs.view, doubts);
  if (search.best.tma_stores) has_aligned_strides(&search.plan.result, doubts);
  return write_hopper_config(context_of(c->kernel.op), &search.best);
}
