#include "emit/gpu_attention_block.h"

#include "emit/gpu_attention_softmax.h"
#include "emit/warp.h"

static Value maximum(Builder* b, Value x, Value y) {
  return binary(b, "arith.maxsi", x, y);
}

static Value clamped(Builder* b, Value x, Value least, Value most) {
  return minimum(b, maximum(b, x, least), most);
}

Step strip_place(const StripLayout* layout, int n) {
  Step place = element_step(&layout->fragment, n);
  place.column += (n >> layout->fragment.element_bits) * layout->columns;
  return place;
}

static int lane_bits(const AttentionBlock* block) {
  return __builtin_ctz(warp_size(block->e));
}

Value row_in_band(const AttentionBlock* block, int row) {
  Builder* b = block->b;
  Value warp = div_const(b, block->thread, warp_size(block->e));
  Value lane = step_position(b, block->thread, block->sums.fragment.lane,
                             lane_bits(block))
                   .row;
  return add_const(b, add(b, mul_const(b, warp, block->strip_rows), lane),
                   row * block->strip_rows / block->lane_rows);
}

Value lane_column(const AttentionBlock* block, const StripLayout* layout) {
  return step_position(block->b, block->thread, layout->fragment.lane,
                       lane_bits(block))
      .column;
}

Value query_at(const AttentionBlock* block, Value row) {
  Builder* b = block->b;
  Value query = add(b, block->first_query, row);
  if (!queries_overhang(block)) return query;
  Value count = size_value(block->e, extent_in(block->form, QUERIES));
  return minimum(b, query, add_const(b, count, -1));
}

Value first_key_of(const AttentionBlock* block, Value tile) {
  Builder* b = block->b;
  return mul_const(b, convert(b, tile, block->e->index), block->config.tile_k);
}

Value fold_row(const AttentionBlock* block, Value x, LaneFold combine) {
  for (int bit = 0; bit < lane_bits(block); bit++) {
    if (block->sums.fragment.lane[bit].column == 0) continue;
    x = combine(block->b, x, from_partner(block->e, x, 1 << bit));
  }
  return x;
}

// As an i64.
static Value limit_bound(const AttentionBlock* block, const KeyLimit* limit,
                         Value query) {
  const int64_t far = INT64_MAX / 4;  // the difference then cannot wrap
  Builder* b = block->b;
  Point point = {
      {block->head, query, index_constant(block->e, 0)}, KEYS, 1, false};
  Evaluator evaluator = evaluator_at(block->e, &block->form->scoring, point);
  Value sides[2];
  for (int side = 0; side < 2; side++) {
    Traced x = traced_operand(&limit->comparison, side);
    Value word = convert(b, evaluate_exactly(&evaluator, &x), int_type(b, 64));
    sides[side] = min_const(b, max_const(b, word, -far), far);
  }
  free_evaluator(&evaluator);
  Value bound = sub(b, sides[1 - limit->key_side], sides[limit->key_side]);
  return add_const(b, bound, limit->excess);
}

KeptKeys kept_keys(const AttentionBlock* block, Value query) {
  Emitter* e = block->e;
  Builder* b = block->b;
  const AttentionForm* form = block->form;
  KeptKeys kept = {index_constant(e, 0), size_value(e, extent_in(form, KEYS))};
  Value count = convert(b, kept.end, int_type(b, 64));
  for (int i = 0; i < form->limit_count; i++) {
    Value bound = limit_bound(block, &form->limits[i], query);
    bound = convert(b, minimum(b, max_const(b, bound, 0), count), e->index);
    if (form->limits[i].is_upper) {
      kept.end = minimum(b, kept.end, bound);
    } else {
      kept.first = maximum(b, kept.first, bound);
    }
  }
  return kept;
}

static KeyTiles tiles_between(const AttentionBlock* block, KeptKeys outer,
                              KeptKeys inner) {
  Builder* b = block->b;
  int64_t tile = block->config.tile_k;
  Type i32 = int_type(b, 32);
  return (KeyTiles){convert(b, div_const(b, outer.first, tile), i32),
                    convert(b, ceil_div_const(b, inner.first, tile), i32),
                    convert(b, div_const(b, inner.end, tile), i32),
                    convert(b, ceil_div_const(b, outer.end, tile), i32)};
}

static KeyTiles tiles_of_row(const AttentionBlock* block, Value row,
                             KeptKeys all) {
  Builder* b = block->b;
  KeptKeys kept = kept_keys(block, query_at(block, row));
  if (!block->form->has_finite_mask) return tiles_between(block, kept, kept);
  Value has_keys = compare(b, LESS, kept.first, kept.end);
  KeptKeys counted = {choose(b, has_keys, kept.first, all.first),
                      choose(b, has_keys, kept.end, all.end)};
  return tiles_between(block, counted, kept);
}

static KeyTiles merge_tiles(Builder* b, KeyTiles x, KeyTiles y) {
  return (KeyTiles){
      minimum(b, x.begin, y.begin), maximum(b, x.inner_begin, y.inner_begin),
      minimum(b, x.inner_end, y.inner_end), maximum(b, x.end, y.end)};
}

static Value fold_warp(Emitter* e, Value x, LaneFold combine) {
  for (int distance = 1; distance < warp_size(e); distance *= 2) {
    x = combine(&e->b, x, from_partner(e, x, distance));
  }
  return from_first_lane(e, x);
}

// A bound may be any function of the query, so each warp tries them all.
static KeyTiles unmasked_tiles(const AttentionBlock* block) {
  Emitter* e = block->e;
  Builder* b = block->b;
  const AttentionForm* form = block->form;
  KeptKeys all = {index_constant(e, 0), size_value(e, extent_in(form, KEYS))};
  KeyTiles tiles = tiles_between(block, all, all);
  if (form->limit_count == 0) return tiles;
  KeyTiles lane = {0};
  for (int64_t row = 0; row < block->config.tile_m; row += warp_size(e)) {
    KeyTiles next = tiles_of_row(
        block,
        min_const(b, add_const(b, lane_id(e), row), block->config.tile_m - 1),
        all);
    lane = row == 0 ? next : merge_tiles(b, lane, next);
  }
  if (has_key_limit(form, false)) {
    tiles.begin = fold_warp(e, lane.begin, minimum);
    tiles.inner_begin = fold_warp(e, lane.inner_begin, maximum);
  }
  if (has_key_limit(form, true)) {
    tiles.inner_end = fold_warp(e, lane.inner_end, minimum);
    tiles.end = fold_warp(e, lane.end, maximum);
  }
  return tiles;
}

// The parts share evenly the tiles that are not masked.
void find_key_tiles(AttentionBlock* block) {
  Builder* b = block->b;
  KeyTiles tiles = unmasked_tiles(block);
  tiles.end = maximum(b, tiles.begin, tiles.end);
  if (block->config.parts > 1) {
    Value share =
        ceil_div_const(b, sub(b, tiles.end, tiles.begin), block->config.parts);
    Value skipped = mul(b, share, convert(b, block->part, type_of(share)));
    tiles.begin = minimum(b, add(b, tiles.begin, skipped), tiles.end);
    tiles.end = minimum(b, add(b, tiles.begin, share), tiles.end);
  }
  tiles.inner_begin = clamped(b, tiles.inner_begin, tiles.begin, tiles.end);
  tiles.inner_end = clamped(b, tiles.inner_end, tiles.inner_begin, tiles.end);
  block->tiles = tiles;
}

static Value query_tiles(Emitter* e, const AttentionForm* form,
                         const GpuAttentionConfig* config) {
  return tile_count(e, extent_in(form, QUERIES), config->tile_m);
}

Value attention_jobs(Emitter* e, const AttentionForm* form,
                     const GpuAttentionConfig* config) {
  Value heads = size_value(e, extent_in(form, HEADS));
  return mul_const(&e->b, mul(&e->b, heads, query_tiles(e, form, config)),
                   config->parts);
}

// Under a causal mask the queries with the most keys go first, or with
// jobs_in_a_row alternate with those that have the fewest.
static Value tile_in_order(const AttentionBlock* block, Value number,
                           Value tiles) {
  Builder* b = block->b;
  if (!has_key_limit(block->form, true)) return number;
  Value turn =
      take_digit(b, &number, jobs_in_a_row(block->form, &block->config));
  return choose(b, compare_const(b, EQUAL, turn, 0),
                sub(b, add_const(b, tiles, -1), number), number);
}

// A group of heads runs together, so that its keys and values stay in the L2
// cache.
AttentionBlock place_attention(Emitter* e, const AttentionForm* form,
                               const GpuAttentionConfig* config, Value job) {
  Builder* b = &e->b;
  AttentionBlock block = {.e = e, .b = b, .form = form, .config = *config};
  Size heads = extent_in(form, HEADS);
  Value tiles = query_tiles(e, form, config);
  block.part = take_digit(b, &job, config->parts);
  Value width = index_constant(e, config->head_group);
  Value tile = take_dynamic_digit(b, &job, mul(b, tiles, width));
  Value first_head = mul(b, job, width);
  if (!is_multiple(heads, config->head_group)) {
    width = minimum(b, width, sub(b, size_value(e, heads), first_head));
  }
  block.head = add(b, first_head, take_dynamic_digit(b, &tile, width));
  block.first_query =
      mul_const(b, tile_in_order(&block, tile, tiles), config->tile_m);
  return block;
}

void begin_attention(AttentionBlock* block) {
  Builder* b = block->b;
  const Fragment* fragment = &block->sums.fragment;
  block->strips = (int)(block->config.tile_m / band_rows(block));
  block->lane_rows = 1;
  for (int bit = 0; bit < fragment->element_bits; bit++) {
    if (fragment->element[bit].row != 0) block->lane_rows = MAX_LANE_ROWS;
  }
  Value none = zero(b, vector_type(block->sums.vector_lanes, f32_type(b)));
  Value peak = float_constant(b, f32_type(b), lowest_peak(block->form));
  Value total = zero(b, f32_type(b));
  for (int strip = 0; strip < block->strips; strip++) {
    for (int i = 0; i < block->sums.vectors; i++) PUSH(block->state, none);
    for (int i = 0; i < block->lane_rows; i++) PUSH(block->state, peak);
    for (int i = 0; i < block->lane_rows; i++) PUSH(block->state, total);
  }
}

KeyLoop key_loop(const AttentionBlock* block, ValueArray carried,
                 bool skips_last) {
  return (KeyLoop){.block = block,
                   .end = add_const(block->b, block->tiles.end, -skips_last),
                   .skips_last = skips_last,
                   .carried = carried};
}

bool next_keys(KeyLoop* loop) {
  enum { UPPER_EDGE, INSIDE, LOWER_EDGE, RUN_COUNT };
  const AttentionBlock* block = loop->block;
  Builder* b = block->b;
  if (loop->runs > 0) end_for(b, &loop->loop);
  bool overhangs = keys_overhang(block) && !loop->skips_last;
  bool has_lower = has_key_limit(block->form, false);
  Size keys = extent_in(block->form, KEYS);
  bool exists[] = {overhangs || has_key_limit(block->form, true),
                   !is_known(keys) || keys.factor >= block->config.tile_k,
                   has_lower};
  while (loop->runs < RUN_COUNT && !exists[loop->runs]) loop->runs++;
  if (loop->runs >= RUN_COUNT) return false;
  int run = loop->runs++;
  const KeyTiles* tiles = &block->tiles;
  Value bounds[] = {tiles->end, tiles->inner_end, tiles->inner_begin,
                    tiles->begin};
  Value end = minimum(b, bounds[run], loop->end);
  loop->loop =
      begin_for_carrying(b, zero(b, type_of(end)), sub(b, end, bounds[run + 1]),
                         1, loop->carried.count, loop->carried.items);
  loop->tile = sub(b, add_const(b, end, -1), loop->loop.index);
  loop->is_edge = run != INSIDE;
  loop->may_overhang = overhangs && loop->is_edge;
  return true;
}
