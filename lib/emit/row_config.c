#include "emit/row_config.h"

#include "emit/config.h"
#include "emit/shuffles.h"
#include "emit/streaming.h"
#include "passes.h"

enum {
  BATCH_VECTORS = 4,
  CPU_TILE_ROWS = 8,
  CPU_WANTED_TASKS = 16,
  // The hardware prefetches within one, so a band of columns is as wide.
  PAGE_BYTES = 4096,

  GPU_VECTOR_BYTES = 16,
  GPU_BLOCK_SIZE = 256,
  GPU_MAX_BLOCK_SIZE = 512,
  // The elements that a thread holds in registers.
  GPU_USUAL_ELEMENTS = 16,
  GPU_MAX_ELEMENTS = 32,
  MAX_PARTS = 512,
};

static const ConfigField fields[] = {
    CONFIG_FIELD(RowConfig, lanes, 1, MAX_LANES),
    CONFIG_FIELD(RowConfig, batch, 1, MAX_BATCH),
    CONFIG_FIELD(RowConfig, rows, 1, 1 << 20),
    CONFIG_FIELD(RowConfig, threads, 1, 1024),
    CONFIG_FIELD(RowConfig, online, 0, 1),
    CONFIG_FIELD(RowConfig, prefetch, 0, 1),
    CONFIG_FIELD(RowConfig, streams, 0, 1),
    {0}};

// The least power of two that reaches `x`, within limits that are such too.
static int64_t power_reaching(int64_t x, int64_t least, int64_t most) {
  while (least < x && least < most) least *= 2;
  return least;
}

static int64_t widest_access(const Rows* rows) {
  int64_t widest = 1;
  for (int i = 0; i < rows->accesses.count; i++) {
    const Access* access = &rows->accesses.items[i];
    // One load serves all the lanes, as for the index of an embedding.
    if (!rows->is_across && mlirValueIsABlockArgument(access->tensor) &&
        lane_step(&rows->space, &access->offset, TERMS, 1) == 0) {
      continue;
    }
    widest = max64(widest, element_bytes(type_of(access->tensor)));
  }
  return widest;
}

// Of an element in memory, and of a tally up to 4 bytes.
static int64_t widest_element(const Rows* rows) {
  int64_t widest = widest_access(rows);
  for (int i = 0; i < rows->reducer_count; i++) {
    const Tallying* how = &rows->reducers[i].how;
    for (int j = 0; j < how->term_size; j++) {
      widest = max64(widest, min64(4, element_bytes(how->term_types[j])));
    }
  }
  return widest;
}

static Size part_count(const Rows* rows) {
  return rows->part_axis < 0 ? known_size(1)
                             : rows->space.axes.dims[rows->part_axis];
}

static bool keeps_steps(const Rows* rows) {
  bool keeps = false;
  for (int i = 0; i < rows->step_count; i++) keeps |= rows->steps[i].is_kept;
  return keeps;
}

// Reading a row again from the last cache is cheaper than repeating a costly
// step.
static bool outgrows_cache(const Rows* rows, const CpuModel* cpu,
                           double bytes) {
  return bytes > (keeps_steps(rows) ? 16.0 : 0.5) * cpu->l2_bytes;
}

// With costly steps there is time to fetch the results' lines. Without, long
// rows are left to the hardware's prefetcher.
static void choose_traffic(const Rows* rows, const CpuModel* cpu,
                           RowConfig* config) {
  Size element = known_size(widest_element(rows));
  Size row = size_times(group_extent(&rows->space, TERMS), element);
  Size total = size_times(group_extent(&rows->space, ROWS), row);
  bool keeps = keeps_steps(rows);
  int64_t longest = rows->has_wide_results ? cpu->l2_bytes / 8 : PAGE_BYTES;
  config->online = outgrows_cache(rows, cpu, (double)estimate(row));
  config->prefetch = rows->part_axis < 0 && !config->online &&
                     estimate(total) > cpu->l2_bytes &&
                     (keeps || estimate(row) <= longest);
  config->streams = rows->has_wide_results && !keeps &&
                    (!is_known(total) || total.factor >= LARGE_RESULT_BYTES) &&
                    (!is_known(row) || is_multiple(row, CACHE_LINE_BYTES));
}

static RowConfig cpu_config(const Rows* rows, const CpuModel* cpu) {
  int64_t bytes = widest_element(rows);
  Size terms = group_extent(&rows->space, TERMS);
  int64_t length = estimate(terms);
  int64_t count = estimate(group_extent(&rows->space, ROWS));
  int64_t most_lanes = cpu->vector_bytes / bytes;
  RowConfig config = {.batch = BATCH_VECTORS, .threads = 1};
  if (rows->is_across) {
    config.lanes =
        power_reaching(count / part_count(rows).factor, 2, most_lanes);
    int64_t width = PAGE_BYTES;
    bool rereads = rows->passes + rows->has_wide_results > 1;
    while (rereads && width > CACHE_LINE_BYTES &&
           (length > cpu->l2_bytes / 4 / width ||
            count * bytes < CPU_WANTED_TASKS * width)) {
      width /= 2;
    }
    config.rows = width / bytes;
    config.online = outgrows_cache(rows, cpu, (double)length * (double)width);
    return config;
  }
  config.lanes = power_reaching(length, 2, most_lanes);
  config.rows =
      rows->part_axis >= 0
          ? 1
          : power_reaching(count, 1, min64(CPU_TILE_ROWS, config.lanes));
  while (config.rows > 1 && is_known(terms) &&
         length > CPU_SHORT_ROW * CPU_TILE_ROWS / config.rows) {
    config.rows /= 2;
  }

  choose_traffic(rows, cpu, &config);
  return config;
}

static int64_t gpu_lanes(const Rows* rows) {
  int lanes = (int)(GPU_VECTOR_BYTES / widest_access(rows));
  if (rows->is_across) return 1;
  while (!is_multiple(group_extent(&rows->space, TERMS), lanes)) lanes /= 2;
  for (int i = 0; i < rows->accesses.count; i++) {
    const Offset* offset = &rows->accesses.items[i].offset;
    while (lanes > 1 && lane_step(&rows->space, offset, TERMS, lanes) != 0 &&
           aligned_lanes(&rows->space, offset, TERMS, lanes) != lanes) {
      lanes /= 2;
    }
  }
  return lanes;
}

static RowConfig gpu_config(const Rows* rows, const GpuModel* gpu) {
  Size terms = group_extent(&rows->space, TERMS);
  int64_t length = ceil_div(estimate(terms), part_count(rows).factor);
  int64_t count = estimate(group_extent(&rows->space, ROWS));
  RowConfig config = {.lanes = gpu_lanes(rows)};
  // Narrow elements take more, to have as many bytes in flight.
  int64_t wanted = ceil_div(
      length, config.lanes > 4 ? GPU_MAX_ELEMENTS : GPU_USUAL_ELEMENTS);
  if (rows->is_across) {
    int64_t width =
        power_reaching(count / part_count(rows).factor, 1, gpu->warp_size);
    config.threads = power_reaching(wanted, 1, GPU_BLOCK_SIZE / width);
  } else if (is_known(terms)) {
    // A warp's request stays within one row, or takes in whole ones.
    int64_t least = power_reaching(length / config.lanes, 1, gpu->warp_size);
    config.threads = power_reaching(wanted, least, GPU_MAX_BLOCK_SIZE);
  } else {
    config.threads = gpu->warp_size;
  }
  config.rows = max64(1, GPU_BLOCK_SIZE / config.threads);
  if (is_known(terms)) {
    int64_t least = max64(1, gpu->warp_size / config.threads);
    config.rows = power_reaching(count, least, config.rows);
  }
  config.batch = ceil_div(length, config.threads * config.lanes);
  config.online = !is_known(terms) || rows->part_axis >= 0 ||
                  config.batch * config.lanes > GPU_MAX_ELEMENTS;
  if (config.online) config.batch = BATCH_VECTORS;
  return config;
}

Attr choose_row_config(Op kernel, const Target* target) {
  Rows* rows = read_rows(kernel, false);
  if (!rows) return mlirAttributeGetNull();
  RowConfig config = target->gpu ? gpu_config(rows, target->gpu)
                                 : cpu_config(rows, target->cpu);
  free_rows(rows);
  return write_config(context_of(kernel), fields, &config, (NamedAttr){0});
}

int64_t wanted_row_parts(const Target* target, Size rows, Size terms,
                         bool is_across, bool chain) {
  enum { CHAIN_TASKS = 4, CHAIN_WORK = 16 * ROW_TASK_ELEMENTS };
  int64_t together = 1;
  if (is_across && target->gpu) {
    together = target->gpu->warp_size;
  } else if (is_across) {
    together = (chain ? CACHE_LINE_BYTES : PAGE_BYTES) / sizeof(float);
  }
  int64_t tasks = ceil_div(estimate(rows), together);
  int64_t wanted =
      target->gpu ? target->gpu->multiprocessors : CPU_WANTED_TASKS;
  if (!is_known(terms)) {
    return chain || 2 * tasks > wanted ? 1 : wanted / tasks;
  }
  double work = (double)terms.factor * (double)min64(estimate(rows), together);
  if (chain && (tasks > wanted / CHAIN_TASKS || work < CHAIN_WORK)) return 1;
  int64_t parts = min64(target->gpu ? 2 * wanted / tasks : wanted / tasks,
                        min64(MAX_PARTS, terms.factor / CACHE_LINE_BYTES));
  while (parts > 1 && work < 2.0 * ROW_TASK_ELEMENTS * (double)parts) parts--;
  return parts;
}

static bool emit_rows(Emitter* e) {
  RowConfig config;
  if (!read_config(e->kernel, fields, &config) ||
      !require(e->kernel,
               is_power_of_two(config.lanes) && is_power_of_two(config.rows) &&
                   is_power_of_two(config.threads),
               "lanes, rows and threads must be powers of two")) {
    return false;
  }
  Rows* rows = read_rows(e->kernel, config.online);
  if (!rows) return false;
  for (int i = 0; e->target.gpu && i < rows->reducer_count; i++) {
    rows->reducers[i].how.has_float_extremes = e->target.gpu->vendor == NVIDIA;
  }
  bool emitted = e->target.gpu ? emit_gpu_rows(e, rows, config)
                               : emit_cpu_rows(e, rows, config);
  free_rows(rows);
  return emitted;
}

static bool run(Op root, RunningPass* pass) {
  return emit_kernels(root, pass, HERO_ROWS, emit_rows);
}

const PassDefinition emit_rows_pass = {
    .name = "tc-emit-rows",
    .summary = "Emit reductions, softmax and norms as passes over rows",
    .run = run,
    .dialects = EMITTER_DIALECTS};
