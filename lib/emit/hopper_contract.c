// The contraction emitter for wgmma. hopper_config.h describes the tiling.
#include "emit/contract.h"
#include "emit/gpu_order.h"
#include "emit/hopper_epilogue.h"
#include "emit/hopper_sync.h"
#include "emit/hopper_tma.h"
#include "emit/hopper_wgmma.h"
#include "emit/warp.h"

// With three warpgroups, these add up to the 3 * 168 that they start with.
enum { FETCHING_REGISTERS = 40, MULTIPLYING_REGISTERS = 232 };

// All its numbers are i32. A job is the tiles that a cluster makes at once.
typedef struct {
  Emitter* e;
  Builder* b;
  const Contraction* c;
  HopperPlan plan;
  HopperMemory memory;
  Value shared;
  Ring ring;
  Value lhs_map, rhs_map, result_map;
  Value rank;  // in the cluster
  Value jobs_m, jobs_n, jobs, first_job, clusters;
  Value slabs;
} Block;

static Value narrowed(Builder* b, Value index) {
  int64_t known;
  return match_int(index, &known) ? i32_constant(b, known)
                                  : convert(b, index, int_type(b, 32));
}

static void count_jobs(Block* block) {
  Emitter* e = block->e;
  Builder* b = block->b;
  const HopperConfig* config = &block->plan.config;
  const Tiling* tilings = block->plan.tilings;
  Value jobs_m =
      ceil_div_const(b, count_tiles(e, &tilings[GROUP_M]), config->cluster_m);
  Value jobs_n =
      ceil_div_const(b, count_tiles(e, &tilings[GROUP_N]), config->cluster_n);
  Value jobs = mul(b, count_tiles(e, &tilings[BATCH]), mul(b, jobs_m, jobs_n));
  e->tasks = mul_const(b, jobs, e->cluster_size);
  block->jobs_m = narrowed(b, jobs_m);
  block->jobs_n = narrowed(b, jobs_n);
  block->jobs = narrowed(b, jobs);
  // An empty K has one slab, of zeros. With a loop that could be skipped, ptxas
  // would run the products one at a time.
  block->slabs =
      max_const(b, narrowed(b, count_tiles(e, &tilings[GROUP_K])), 1);
  block->first_job = narrowed(b, e->task);
  block->rank = take_digit(b, &block->first_job, e->cluster_size);
  block->clusters =
      div_const(b, narrowed(b, persistent_grid(e)), e->cluster_size);
}

// Fills the corners of all groups but K.
static void locate_tile(const Block* block, Value job, Corner* corners) {
  Builder* b = block->b;
  const HopperConfig* config = &block->plan.config;
  TileNumbers place = ordered_tile(block->e, job, block->jobs_m, block->jobs_n,
                                   config->group_m);
  const Value tiles[] = {
      [BATCH] = size_is(block->c->batch, 1) ? i32_constant(b, 0) : place.batch,
      [GROUP_M] = add(b, mul_const(b, place.m, config->cluster_m),
                      mod_const(b, block->rank, config->cluster_m)),
      [GROUP_N] = add(b, mul_const(b, place.n, config->cluster_n),
                      mod_const(b, block->rank, config->cluster_n))};
  for (int group = 0; group < GROUP_K; group++) {
    corners[group] =
        corner_of_tile(block->e, &block->plan.tilings[group], tiles[group]);
  }
}

static Value at_offset(Builder* b, Value address, Value count, int64_t bytes) {
  return element_address(b, address, int_type(b, 8),
                         mul_const(b, count, bytes));
}

// Starts this block's share of the copies of one slab.
static void fetch_slab(const Block* block, const HopperOperand* operand,
                       Value map, const Corner* tile, Value to, Value full) {
  Builder* b = block->b;
  const SharedTile* slab = &operand->slab;
  const View* view = &operand->view;
  const Tiling* tilings = block->plan.tilings;
  int64_t row_shares = slab->rows / operand->copied_rows;
  int64_t panel_shares = operand->sharing_blocks / row_shares;
  int64_t panels = panel_count(slab) / panel_shares;
  Value row =
      mul_const(b, mod_const(b, block->rank, row_shares), operand->copied_rows);
  Value first = mul_const(b, mod_const(b, block->rank, panel_shares), panels);
  Corner corners[MAX_GROUPS];
  memcpy(corners, tile, sizeof corners);
  corners[view->outer] =
      corner_within(b, &tilings[view->outer], tile[view->outer], row);
  to = at_offset(b, to, row, slab->panel_bytes);
  int blocks =
      operand->sharing_blocks > 1 ? (1 << operand->sharing_blocks) - 1 : 0;
  for (int64_t i = 0; i < panels; i++) {
    Value panel = add_const(b, first, i);
    corners[view->inner] =
        corner_within(b, &tilings[view->inner], tile[view->inner],
                      mul_const(b, panel, panel_columns(slab)));
    Value coordinates[TC_FILE_MAP_RANK];
    view_coordinates(b, view, corners, coordinates);
    tma_load(b, map, (Values){view->rank, coordinates},
             at_offset(b, to, panel, panel_stride(slab)), full, blocks);
  }
}

// It runs ahead of the others, into the next tile during their epilogue.
static void fetch_tiles(const Block* block) {
  Builder* b = block->b;
  const HopperPlan* plan = &block->plan;
  RingPlace place = ring_start(b);
  Loop job = begin_for_stepping(b, block->first_job, block->jobs,
                                block->clusters, 2, place.values);
  Corner corners[MAX_GROUPS];
  locate_tile(block, job.index, corners);
  Loop slab = begin_for_carrying(b, i32_constant(b, 0), block->slabs, 1, 2,
                                 place.values);
  corners[GROUP_K] =
      corner_of_tile(block->e, &plan->tilings[GROUP_K], slab.index);
  int64_t bytes = block->memory.stage_bytes;
  Value full = ring_acquire(b, &block->ring, place, bytes);
  Value stage = at_offset(b, block->shared, place.stage, bytes);
  fetch_slab(block, &plan->lhs, block->lhs_map, corners, stage, full);
  fetch_slab(block, &plan->rhs, block->rhs_map, corners,
             byte_address(b, stage, tile_bytes(&plan->lhs.slab)), full);
  ring_advance(b, &block->ring, &place);
  end_for(b, &slab);
  end_for(b, &job);
  if (block->ring.cluster_size > 1) ring_drain(b, &block->ring, place);
}

enum { MAX_BANDS = 256 / WGMMA_ROWS };

// One warpgroup's operands in the first stage. Its rows are bands of 64.
typedef struct {
  Descriptor lhs, rhs;
  int bands;
  Type sums;  // of a band
} Share;

// Unless `accumulates`, the sums start again from 0.
static void multiply_stage(const Block* block, const Share* share, Value stage,
                           bool accumulates, Value* sums) {
  Builder* b = block->b;
  const HopperPlan* plan = &block->plan;
  int64_t bytes = block->memory.stage_bytes;
  Descriptor lhs = moved_descriptor(b, share->lhs, stage, bytes);
  Descriptor rhs = moved_descriptor(b, share->rhs, stage, bytes);
  wgmma_fence(b, share->bands, sums);
  for (int64_t k = 0; k < plan->config.tile_k;
       k += WGMMA_K_BYTES / element_bytes(lhs.tile.element)) {
    for (int64_t band = 0; band < share->bands; band++) {
      Wgmma product = {
          .a_type = plan->lhs.type,
          .b_type = plan->rhs.type,
          .a = descriptor_at(b, &lhs, band * WGMMA_ROWS, k),
          .b = descriptor_at(b, &rhs, 0, k),
          .a_transposed = !lhs.k_major,
          .b_transposed = !rhs.k_major,
          .sums = sums[band],
          .accumulates = int_constant(b, int_type(b, 1), accumulates || k > 0)};
      sums[band] = wgmma(b, &product);
    }
  }
  wgmma_commit(b);
}

// What the loop over slabs carries.
typedef union {
  struct {
    RingPlace place;
    Value last_stage;
    Value sums[2 * MAX_BANDS];
  };
  Value values[3 + 2 * MAX_BANDS];
} Progress;

// A slab's products are queued before those of the last have ended, so the
// tensor cores never wait. That last slab's stage is free only then.
static void multiply_slab(const Block* block, const Share* share, Value number,
                          Progress* p) {
  Builder* b = block->b;
  multiply_stage(block, share, p->place.stage, true, p->sums);
  wgmma_wait(b, 1, share->bands, p->sums);
  ring_release(block->e, &block->ring, p->last_stage,
               compare_const(b, NOT_EQUAL, number, 0));
  p->last_stage = p->place.stage;
}

// Here it is the other warpgroup that keeps the tensor cores busy.
static void multiply_slab_apart(const Block* block, const Share* share,
                                Progress* p) {
  Builder* b = block->b;
  Value* parts = &p->sums[share->bands];
  multiply_stage(block, share, p->place.stage, false, parts);
  wgmma_wait(b, 0, share->bands, parts);
  ring_release(block->e, &block->ring, p->place.stage, (Value){0});
  for (int i = 0; i < share->bands; i++) {
    p->sums[i] = add(b, p->sums[i], parts[i]);
  }
}

// `next_turn` is null, or the barrier at which the other warpgroup waits.
static void multiply_tile(const Block* block, const Share* share,
                          Value next_turn, Progress* p) {
  Emitter* e = block->e;
  Builder* b = block->b;
  bool apart = block->plan.sums_slabs_apart;
  int vectors = share->bands * (apart ? 2 : 1);
  for (int i = 0; i < vectors; i++) p->sums[i] = zero(b, share->sums);
  p->last_stage = p->place.stage;
  Loop slab = begin_for_carrying(b, i32_constant(b, 0), block->slabs, 1,
                                 3 + vectors, p->values);
  ring_wait(b, &block->ring, p->place);
  if (apart) {
    multiply_slab_apart(block, share, p);
  } else {
    multiply_slab(block, share, slab.index, p);
  }
  ring_advance(b, &block->ring, &p->place);
  end_for(b, &slab);
  if (next_turn.ptr) {
    Branch one_lane = begin_if(b, elect_one(b));
    arrive(b, next_turn);
    end_if(b, &one_lane);
  }
  if (apart) return;
  wgmma_wait(b, 0, share->bands, p->sums);
  ring_release(e, &block->ring, p->last_stage, (Value){0});
}

static Share find_share(const Block* block, Value part) {
  Builder* b = block->b;
  const HopperPlan* plan = &block->plan;
  Descriptor lhs = tile_descriptor(b, &plan->lhs.slab, block->shared,
                                   is_k_major(&plan->lhs));
  Value rhs = byte_address(b, block->shared, tile_bytes(&plan->lhs.slab));
  return (Share){
      moved_descriptor(b, lhs, part,
                       operand_offset(&lhs, plan->warpgroup_rows, 0)),
      tile_descriptor(b, &plan->rhs.slab, rhs, is_k_major(&plan->rhs)),
      (int)(plan->warpgroup_rows / WGMMA_ROWS),
      vector_type(plan->config.tile_n / 2, block->c->sum_type)};
}

static Value turn_barrier(const Block* block, Value warpgroup) {
  Builder* b = block->b;
  return at_offset(b, byte_address(b, block->shared, block->memory.turns),
                   warpgroup, BARRIER_BYTES);
}

// `warp` counts from the first that multiplies.
static void multiply_tiles(const Block* block, Value warp) {
  Builder* b = block->b;
  const HopperPlan* plan = &block->plan;
  bool take_turns = plan->config.take_turns;
  Value warpgroup = div_const(b, warp, WARPGROUP_WARPS);
  Value part = take_turns ? i32_constant(b, 0) : warpgroup;
  Value turn = take_turns ? warpgroup : i32_constant(b, 0);
  Share share = find_share(block, part);
  Value warp_row = mul_const(b, mod_const(b, warp, WARPGROUP_WARPS),
                             WGMMA_ROWS / WARPGROUP_WARPS);
  Epilogue epilogue = {
      .e = block->e,
      .c = block->c,
      .plan = plan,
      .map = block->result_map,
      .buffers =
          at_offset(b, byte_address(b, block->shared, block->memory.buffers),
                    warp, block->memory.warp_buffer_bytes),
      .first_row = add(b, mul_const(b, part, plan->warpgroup_rows), warp_row)};

  RingPlace place = ring_start(b);
  if (take_turns)
    ring_skip(b, &block->ring, &place, mul(b, turn, block->slabs));
  Value other = sub(b, i32_constant(b, 1), turn);
  // The first warpgroup's first wait passes at once.
  Value carried[] = {place.stage, place.parity, other};
  Loop job = begin_for_stepping(
      b, add(b, block->first_job, mul(b, turn, block->clusters)), block->jobs,
      mul_const(b, block->clusters, take_turns ? 2 : 1), 3, carried);
  locate_tile(block, job.index, epilogue.tile);
  prefetch_epilogue_reads(&epilogue);
  Progress p = {.place.values = {carried[0], carried[1]}};
  if (take_turns) wait_for_phase(b, turn_barrier(block, turn), carried[2]);
  multiply_tile(block, &share,
                take_turns ? turn_barrier(block, other) : (Value){0}, &p);
  finish_warp_rows(&epilogue, p.sums);
  if (take_turns) {
    ring_skip(b, &block->ring, &p.place, block->slabs);
    carried[2] = sub(b, i32_constant(b, 1), carried[2]);
  }
  carried[0] = p.place.stage;
  carried[1] = p.place.parity;
  end_for(b, &job);
  wait_for_epilogue(&epilogue);
}

static Value map_operand(const Block* block, const HopperOperand* operand) {
  return map_view(block->e, block->plan.tilings, &operand->view, &operand->slab,
                  operand->copied_rows, strcmp(operand->type, "tf32") == 0);
}

static void set_up(Block* block) {
  Emitter* e = block->e;
  Builder* b = block->b;
  const HopperPlan* plan = &block->plan;
  const HopperConfig* config = &plan->config;
  block->lhs_map = map_operand(block, &plan->lhs);
  block->rhs_map = map_operand(block, &plan->rhs);
  if (config->tma_stores) {
    block->result_map = map_view(e, plan->tilings, &plan->result, &plan->chunk,
                                 plan->chunk.rows, false);
  }
  block->shared = BUILD_VALUE(b, pointer_type(b->context, SHARED_MEMORY),
                              "tc.shared_memory");
  block->ring =
      (Ring){byte_address(b, block->shared, block->memory.ring), config->stages,
             WARPGROUP_WARPS * (config->take_turns ? 1 : config->warpgroups),
             e->cluster_size};
  Branch first = begin_if(b, compare_const(b, EQUAL, e->thread, 0));
  prefetch_tensor_map(b, block->lhs_map);
  prefetch_tensor_map(b, block->rhs_map);
  if (config->tma_stores) prefetch_tensor_map(b, block->result_map);
  init_ring(b, &block->ring);
  for (int i = 0; config->take_turns && i < config->warpgroups; i++) {
    init_barrier(b, turn_barrier(block, i32_constant(b, i)), WARPGROUP_WARPS);
  }
  end_if(b, &first);
  publish_barriers(b, e->cluster_size);
}

bool emit_hopper_contraction(Emitter* e, const Contraction* c) {
  Builder* b = &e->b;
  Block block = {.e = e, .b = b, .c = c};
  if (!read_hopper_plan(c, e->target.gpu, &block.plan)) return false;
  const HopperConfig* config = &block.plan.config;
  block.memory = hopper_memory(&block.plan);
  e->block_size = (1 + config->warpgroups) * WARPGROUP_THREADS;
  e->shared_bytes = block.memory.end;
  e->shared_alignment = TILE_ALIGNMENT;
  e->cluster_size = cluster_size(config);
  claim_all_registers(e);
  count_jobs(&block);
  set_up(&block);

  // With one warpgroup beside the first, each thread has all it can address.
  bool moves_registers = config->warpgroups > 1;
  Value warp = uniform_warp(e);
  Branch role = begin_if(b, compare_const(b, LESS, warp, WARPGROUP_WARPS));
  if (moves_registers) set_register_count(e, FETCHING_REGISTERS);
  Branch first_warp = begin_if(b, compare_const(b, EQUAL, warp, 0));
  Branch one_lane = begin_if(b, elect_one(b));
  fetch_tiles(&block);
  end_if(b, &one_lane);
  end_if(b, &first_warp);
  begin_else(b, &role);
  if (moves_registers) set_register_count(e, MULTIPLYING_REGISTERS);
  multiply_tiles(&block, add_const(b, warp, -WARPGROUP_WARPS));
  end_if(b, &role);
  return true;
}
