// How a contraction is tiled on a GPU, and the cost model that chooses it.
//
// A block makes tile_m by tile_n results. It steps through K in slabs of
// tile_k, which pass through shared memory, and its warps cover each slab with
// one matrix instruction after another.
#ifndef TC_EMIT_GPU_CONFIG_H_
#define TC_EMIT_GPU_CONFIG_H_

#include "emit/contraction.h"

// The widest access. Rows of shared memory are padded by as much, which spreads
// a column over the banks.
enum { GPU_ACCESS_BYTES = 16 };

typedef struct {
  int64_t tile_m, tile_n, tile_k;
  int64_t warps_m, warps_n;
  const MatrixInstruction* instruction;
} GpuConfig;

// The element that the instruction multiplies.
Type gpu_input_type(const Contraction* c, const MatrixInstruction* instruction);
Attr choose_gpu_config(const Contraction* c, const GpuModel* gpu,
                       bool allow_tf32);
// False after an error.
bool read_gpu_config(const Contraction* c, const GpuModel* gpu, GpuConfig* out);

#endif  // TC_EMIT_GPU_CONFIG_H_
