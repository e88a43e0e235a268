#include "emit/gpu_choice.h"

#include <math.h>

#include "emit/gpu_config.h"
#include "emit/gpu_matvec.h"
#include "emit/hopper_cost.h"

enum {
  // A shorter part would not fill a pipeline of slabs.
  LEAST_PART_DEPTH = 256,
  // Keeps the parts whole slabs, and their loads aligned.
  PART_UNIT = 32,
  // These fill one of mma.sync's tiles, and only a quarter of wgmma's.
  FEW_ROWS = 16,
};

static GpuChoice quicker(GpuChoice x, GpuChoice y) {
  return y.config.ptr && (!x.config.ptr || y.cycles < x.cycles) ? y : x;
}

// A matrix instruction then makes a few rows at the price of one.
static bool suits_matrices(const Contraction* c, const GpuModel* gpu,
                           bool allow_tf32) {
  const MatrixInstruction* instruction = choose_instruction(c, gpu, allow_tf32);
  return min64(estimate(c->m), estimate(c->n)) > 1 &&
         instruction != gpu->outer_product &&
         is_plain_factor(c, &c->lhs, input_of(instruction, &c->lhs)) &&
         is_plain_factor(c, &c->rhs, input_of(instruction, &c->rhs));
}

GpuChoice choose_gpu_kernel(const Contraction* c, const GpuModel* gpu) {
  bool allow_tf32 = inherited_attr(c->kernel.op, "tc.allow_tf32").ptr != NULL;
  GpuChoice tiled = choose_hopper_config(c, gpu, allow_tf32);
  if (!tiled.config.ptr || estimate(c->m) <= FEW_ROWS) {
    tiled = quicker(choose_gpu_config(c, gpu, allow_tf32), tiled);
  }
  return suits_matrices(c, gpu, allow_tf32)
             ? tiled
             : quicker(choose_matvec(c, gpu), tiled);
}

// Of one part's results, which are written and then read by a second kernel.
static double adding_cycles(const Contraction* c, const GpuModel* gpu,
                            int64_t parts) {
  const GpuRates* rates = &gpu->rates;
  double bytes =
      (double)parts * (double)byte_size(type_of(result(c->kernel.op, 0)));
  bool stays_cached = gpu->chiplets == 1 && 2 * bytes < gpu->l2_bytes;
  return rates->launch_cycles + (2 * rates->memory_latency) +
         (2 * bytes / (stays_cached ? rates->l2_bytes : rates->memory_bytes));
}

// No kernel is quicker than this.
static double ideal_cycles(const Contraction* c, const GpuModel* gpu) {
  const GpuRates* rates = &gpu->rates;
  double products = (double)estimate(c->batch) * (double)estimate(c->m) *
                    (double)estimate(c->n) * (double)estimate(c->k);
  double rate =
      fmax(rates->matrix_products, rates->warpgroup_products) * 2 /
      fmax(1, fmax(stored_bytes(c, &c->lhs), stored_bytes(c, &c->rhs)));
  return rates->launch_cycles +
         fmax(products / rate / gpu->multiprocessors,
              contraction_bytes(c) / rates->memory_bytes);
}

int64_t choose_gpu_k_parts(const Contraction* c, const GpuModel* gpu,
                           int axis) {
  // The model is rough, and a cut costs memory and a kernel to compile.
  const double least_gain = 0.9;
  const Group* k = &c->space.groups[GROUP_K];
  int64_t extent = c->space.axes.dims[axis].factor;
  bool is_innermost = axis == k->axes[k->count - 1];
  int64_t unit = is_innermost && extent % PART_UNIT == 0 ? PART_UNIT : 1;
  int64_t most = min64(MAX_GPU_K_PARTS, c->k.factor / LEAST_PART_DEPTH);
  double best = most > 1 ? choose_gpu_kernel(c, gpu).cycles : 0;
  int64_t best_parts = 1;
  for (int64_t parts = 2; parts <= most; parts++) {
    if (extent / unit % parts != 0) continue;
    double cycles = adding_cycles(c, gpu, parts);
    if (cycles + ideal_cycles(c, gpu) >= least_gain * best) break;
    Contraction cut = *c;
    cut.space.axes.dims[axis].factor /= parts;
    cut.k.factor /= parts;
    cut.batch.factor *= parts;
    cycles += choose_gpu_kernel(&cut, gpu).cycles;
    if (cycles < least_gain * best) {
      best = cycles;
      best_parts = parts;
    }
  }
  return best_parts;
}
