#include <math.h>

#include "emit/config.h"
#include "emit/gpu_config.h"
#include "emit/gpu_matvec.h"
#include "emit/shuffles.h"

#define MATVEC_INSTRUCTION "dot"

enum {
  USUAL_BLOCK_SIZE = 256,
  // On each multiprocessor. With their loads in flight, that is twice what
  // covers the latency of memory, so half of them may be multiplying.
  WANTED_THREADS = 512,
  LOADS_IN_FLIGHT = 8,
  MAX_SUMS = 32,
  MAX_LOADS = 128,
};

static const ConfigField fields[] = {
    CONFIG_FIELD(MatvecConfig, rows, 1, MAX_MATVEC_ROWS),
    CONFIG_FIELD(MatvecConfig, lanes, 1, MAX_LANES),
    CONFIG_FIELD(MatvecConfig, lines, 1, 16),
    CONFIG_FIELD(MatvecConfig, patches, 1, 16),
    CONFIG_FIELD(MatvecConfig, threads_k, 1, 1024),
    CONFIG_FIELD(MatvecConfig, threads_n, 1, 1024),
    CONFIG_FIELD(MatvecConfig, swapped, 0, 1),
    {0}};

bool is_matvec_config(Attr config) {
  return strcmp(attr_string(dictionary_entry(config, "instruction")),
                MATVEC_INSTRUCTION) == 0;
}

static Matvec view_matvec(const Contraction* c, MatvecConfig config) {
  Matvec m = {.config = config,
              .vectors = config.swapped ? &c->rhs : &c->lhs,
              .matrix = config.swapped ? &c->lhs : &c->rhs,
              .rows = config.swapped ? c->n : c->m,
              .columns = config.swapped ? c->m : c->n};
  m.along_k = m.matrix->k_contiguous || size_is(m.columns, 1);
  m.patch_depth = m.along_k ? config.lanes : config.lines;
  m.patch_columns = m.along_k ? config.lines : config.lanes;
  return m;
}

static int64_t widest_lanes(const Contraction* c, const Matvec* m, int limit) {
  int widest = (int)(GPU_ACCESS_BYTES / stored_bytes(c, m->matrix));
  return aligned_lanes(&c->space, &m->matrix->offset,
                       m->along_k ? GROUP_K : m->matrix->group,
                       (int)min64(widest, limit));
}

static double block_count(const Contraction* c, const Matvec* m) {
  const MatvecConfig* config = &m->config;
  int64_t columns = m->along_k ? config->lines : config->lanes;
  return (double)estimate(c->batch) *
         (double)ceil_div(estimate(m->rows), config->rows) *
         (double)ceil_div(estimate(m->columns), columns * config->threads_n);
}

// A warp reads long runs of a few lines, which share its loads of the vectors.
// More warps join in until the chip is full.
static void plan_along_k(const Contraction* c, const GpuModel* gpu, Matvec* m) {
  MatvecConfig* config = &m->config;
  config->lanes = widest_lanes(c, m, config->rows > 2 ? 16 : 32);
  config->lines = 4;
  config->threads_n = config->threads_k = 1;
  while (config->lines > 1 && (config->lines > estimate(m->columns) ||
                               block_count(c, m) < gpu->multiprocessors)) {
    config->lines /= 2;
  }
  double teams = block_count(c, m);
  int64_t vectors = estimate(c->k) / config->lanes;
  while (config->threads_k < min64(vectors, WANTED_THREADS) &&
         (config->threads_k < gpu->warp_size ||
          teams * (double)config->threads_k <
              (double)gpu->multiprocessors * WANTED_THREADS)) {
    config->threads_k *= 2;
  }
  while (config->threads_k * config->threads_n < gpu->warp_size ||
         (config->threads_k * config->threads_n < USUAL_BLOCK_SIZE &&
          block_count(c, m) >= 8.0 * gpu->multiprocessors &&
          config->threads_n * config->lines < estimate(m->columns))) {
    config->threads_n *= 2;
  }
}

// A block takes a band of columns, as wide as leaves work for the whole chip,
// and no narrower than memory delivers.
static void plan_across_k(const Contraction* c, const GpuModel* gpu,
                          Matvec* m) {
  MatvecConfig* config = &m->config;
  config->lanes = widest_lanes(c, m, config->rows > 2 ? MAX_SUMS / 4 : 16);
  config->lines = LOADS_IN_FLIGHT;
  while (!is_multiple(c->k, config->lines)) config->lines /= 2;
  double vector_bytes = (double)config->lanes * stored_bytes(c, m->matrix);
  config->threads_n = gpu->warp_size;
  while (config->threads_n > 1 &&
         (config->threads_n / 2 * config->lanes >= estimate(m->columns) ||
          ((double)config->threads_n * vector_bytes > gpu->rates.line_bytes &&
           block_count(c, m) < 0.9 * gpu->multiprocessors))) {
    config->threads_n /= 2;
  }
  int64_t block_size = block_count(c, m) < 2.0 * gpu->multiprocessors
                           ? WANTED_THREADS
                           : USUAL_BLOCK_SIZE;
  config->threads_k = gpu->warp_size / config->threads_n;
  while (config->threads_k * config->threads_n < block_size &&
         config->threads_k * config->lines < estimate(c->k)) {
    config->threads_k *= 2;
  }
}

static int64_t words_of(double bytes) { return (int64_t)ceil(bytes / 4); }

// That one patch fills, with its part of the vectors.
static int64_t patch_registers(const Contraction* c, const Matvec* m) {
  const MatvecConfig* config = &m->config;
  return (config->lines *
          words_of((double)config->lanes * stored_bytes(c, m->matrix))) +
         (config->rows *
          words_of((double)m->patch_depth * stored_bytes(c, m->vectors)));
}

static int64_t choose_patches(const Contraction* c, const Matvec* m) {
  enum { MAX_PATCH_REGISTERS = 64, MAX_PRODUCTS = 256 };
  const MatvecConfig* config = &m->config;
  int64_t most = min64(LOADS_IN_FLIGHT / config->lines,
                       MAX_PATCH_REGISTERS / patch_registers(c, m));
  most = min64(most,
               MAX_PRODUCTS / (config->rows * config->lines * config->lanes));
  int64_t needed = ceil_div(estimate(c->k), config->threads_k * m->patch_depth);
  return ceil_div(needed, ceil_div(needed, max64(1, most)));
}

static Workload matvec_workload(const Contraction* c, const GpuModel* gpu,
                                const Matvec* m) {
  const MatvecConfig* config = &m->config;
  int64_t threads = config->threads_k * config->threads_n;
  double elements = (double)round_up(estimate(c->k), config->threads_k) *
                    (double)(config->threads_n * m->patch_columns);
  double bytes = stored_bytes(c, m->matrix);
  // An element is widened, and a vector's once for the thread's columns.
  double steps =
      (m->matrix->reads_more ? 4 : 1) +
      ((double)config->rows * (1 + (1.0 / (double)m->patch_columns)));
  return (Workload){
      .blocks = block_count(c, m),
      .memory_bytes = contraction_bytes(c),
      .threads = threads,
      .registers = 32 + (config->patches * patch_registers(c, m)) +
                   (config->rows * m->patch_columns),
      .busy_cycles = elements * steps / gpu->rates.vector_products,
      .loaded_bytes = elements * bytes,
      .bytes_in_flight = bytes * (double)(threads * config->patches *
                                          config->lines * config->lanes),
      .idle_cycles = gpu->rates.memory_latency};
}

GpuChoice choose_matvec(const Contraction* c, const GpuModel* gpu) {
  bool swapped = estimate(c->n) < estimate(c->m);
  Matvec m = view_matvec(c, (MatvecConfig){.swapped = swapped});
  int64_t rows = estimate(m.rows);
  if (rows == 0 || rows > MAX_MATVEC_ROWS || estimate(c->k) == 0) {
    return (GpuChoice){.cycles = INFINITY};
  }
  m.config.rows = ceil_div(rows, ceil_div(rows, 4));
  if (m.along_k) {
    plan_along_k(c, gpu, &m);
  } else {
    plan_across_k(c, gpu, &m);
  }
  m = view_matvec(c, m.config);
  m.config.patches = choose_patches(c, &m);
  Workload work = matvec_workload(c, gpu, &m);
  MlirContext context = context_of(c->kernel.op);
  NamedAttr kind = {"instruction", string_attr(context, MATVEC_INSTRUCTION)};
  return (GpuChoice){write_config(context, fields, &m.config, kind),
                     estimated_cycles(gpu, &work)};
}

bool read_matvec(const Contraction* c, const GpuModel* gpu, Matvec* out) {
  Op op = c->kernel.op;
  MatvecConfig config;
  if (!read_config(op, fields, &config)) return false;
  *out = view_matvec(c, config);
  int64_t threads = config.threads_k * config.threads_n;
  return require(op, is_power_of_two(threads * config.lanes * config.lines),
                 "lanes, lines and threads must be powers of two") &&
         require(op, threads >= gpu->warp_size && threads <= 1024,
                 "a block has from a warp to 1024 threads") &&
         require(op,
                 is_multiple(c->k, out->patch_depth) &&
                     (out->along_k || is_multiple(out->columns, config.lanes)),
                 "the matrix must be whole patches") &&
         require(op, config.patches * (config.lines + config.rows) <= MAX_LOADS,
                 "a thread cannot hold that many patches");
}
