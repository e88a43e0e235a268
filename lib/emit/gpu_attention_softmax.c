#include "emit/gpu_attention_softmax.h"

#include <float.h>
#include <math.h>

static Value like(Builder* b, Value x, double value) {
  return float_constant(b, type_of(x), value);
}

// One instruction, which flushes subnormal results to 0.
static Value power_of_two(Emitter* e, Value x) {
  return call_intrinsic(&e->b,
                        e->target.gpu->vendor == NVIDIA
                            ? "llvm.nvvm.ex2.approx.ftz.f32"
                            : "llvm.amdgcn.exp2.f32",
                        type_of(x), VALUES(x));
}

// arith.maxnumf would be expanded to four instructions.
Value higher(Builder* b, Value x, Value y) {
  return call_intrinsic(b, "llvm.maxnum.f32", type_of(x), VALUES(x, y));
}

// If so, scores and peaks stay products, and a weight is 2^(product * rate -
// level). Otherwise they are the program's, and a level is its peak.
static bool folds_scale(const AttentionForm* form) {
  return form->score_scale > 0 && !form->has_finite_mask;
}

static double exact_rate(const AttentionForm* form) {
  return exp2(ceil(log2(form->score_scale * M_LOG2E)));
}

// A level is rounded, but the product within a fused multiply-add is not. For
// a huge peak their difference would overflow the power, so such a row takes a
// rate that is a power of two. Its scores are then further apart than matters.
static Value rate_of(Builder* b, const AttentionForm* form, Value peak) {
  double rate = form->score_scale * M_LOG2E;
  Value size = call_intrinsic(b, "llvm.fabs.f32", type_of(peak), VALUES(peak));
  return choose(b, compare(b, LESS, size, like(b, peak, 0x1p26 / rate)),
                like(b, peak, rate), like(b, peak, exact_rate(form)));
}

double lowest_peak(const AttentionForm* form) {
  return -FLT_MAX / (folds_scale(form) ? fmax(1, exact_rate(form)) : 1);
}

Value level_of(Builder* b, const AttentionForm* form, Value peak) {
  return folds_scale(form) ? mul(b, peak, rate_of(b, form, peak)) : peak;
}

Value level_change(Emitter* e, const AttentionForm* form, Value from,
                   Value to) {
  Builder* b = &e->b;
  Value drop = sub(b, from, to);
  return power_of_two(
      e, folds_scale(form) ? drop : mul(b, drop, like(b, drop, M_LOG2E)));
}

// A strip's scores while they are worked on.
typedef struct {
  const AttentionBlock* block;
  const KeyLoop* keys;
  Value queries[MAX_LANE_ROWS];
  Value first_key;  // of this lane
  int count;
  Value* scores;
} Scores;

static int row_of(const StripLayout* layout, int n) {
  return strip_place(layout, n).row != 0;
}

// A vector that gives each element the value of its row.
static Value by_rows(Builder* b, const StripLayout* layout, const Value* rows) {
  ValueArray lanes = {0};
  for (int i = 0; i < layout->vector_lanes; i++) {
    PUSH(lanes, rows[row_of(layout, i)]);
  }
  Value vector = from_lanes(b, VALUES_IN(lanes));
  free(lanes.items);
  return vector;
}

// Of the `lanes` neighbouring keys from element `n` on. Past the end it reads
// the masks of the last keys.
static void evaluate_run(const Scores* s, int n, int lanes) {
  const AttentionBlock* block = s->block;
  const AttentionForm* form = block->form;
  Builder* b = block->b;
  Value key = add_const(b, s->first_key, strip_place(&block->scores, n).column);
  if (s->keys->may_overhang) {
    Value count = size_value(block->e, extent_in(form, KEYS));
    key = minimum(b, key, add_const(b, count, -lanes));
  }
  Point point = {{block->head, s->queries[row_of(&block->scores, n)], key},
                 KEYS,
                 lanes,
                 false};
  Value products =
      lanes == 1 ? s->scores[n] : from_lanes(b, (Values){lanes, s->scores + n});
  double scale = form->query.scale * form->key.scale;
  if (scale != 1) products = mul(b, products, like(b, products, scale));
  Evaluator evaluator = evaluator_at(block->e, &form->scoring, point);
  give_f32(&evaluator, &form->a->product, products);
  Value scores =
      evaluate_traced(&evaluator, s->keys->is_edge && form->has_finite_mask
                                      ? &form->a->softmax.score
                                      : &form->kept_score);
  free_evaluator(&evaluator);
  for (int i = 0; i < lanes; i++) {
    s->scores[n + i] = lanes == 1 ? scores : extract_lane(b, scores, i);
  }
}

static void evaluate_scores(const Scores* s) {
  int lanes = contiguous_elements(&s->block->scores.fragment);
  while (s->keys->may_overhang &&
         !is_multiple(extent_in(s->block->form, KEYS), lanes)) {
    lanes /= 2;
  }
  for (int n = 0; n < s->count; n += lanes) evaluate_run(s, n, lanes);
}

// Gives -inf to the row's scores whose keys do not compare so with `bound`.
static void keep_keys(const Scores* s, int row, Comparison comparison,
                      Value bound) {
  const AttentionBlock* block = s->block;
  Builder* b = block->b;
  Value offset = sub(b, bound, s->first_key);
  if (bit_width(type_of(offset)) > 32) {
    offset = min_const(b, max_const(b, offset, 0), block->config.tile_k);
    offset = convert(b, offset, int_type(b, 32));
  }
  Value masked = like(b, s->scores[0], -INFINITY);
  for (int n = 0; n < s->count; n++) {
    if (row_of(&block->scores, n) != row) continue;
    Value column =
        int_constant(b, type_of(offset), strip_place(&block->scores, n).column);
    s->scores[n] =
        choose(b, compare(b, comparison, column, offset), s->scores[n], masked);
  }
}

static void mask_edge(const Scores* s, int row) {
  const AttentionForm* form = s->block->form;
  bool applies_limits = !form->has_finite_mask;
  KeptKeys kept = {.end = size_value(s->block->e, extent_in(form, KEYS))};
  if (applies_limits) kept = kept_keys(s->block, s->queries[row]);
  if (s->keys->may_overhang || (applies_limits && has_key_limit(form, true))) {
    keep_keys(s, row, LESS, kept.end);
  }
  if (applies_limits && has_key_limit(form, false)) {
    keep_keys(s, row, GREATER_EQUAL, kept.first);
  }
}

// A NaN is passed over here, and then makes its row's total NaN.
static Value raised_peak(const Scores* s, int row, Value peak) {
  for (int n = 0; n < s->count; n++) {
    if (row_of(&s->block->scores, n) != row) continue;
    peak = higher(s->block->b, peak, s->scores[n]);
  }
  return fold_row(s->block, peak, higher);
}

static Scores find_scores(const AttentionBlock* block, int strip,
                          const KeyLoop* keys, const Value* products) {
  Builder* b = block->b;
  int lanes = block->scores.vector_lanes;
  Scores s = {block, keys, .count = block->scores.vectors * lanes};
  s.first_key = add(b, first_key_of(block, keys->tile),
                    lane_column(block, &block->scores));
  for (int row = 0; row < block->lane_rows; row++) {
    s.queries[row] = query_at(
        block, add_const(b, row_in_band(block, row), strip * band_rows(block)));
  }
  s.scores = NEW(Value, s.count);
  for (int n = 0; n < s.count; n++) {
    s.scores[n] = extract_lane(b, products[n / lanes], n % lanes);
  }
  if (!folds_scale(block->form)) evaluate_scores(&s);
  for (int row = 0; keys->is_edge && row < block->lane_rows; row++) {
    mask_edge(&s, row);
  }
  return s;
}

// Replaces the row's scores among these with weights, and returns their sum. It
// works on pairs of neighbours, which AMD's packed instructions take at once.
static Value weigh_run(const Scores* s, int row, int first, int end, Value rate,
                       Value shift) {
  const AttentionBlock* block = s->block;
  Builder* b = block->b;
  Value shifts = splat(b, shift, 2);
  Value rates = splat(b, rate, 2);
  Value sums = {0};
  for (int n = first; n < end; n += 2) {
    if (row_of(&block->scores, n) != row) continue;
    Value* pair = s->scores + n;
    Value x = from_lanes(b, (Values){2, pair});
    x = folds_scale(block->form) ? mul_add(b, x, rates, shifts)
                                 : mul(b, add(b, x, shifts), rates);
    for (int i = 0; i < 2; i++) {
      pair[i] = power_of_two(block->e, extract_lane(b, x, i));
    }
    x = from_lanes(b, (Values){2, pair});
    sums = sums.ptr ? add(b, sums, x) : x;
  }
  return add(b, extract_lane(b, sums, 0), extract_lane(b, sums, 1));
}

// ptxas would put off the additions, and keep every weight in a register until
// then. Where those are scarce, each run of weights waits for the total before.
static void weigh_row(const Scores* s, int row, Value rate, Value level,
                      Value decay, Value* total) {
  enum { CHAINED_SCORES = 8 };
  Builder* b = s->block->b;
  bool chains =
      s->block->strips > 1 && s->block->e->target.gpu->vendor == NVIDIA;
  int run = chains ? CHAINED_SCORES : s->count;
  Value shift = unary(b, "arith.negf", level);
  for (int n = 0; n < s->count; n += run) {
    if (n > 0) shift = mul_add(b, *total, like(b, level, 0), shift);
    Value sum = weigh_run(s, row, n, n + run, rate, shift);
    *total = n == 0 ? mul_add(b, *total, decay, sum) : add(b, *total, sum);
  }
}

Decay weigh_products(const AttentionBlock* block, int strip,
                     const KeyLoop* keys, Value* vectors) {
  Builder* b = block->b;
  const AttentionForm* form = block->form;
  Scores s = find_scores(block, strip, keys, vectors);
  Decay decay = {0};
  for (int row = 0; row < block->lane_rows; row++) {
    Value old_level = peaks_of(block, strip)[row];
    Value level = raised_peak(&s, row, old_level);
    peaks_of(block, strip)[row] = level;
    Value rate = like(b, level, M_LOG2E);
    if (folds_scale(form)) {
      rate = rate_of(b, form, level);
      old_level = mul(b, old_level, rate);
      level = mul(b, level, rate);
    }
    decay.rows[row] = level_change(block->e, form, old_level, level);
    weigh_row(&s, row, rate, level, decay.rows[row],
              &totals_of(block, strip)[row]);
  }
  int lanes = block->scores.vector_lanes;
  for (int n = 0; n < s.count; n += lanes) {
    vectors[n / lanes] = from_lanes(b, (Values){lanes, s.scores + n});
  }
  free(s.scores);
  return decay;
}

void decay_sums(const AttentionBlock* block, int strip, const Decay* decay) {
  Value factors = by_rows(block->b, &block->sums, decay->rows);
  Value* sums = sums_of(block, strip);
  for (int i = 0; i < block->sums.vectors; i++) {
    sums[i] = mul(block->b, sums[i], factors);
  }
}

// AMD has no instruction that rounds to bf16. Adding half a unit and taking the
// high half is a third of the work of rounding ties to even.
Value round_weights(const AttentionBlock* block, Value weights, Type element) {
  Builder* b = block->b;
  if (block->e->target.gpu->vendor == NVIDIA || !mlirTypeIsABF16(element)) {
    return convert(b, weights, element);
  }
  Value bits = cast(b, "arith.bitcast", weights, int_type(b, 32));
  bits = add_const(b, bits, 1 << 15);
  bits = binary(b, "arith.shrui", bits, int_constant(b, type_of(bits), 16));
  return cast(b, "arith.bitcast", convert(b, bits, int_type(b, 16)), element);
}
