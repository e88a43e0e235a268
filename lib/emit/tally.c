#include "emit/tally.h"

#include <float.h>

#include "emit/shuffles.h"

enum { COUNT, MEAN, SPREAD };
enum { LARGEST, SUM };

static Value with_bits(Builder* b, const char* name, Value x, int64_t bits) {
  return binary(b, name, x, int_constant(b, type_of(x), bits));
}

static Value like(Builder* b, Value x, double number) {
  return float_constant(b, type_of(x), number);
}

static Value either(Builder* b, Value x, Value y) {
  return binary(b, "arith.ori", x, y);
}

static Value masked(Builder* b, Value mask, Value x, Value otherwise) {
  return mask.ptr ? choose(b, mask, x, otherwise) : x;
}

// Ranks are signed integers, of which the greatest is the best. An integer max
// is one quick instruction, where a float's NaN and -0 would take several.
typedef struct {
  Type type;  // of what is ranked
  Seeking seeks;
  bool is_unsigned;
  bool nan_is_worst;
} Ranking;

static int64_t greatest_rank(Type type) {
  return INT64_MAX >> (64 - bit_width(type));
}

// As many as there are NaNs of each sign.
static int64_t nan_count(Type type) {
  int fraction_bits = mlirTypeIsABF16(type)   ? 7
                      : bit_width(type) == 16 ? 10
                      : bit_width(type) == 32 ? FLT_MANT_DIG - 1
                                              : DBL_MANT_DIG - 1;
  return (1LL << fraction_bits) - 1;
}

// Orders floats, and is its own inverse.
static Value flip_negatives(Builder* b, Value bits) {
  Value signs = with_bits(b, "arith.shrsi", bits, bit_width(type_of(bits)) - 1);
  return binary(b, "arith.xori", bits, with_bits(b, "arith.shrui", signs, 1));
}

// NaNs lie at both ends of the order. This wraps one end round to the other.
static int64_t nan_shift(const Ranking* r) {
  return r->nan_is_worst ? nan_count(r->type) : -nan_count(r->type);
}

static Value oriented(Builder* b, const Ranking* r, Value bits) {
  int64_t flips = r->seeks == SEEKS_LEAST ? -1 : 0;
  if (r->is_unsigned) flips ^= ~greatest_rank(r->type);
  return flips ? with_bits(b, "arith.xori", bits, flips) : bits;
}

static Value rank_of(Builder* b, const Ranking* r, Value x) {
  Type integer = int_type(b, bit_width(r->type));
  if (!is_float(r->type)) return oriented(b, r, convert(b, x, integer));
  Value bits = flip_negatives(b, cast(b, "arith.bitcast", x, integer));
  return add_const(b, oriented(b, r, bits), nan_shift(r));
}

static Value float_of_rank(Builder* b, const Ranking* r, Value rank) {
  Value bits = oriented(b, r, add_const(b, rank, -nan_shift(r)));
  return cast(b, "arith.bitcast", flip_negatives(b, bits), r->type);
}

static bool uses_ranks(const Tallying* how) {
  if (how->kind != COMBINED) return how->kind == SELECTED;
  Type type = how->term_types[0];
  bool is_native = how->has_float_extremes && mlirTypeIsAF32(type) &&
                   how->combiner->identity != NOT_A_NUMBER;
  return how->combiner->seeks != SEEKS_NEITHER && is_float(type) && !is_native;
}

static Ranking ranking_of(const Tallying* how) {
  if (how->kind == SELECTED) {
    return (Ranking){how->term_types[0], how->selection->seeks,
                     how->selection->is_unsigned, false};
  }
  return (Ranking){how->term_types[0], how->combiner->seeks, false,
                   how->combiner->identity == NOT_A_NUMBER};
}

static Value term_rank(Builder* b, const Tallying* how, Value x) {
  Ranking ranking = ranking_of(how);
  // A comparison finds -0 and +0 equal.
  if (how->kind == SELECTED && is_float(type_of(x))) {
    x = add(b, x, like(b, x, 0));
  }
  return rank_of(b, &ranking, x);
}

static Type in_lanes(Type element, int lanes) {
  return lanes == 1 ? element : vector_type(lanes, element);
}

int tally_size(const Tallying* how) {
  if (how->kind == SQUARES) return SPREAD + 1;
  return how->kind == POWERS ? SUM + 1 : how->term_size;
}

Tally empty_tally(Builder* b, const Tallying* how, int lanes) {
  Type type = in_lanes(how->term_types[0], lanes);
  if (how->kind == SQUARES) {
    return (Tally){3, {zero(b, type), zero(b, type), zero(b, type)}};
  }
  if (how->kind == POWERS) {
    double lowest = bit_width(type) == 32 ? -FLT_MAX : -DBL_MAX;
    return (Tally){2, {float_constant(b, type, lowest), zero(b, type)}};
  }
  if (!uses_ranks(how)) {
    return (Tally){1, {identity_of(b, how->combiner, type)}};
  }
  Type rank = in_lanes(int_type(b, bit_width(type)), lanes);
  Tally tally = {how->term_size, {int_constant(b, rank, ~greatest_rank(type))}};
  for (int i = 1; i < tally.count; i++) {
    tally.values[i] = zero(b, in_lanes(how->term_types[i], lanes));
  }
  return tally;
}

static Value beats(Builder* b, const Selection* selection, Value later,
                   Value earlier) {
  return compare(b, selection->takes_last ? GREATER_EQUAL : GREATER, later,
                 earlier);
}

static Tally merge_selected(Builder* b, const Selection* selection,
                            const Tally* first, const Tally* second,
                            bool in_order) {
  const Value* x = first->values;
  const Value* y = second->values;
  Value wins = beats(b, selection, y[SELECTED_KEY], x[SELECTED_KEY]);
  if (!in_order) {
    Value tied = compare(b, EQUAL, y[SELECTED_KEY], x[SELECTED_KEY]);
    Value is_nearer = compare(b, selection->takes_last ? GREATER : LESS,
                              y[SELECTED_POSITION], x[SELECTED_POSITION]);
    wins = choose(b, tied, is_nearer, wins);
  }
  Tally merged = {first->count,
                  {binary(b, "arith.maxsi", x[SELECTED_KEY], y[SELECTED_KEY])}};
  for (int i = SELECTED_POSITION; i < merged.count; i++) {
    merged.values[i] = choose(b, wins, y[i], x[i]);
  }
  return merged;
}

// 1 / count, or 1 where there are no terms.
static Value share_of_each(Builder* b, Value count) {
  Value one = like(b, count, 1);
  return binary(b, "arith.divf", one,
                choose(b, compare(b, GREATER, count, one), count, one));
}

static Tally merge_squares(Builder* b, const Value* x, const Value* y) {
  Value count = add(b, x[COUNT], y[COUNT]);
  Value gap = sub(b, y[MEAN], x[MEAN]);
  Value move = mul(b, gap, mul(b, y[COUNT], share_of_each(b, count)));
  Value spread =
      mul_add(b, move, mul(b, gap, x[COUNT]), add(b, x[SPREAD], y[SPREAD]));
  return (Tally){3, {count, add(b, x[MEAN], move), spread}};
}

// exp(x - largest)
static Value power_below(Builder* b, Value x, Value largest) {
  Value power = unary(b, "math.exp", sub(b, x, largest));
  set_attr(defining_op(power), NEVER_POSITIVE_ATTR,
           mlirUnitAttrGet(b->context));
  return power;
}

static Tally merge_powers(Builder* b, const Value* x, const Value* y) {
  Value leads = compare(b, GREATER, x[LARGEST], y[LARGEST]);
  Value largest = choose(b, leads, x[LARGEST], y[LARGEST]);
  Value other = choose(b, leads, y[LARGEST], x[LARGEST]);
  Value scale = power_below(b, other, largest);
  return (Tally){2,
                 {largest, mul_add(b, choose(b, leads, y[SUM], x[SUM]), scale,
                                   choose(b, leads, x[SUM], y[SUM]))}};
}

Tally merge_tallies(Builder* b, const Tallying* how, const Tally* first,
                    const Tally* second, bool in_order) {
  const Value* x = first->values;
  const Value* y = second->values;
  if (how->kind == SQUARES) return merge_squares(b, x, y);
  if (how->kind == POWERS) return merge_powers(b, x, y);
  if (how->kind == SELECTED) {
    return merge_selected(b, how->selection, first, second, in_order);
  }
  const char* name = uses_ranks(how) ? "arith.maxsi" : how->combiner->name;
  return (Tally){1, {binary(b, name, x[0], y[0])}};
}

// Pairwise, which keeps the chain of dependent instructions short.
static Tally tally_one_by_one(Builder* b, const Tallying* how,
                              const Term* terms, int count, const Tally* none) {
  if (count > 1) {
    int half = count / 2;
    Tally first = tally_one_by_one(b, how, terms, half, none);
    Tally second = tally_one_by_one(b, how, terms + half, count - half, none);
    return merge_tallies(b, how, &first, &second, true);
  }
  Tally tally = {.count = how->term_size};
  memcpy(tally.values, terms->values, sizeof tally.values);
  if (uses_ranks(how)) tally.values[0] = term_rank(b, how, tally.values[0]);
  tally.values[0] = masked(b, terms->counts, tally.values[0], none->values[0]);
  return tally;
}

// The best of some float keys, unless one is NaN. Ranking it alone takes fewer
// instructions than ranking each.
static Tally best_of_floats(Builder* b, const Tallying* how, const Term* terms,
                            int count) {
  Tally best = {.count = how->term_size};
  if (count == 1) {
    memcpy(best.values, terms->values, sizeof best.values);
    return best;
  }
  Tally first = best_of_floats(b, how, terms, count / 2);
  Tally second = best_of_floats(b, how, terms + count / 2, count - count / 2);
  bool takes_last = how->selection->takes_last;
  const Tally* favourite = takes_last ? &second : &first;
  const Tally* other = takes_last ? &first : &second;
  Value upsets =
      compare(b, how->selection->seeks == SEEKS_LEAST ? LESS : GREATER,
              other->values[SELECTED_KEY], favourite->values[SELECTED_KEY]);
  for (int i = 0; i < best.count; i++) {
    best.values[i] = choose(b, upsets, other->values[i], favourite->values[i]);
  }
  return best;
}

static Value is_either_nan(Builder* b, Value x, Value y) {
  return either(b, compare(b, NOT_EQUAL, x, x), compare(b, NOT_EQUAL, y, y));
}

static Tally select_floats(Builder* b, const Tallying* how, const Term* terms,
                           int count) {
  Tally best = best_of_floats(b, how, terms, count);
  Value has_nan = {0};
  for (int i = 0; i < count; i += 2) {
    Value found =
        is_either_nan(b, terms[i].values[SELECTED_KEY],
                      terms[min64(i + 1, count - 1)].values[SELECTED_KEY]);
    has_nan = i == 0 ? found : either(b, has_nan, found);
  }
  Value rank = term_rank(b, how, best.values[SELECTED_KEY]);
  Type type = type_of(rank);
  best.values[SELECTED_KEY] =
      choose(b, has_nan, int_constant(b, type, greatest_rank(type)), rank);
  return best;
}

static bool is_product(const Term* term) {
  return op_is(defining_op(term->values[0]), "arith.mulf");
}

static Tally add_products(Builder* b, const Term* terms, int count) {
  Value sum = terms->values[0];
  for (int i = 1; i < count; i++) {
    Op product = defining_op(terms[i].values[0]);
    sum = mul_add(b, operand(product, 0), operand(product, 1), sum);
  }
  return (Tally){1, {sum}};
}

static Value add_up(Builder* b, const Value* values, int count) {
  if (count == 1) return values[0];
  Value first = add_up(b, values, count / 2);
  return add(b, first, add_up(b, values + count / 2, count - count / 2));
}

static Tally tally_squares(Builder* b, const Term* terms, int count) {
  Value nothing = like(b, terms->values[0], -0.0);
  Value ones[MAX_BATCH] = {0};
  Value counted[MAX_BATCH] = {0};
  for (int i = 0; i < count; i++) {
    ones[i] = masked(b, terms[i].counts, like(b, nothing, 1), nothing);
    counted[i] = masked(b, terms[i].counts, terms[i].values[0], nothing);
  }
  Value total = add_up(b, ones, count);
  Value mean = mul(b, add_up(b, counted, count), share_of_each(b, total));
  Value spread = nothing;
  for (int i = 0; i < count; i++) {
    Value gap =
        masked(b, terms[i].counts, sub(b, terms[i].values[0], mean), nothing);
    spread = mul_add(b, gap, gap, spread);
  }
  return (Tally){3, {total, mean, spread}};
}

static Tally tally_powers(Builder* b, const Term* terms, int count,
                          const Tally* none) {
  Value largest = none->values[LARGEST];
  for (int i = 0; i < count; i++) {
    Value x = terms[i].values[0];
    largest =
        choose(b, both(b, terms[i].counts, compare(b, GREATER, x, largest)), x,
               largest);
  }
  Value powers[MAX_BATCH] = {0};
  for (int i = 0; i < count; i++) {
    Value power = power_below(b, terms[i].values[0], largest);
    powers[i] = masked(b, terms[i].counts, power, none->values[SUM]);
  }
  return (Tally){2, {largest, add_up(b, powers, count)}};
}

Tally tally_terms(Builder* b, const Tallying* how, const Term* terms,
                  int count) {
  Tally none =
      empty_tally(b, how, (int)element_count(type_of(terms->values[0])));
  if (how->kind == SQUARES) return tally_squares(b, terms, count);
  if (how->kind == POWERS) return tally_powers(b, terms, count, &none);
  // The leading terms that fill all their lanes have shortcuts.
  bool adds = how->kind == COMBINED && how->combiner->identity == ZERO;
  bool selects_floats = how->kind == SELECTED && is_float(how->term_types[0]);
  int whole = 0;
  while (whole < count && !terms[whole].counts.ptr &&
         (selects_floats || (adds && is_product(&terms[whole])))) {
    whole++;
  }
  if (whole < 2) return tally_one_by_one(b, how, terms, count, &none);
  Tally first = adds ? add_products(b, terms, whole)
                     : select_floats(b, how, terms, whole);
  if (whole == count) return first;
  Tally rest = tally_one_by_one(b, how, terms + whole, count - whole, &none);
  return merge_tallies(b, how, &first, &rest, true);
}

static int lanes_of(const Tally* tally) {
  return (int)element_count(type_of(tally->values[0]));
}

// Merges the lanes whose numbers differ in one bit. In the result, that bit
// tells the second tally from the first.
static Tally merge_across_bit(Builder* b, const Tallying* how,
                              const Tally* first, const Tally* second,
                              int bit) {
  int lanes = lanes_of(first);
  Tally sides[] = {*first, *first};
  for (int side = 0; side < 2; side++) {
    int64_t mask[MAX_LANES];
    for (int i = 0; i < lanes; i++) {
      mask[i] = (i & ~bit) + side * bit + (i & bit ? lanes : 0);
    }
    for (int i = 0; i < first->count; i++) {
      sides[side].values[i] =
          shuffle(b, first->values[i], second->values[i], lanes, mask);
    }
  }
  return merge_tallies(b, how, &sides[0], &sides[1], false);
}

static Tally merge_halves(Builder* b, const Tallying* how, const Tally* tally) {
  int half = lanes_of(tally) / 2;
  Tally sides[] = {*tally, *tally};
  for (int side = 0; side < 2; side++) {
    for (int i = 0; i < tally->count; i++) {
      Value all = tally->values[i];
      sides[side].values[i] = half == 1
                                  ? extract_lane(b, all, side)
                                  : slice_lanes(b, all, side * half, half);
    }
  }
  return merge_tallies(b, how, &sides[0], &sides[1], false);
}

Tally merge_lanes(Builder* b, const Tallying* how, Tally* tallies, int count) {
  for (int bit = 1; bit < count; bit *= 2) {
    for (int i = 0; i < count; i += 2 * bit) {
      tallies[i] =
          merge_across_bit(b, how, &tallies[i], &tallies[i + bit], bit);
    }
  }
  Tally merged = tallies[0];
  while (lanes_of(&merged) > count) merged = merge_halves(b, how, &merged);
  return merged;
}

static Outcome selection_outcome(Builder* b, const Tallying* how, Value rank,
                                 Value held) {
  Type type = how->term_types[0];
  Value held_rank = term_rank(b, how, held);
  // An empty tally has the worst rank, and so cannot be told from such a term.
  Value doubt = compare_const(b, EQUAL, rank, ~greatest_rank(type));
  if (is_float(type)) {
    Value best = binary(b, "arith.maxsi", rank, held_rank);
    int64_t best_number = greatest_rank(type) - 2 * nan_count(type);
    doubt = either(b, doubt, compare_const(b, GREATER, best, best_number));
  }
  return (Outcome){beats(b, how->selection, rank, held_rank), doubt};
}

Outcome outcome_of(Builder* b, const Tallying* how, const Tally* tally,
                   Value given) {
  const Value* x = tally->values;
  if (how->kind == SELECTED) {
    return selection_outcome(b, how, x[SELECTED_KEY], given);
  }
  if (how->kind == COMBINED) {
    Ranking ranking = ranking_of(how);
    return (Outcome){.value = uses_ranks(how) ? float_of_rank(b, &ranking, x[0])
                                              : x[0]};
  }
  Value sum;
  if (how->kind == SQUARES) {
    Value gap = sub(b, x[MEAN], given);
    sum = mul_add(b, mul(b, gap, x[COUNT]), gap, x[SPREAD]);
  } else {
    sum = mul(b, x[SUM], unary(b, "math.exp", sub(b, x[LARGEST], given)));
  }
  return (Outcome){sum,
                   compare(b, NOT_EQUAL, sub(b, sum, sum), like(b, sum, 0))};
}
