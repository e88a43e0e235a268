#include "emit/hopper_epilogue.h"

#include "emit/gpu_tile.h"
#include "emit/hopper_sync.h"
#include "emit/hopper_tma.h"
#include "emit/hopper_wgmma.h"
#include "emit/shuffles.h"
#include "emit/warp.h"

enum {
  SECTOR_BYTES = 32,
  // A longer epilogue is a loop over chunks, to stay in the instruction cache.
  LONGEST_UNROLLED = 8,
  // A lane has a pair of neighbours in each 8 columns, for each of two rows.
  PAIR_STRIDE = 8,
  MAX_PAIRS = 16,
};

int epilogue_length(const Contraction* c) {
  int length = 0;
  FOR_EACH_OP(op, body_of(c->kernel.op)) {
    if (!op_is(op, "linalg.generic") || same_op(op, c->kernel.hero.op) ||
        same_op(op, factor_source(c, &c->lhs)) ||
        same_op(op, factor_source(c, &c->rhs))) {
      continue;
    }
    FOR_EACH_OP(scalar, body_of(op)) {
      length += op_in_dialect(scalar, "math") ? 16
                : op_is(scalar, "arith.divf") ? 8
                                              : result_count(scalar);
    }
  }
  return length;
}

static bool varies_along(const Contraction* c, const Access* read, int group) {
  Run runs[MAX_DIMS];
  int count = find_runs(&c->space, &read->offset, group, runs);
  return count > 1 || (count == 1 && !size_is(runs[0].stride, 0));
}

// The caller frees the items.
static AccessArray epilogue_reads(const Contraction* c) {
  AccessArray reads = {0};
  if (!op_is(c->kernel.op, "tc.kernel")) return reads;
  AccessArray all = find_accesses(&c->kernel);
  for (int i = result_count(c->kernel.op); i < all.count; i++) {
    if (!varies_along(c, &all.items[i], GROUP_K)) PUSH(reads, all.items[i]);
  }
  free(all.items);
  return reads;
}

static bool is_whole_tensor(const Contraction* c, const Access* read) {
  return varies_along(c, read, GROUP_M) && varies_along(c, read, GROUP_N);
}

bool epilogue_reads_whole_tensor(const Contraction* c) {
  AccessArray reads = epilogue_reads(c);
  bool found = false;
  for (int i = 0; i < reads.count; i++) {
    found |= is_whole_tensor(c, &reads.items[i]);
  }
  free(reads.items);
  return found;
}

static Value lane_of(const Epilogue* epilogue) {
  Builder* b = &epilogue->e->b;
  return convert(b, lane_id(epilogue->e), int_type(b, 32));
}

static int pair_count(const Epilogue* epilogue) {
  return (int)(2 * epilogue->plan->chunk.columns / PAIR_STRIDE);
}

static int chunks_across(const HopperPlan* plan) {
  return (int)(plan->config.tile_n / plan->chunk.columns);
}

static int chunk_count(const HopperPlan* plan) {
  return (int)(plan->warpgroup_rows / WGMMA_ROWS) * chunks_across(plan);
}

static Value chunk_sums(const Epilogue* epilogue, const Value* sums,
                        int chunk) {
  int across = chunks_across(epilogue->plan);
  int count = 2 * pair_count(epilogue);
  return slice_lanes(&epilogue->e->b, sums[chunk / across],
                     chunk % across * count, count);
}

// A row and a column, within a chunk or a tile.
typedef struct {
  Value row, column;
} Spot;

static Spot chunk_start(const Epilogue* epilogue, Value chunk) {
  Builder* b = &epilogue->e->b;
  Value across = take_digit(b, &chunk, chunks_across(epilogue->plan));
  return (Spot){add(b, epilogue->first_row, mul_const(b, chunk, WGMMA_ROWS)),
                mul_const(b, across, epilogue->plan->chunk.columns)};
}

static Spot pair_spot(const Epilogue* epilogue, int64_t pair) {
  Builder* b = &epilogue->e->b;
  Value row = lane_of(epilogue);
  Value column = mul_const(b, take_digit(b, &row, 4), 2);
  return (Spot){add_const(b, row, pair % 2 * 8),
                add_const(b, column, pair / 2 * PAIR_STRIDE)};
}

static Spot add_spots(Builder* b, Spot x, Spot y) {
  return (Spot){add(b, x.row, y.row), add(b, x.column, y.column)};
}

static void find_corners(const Epilogue* epilogue, Spot spot, Corner* corners) {
  Builder* b = &epilogue->e->b;
  const Tiling* tilings = epilogue->plan->tilings;
  corners[BATCH] = epilogue->tile[BATCH];
  corners[GROUP_M] =
      corner_within(b, &tilings[GROUP_M], epilogue->tile[GROUP_M], spot.row);
  corners[GROUP_N] =
      corner_within(b, &tilings[GROUP_N], epilogue->tile[GROUP_N], spot.column);
}

// `inside` gets a condition for each group, which is null where it must hold.
static Point point_at(const Epilogue* epilogue, Spot spot, int lanes,
                      Value inside[GROUP_K]) {
  const HopperPlan* plan = epilogue->plan;
  const int64_t at_once[] = {[BATCH] = 1,
                             [GROUP_M] = plan->config.cluster_m,
                             [GROUP_N] = plan->config.cluster_n};
  Corner corners[MAX_GROUPS];
  find_corners(epilogue, spot, corners);
  Point point = {.lane_group = GROUP_N, .lanes = lanes};
  for (int group = 0; group < GROUP_K; group++) {
    const Tiling* tiling = &plan->tilings[group];
    point.position[group] =
        corner_position(epilogue->e, tiling, &corners[group]);
    inside[group] =
        corner_is_inside(epilogue->e, tiling, &corners[group], at_once[group]);
  }
  return point;
}

// A lane takes each sector. What the L1 cache has beside the stages is too
// small for a whole tile.
static void prefetch_read(const Epilogue* epilogue, const Access* read) {
  Emitter* e = epilogue->e;
  Builder* b = &e->b;
  const Contraction* c = epilogue->c;
  const HopperPlan* plan = epilogue->plan;
  Type stored = storage_type(type_of(read->tensor));
  int64_t step = SECTOR_BYTES / element_bytes(stored);
  int64_t across =
      varies_along(c, read, GROUP_N) ? plan->config.tile_n / step : 1;
  int64_t rows = varies_along(c, read, GROUP_M)
                     ? plan->warpgroup_rows / WARPGROUP_WARPS
                     : 1;
  Loop sector =
      begin_for(b, lane_of(epilogue),
                int_constant(b, int_type(b, 32), rows * across), warp_size(e));
  Value band = sector.index;
  Value column = mul_const(b, take_digit(b, &band, across), step);
  Value row =
      add(b, epilogue->first_row, take_digit(b, &band, plan->chunk.rows));
  Value inside[GROUP_K];
  Point point = point_at(
      epilogue, (Spot){add(b, row, mul_const(b, band, WGMMA_ROWS)), column}, 1,
      inside);
  Branch exists = begin_if(b, both(b, inside[GROUP_M], inside[GROUP_N]));
  Value address =
      element_address(b, address_of(e, read->tensor), stored,
                      offset_value(e, &c->space, &read->offset, &point));
  call_intrinsic(b,
                 is_whole_tensor(c, read) ? "llvm.nvvm.prefetch.global.L2"
                                          : "llvm.nvvm.prefetch.global.L1",
                 (Type){0}, VALUES(address));
  end_if(b, &exists);
  end_for(b, &sector);
}

void prefetch_epilogue_reads(const Epilogue* epilogue) {
  AccessArray reads = epilogue_reads(epilogue->c);
  for (int i = 0; i < reads.count; i++) {
    const Access* read = &reads.items[i];
    if (!is_sub_byte(type_of(read->tensor))) prefetch_read(epilogue, read);
  }
  free(reads.items);
}

static Value buffer_address(const Epilogue* epilogue, Value buffer, Spot spot) {
  Builder* b = &epilogue->e->b;
  return element_address(
      b, buffer, int_type(b, 8),
      swizzled_offset(b, &epilogue->plan->chunk, spot.row, spot.column));
}

// The swizzle would put two neighbouring rows' pairs in the same banks, so odd
// rows store theirs in another order.
static void share_wide_pairs(const Epilogue* epilogue, const Value* pairs,
                             Value buffer) {
  Builder* b = &epilogue->e->b;
  Value odd = mod_const(b, pair_spot(epilogue, 0).row, 2);
  Value is_odd = compare_const(b, NOT_EQUAL, odd, 0);
  for (int i = 0; i < pair_count(epilogue); i++) {
    Spot spot = pair_spot(epilogue, i);
    spot.column = binary(b, "arith.xori", spot.column,
                         mul_const(b, odd, 2L * PAIR_STRIDE));
    store(b, choose(b, is_odd, pairs[i ^ 4], pairs[i]),
          buffer_address(epilogue, buffer, spot), 8);
  }
}

static void share_narrow_pairs(const Epilogue* epilogue, const Value* pairs,
                               Value buffer) {
  Builder* b = &epilogue->e->b;
  Value half = lane_of(epilogue);
  Value row = take_digit(b, &half, epilogue->plan->chunk.rows);
  for (int i = 0; i < pair_count(epilogue); i += 4) {
    Value words[4];
    for (int j = 0; j < 4; j++) {
      words[j] = bitcast(b, pairs[i + j], int_type(b, 32));
    }
    Spot spot = {row, mul_const(b, add_const(b, half, i / 2), PAIR_STRIDE)};
    store_matrices(b, buffer_address(epilogue, buffer, spot), words);
  }
}

// Results past the edge are made from the first row or column, and TMA drops
// them.
static Value finish_pair(const Epilogue* epilogue, Spot spot, Value sums) {
  Emitter* e = epilogue->e;
  Value inside[GROUP_K];
  Point point = point_at(epilogue, spot, 2, inside);
  for (int group = 0; group < GROUP_K; group++) {
    if (!inside[group].ptr) continue;
    point.position[group] = choose(&e->b, inside[group], point.position[group],
                                   index_constant(e, 0));
  }
  return contraction_result(e, epilogue->c, point, sums);
}

static void await_buffer(Builder* b, int pending) {
  Branch sender = begin_if(b, elect_one(b));
  wait_for_tma_stores(b, pending);
  end_if(b, &sender);
}

static void send_chunk(const Epilogue* epilogue, Value chunk, Value sums) {
  Builder* b = &epilogue->e->b;
  const HopperPlan* plan = epilogue->plan;
  Spot start = chunk_start(epilogue, chunk);
  Value pairs[MAX_PAIRS] = {0};
  for (int i = 0; i < pair_count(epilogue); i++) {
    pairs[i] =
        finish_pair(epilogue, add_spots(b, start, pair_spot(epilogue, i)),
                    slice_lanes(b, sums, 2 * i, 2));
  }
  Value buffer = element_address(
      b, epilogue->buffers, int_type(b, 8),
      mul_const(b, mod_const(b, chunk, 2), tile_bytes(&plan->chunk)));
  await_buffer(b, 1);
  warp_barrier(b);
  if (element_bytes(plan->chunk.element) == 2) {
    share_narrow_pairs(epilogue, pairs, buffer);
  } else {
    share_wide_pairs(epilogue, pairs, buffer);
  }
  fence_async_proxy(b);
  warp_barrier(b);
  Branch sender = begin_if(b, elect_one(b));
  Corner corners[MAX_GROUPS];
  Value coordinates[TC_FILE_MAP_RANK];
  find_corners(epilogue, start, corners);
  view_coordinates(b, &plan->result, corners, coordinates);
  tma_store(b, epilogue->map, (Values){plan->result.rank, coordinates}, buffer);
  commit_tma_stores(b);
  end_if(b, &sender);
}

static Loop begin_count(Builder* b, int64_t count, int64_t step) {
  Type i32 = int_type(b, 32);
  return begin_for(b, int_constant(b, i32, 0), int_constant(b, i32, count),
                   step);
}

static void send_chunks(const Epilogue* epilogue, const Value* sums) {
  Builder* b = &epilogue->e->b;
  int count = chunk_count(epilogue->plan);
  // The last tile's last chunk was then in the buffer that comes first.
  if (count % 2 != 0) await_buffer(b, 0);
  if (epilogue_length(epilogue->c) <= LONGEST_UNROLLED) {
    for (int i = 0; i < count; i++) {
      send_chunk(epilogue, int_constant(b, int_type(b, 32), i),
                 chunk_sums(epilogue, sums, i));
    }
    return;
  }
  Loop chunk = begin_count(b, count, 1);
  Value current = chunk_sums(epilogue, sums, 0);
  for (int i = 1; i < count; i++) {
    current = choose(b, compare_const(b, EQUAL, chunk.index, i),
                     chunk_sums(epilogue, sums, i), current);
  }
  send_chunk(epilogue, chunk.index, current);
  end_for(b, &chunk);
}

static int vector_lanes(const Epilogue* epilogue) {
  const Contraction* c = epilogue->c;
  Offset layout = result_offset(&c->kernel, 0);
  int widest =
      GPU_ACCESS_BYTES / element_bytes(type_of(result(c->kernel.op, 0)));
  int lanes = aligned_lanes(&c->space, &layout, GROUP_N, (int)min64(widest, 8));
  Size row = epilogue->plan->tilings[GROUP_N].pieces[0].extent;
  while (!is_multiple(row, lanes)) lanes /= 2;
  return lanes;
}

static Value read_sums(const Epilogue* epilogue, Spot spot, int lanes) {
  Builder* b = &epilogue->e->b;
  Type sum = epilogue->c->sum_type;
  int at_once = (int)min64(lanes, GPU_ACCESS_BYTES / element_bytes(sum));
  Type type = at_once == 1 ? sum : vector_type(at_once, sum);
  Value parts[2] = {0};
  for (int i = 0; i < lanes / at_once; i++) {
    parts[i] = load(b, type, buffer_address(epilogue, epilogue->buffers, spot),
                    byte_size(type));
    spot.column = add_const(b, spot.column, at_once);
  }
  return lanes == at_once ? parts[0] : concatenate(b, parts, 2);
}

// In each turn, the warp covers `lanes` rows of one panel.
static void store_turn(const Epilogue* epilogue, Spot start, Value turn,
                       int lanes) {
  Builder* b = &epilogue->e->b;
  const SharedTile* chunk = &epilogue->plan->chunk;
  Value panel = take_digit(b, &turn, panel_count(chunk));
  Value row = lane_of(epilogue);
  Value across = take_digit(b, &row, panel_columns(chunk) / lanes);
  Spot spot = {add(b, row, mul_const(b, turn, lanes)),
               add(b, mul_const(b, across, lanes),
                   mul_const(b, panel, panel_columns(chunk)))};
  Value inside[GROUP_K];
  Point point = point_at(epilogue, add_spots(b, start, spot), lanes, inside);
  Branch stored = begin_if(b, both(b, inside[GROUP_M], inside[GROUP_N]));
  finish_contraction(epilogue->e, epilogue->c, point,
                     read_sums(epilogue, spot, lanes));
  end_if(b, &stored);
}

static void store_chunks(const Epilogue* epilogue, const Value* sums) {
  Builder* b = &epilogue->e->b;
  int count = chunk_count(epilogue->plan);
  Loop chunk = begin_count(b, count, 1);
  for (int i = 0; i < count; i++) {
    Branch current = begin_if(b, compare_const(b, EQUAL, chunk.index, i));
    Value all = chunk_sums(epilogue, sums, i);
    Value pairs[MAX_PAIRS] = {0};
    for (int j = 0; j < pair_count(epilogue); j++) {
      pairs[j] = slice_lanes(b, all, 2 * j, 2);
    }
    share_wide_pairs(epilogue, pairs, epilogue->buffers);
    end_if(b, &current);
  }
  warp_barrier(b);
  int lanes = vector_lanes(epilogue);
  int turns = 2 * pair_count(epilogue) / lanes;
  // Turns side by side have their loads, such as a residual's, in flight at
  // once.
  int together = lanes >= 4 ? (int)min64(turns, 4) : 1;
  Spot start = chunk_start(epilogue, chunk.index);
  Loop turn = begin_count(b, turns, together);
  for (int i = 0; i < together; i++) {
    store_turn(epilogue, start, add_const(b, turn.index, i), lanes);
  }
  end_for(b, &turn);
  warp_barrier(b);
  end_for(b, &chunk);
}

void finish_warp_rows(const Epilogue* epilogue, const Value* sums) {
  if (epilogue->plan->config.tma_stores) {
    send_chunks(epilogue, sums);
  } else {
    store_chunks(epilogue, sums);
  }
}

void wait_for_epilogue(const Epilogue* epilogue) {
  if (epilogue->plan->config.tma_stores) await_buffer(&epilogue->e->b, 0);
}
