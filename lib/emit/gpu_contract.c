// The contraction emitter for GPUs. gpu_config.h describes the tiling.
#include "emit/gpu_contract.h"

#include "emit/config.h"
#include "emit/contract.h"
#include "emit/gpu_block.h"
#include "emit/gpu_guard.h"
#include "emit/gpu_launch.h"
#include "emit/gpu_order.h"
#include "emit/gpu_source.h"
#include "emit/warp.h"

static const MatrixInstruction* find_swapped(const GpuModel* gpu,
                                             const MatrixInstruction* chosen) {
  if (chosen->lhs != chosen->rhs || contiguous_elements(chosen->acc) > 1) {
    return NULL;
  }
  for (const MatrixInstruction* row = gpu->instructions; row->name; row++) {
    if (row->lhs == chosen->lhs && row->input == rhs_input_of(chosen) &&
        rhs_input_of(row) == chosen->input) {
      return row;
    }
  }
  return NULL;
}

static Block plan_block(const Contraction* c, const GpuModel* gpu,
                        const GpuConfig* config) {
  Block block = {.c = c,
                 .gpu = gpu,
                 .config = *config,
                 .slabs = {plan_slab(c, gpu, config, &c->lhs),
                           plan_slab(c, gpu, config, &c->rhs)},
                 .stages = (int)config->stages,
                 .swapped = find_swapped(gpu, config->instruction)};
  if (is_known(c->k)) {
    int64_t slabs = ceil_div(c->k.factor, config->tile_k);
    block.stages = (int)max64(1, min64(block.stages, slabs));
  }
  for (int side = 0; side < SIDES; side++) {
    block.repeats[side] =
        (int)(block.slabs[side].rows / block.slabs[side].spacing);
  }
  return block;
}

static int64_t shared_bytes(const Block* block) {
  return max64(block->stages * stage_bytes(block),
               epilogue_shared_bytes(block));
}

static int64_t registers_for(int64_t elements, Type element) {
  return ceil_div(elements * element_bytes(element), 4);
}

static int64_t slab_registers(const Block* block, int side) {
  enum { FOR_ARITHMETIC = 12 };
  const Slab* slab = &block->slabs[side];
  Type element = slab->tile.element;
  int64_t lines = (int64_t)pieces_per_thread(slab) * slab->lines;
  int64_t registers = block->repeats[side] *
                      registers_for(1 << slab->fragment.element_bits, element);
  // For AMD, the next step's fragments arrive as this one's are used up.
  if (steps_per_slab(block) > 1) {
    registers += block->gpu->vendor == AMD ? registers / 2 : registers;
  }
  if (!shares_one_offset(slab)) {
    registers += lines * (slab->route == BY_BUFFER_LOADS ? 1 : 2);
  }
  // A mask of taps for each line, and an address and a test in the making.
  if (slab->is_padded) registers += lines + FOR_ARITHMETIC / 2;
  if (slab->route == BY_COPIES) return registers;
  // The stores' addresses, which slabs of one shape share.
  const Slab* left = &block->slabs[LHS];
  if (slab->transposes &&
      (side == LHS || !left->transposes || left->rows != slab->rows ||
       left->lanes != slab->lanes)) {
    registers += slab->lanes;
  }
  if (slab->route == BY_EVALUATION) registers += FOR_ARITHMETIC + lines;
  return registers + (lines * registers_for(slab->lanes, element));
}

GpuNeeds gpu_contraction_needs(const Contraction* c, const GpuModel* gpu,
                               const GpuConfig* config) {
  enum { ADDRESS_REGISTERS = 14 };
  Block block = plan_block(c, gpu, config);
  int64_t sums = sum_count(&block) << config->instruction->acc->element_bits;
  GpuNeeds needs = {
      .shared_bytes = shared_bytes(&block),
      .registers = ADDRESS_REGISTERS + registers_for(sums, c->sum_type),
      .is_copied = true};
  // Some instructions' operands or results take a detour through others.
  if (config->instruction->rounds_to_tf32)
    needs.registers += needs.registers / 2;
  if (config->instruction->sums_coarsely) needs.registers *= 2;
  for (int side = 0; side < SIDES; side++) {
    const Slab* slab = &block.slabs[side];
    int stores = slab->route == BY_COPIES ? 0 : stores_per_piece(slab);
    needs.registers += slab_registers(&block, side);
    needs.moves += (int64_t)pieces_per_thread(slab) * (slab->lines + stores);
    // Each of a transposed piece's stores has an address to move to the stage.
    if (block.stages > 1 && slab->transposes) needs.moves += stores;
    needs.is_copied &= slab->route == BY_COPIES;
  }
  return needs;
}

// Where a launch cannot have a block for each tile, the blocks loop, and the
// loop that this begins has an op.
static Loop locate_block(Block* block) {
  Emitter* e = block->e;
  Builder* b = &e->b;
  const Contraction* c = block->c;
  const GpuConfig* config = &block->config;
  Value tiles_m = tile_count(e, c->m, config->tile_m);
  Value tiles_n = tile_count(e, c->n, config->tile_n);
  Value tiles = mul(b, size_value(e, c->batch), mul(b, tiles_m, tiles_n));
  e->tasks = tiles;
  e->block_size = block->slabs[LHS].threads;
  Loop number = {.index = e->task};
  if (!fits_one_launch(e)) {
    e->tasks = index_constant(e, GPU_MAX_BLOCKS);
    number = begin_for(b, e->task, tiles, GPU_MAX_BLOCKS);
  }
  TileNumbers tile = ordered_tile(e, chiplet_order(e, number.index, tiles),
                                  tiles_m, tiles_n, config->group_m);
  place_slab(&block->slabs[LHS], e, tile.batch, tile.m);
  place_slab(&block->slabs[RHS], e, tile.batch, tile.n);
  return number;
}

static void locate_warp(Block* block, Value warp) {
  Builder* b = &block->e->b;
  const GpuConfig* config = &block->config;
  block->warp_rows[RHS] = mul_const(b, take_digit(b, &warp, config->warps_n),
                                    config->instruction->n);
  block->warp_rows[LHS] = mul_const(b, warp, config->instruction->m);
}

// On AMD the warp's number waits in a scalar register, and the lane's is asked
// for again. The epilogue then takes no vector register from the main loop.
static void multiply_and_store(Block* block) {
  Emitter* e = block->e;
  Builder* b = &e->b;
  bool has_scalar_registers = block->gpu->vendor == AMD;
  Value warp = warp_id(e);
  if (has_scalar_registers) {
    Attr first = parse_attr(b->context, "#gpu<broadcast first_active_lane>");
    warp = convert(b, warp, int_type(b, 32));
    warp = BUILD_VALUE(b, type_of(warp), "gpu.subgroup_broadcast",
                       .operands = VALUES(warp),
                       .attrs = ATTRS({"broadcast_type", first}));
    warp = convert(b, warp, e->index);
  }
  locate_warp(block, warp);
  multiply_slabs(block);
  if (has_scalar_registers) {
    Value lane = BUILD_VALUE(b, index_type(b), "gpu.lane_id");
    e->thread =
        add(b, mul_const(b, warp, warp_size(e)), convert(b, lane, e->index));
  }
  store_tile(block);
}

bool emit_gpu_contraction(Emitter* e, const Contraction* c) {
  Builder* b = &e->b;
  const GpuModel* gpu = e->target.gpu;
  GpuConfig config;
  if (!read_gpu_config(c, gpu, &config)) return false;
  Contraction known = is_guarded_config(e->config) ? with_guard(c) : *c;
  Block block = plan_block(&known, gpu, &config);
  block.e = e;
  e->shared_bytes = shared_bytes(&block);
  if (!require(e->kernel, e->shared_bytes <= gpu->max_shared_bytes,
               "it needs more shared memory than a block has")) {
    return false;
  }
  Loop tile = locate_block(&block);
  block.shared = BUILD_VALUE(b, pointer_type(b->context, SHARED_MEMORY),
                             "tc.shared_memory");

  Value none = zero(
      b, vector_type(1 << config.instruction->acc->element_bits, c->sum_type));
  block.sums = NEW(Value, sum_count(&block));
  for (int i = 0; i < sum_count(&block); i++) block.sums[i] = none;
  multiply_and_store(&block);
  free(block.sums);
  if (tile.op.ptr) {
    barrier(b);
    end_for(b, &tile);
  }
  return true;
}
