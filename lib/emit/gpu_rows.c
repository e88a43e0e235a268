// Row kernels on a GPU. Some threads of a block share each row, and each
// tallies every so-manyth vector of it. They merge their tallies by shuffles
// within a warp, and through shared memory between warps, so that all of them
// know the results. A row that fits stays in registers from one pass to the
// next.
#include "emit/config.h"
#include "emit/row_config.h"
#include "emit/row_cursor.h"
#include "emit/warp.h"

typedef struct {
  Emitter* e;
  const Rows* rows;
  RowConfig config;
  Value threads;  // that share a row
  Value seat;     // among those
  Value place;    // of the row in the block
  Value is_real;  // false past the last row, which such threads repeat
  Cursor row;
  Cursor held[MAX_BATCH];  // unless online
} Team;

// Merging.

static void merge_in_warp(const Team* team, Tallies* tallies) {
  Emitter* e = team->e;
  int64_t first = team->rows->is_across ? team->config.rows : 1;
  int64_t end = min64(first * team->config.threads, warp_size(e));
  for (int64_t bit = first; bit < end; bit *= 2) {
    Tallies other = *tallies;
    Value partner =
        binary(&e->b, "arith.xori", lane_id(e), index_constant(e, bit));
    for (int i = 0; i < other.count; i++) {
      other.values[i] = from_lane(e, tallies->values[i], partner);
    }
    merge_in(&e->b, tallies, &other);
  }
}

// Where the warps that share a row leave their tallies: `count` slots, `step`
// apart, in arrays of `size`.
typedef struct {
  Value own, writes;
  Value first, count;
  int64_t step, size;
} Exchange;

static Exchange plan_exchange(const Team* team) {
  Emitter* e = team->e;
  Builder* b = &e->b;
  if (team->rows->is_across) {
    int64_t step = max64(team->config.rows, warp_size(e));
    return (Exchange){.own = e->thread,
                      .first = team->place,
                      .count = index_constant(e, e->block_size / step),
                      .step = step,
                      .size = e->block_size};
  }
  Value count = div_const(b, team->threads, warp_size(e));
  return (Exchange){.own = warp_id(e),
                    .writes = compare_const(b, EQUAL, lane_id(e), 0),
                    .first = mul(b, team->place, count),
                    .count = count,
                    .step = 1,
                    .size = e->block_size / warp_size(e)};
}

static void merge_between_warps(const Team* team, Tallies* tallies) {
  Emitter* e = team->e;
  Builder* b = &e->b;
  Exchange exchange = plan_exchange(team);
  int64_t warps;
  if (match_int(exchange.count, &warps) && warps <= 1) return;
  Value shared = BUILD_VALUE(b, pointer_type(b->context, SHARED_MEMORY),
                             "tc.shared_memory");
  Value arrays[COUNT_OF(tallies->values)] = {0};
  int64_t bytes = 0;
  for (int i = 0; i < tallies->count; i++) {
    arrays[i] = byte_address(b, shared, bytes);
    bytes +=
        round_up(exchange.size * element_bytes(type_of(tallies->values[i])), 8);
  }
  e->shared_bytes = max64(e->shared_bytes, bytes);
  Branch writer = begin_if(b, exchange.writes);
  for (int i = 0; i < tallies->count; i++) {
    store_at(b, to_storage(b, tallies->values[i]), arrays[i], exchange.own);
  }
  end_if(b, &writer);
  barrier(b);
  *tallies = empty_tallies(b, team->rows, tallies->pass, 1);
  Value end =
      add(b, exchange.first, mul_const(b, exchange.count, exchange.step));
  Loop slot = begin_for_carrying(b, exchange.first, end, exchange.step,
                                 tallies->count, tallies->values);
  Tallies other = *tallies;
  for (int i = 0; i < other.count; i++) {
    Type type = type_of(other.values[i]);
    other.values[i] =
        convert(b, load_at(b, storage_type(type), arrays[i], slot.index), type);
  }
  merge_in(b, tallies, &other);
  end_for(b, &slot);
  barrier(b);
}

// Visiting the terms.

static Cursor cursor_in_row(Team* team, Value position) {
  Point point = team->row.evaluator.point;
  point.position[TERMS] = position;
  point.lane_group = TERMS;
  point.lanes = (int)team->config.lanes;
  return cursor_at(team->e, team->rows, point, &team->row.known);
}

// A thread past the row's end repeats its last vector, so no load branches.
static void hold_row(Team* team) {
  Builder* b = &team->e->b;
  int64_t lanes = team->config.lanes;
  int64_t length = group_extent(&team->rows->space, TERMS).factor;
  int64_t round = team->config.threads * lanes;
  for (int i = 0; i < team->config.batch; i++) {
    Value position = add_const(b, mul_const(b, team->seat, lanes), i * round);
    bool overhangs = (i + 1) * round > length;
    team->held[i] = cursor_in_row(
        team, overhangs ? min_const(b, position, length - lanes) : position);
    if (overhangs) {
      team->held[i].counts = compare_const(b, LESS, position, length);
    }
  }
}

static void store_if(Team* team, Cursor* cursor, bool wide, Value condition) {
  Builder* b = &team->e->b;
  compute_rows(cursor, wide);
  Branch branch = begin_if(b, both(b, team->is_real, condition));
  store_rows(cursor, wide);
  end_if(b, &branch);
}

// Tallies the terms at the cursors, or in the last pass stores their results.
static void consume(Team* team, Cursor* cursors, int count, Tallies* tallies) {
  if (tallies->pass < team->rows->passes) {
    add_terms(tallies, cursors, count, !team->config.online);
    return;
  }
  for (int i = 0; i < count; i++) compute_rows(&cursors[i], true);
  for (int i = 0; i < count; i++) {
    store_if(team, &cursors[i], true, cursors[i].counts);
  }
}

// Takes the thread's vectors from the `begin`th on, while whole batches are
// left of `count`. Returns the number of the next.
static Value stream_batches(Team* team, Value start, Value begin, Value count,
                            int batch, Tallies* tallies) {
  Builder* b = &team->e->b;
  Value round = mul_const(b, team->threads, team->config.lanes);
  Value end = mul_const(b, div_const(b, count, batch), batch);
  Loop loop =
      begin_for_carrying(b, begin, end, batch, tallies->count, tallies->values);
  Cursor cursors[MAX_BATCH];
  for (int i = 0; i < batch; i++) {
    cursors[i] = cursor_in_row(
        team, mul_add(b, add_const(b, loop.index, i), round, start));
  }
  consume(team, cursors, batch, tallies);
  for (int i = 0; i < batch; i++) free_cursor(&cursors[i]);
  end_for(b, &loop);
  return end;
}

// All the threads of a row take as many batches, which keeps them in step.
static void stream_row(Team* team, Tallies* tallies) {
  Emitter* e = team->e;
  Builder* b = &e->b;
  int64_t lanes = team->config.lanes;
  Share share = share_of_terms(e, team->rows, &team->row.evaluator.point, TERMS,
                               warp_size(e) * lanes);
  Value round = mul_const(b, team->threads, lanes);
  Value length = max_const(b, sub(b, share.end, share.begin), 0);
  Value own = mul_const(b, team->seat, lanes);
  Value start = add(b, share.begin, own);
  Value next = stream_batches(team, start, index_constant(e, 0),
                              divide(b, length, round), (int)team->config.batch,
                              tallies);
  Value reach = add_const(b, sub(b, add(b, length, round), own), -1);
  stream_batches(team, start, next, divide(b, reach, round), 1, tallies);
}

static void emit_row(Team* team) {
  Builder* b = &team->e->b;
  const Rows* rows = team->rows;
  if (!team->config.online) hold_row(team);
  for (int pass = 0; pass < rows->passes + rows->has_wide_results; pass++) {
    Tallies tallies = empty_tallies(b, rows, pass, (int)team->config.lanes);
    if (team->config.online) {
      stream_row(team, &tallies);
    } else {
      consume(team, team->held, (int)team->config.batch, &tallies);
    }
    if (pass == rows->passes) break;
    tallies = merge_rows(b, &tallies, 1);
    merge_in_warp(team, &tallies);
    merge_between_warps(team, &tallies);
    settle(&team->row, &tallies);
  }
  store_if(team, &team->row, false, compare_const(b, EQUAL, team->seat, 0));
  for (int i = 0; i < team->config.batch; i++) free_cursor(&team->held[i]);
}

static bool check_config(const Team* team) {
  const RowConfig* config = &team->config;
  Op kernel = team->e->kernel;
  Size terms = group_extent(&team->rows->space, TERMS);
  int64_t block_size = team->e->block_size;
  int64_t held = config->batch * config->threads * config->lanes;
  return require(kernel, block_size >= warp_size(team->e) && block_size <= 1024,
                 "a block has from a warp to 1024 threads") &&
         require(kernel, is_multiple(terms, config->lanes),
                 "lanes must divide the length of a row") &&
         require(kernel,
                 config->online || (is_known(terms) && held >= terms.factor &&
                                    team->rows->part_axis < 0),
                 "unless online, the threads must hold all of a row");
}

bool emit_gpu_rows(Emitter* e, const Rows* rows, RowConfig config) {
  Builder* b = &e->b;
  Team team = {.e = e,
               .rows = rows,
               .config = config,
               .threads = index_constant(e, config.threads)};
  e->block_size = config.rows * config.threads;
  if (!check_config(&team)) return false;
  Size terms = group_extent(&rows->space, TERMS);
  Value block_size = index_constant(e, e->block_size);
  if (!rows->is_across && !is_known(terms) && config.threads >= warp_size(e)) {
    Value is_long =
        compare_const(b, GREATER, size_value(e, terms), GPU_SHORT_ROW);
    team.threads = choose(b, is_long, block_size, team.threads);
  }
  Value height = divide(b, block_size, team.threads);
  Value digits = e->thread;
  if (rows->is_across) {
    team.place = take_dynamic_digit(b, &digits, height);
    team.seat = digits;
  } else {
    team.seat = take_dynamic_digit(b, &digits, team.threads);
    team.place = digits;
  }
  Size row_count = group_extent(&rows->space, ROWS);
  Value count = size_value(e, row_count);
  Value tiles = ceil_divide(b, count, height);
  e->tasks = min_const(b, tiles, GPU_MAX_BLOCKS);

  Loop tile = begin_for(b, e->task, tiles, GPU_MAX_BLOCKS);
  Value row = mul_add(b, tile.index, height, team.place);
  if (!is_multiple(row_count, config.rows)) {
    team.is_real = compare(b, LESS, row, count);
    row = minimum(b, row, add_const(b, count, -1));
  }
  Value start = index_constant(e, 0);
  team.row = cursor_at(
      e, rows, (Point){{start, row, start, start}, ROWS, 1, false}, NULL);
  emit_row(&team);
  free_cursor(&team.row);
  end_for(b, &tile);
  return require(e->kernel, e->shared_bytes <= e->target.gpu->shared_bytes,
                 "it needs more shared memory than a block has");
}
