// How long a GPU takes over a kernel, from what each of its blocks does. Every
// kind of contraction states its work in these terms, so they can be compared.
#ifndef TC_EMIT_GPU_COST_H_
#define TC_EMIT_GPU_COST_H_

#include "emit/contraction.h"

typedef struct {
  double blocks;
  double memory_bytes;  // that the whole kernel moves to or from device memory

  // The rest is for one block.
  int64_t threads, registers, shared_bytes;  // registers of a thread
  double busy_cycles;   // of its busiest unit, with a multiprocessor to itself
  double loaded_bytes;  // from the L2 cache
  double bytes_in_flight;
  // Before its first product and after its last. Only other blocks fill them.
  double idle_cycles;
} Workload;

// Work on two units overlaps, but less well as their times near each other.
double overlapped(double x, double y);
double estimated_cycles(const GpuModel* gpu, const Workload* work);
// Of one element of the factor, as memory holds it.
double stored_bytes(const Contraction* c, const Factor* factor);
// Both operands and the result, once.
double contraction_bytes(const Contraction* c);

// A config, and how long the kernel would take with it.
typedef struct {
  Attr config;  // null where this kind of kernel cannot be used
  double cycles;
} GpuChoice;

#endif  // TC_EMIT_GPU_COST_H_
