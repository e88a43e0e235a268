// The contraction emitter for GPUs. gpu_config.h describes the tiling.
#include "emit/config.h"
#include "emit/contract.h"
#include "emit/gpu_slab.h"
#include "emit/shuffles.h"

typedef struct {
  Emitter* e;
  Builder* b;
  const Contraction* c;
  GpuConfig config;
  Slab lhs, rhs;
  Value batch, first_m, first_n;
  Value shared;

  // The warps lie side by side, and that pattern repeats over the tile. Its
  // height is a band: what leaves through shared memory at a time.
  Value warp_m, warp_n;
  int64_t band_rows, pattern_columns;
  int bands, repeats;
  Value* sums;  // [bands][repeats]
} Block;

static void barrier(Builder* b) { BUILD(b, "gpu.barrier"); }

static Value outer_product(Builder* b, Value lhs, Value rhs, Value sums) {
  int rows = (int)element_count(type_of(lhs));
  int columns = (int)element_count(type_of(rhs));
  int64_t row_of[MAX_LANES];
  int64_t column_of[MAX_LANES];
  for (int i = 0; i < rows * columns; i++) {
    row_of[i] = i / columns;
    column_of[i] = i % columns;
  }
  lhs = shuffle(b, lhs, lhs, rows * columns, row_of);
  rhs = shuffle(b, rhs, rhs, rows * columns, column_of);
  return mul_add(b, lhs, rhs, sums);
}

static Value multiply(const Block* block, Value lhs, Value rhs, Value sums) {
  Builder* b = block->b;
  const MatrixInstruction* instruction = block->config.instruction;
  if (instruction == block->e->target.gpu->outer_product) {
    return outer_product(b, lhs, rhs, sums);
  }
  return BUILD_VALUE(
      b, type_of(sums), "tc.mma", .operands = VALUES(lhs, rhs, sums),
      .attrs =
          ATTRS({"instruction", string_attr(b->context, instruction->name)}));
}

// A stage of shared memory holds a slab of each operand.
static int64_t stage_bytes(const Block* block) {
  return block->lhs.bytes + block->rhs.bytes;
}

static Value stage_address(const Block* block, Value slab_number) {
  Builder* b = block->b;
  return element_address(
      b, block->shared, int_type(b, 8),
      mul_const(b, mod_const(b, slab_number, 2), stage_bytes(block)));
}

static void multiply_stage(const Block* block, Value stage) {
  Value* lhs = NEW(Value, block->bands);
  Value* rhs = NEW(Value, block->repeats);
  Value rhs_stage = byte_address(block->b, stage, block->lhs.bytes);
  for (int64_t k = 0; k < block->config.tile_k;
       k += block->config.instruction->k) {
    read_fragments(&block->lhs, stage, block->warp_m, block->band_rows, k,
                   block->bands, lhs);
    read_fragments(&block->rhs, rhs_stage, block->warp_n,
                   block->pattern_columns, k, block->repeats, rhs);
    for (int i = 0; i < block->bands * block->repeats; i++) {
      block->sums[i] = multiply(block, lhs[i / block->repeats],
                                rhs[i % block->repeats], block->sums[i]);
    }
  }
  free(lhs);
  free(rhs);
}

typedef struct {
  ValueArray lhs, rhs;
} Fetched;

static Fetched fetch(const Block* block, Value slab_number, bool past_k) {
  Value k = mul_const(block->b, slab_number, block->config.tile_k);
  ValueArray lhs = fetch_slab(&block->lhs, k, past_k);
  return (Fetched){lhs, fetch_slab(&block->rhs, k, past_k)};
}

static void share(const Block* block, Fetched fetched, Value stage) {
  share_slab(&block->lhs, &fetched.lhs, stage);
  share_slab(&block->rhs, &fetched.rhs,
             byte_address(block->b, stage, block->lhs.bytes));
  free(fetched.lhs.items);
  free(fetched.rhs.items);
  barrier(block->b);
}

static bool has_one_slab(const Block* block) {
  return is_known(block->c->k) && block->c->k.factor <= block->config.tile_k;
}

// While one stage is multiplied, the next slab is on its way to the other. The
// last slab, which alone can overhang K, goes first and so outside the loop.
static void multiply_slabs(const Block* block) {
  Emitter* e = block->e;
  Builder* b = block->b;
  Value slabs = tile_count(e, block->c->k, block->config.tile_k);
  Value last = add_const(b, slabs, -1);
  Branch has_terms =
      begin_if(b, is_known(block->c->k) ? (Value){0}
                                        : compare_const(b, GREATER, slabs, 0));
  share(block,
        fetch(block, last, !is_multiple(block->c->k, block->config.tile_k)),
        block->shared);
  end_if(b, &has_terms);
  if (has_one_slab(block)) {
    multiply_stage(block, block->shared);
    barrier(b);
    return;
  }
  // A dynamic K may have no whole slab to fetch again.
  bool repeats = is_known(block->c->k);
  Loop slab =
      begin_for_carrying(b, index_constant(e, 0), repeats ? slabs : last, 1,
                         block->bands * block->repeats, block->sums);
  // The last turn fetches a slab again, which is cheaper than a second copy of
  // the loop's body.
  Fetched next = fetch(
      block,
      repeats ? minimum(b, slab.index, add_const(b, slabs, -2)) : slab.index,
      false);
  // To save registers, a scheduler would put each load just before its wait.
  BUILD(b, "tc.schedule_fence");
  multiply_stage(block, stage_address(block, slab.index));
  BUILD(b, "tc.schedule_fence");
  share(block, next, stage_address(block, add_const(b, slab.index, 1)));
  end_for(b, &slab);
  if (repeats) return;
  Loop last_turn =
      begin_for_carrying(b, max_const(b, last, 0), slabs, 1,
                         block->bands * block->repeats, block->sums);
  multiply_stage(block, stage_address(block, last_turn.index));
  barrier(b);
  end_for(b, &last_turn);
}

static int64_t band_stride(const Block* block) {
  // Pairs of sums from four rows then fall in different banks.
  return block->config.tile_n +
         2 * GPU_ACCESS_BYTES / element_bytes(block->c->sum_type);
}

static void share_band(const Block* block, int band) {
  Builder* b = block->b;
  const Fragment* fragment = block->config.instruction->acc;
  int64_t stride = band_stride(block);
  int lane_bits = __builtin_ctz(block->e->target.gpu->warp_size);
  Value first = add(b, mul_const(b, block->warp_m, stride), block->warp_n);
  first = add(
      b, first,
      step_offset(b, block->e->thread, fragment->lane, lane_bits, stride, 1));
  int run = padded_run(fragment, stride, 1);
  for (int repeat = 0; repeat < block->repeats; repeat++) {
    Value sums = block->sums[band * block->repeats + repeat];
    for (int i = 0; i < 1 << fragment->element_bits; i += run) {
      Step step = padded_step(fragment, i);
      int64_t offset =
          step.row * stride + step.column + repeat * block->pattern_columns;
      store_shared(b, slice_lanes(b, sums, i, run), block->shared,
                   add_const(b, first, offset));
    }
  }
}

static void finish_band(const Block* block, Value band_m) {
  Emitter* e = block->e;
  Builder* b = block->b;
  const Contraction* c = block->c;
  int64_t columns = block->config.tile_n;
  Offset layout = result_offset(&c->kernel, 0);
  int widest = GPU_ACCESS_BYTES / element_bytes(type_of(result(e->kernel, 0)));
  int lanes = aligned_lanes(&c->space, &layout, GROUP_N, (int)min64(widest, 8));
  Loop piece = begin_for(b, mul_const(b, e->thread, lanes),
                         index_constant(e, block->band_rows * columns),
                         e->block_size * lanes);
  Value row = piece.index;
  Value column = take_digit(b, &row, columns);
  Value m = add(b, band_m, row);
  Value n = add(b, block->first_n, column);
  Value inside = {0};
  if (!is_multiple(c->m, block->config.tile_m))
    inside = compare(b, LESS, m, size_value(e, c->m));
  if (!is_multiple(c->n, columns))
    inside = both(b, inside, compare(b, LESS, n, size_value(e, c->n)));
  Branch stored = begin_if(b, inside);
  Value sum = load_shared(
      b, lanes == 1 ? c->sum_type : vector_type(lanes, c->sum_type),
      block->shared, add(b, mul_const(b, row, band_stride(block)), column));
  finish_contraction(e, c, (Point){{block->batch, m, n}, GROUP_N, lanes, false},
                     sum);
  end_if(b, &stored);
  end_for(b, &piece);
}

// Passing through shared memory makes the stores wide and coalesced, and the
// epilogue one loop instead of a copy for each register.
static void finish_tile(const Block* block) {
  Emitter* e = block->e;
  Builder* b = block->b;
  Loop band =
      begin_for(b, index_constant(e, 0), index_constant(e, block->bands), 1);
  for (int i = 0; i < block->bands; i++) {
    Branch current = begin_if(b, compare_const(b, EQUAL, band.index, i));
    share_band(block, i);
    end_if(b, &current);
  }
  barrier(b);
  finish_band(block, add(b, block->first_m,
                         mul_const(b, band.index, block->band_rows)));
  if (block->bands > 1) barrier(b);
  end_for(b, &band);
}

static void locate_block(Block* block) {
  Emitter* e = block->e;
  Builder* b = block->b;
  const GpuConfig* config = &block->config;
  const MatrixInstruction* instruction = config->instruction;
  Value tiles_m = tile_count(e, block->c->m, config->tile_m);
  Value tiles_n = tile_count(e, block->c->n, config->tile_n);
  e->tasks = mul(b, size_value(e, block->c->batch), mul(b, tiles_m, tiles_n));
  e->block_size = config->warps_m * config->warps_n * e->target.gpu->warp_size;
  block->batch = e->task;
  block->first_n = mul_const(b, take_dynamic_digit(b, &block->batch, tiles_n),
                             config->tile_n);
  block->first_m = mul_const(b, take_dynamic_digit(b, &block->batch, tiles_m),
                             config->tile_m);

  Value warp = div_const(b, e->thread, e->target.gpu->warp_size);
  block->warp_n =
      mul_const(b, take_digit(b, &warp, config->warps_n), instruction->n);
  block->warp_m = mul_const(b, warp, instruction->m);
  block->band_rows = config->warps_m * instruction->m;
  block->pattern_columns = config->warps_n * instruction->n;
  block->bands = (int)(config->tile_m / block->band_rows);
  block->repeats = (int)(config->tile_n / block->pattern_columns);
}

bool emit_gpu_contraction(Emitter* e, const Contraction* c) {
  Builder* b = &e->b;
  Block block = {.e = e, .b = b, .c = c};
  if (!read_gpu_config(c, e->target.gpu, &block.config)) return false;
  locate_block(&block);
  block.lhs =
      plan_slab(e, c, &block.config, &c->lhs, block.batch, block.first_m);
  block.rhs =
      plan_slab(e, c, &block.config, &c->rhs, block.batch, block.first_n);
  int stages = has_one_slab(&block) ? 1 : 2;
  int64_t blocks = 0;
  match_int(e->tasks, &blocks);
  e->shared_bytes =
      max64(stages * stage_bytes(&block),
            block.band_rows * band_stride(&block) * element_bytes(c->sum_type));
  if (!require(e->kernel, e->shared_bytes <= e->target.gpu->shared_bytes,
               "it needs more shared memory than a block has") ||
      !require(e->kernel, blocks <= UINT32_MAX / e->block_size,
               "it needs more blocks than a launch has")) {
    return false;
  }
  block.shared = BUILD_VALUE(b, pointer_type(b->context, SHARED_MEMORY),
                             "tc.shared_memory");

  int count = block.bands * block.repeats;
  int elements = 1 << block.config.instruction->acc->element_bits;
  block.sums = NEW(Value, count);
  for (int i = 0; i < count; i++) {
    block.sums[i] = zero(b, vector_type(elements, c->sum_type));
  }
  multiply_slabs(&block);
  finish_tile(&block);
  free(block.sums);
  return true;
}
