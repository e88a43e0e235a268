#include "emit/gpu_attention_results.h"

#include "emit/gpu_attention.h"
#include "emit/gpu_attention_softmax.h"
#include "emit/shuffles.h"
#include "emit/warp.h"

enum { MERGE_THREADS = 128, MERGED_AT_ONCE = 8, STAGED_LANES = 4 };

// What follows a query's sums, in shared memory and among the parts.
enum { TOTAL, LEVEL, STATISTIC_COUNT };

static Size channel_extent(const AttentionForm* form) {
  return group_extent(&form->mixing, CHANNELS);
}

static Type floats(Builder* b, int lanes) {
  return lanes == 1 ? f32_type(b) : vector_type(lanes, f32_type(b));
}

static Value in_lanes(Builder* b, Value scalar, int lanes) {
  return lanes == 1 ? scalar : splat(b, scalar, lanes);
}

// The most channels, up to `limit`, that are stored at once.
static int result_lanes(const AttentionForm* form, int limit) {
  const Kernel* kernel = &form->a->kernel;
  Offset layout = result_offset(kernel, 0);
  int widest =
      GPU_ACCESS_BYTES / element_bytes(type_of(result(kernel->root.op, 0)));
  return aligned_lanes(&form->mixing, &layout, CHANNELS,
                       (int)min64(widest, limit));
}

static void store_sums(Emitter* e, const AttentionForm* form, Point point,
                       Value sums, Value total) {
  Builder* b = &e->b;
  Value factor = final_factor(e, form->a, total);
  total = mul(b, total, factor);
  if (form->divides_late) {  // once, and not for each channel
    factor = binary(b, "arith.divf", factor, total);
    total = float_constant(b, f32_type(b), 1);
  }
  Value scaled =
      mul(b, factor, float_constant(b, f32_type(b), form->value.scale));
  Evaluator evaluator = evaluator_at(e, &form->mixing, point);
  store_attention(&evaluator, form->a,
                  mul(b, sums, in_lanes(b, scaled, point.lanes)),
                  in_lanes(b, total, point.lanes));
  free_evaluator(&evaluator);
}

// The address of a query's row in a part.
static Value part_row(Emitter* e, const AttentionForm* form, Value parts,
                      Value part, const Point* point) {
  Builder* b = &e->b;
  Value row = part;
  for (int group = HEADS; group <= QUERIES; group++) {
    row = add(b, mul(b, row, size_value(e, extent_in(form, group))),
              point->position[group]);
  }
  return element_address(b, address_of(e, parts), f32_type(b),
                         mul_const(b, row, part_row_length(form)));
}

static Value statistics_in_part(Emitter* e, const AttentionForm* form) {
  return index_constant(e, part_row_length(form) - PART_LANES);
}

static void store_part(const AttentionBlock* block, const Point* point,
                       Value sums, Value statistics) {
  Emitter* e = block->e;
  Builder* b = block->b;
  Value channel = point->position[CHANNELS];
  Value row =
      part_row(e, block->form, result(e->kernel, 0), block->part, point);
  store_at(b, sums, row, channel);
  Branch first = begin_if(b, compare_const(b, EQUAL, channel, 0));
  store_at(b, statistics, row, statistics_in_part(e, block->form));
  end_if(b, &first);
}

// Some channels of one band in shared memory. Passing through there makes the
// stores wide, and the epilogue one loop instead of a copy for each register.
//
// A row is two halves with the statistics between them. Where a thread reads
// two vectors it takes one from each, so that neighbours read neighbours.
typedef struct {
  const AttentionBlock* block;
  Value shared;
  int lanes;  // that a thread reads
  int64_t width, stride;
  int strip;
  int64_t first_channel;
} Stage;

static bool has_halves(const Stage* stage) {
  return stage->lanes > STAGED_LANES;
}

static int64_t statistics_column(const Stage* stage) {
  return has_halves(stage) ? stage->width / 2 : stage->width;
}

// That of a sum is the sum of theirs, if no bit carries.
static Value staged_column(const Stage* stage, Value column) {
  Builder* b = stage->block->b;
  if (!has_halves(stage)) return column;
  Value lane = take_digit(b, &column, STAGED_LANES);
  Value half = mul_const(b, take_digit(b, &column, 2),
                         statistics_column(stage) + STAGED_LANES);
  return add(b, add(b, mul_const(b, column, STAGED_LANES), lane), half);
}

static Value load_sums(const Stage* stage, Value start, Value column) {
  Builder* b = stage->block->b;
  Type type = floats(b, (int)min64(stage->lanes, STAGED_LANES));
  Value first = add(b, start, staged_column(stage, column));
  Value halves[] = {load_at(b, type, stage->shared, first), {0}};
  if (!has_halves(stage)) return halves[0];
  halves[1] =
      load_at(b, type, stage->shared,
              add_const(b, first, statistics_column(stage) + STAGED_LANES));
  return concatenate(b, halves, 2);
}

static void write_stage(const Stage* stage, const Value* statistics) {
  const AttentionBlock* block = stage->block;
  const StripLayout* layout = &block->sums;
  Builder* b = block->b;
  Value column = staged_column(stage, lane_column(block, layout));
  Value rows[MAX_LANE_ROWS] = {0};
  for (int row = 0; row < block->lane_rows; row++) {
    rows[row] = mul_const(b, row_in_band(block, row), stage->stride);
  }
  int run = contiguous_elements(&layout->fragment);
  int lanes = layout->vector_lanes;
  for (int n = 0; n < layout->vectors * lanes; n += run) {
    Step place = strip_place(layout, n);
    int64_t offset = place.column - stage->first_channel;
    if (offset < 0 || offset >= stage->width) continue;
    Value sums = sums_of(block, stage->strip)[n / lanes];
    Value first = add(b, rows[place.row != 0], column);
    store_at(
        b, slice_lanes(b, sums, n % lanes, run), stage->shared,
        add(b, first, staged_column(stage, index_constant(block->e, offset))));
  }
  if (stage->first_channel > 0) return;
  Branch first = begin_if(b, compare_const(b, EQUAL, column, 0));
  for (int row = 0; row < block->lane_rows; row++) {
    store_at(b, statistics[row], stage->shared,
             add_const(b, rows[row], statistics_column(stage)));
  }
  end_if(b, &first);
}

// Each warp reads its own strip. Neighbouring lanes take neighbouring results.
static void read_stage(const Stage* stage) {
  const AttentionBlock* block = stage->block;
  const AttentionForm* form = block->form;
  Emitter* e = block->e;
  Builder* b = block->b;
  bool is_part = block->config.parts > 1;
  int lanes = stage->lanes;
  int64_t width =
      min64(stage->width, round_up(channel_extent(form).factor, lanes) -
                              stage->first_channel);
  Offset layout = result_offset(&form->a->kernel, 0);
  bool is_turned =
      !is_part && lane_step(&form->mixing, &layout, QUERIES, 1) == 1;
  Loop piece = begin_for(b, mod_const(b, block->thread, warp_size(e)),
                         index_constant(e, block->strip_rows * width / lanes),
                         warp_size(e));
  Value outer = piece.index;
  Value inner =
      take_digit(b, &outer, is_turned ? block->strip_rows : width / lanes);
  Value warp = div_const(b, block->thread, warp_size(e));
  Value row =
      add(b, mul_const(b, warp, block->strip_rows), is_turned ? inner : outer);
  Value column = mul_const(b, is_turned ? outer : inner, lanes);
  Value query = add_const(b, add(b, block->first_query, row),
                          stage->strip * band_rows(block));
  Value count = size_value(e, extent_in(form, QUERIES));
  Branch inside = begin_if(
      b, queries_overhang(block) ? compare(b, LESS, query, count) : (Value){0});
  Value start = mul_const(b, row, stage->stride);
  Value sums = load_sums(stage, start, column);
  Value statistics = load_at(b, floats(b, STATISTIC_COUNT), stage->shared,
                             add_const(b, start, statistics_column(stage)));
  Point point = {{[HEADS] = block->head,
                  [QUERIES] = query,
                  [CHANNELS] = add_const(b, column, stage->first_channel)},
                 CHANNELS,
                 lanes,
                 false};
  if (is_part) {
    store_part(block, &point, sums, statistics);
  } else {
    store_sums(e, form, point, sums, extract_lane(b, statistics, TOTAL));
  }
  end_if(b, &inside);
  end_for(b, &piece);
}

static Stage plan_stage(const AttentionBlock* block, Value shared,
                        int64_t available) {
  const StripLayout* layout = &block->sums;
  // This spreads a fragment's rows over the banks, and holds the statistics.
  int64_t padding = 16 / contiguous_elements(&layout->fragment);
  int64_t row_bytes = band_rows(block) * (int64_t)sizeof(float);
  int64_t channels = channel_extent(block->form).factor;
  int64_t fitting = (available / row_bytes - padding) / layout->columns;
  int64_t passes = ceil_div(channels, max64(fitting, 1) * layout->columns);
  int64_t width = round_up(ceil_div(channels, passes), layout->columns);
  int lanes = block->config.parts > 1
                  ? PART_LANES
                  : result_lanes(block->form, 2 * STAGED_LANES);
  return (Stage){block, shared, lanes, width, .stride = width + padding};
}

int64_t store_block(const AttentionBlock* block, Value shared,
                    int64_t available) {
  Builder* b = block->b;
  Stage stage = plan_stage(block, shared, available);
  for (; stage.strip < block->strips; stage.strip++) {
    Value statistics[MAX_LANE_ROWS] = {0};
    for (int row = 0; row < block->lane_rows; row++) {
      Value total = totals_of(block, stage.strip)[row];
      Value peak = peaks_of(block, stage.strip)[row];
      total = fold_row(block, total, add);
      statistics[row] =
          from_lanes(b, VALUES(total, level_of(b, block->form, peak)));
    }
    for (stage.first_channel = 0;
         stage.first_channel < channel_extent(block->form).factor;
         stage.first_channel += stage.width) {
      if (stage.strip > 0 || stage.first_channel > 0) block->synchronize(b);
      write_stage(&stage, statistics);
      block->synchronize(b);
      read_stage(&stage);
    }
  }
  return band_rows(block) * stage.stride * (int64_t)sizeof(float);
}

// Adds several parts to the state, so that their loads overlap.
static void merge_parts(Emitter* e, const AttentionForm* form, Value parts,
                        const Point* point, int64_t count) {
  enum { SUMS = STATISTIC_COUNT, STATE_COUNT };
  Builder* b = &e->b;
  int step = MERGED_AT_ONCE;
  while (count % step != 0) step--;
  Value lowest = float_constant(b, f32_type(b), lowest_peak(form));
  Value state[STATE_COUNT] = {[TOTAL] = zero(b, f32_type(b)),
                              [LEVEL] = level_of(b, form, lowest),
                              [SUMS] = zero(b, floats(b, point->lanes))};
  Loop loop =
      begin_for_carrying(b, index_constant(e, 0), index_constant(e, count),
                         step, STATE_COUNT, state);
  Value terms[MERGED_AT_ONCE + 1][STATE_COUNT];
  memcpy(terms[step], state, sizeof state);
  for (int i = 0; i < step; i++) {
    Value row = part_row(e, form, parts, add_const(b, loop.index, i), point);
    Value statistics = load_at(b, floats(b, STATISTIC_COUNT), row,
                               statistics_in_part(e, form));
    terms[i][TOTAL] = extract_lane(b, statistics, TOTAL);
    terms[i][LEVEL] = extract_lane(b, statistics, LEVEL);
    terms[i][SUMS] =
        load_at(b, type_of(state[SUMS]), row, point->position[CHANNELS]);
    state[LEVEL] = higher(b, state[LEVEL], terms[i][LEVEL]);
  }
  state[TOTAL] = zero(b, type_of(state[TOTAL]));
  state[SUMS] = zero(b, type_of(state[SUMS]));
  for (int i = 0; i <= step; i++) {
    Value weight = level_change(e, form, terms[i][LEVEL], state[LEVEL]);
    state[TOTAL] = mul_add(b, terms[i][TOTAL], weight, state[TOTAL]);
    state[SUMS] = mul_add(b, terms[i][SUMS], in_lanes(b, weight, point->lanes),
                          state[SUMS]);
  }
  end_for(b, &loop);
  store_sums(e, form, *point, state[SUMS], state[TOTAL]);
}

// A thread takes a few channels of one query.
static bool emit_merge(Emitter* e, const AttentionForm* form) {
  Builder* b = &e->b;
  MlirBlock body = body_of(e->kernel);
  Value parts = argument(body, argument_count(body) - 1);
  int64_t count = read_part_count(form, type_of(parts));
  if (count == 0) return false;
  int lanes = result_lanes(form, PART_LANES);
  int64_t pieces = channel_extent(form).factor / lanes;
  Value queries = size_value(e, extent_in(form, QUERIES));
  Value threads = mul_const(
      b, mul(b, size_value(e, extent_in(form, HEADS)), queries), pieces);
  e->block_size = MERGE_THREADS;
  e->tasks = ceil_div_const(b, threads, MERGE_THREADS);
  Value number = add(b, mul_const(b, e->task, MERGE_THREADS), e->thread);
  Branch inside = begin_if(b, compare(b, LESS, number, threads));
  Point point = {.lane_group = CHANNELS, .lanes = lanes};
  point.position[CHANNELS] =
      mul_const(b, take_digit(b, &number, pieces), lanes);
  point.position[QUERIES] = take_dynamic_digit(b, &number, queries);
  point.position[HEADS] = number;
  merge_parts(e, form, parts, &point, count);
  end_if(b, &inside);
  return true;
}

bool emit_attention_merge(Emitter* e) {
  if (!e->target.gpu) {
    return error_at(location_of(e->kernel),
                    "the hero \"" HERO_ATTENTION_MERGE "\" is for GPUs only");
  }
  Attention* a = read_attention(e->kernel);
  if (!a) return false;
  AttentionForm* form = find_attention_form(a);
  bool ok = emit_merge(e, form);
  free_attention_form(form);
  free_attention(a);
  return ok;
}
