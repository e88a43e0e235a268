#include "emit/attention_scores.h"

#include <math.h>

#include "emit/attention_config.h"
#include "emit/shuffles.h"

static Value like(Builder* b, Value x, double value) {
  return float_constant(b, type_of(x), value);
}

// Unlike maximumf, it is one instruction. It keeps `y` where either is NaN.
static Value greater_of(Builder* b, Value x, Value y) {
  return choose(b, compare(b, GREATER, x, y), x, y);
}

Value weight_of(Builder* b, Value x) {
  enum { BIAS = 127, FRACTION_BITS = 23 };
  // The polynomial, highest power first, of least relative error (9.4e-8) to
  // e^r for |r| <= ln(2)/2, among those that are 1 at 0.
  static const double terms[] = {0x1.0fa77cp-7, 0x1.573b4cp-5, 0x1.555a7p-3,
                                 0x1.fffdc2p-2, 0x1.fffff6p-1, 1};
  x = greater_of(b, like(b, x, -BIAS * M_LN2), x);
  // Adding this rounds to a whole number, and leaves that in the low bits.
  Value shift = like(b, x, 0x1.8p23 + BIAS);
  Value shifted = mul_add(b, x, like(b, x, M_LOG2E), shift);
  Value rest = mul_add(b, sub(b, shifted, shift), like(b, x, -M_LN2), x);
  Value sum = like(b, x, terms[0]);
  for (int i = 1; i < COUNT_OF(terms); i++) {
    sum = mul_add(b, sum, rest, like(b, x, terms[i]));
  }
  Value bits = cast(b, "arith.bitcast", shifted, int_type(b, 32));
  bits = binary(b, "arith.shli", bits,
                int_constant(b, type_of(bits), FRACTION_BITS));
  return mul(b, sum, cast(b, "arith.bitcast", bits, f32_type(b)));
}

typedef Value (*Combine)(Builder* b, Value x, Value y);

// Folds a vector of several registers down to `lanes`.
static Value fold_halves(Builder* b, Value x, int lanes, Combine combine) {
  for (int half = (int)element_count(type_of(x)) / 2; half >= lanes;
       half /= 2) {
    x = combine(b, slice_lanes(b, x, 0, half), slice_lanes(b, x, half, half));
  }
  return x;
}

static Value swap_lanes(Builder* b, Value x, int distance) {
  int lanes = (int)element_count(type_of(x));
  int64_t mask[MAX_LANES];
  for (int i = 0; i < lanes; i++) mask[i] = i ^ distance;
  return shuffle(b, x, x, lanes, mask);
}

static Value fold_lanes(Builder* b, Value x, Combine combine) {
  for (int distance = 1; distance < element_count(type_of(x)); distance *= 2) {
    x = combine(b, x, swap_lanes(b, x, distance));
  }
  return x;
}

Value total_in_lanes(Builder* b, Value x) { return fold_lanes(b, x, add); }

static Size key_extent(const ScoreRow* row) {
  return group_extent(&row->a->scoring.space, KEYS);
}

static Type floats_of(const Emitter* e, int vectors) {
  return vector_type((int64_t)vectors * float_lanes(e), f32_type(&e->b));
}

static Value load_keys(Emitter* e, Value row, Value key, int vectors) {
  Builder* b = &e->b;
  return load(b, floats_of(e, vectors),
              element_address(b, row, f32_type(b), key),
              e->target.cpu->vector_bytes);
}

static void store_scores(const ScoreRow* row, Value key, Value scores) {
  Builder* b = &row->e->b;
  store(b, scores, element_address(b, row->scores, f32_type(b), key),
        row->e->target.cpu->vector_bytes);
}

// Keys past the end get -inf.
static Value score_of(const ScoreRow* row, Value key, Value products,
                      bool clipped) {
  Emitter* e = row->e;
  Builder* b = &e->b;
  const Attention* a = row->a;
  Point point = {{row->head, row->query, add(b, row->keys.first, key)},
                 KEYS,
                 (int)element_count(type_of(products)),
                 clipped};
  Evaluator evaluator = evaluator_at(e, &a->scoring.space, point);
  give_f32(&evaluator, &a->product, products);
  Value scores = evaluate_traced(&evaluator, &a->softmax.score);
  free_evaluator(&evaluator);
  Value inside = lane_mask(e, &a->scoring.space, &point);
  return inside.ptr ? choose(b, inside, scores, like(b, scores, -INFINITY))
                    : scores;
}

// Whether the score of any of the keys in these vectors may count.
static Value any_unmasked(const ScoreRow* row, Value key, int vectors,
                          bool clipped) {
  Builder* b = &row->e->b;
  Value scores =
      score_of(row, key, zero(b, floats_of(row->e, vectors)), clipped);
  Value masked = compare(b, LESS, scores, like(b, scores, MASKED_SCORE));
  return any_lane(
      b, binary(b, "arith.xori", masked, int_constant(b, type_of(masked), -1)));
}

// Steps `end` back over whole vectors of masked keys.
static Value skip_masked(const ScoreRow* row, Value end) {
  Builder* b = &row->e->b;
  int lanes = float_lanes(row->e);
  Type condition = int_type(b, 1);
  Loop loop = begin_while(b, 1, &end);
  Branch any = begin_choice(b, compare_const(b, GREATER, end, 0), condition);
  Value live = any_unmasked(row, add_const(b, end, -lanes), 1, false);
  otherwise(b, &any, compare_const(b, EQUAL, live, 0));
  continue_if(b, &loop, end_choice(b, &any, zero(b, condition)));
  end = add_const(b, end, -lanes);
  end_for(b, &loop);
  return end;
}

Value count_unmasked(const ScoreRow* row, Value peak) {
  Builder* b = &row->e->b;
  int lanes = float_lanes(row->e);
  Value count = row->keys.count;
  Value whole = whole_part(b, count, lanes);
  Value live;
  if (is_multiple(key_extent(row), lanes)) {
    live = skip_masked(row, count);
  } else {
    Type condition = int_type(b, 1);
    Branch tail = begin_choice(b, compare(b, LESS, whole, count), condition);
    otherwise(b, &tail, any_unmasked(row, whole, 1, true));
    Value needs_tail = end_choice(b, &tail, zero(b, condition));
    Branch all = begin_choice(b, needs_tail, type_of(count));
    otherwise(b, &all, count);
    live = end_choice(b, &all, skip_masked(row, whole));
  }
  // Masked keys do count in a row that has no others.
  Value greatest = extract_lane(b, peak, 0);
  Value has_others =
      binary(b, "arith.ori", compare_const(b, GREATER, live, 0),
             compare(b, GREATER, greatest, like(b, greatest, UNMASKED_SCORE)));
  return choose(b, has_others, live, count);
}

// Scores the keys from `begin` to `end`, this many vectors at a time.
static Value score_keys(const ScoreRow* row, Value begin, Value end,
                        int vectors, bool clipped, Value peak) {
  Builder* b = &row->e->b;
  int lanes = float_lanes(row->e);
  Loop loop =
      begin_for_carrying(b, begin, end, (int64_t)vectors * lanes, 1, &peak);
  Value products = load_keys(row->e, row->products, loop.index, vectors);
  Value scores = score_of(row, loop.index, products, clipped);
  store_scores(row, loop.index, scores);
  peak = greater_of(b, fold_halves(b, scores, lanes, greater_of), peak);
  end_for(b, &loop);
  return peak;
}

// A NaN may hide other scores from the peak, but makes its whole row NaN.
Value find_scores(const ScoreRow* row, Value peak) {
  Emitter* e = row->e;
  Builder* b = &e->b;
  int64_t lanes = float_lanes(e);
  Value count = row->keys.count;
  Value wide = whole_part(b, count, SCORE_VECTORS * lanes);
  Value whole = whole_part(b, count, lanes);
  peak =
      score_keys(row, index_constant(e, 0), wide, SCORE_VECTORS, false, peak);
  if (row->a->has_plain_mask ||
      !is_multiple(key_extent(row), SCORE_VECTORS * lanes)) {
    peak = score_keys(row, wide, whole, 1, false, peak);
    if (!is_multiple(key_extent(row), lanes)) {
      peak = score_keys(row, whole, count, 1, true, peak);
    }
    store_scores(row, round_up_const(b, count, lanes),
                 float_constant(b, floats_of(e, SCORE_VECTORS - 1), -INFINITY));
  }
  return fold_lanes(b, peak, greater_of);
}

Value find_weights(const ScoreRow* row, Value peak) {
  Emitter* e = row->e;
  Builder* b = &e->b;
  int lanes = float_lanes(e);
  // As many as leave registers for the polynomial's constants.
  int vectors = (int)min64(SCORE_VECTORS, e->target.cpu->tiles[0].vectors);
  int64_t step = (int64_t)vectors * lanes;
  Value shift = splat(b, extract_lane(b, peak, 0), step);
  Value sums = zero(b, floats_of(e, 1));
  Loop loop = begin_for_carrying(b, index_constant(e, 0), row->keys.count, step,
                                 1, &sums);
  Value weights = weight_of(
      b, sub(b, load_keys(e, row->scores, loop.index, vectors), shift));
  store_scores(row, loop.index, weights);
  sums = add(b, sums, fold_halves(b, weights, lanes, add));
  end_for(b, &loop);
  return sums;
}
