// How a contraction is tiled on a GPU, and the cost model that chooses it.
//
// A block makes tile_m by tile_n results. It steps through K in slabs of
// tile_k, which pass through shared memory, and its warps cover each slab with
// one matrix instruction after another.
#ifndef TC_EMIT_GPU_CONFIG_H_
#define TC_EMIT_GPU_CONFIG_H_

#include "emit/gpu_cost.h"
#include "emit/gpu_operands.h"
#include "emit/gpu_tile.h"

typedef struct {
  int64_t tile_m, tile_n, tile_k;
  int64_t warps_m, warps_n;
  int64_t stages;   // the slabs that shared memory holds at once
  int64_t group_m;  // blocks go down this many tiles before they go across
  const MatrixInstruction* instruction;
} GpuConfig;

GpuChoice choose_gpu_config(const Contraction* c, const GpuModel* gpu,
                            bool allow_tf32);
Attr write_gpu_config(MlirContext context, const GpuConfig* config);
// False after an error.
bool read_gpu_config(const Contraction* c, const GpuModel* gpu, GpuConfig* out);

#endif  // TC_EMIT_GPU_CONFIG_H_
