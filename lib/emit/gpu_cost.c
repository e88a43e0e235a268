#include "emit/gpu_cost.h"

#include <math.h>

enum { BLOCKS_IN_STEP = 4 };

static int64_t resident_blocks(const GpuModel* gpu, const Workload* work) {
  int64_t blocks =
      min64(gpu->multiprocessor_threads / work->threads,
            gpu->multiprocessor_registers / (work->threads * work->registers));
  if (work->shared_bytes > 0) {
    int64_t reserved = gpu->multiprocessor_shared_bytes - gpu->max_shared_bytes;
    blocks = min64(blocks, gpu->multiprocessor_shared_bytes /
                               (work->shared_bytes + reserved));
  }
  return max64(1, blocks);
}

// Only exactly rounded ops are used, so that every host makes the same choice.
double overlapped(double x, double y) {
  return sqrt(sqrt((x * x * x * x) + (y * y * y * y)));
}

double estimated_cycles(const GpuModel* gpu, const Workload* work) {
  const GpuRates* rates = &gpu->rates;
  double queue = ceil(work->blocks / gpu->multiprocessors);
  double together = fmax(1, fmin(queue, (double)resident_blocks(gpu, work)));
  // Idle multiprocessors leave their power to those in the last round.
  double idle_share = queue - (work->blocks / gpu->multiprocessors);
  double rounds = queue > 1 ? queue - (idle_share / 3) : queue;
  double cached = work->blocks * work->loaded_bytes;
  // A load that the L2 cache serves takes about half as long. But a few blocks
  // that share a line keep in step, and all wait while the first one misses.
  double misses =
      fmin(1, BLOCKS_IN_STEP * work->memory_bytes / fmax(1, cached));
  double latency = rates->memory_latency * (1 + misses) / 2;
  double intake = fmin(
      rates->multiprocessor_bytes,
      fmin(rates->bytes_in_flight, together * work->bytes_in_flight) / latency);
  double loading = overlapped(
      rounds * work->loaded_bytes / intake,
      fmax(work->memory_bytes / rates->memory_bytes, cached / rates->l2_bytes));
  double waves = ceil(queue / together);
  return rates->launch_cycles +
         overlapped(rounds * work->busy_cycles, loading) +
         (work->idle_cycles * (1 + ((waves - 1) / together)));
}

double stored_bytes(const Contraction* c, const Factor* factor) {
  Type type =
      factor->input < 0 ? c->sum_type : type_of(factor_input(c, factor));
  return storage_bits(type) / 8.0;
}

static double tensor_bytes(Value tensor) {
  Type type = type_of(tensor);
  return (double)estimate(total_size(type)) * storage_bits(type) / 8;
}

double contraction_bytes(const Contraction* c) {
  double bytes = tensor_bytes(result(c->kernel.op, 0));
  if (c->lhs.input >= 0) bytes += tensor_bytes(factor_input(c, &c->lhs));
  if (c->rhs.input >= 0) bytes += tensor_bytes(factor_input(c, &c->rhs));
  return bytes;
}
