#include "emit/gpu_matvec.h"

#include "emit/config.h"
#include "emit/evaluate.h"
#include "emit/gpu_moves.h"
#include "emit/warp.h"

typedef struct {
  Emitter* e;
  Builder* b;
  const Contraction* c;
  Matvec m;
  Value batch, first_row, first_column;  // of the block
  Value seat_k, seat_n;                  // of the thread

  // A row has `per_row` vectors of sums. Along K that is one for each line,
  // whose lanes are added at the end.
  int per_row, sum_lanes;
  Value* sums;
} Team;

// One factor at one point, whose inputs have been loaded.
typedef struct {
  Evaluator evaluator;
  const Factor* factor;
} Fetch;

static Fetch fetch(const Team* team, const Factor* factor, Point point) {
  const Kernel* kernel = &team->c->kernel;
  Fetch fetched = {evaluator_at(team->e, &team->c->space, point), factor};
  for (int i = 0; i < kernel->hero.input_count; i++) {
    if (!reads_input(team->c, factor->value, i)) continue;
    Coordinates at = operand_coordinates(&kernel->hero, i, &kernel->hero_loops);
    evaluate(&fetched.evaluator, operand(kernel->hero.op, i), &at);
  }
  return fetched;
}

static Value take(const Team* team, Fetch* fetched) {
  const Kernel* kernel = &team->c->kernel;
  PointerMap values = {0};
  evaluate_body(&fetched->evaluator, &kernel->hero, &kernel->hero_loops,
                VALUES(fetched->factor->value), &values);
  Value lanes = mapped_value(&values, fetched->factor->value);
  map_free(&values);
  free_evaluator(&fetched->evaluator);
  return splat(team->b, lanes, 1);
}

// What overhangs repeats the last `count` positions, so no load branches.
static Value kept_inside(const Team* team, Value position, Size extent,
                         int64_t tile, int64_t count) {
  if (is_multiple(extent, tile)) return position;
  return minimum(team->b, position,
                 add_const(team->b, size_value(team->e, extent), -count));
}

static int64_t tile_columns(const Matvec* m) {
  return m->config.threads_n * m->patch_columns;
}

static Point line_point(const Team* team, Value k, int line) {
  Builder* b = team->b;
  const Matvec* m = &team->m;
  int group = m->matrix->group;
  Point point = {.position = {[BATCH] = team->batch},
                 .lane_group = m->along_k ? GROUP_K : group,
                 .lanes = (int)m->config.lanes};
  Value column =
      add(b, team->first_column, mul_const(b, team->seat_n, m->patch_columns));
  point.position[GROUP_K] = add_const(b, k, m->along_k ? 0 : line);
  point.position[group] =
      kept_inside(team, add_const(b, column, m->along_k ? line : 0), m->columns,
                  tile_columns(m), m->along_k ? 1 : m->config.lanes);
  return point;
}

static Point row_point(const Team* team, Value k, int row) {
  const Matvec* m = &team->m;
  Point point = {.position = {[BATCH] = team->batch, [GROUP_K] = k},
                 .lane_group = GROUP_K,
                 .lanes = (int)m->patch_depth};
  point.position[m->vectors->group] =
      kept_inside(team, add_const(team->b, team->first_row, row), m->rows,
                  m->config.rows, 1);
  return point;
}

static Value add_products(const Team* team, Value sums, Value vector,
                          Value line, int line_number) {
  Builder* b = team->b;
  int width = team->sum_lanes;
  if (!team->m.along_k) {
    Value factor = splat(b, extract_lane(b, vector, line_number), width);
    return mul_add(b, factor, line, sums);
  }
  for (int i = 0; i < team->m.config.lanes; i += width) {
    sums = mul_add(b, slice_lanes(b, vector, i, width),
                   slice_lanes(b, line, i, width), sums);
  }
  return sums;
}

// `fetches` has the patch's lines, and then its part of each vector.
static void multiply_patch(const Team* team, Fetch* fetches, Value counts) {
  const MatvecConfig* config = &team->m.config;
  int count = (int)config->rows * team->per_row;
  Value* sums = NEW(Value, count);
  memcpy(sums, team->sums, count * sizeof *sums);
  Value vectors[MAX_MATVEC_ROWS];
  for (int row = 0; row < config->rows; row++) {
    vectors[row] = take(team, &fetches[config->lines + row]);
  }
  for (int i = 0; i < config->lines; i++) {
    Value line = take(team, &fetches[i]);
    for (int row = 0; row < config->rows; row++) {
      Value* sum = &sums[row * team->per_row + i % team->per_row];
      *sum = add_products(team, *sum, vectors[row], line, i);
    }
  }
  for (int i = 0; i < count; i++) {
    team->sums[i] =
        counts.ptr ? choose(team->b, counts, sums[i], team->sums[i]) : sums[i];
  }
  free(sums);
}

static void multiply_patches(const Team* team) {
  Emitter* e = team->e;
  Builder* b = team->b;
  const Matvec* m = &team->m;
  Size depth = team->c->k;
  int64_t round = m->config.threads_k * m->patch_depth;
  int64_t turn = round * m->config.patches;
  int64_t per_patch = m->config.lines + m->config.rows;
  Fetch* fetches = NEW(Fetch, m->config.patches * per_patch);
  Value* counts = NEW(Value, m->config.patches);
  Loop loop =
      begin_for_carrying(b, index_constant(e, 0), size_value(e, depth), turn,
                         (int)m->config.rows * team->per_row, team->sums);
  Value first = add(b, loop.index, mul_const(b, team->seat_k, m->patch_depth));
  for (int patch = 0; patch < m->config.patches; patch++) {
    Value k = add_const(b, first, patch * round);
    bool is_whole =
        is_multiple(depth, turn) ||
        (is_known(depth) && (patch + 1) * round <= depth.factor % turn);
    if (!is_whole) {
      counts[patch] = compare(b, LESS, k, size_value(e, depth));
      k = kept_inside(team, k, depth, turn, m->patch_depth);
    }
    Fetch* next = &fetches[patch * per_patch];
    for (int line = 0; line < m->config.lines; line++) {
      *next++ = fetch(team, m->matrix, line_point(team, k, line));
    }
    for (int row = 0; row < m->config.rows; row++) {
      *next++ = fetch(team, m->vectors, row_point(team, k, row));
    }
  }
  schedule_fence(b);
  for (int patch = 0; patch < m->config.patches; patch++) {
    multiply_patch(team, &fetches[patch * per_patch], counts[patch]);
  }
  end_for(b, &loop);
  free(fetches);
  free(counts);
}

// A scalar for each row and each of the thread's columns.
static ValueArray thread_sums(const Team* team) {
  ValueArray scalars = {0};
  for (int i = 0; i < team->m.config.rows * team->per_row; i++) {
    for (int lane = 0; lane < team->sum_lanes; lane++) {
      Value sum = extract_lane(team->b, team->sums[i], lane);
      if (team->m.along_k && lane > 0) {
        sum = add(team->b, scalars.items[--scalars.count], sum);
      }
      PUSH(scalars, sum);
    }
  }
  return scalars;
}

// How many of a warp's lanes share each column.
static int64_t lanes_along_k(const Team* team) {
  const MatvecConfig* config = &team->m.config;
  int warp = warp_size(team->e);
  return team->m.along_k ? min64(config->threads_k, warp)
                         : max64(1, warp / config->threads_n);
}

// Adds across the lanes that share columns, and leaves the sums at `slot`. Two
// partners each keep half of their sums, so n sums take about n shuffles.
static void share_warp_sums(const Team* team, Value shared, Value slot) {
  Emitter* e = team->e;
  Builder* b = team->b;
  ValueArray sums = thread_sums(team);
  Value writes = {0};
  int64_t lowest = team->m.along_k ? 1 : team->m.config.threads_n;
  for (int64_t bit = lowest; bit < lowest * lanes_along_k(team); bit *= 2) {
    Value mask = index_constant(e, bit);
    Value partner = binary(b, "arith.xori", lane_id(e), mask);
    Value is_low =
        compare_const(b, EQUAL, binary(b, "arith.andi", e->thread, mask), 0);
    int half = sums.count % 2 == 0 ? sums.count / 2 : 0;
    sums.count -= half;
    for (int i = 0; i < sums.count; i++) {
      Value low = sums.items[i];
      Value high = sums.items[i + half];
      sums.items[i] = add(b, choose(b, is_low, low, high),
                          from_lane(e, choose(b, is_low, high, low), partner));
    }
    slot = choose(b, is_low, slot, add_const(b, slot, half));
    if (half == 0) writes = both(b, writes, is_low);
  }
  Branch writer = begin_if(b, writes);
  for (int i = 0; i < sums.count; i++) {
    store_at(b, sums.items[i], shared, add_const(b, slot, i));
  }
  end_if(b, &writer);
  free(sums.items);
}

// A thread to a result, which adds the warps' sums in their order.
static void finish_results(const Team* team, Value shared, int64_t warps) {
  Emitter* e = team->e;
  Builder* b = team->b;
  const Matvec* m = &team->m;
  int64_t results = m->config.rows * tile_columns(m);
  Loop each =
      begin_for(b, e->thread, index_constant(e, results), e->block_size);
  Value row = each.index;
  Value column = take_digit(b, &row, tile_columns(m));
  Value seat = column;
  Value own = take_digit(b, &seat, m->patch_columns);
  Value slot = add(b, mul_const(b, seat, m->config.rows), row);
  slot = add(b, mul_const(b, slot, m->patch_columns), own);
  row = add(b, team->first_row, row);
  column = add(b, team->first_column, column);
  Branch inside =
      begin_if(b, both(b, compare(b, LESS, row, size_value(e, m->rows)),
                       compare(b, LESS, column, size_value(e, m->columns))));
  Value sum = load_at(b, team->c->sum_type, shared, slot);
  for (int64_t warp = 1; warp < warps; warp++) {
    sum = add(b, sum,
              load_at(b, team->c->sum_type, shared,
                      add_const(b, slot, warp * results)));
  }
  Point point = {.position = {[BATCH] = team->batch}, GROUP_N, 1, false};
  point.position[m->vectors->group] = row;
  point.position[m->matrix->group] = column;
  finish_contraction(e, team->c, point, sum);
  end_if(b, &inside);
  end_for(b, &each);
}

static void multiply_tile(Team* team) {
  Emitter* e = team->e;
  Builder* b = team->b;
  const Matvec* m = &team->m;
  int count = (int)m->config.rows * team->per_row;
  team->sums = NEW(Value, count);
  for (int i = 0; i < count; i++) {
    team->sums[i] = zero(b, vector_type(team->sum_lanes, team->c->sum_type));
  }
  multiply_patches(team);

  int64_t per_thread = m->config.rows * m->patch_columns;
  int64_t warps = m->config.threads_k / lanes_along_k(team);
  e->shared_bytes = warps * m->config.threads_n * per_thread *
                    element_bytes(team->c->sum_type);
  Value shared = BUILD_VALUE(b, pointer_type(b->context, SHARED_MEMORY),
                             "tc.shared_memory");
  Value warp = div_const(b, team->seat_k, lanes_along_k(team));
  Value seat = add(b, mul_const(b, warp, m->config.threads_n), team->seat_n);
  share_warp_sums(team, shared, mul_const(b, seat, per_thread));
  barrier(b);
  finish_results(team, shared, warps);
  free(team->sums);
}

static void seat_threads(Team* team) {
  const MatvecConfig* config = &team->m.config;
  Value rest = team->e->thread;
  team->e->block_size = config->threads_k * config->threads_n;
  if (team->m.along_k) {
    team->seat_k = take_digit(team->b, &rest, config->threads_k);
    team->seat_n = rest;
    team->per_row = (int)config->lines;
    // AMD multiplies pairs of floats in one instruction.
    team->sum_lanes = (int)min64(config->lanes, 2);
  } else {
    team->seat_n = take_digit(team->b, &rest, config->threads_n);
    team->seat_k = rest;
    team->per_row = 1;
    team->sum_lanes = (int)config->lanes;
  }
}

bool emit_gpu_matvec(Emitter* e, const Contraction* c) {
  Builder* b = &e->b;
  Team team = {.e = e, .b = b, .c = c};
  const Matvec* m = &team.m;
  if (!read_matvec(c, e->target.gpu, &team.m)) return false;
  seat_threads(&team);
  if (e->target.gpu->vendor == NVIDIA) {
    // Otherwise ptxas delays half of the loads, to save registers.
    set_attr(e->function, "nvvm.minctasm", i32_attr(b->context, 1));
  }
  Value row_tiles = tile_count(e, m->rows, m->config.rows);
  Value column_tiles = tile_count(e, m->columns, tile_columns(m));
  Value tiles =
      mul(b, size_value(e, c->batch), mul(b, row_tiles, column_tiles));
  e->tasks = min_const(b, tiles, GPU_MAX_BLOCKS);
  int64_t known = 0;
  bool loops = !match_int(tiles, &known) || known > GPU_MAX_BLOCKS;
  Loop tile = loops ? begin_for(b, e->task, tiles, GPU_MAX_BLOCKS)
                    : (Loop){.index = e->task};
  // Blocks that read the same columns are neighbours, and share the L2 cache.
  team.batch = tile.index;
  team.first_row = mul_const(b, take_dynamic_digit(b, &team.batch, row_tiles),
                             m->config.rows);
  team.first_column = mul_const(
      b, take_dynamic_digit(b, &team.batch, column_tiles), tile_columns(m));
  multiply_tile(&team);
  if (loops) {
    barrier(b);
    end_for(b, &tile);
  }
  return require(e->kernel, e->shared_bytes <= e->target.gpu->shared_bytes,
                 "it needs more shared memory than a block has");
}
