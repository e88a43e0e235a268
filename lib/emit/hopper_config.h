// How a contraction runs on wgmma, and which contractions can.
//
// One thread of a block's first warpgroup copies slabs of both operands, by
// TMA, into a ring of stages. The other warpgroups multiply them. Blocks stay
// on their multiprocessors and go from tile to tile.
#ifndef TC_EMIT_HOPPER_CONFIG_H_
#define TC_EMIT_HOPPER_CONFIG_H_

#include "emit/contraction.h"
#include "emit/hopper_boxes.h"

typedef struct {
  int64_t tile_m, tile_n, tile_k;
  int64_t stages;
  int64_t warpgroups;  // that multiply
  // Each of two has a tile of its own, and multiplies during the other's
  // epilogue. Otherwise they divide a tile's rows.
  int64_t take_turns;
  // Two blocks side by side each fetch half of the operand that they share.
  int64_t cluster_m, cluster_n;
  int64_t group_m;  // clusters go down this many places before they go across
  // The epilogue runs on the sums where they are, and TMA stores the results.
  // Otherwise the sums are turned in shared memory, and threads store vectors.
  int64_t tma_stores;
  // The host program has tested that dynamic strides suit TMA.
  int64_t guarded;
} HopperConfig;

typedef struct {
  const char* type;  // as wgmma names it
  View view;

  // The rest follows from the config.
  SharedTile slab;
  int64_t sharing_blocks;
  // Of each copy. Blocks that share divide the panels, or else the rows.
  int64_t copied_rows;
} HopperOperand;

typedef struct {
  Tiling tilings[MAX_GROUPS];
  HopperOperand lhs, rhs;
  bool can_store_by_tma;
  View result;
  // wgmma adds 8-bit floats with too few bits, so each slab is summed apart.
  bool sums_slabs_apart;

  // The rest follows from the config.
  HopperConfig config;
  int64_t warpgroup_rows;
  // A warp's 16 rows leave in chunks of this shape, through its own buffers.
  SharedTile chunk;
  int64_t chunk_buffers;
} HopperPlan;

static inline bool is_k_major(const HopperOperand* operand) {
  return operand->view.inner == GROUP_K;
}
static inline int64_t cluster_size(const HopperConfig* config) {
  return config->cluster_m * config->cluster_n;
}

// Offsets into shared memory, which starts with the stages.
typedef struct {
  int64_t stage_bytes, warp_buffer_bytes;
  int64_t buffers, ring, turns, end;
} HopperMemory;

HopperMemory hopper_memory(const HopperPlan* plan);
// Those that hold a thread's sums.
int64_t sum_registers(const HopperPlan* plan, const HopperConfig* config);

// As wgmma names it; null unless the factor only widens its input.
const char* wgmma_factor_type(const Contraction* c, const Factor* factor);

// These two return null, or the reason why not.
const char* plan_hopper_operands(const Contraction* c, bool guarded,
                                 HopperPlan* out);
const char* apply_hopper_config(const Contraction* c, const GpuModel* gpu,
                                const HopperConfig* config, HopperPlan* plan);

bool is_hopper_config(Attr config);
Attr write_hopper_config(MlirContext context, const HopperConfig* config);
// From the kernel's config. False after an error.
bool read_hopper_plan(const Contraction* c, const GpuModel* gpu,
                      HopperPlan* out);

#endif  // TC_EMIT_HOPPER_CONFIG_H_
