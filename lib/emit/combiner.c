#include "emit/combiner.h"

#include <math.h>

static const Combiner combiners[] = {
    {"arith.addf", ZERO, SEEKS_NEITHER, false},
    {"arith.addi", ZERO, SEEKS_NEITHER, false},
    {"arith.mulf", ONE, SEEKS_NEITHER, false},
    {"arith.muli", ONE, SEEKS_NEITHER, false},
    {"arith.andi", ALL_ONES, SEEKS_NEITHER, false},
    {"arith.ori", ZERO, SEEKS_NEITHER, false},
    {"arith.xori", ZERO, SEEKS_NEITHER, false},
    {"arith.maxsi", LEAST, SEEKS_GREATEST, false},
    {"arith.minsi", GREATEST, SEEKS_LEAST, false},
    {"arith.maxui", ZERO, SEEKS_GREATEST, true},
    {"arith.minui", ALL_ONES, SEEKS_LEAST, true},
    {"arith.maximumf", LEAST, SEEKS_GREATEST, false},
    {"arith.minimumf", GREATEST, SEEKS_LEAST, false},
    {"arith.maxnumf", NOT_A_NUMBER, SEEKS_GREATEST, false},
    {"arith.minnumf", NOT_A_NUMBER, SEEKS_LEAST, false},
};

// Other ways to add a term, and where each has the accumulator.
static const struct {
  const char* name;
  int position;
  const char* combiner;
} additions[] = {{"arith.subf", 0, "arith.addf"},
                 {"arith.subi", 0, "arith.addi"},
                 {"math.fma", 2, "arith.addf"}};

Value identity_of(Builder* b, const Combiner* combiner, Type type) {
  static const double floats[] = {[ZERO] = -0.0,
                                  [ONE] = 1,
                                  [LEAST] = -INFINITY,
                                  [GREATEST] = INFINITY,
                                  [NOT_A_NUMBER] = NAN};
  if (is_float(type)) {
    return float_constant(b, type, floats[combiner->identity]);
  }
  int64_t greatest = INT64_MAX >> (64 - bit_width(type));
  int64_t integers[] = {[ZERO] = 0,
                        [ONE] = 1,
                        [ALL_ONES] = -1,
                        [LEAST] = -greatest - 1,
                        [GREATEST] = greatest};
  return int_constant(b, type, integers[combiner->identity]);
}

// The combiner that `op` applies to its operand at `position`; may be null.
static const Combiner* combiner_at(Op op, int position) {
  const char* name = op_name(op);
  for (int i = 0; i < COUNT_OF(additions); i++) {
    if (op_is(op, additions[i].name) && position == additions[i].position) {
      name = additions[i].combiner;
    }
  }
  for (int i = 0; i < COUNT_OF(combiners); i++) {
    if (strcmp(name, combiners[i].name) == 0) return &combiners[i];
  }
  return NULL;
}

// A bit for each result whose accumulator `value` is computed from.
static unsigned accumulators_in(const Generic* generic, Value value) {
  PointerMap needed = find_needed(generic, VALUES(value));
  unsigned found = 0;
  for (int i = 0; i < result_count(generic->op); i++) {
    if (map_find(&needed, accumulator_for(generic, i).ptr)) found |= 1U << i;
  }
  map_free(&needed);
  return found;
}

// The one operand that depends on any accumulator, or -1.
static int carrying_operand(const Generic* generic, Op op) {
  int found = -1;
  for (int i = 0; i < operand_count(op); i++) {
    if (!accumulators_in(generic, operand(op, i))) continue;
    if (found >= 0) return -1;
    found = i;
  }
  return found;
}

static const Combiner* match_combiner(const Generic* generic, int index) {
  const Combiner* combiner = NULL;
  Value value = yielded_for(generic, index);
  while (!same_value(value, accumulator_for(generic, index))) {
    Op op = defining_op(value);
    int position = op.ptr ? carrying_operand(generic, op) : -1;
    const Combiner* next = position < 0 ? NULL : combiner_at(op, position);
    if (!next || (combiner && next != combiner)) return NULL;
    combiner = next;
    value = operand(op, position);
  }
  return combiner;
}

// A condition's truth table: the cases of key against best in which it holds.
enum { BELOW = 1, SAME = 2, ABOVE = 4, ALWAYS = 7, UNKNOWN = -1 };

typedef struct {
  const Generic* generic;
  Value best;
  Value key;  // null until a comparison names it
  bool is_signed, is_unsigned;
} Contest;

static int mirrored(int cases) {
  return (cases & SAME) | (cases & BELOW ? ABOVE : 0) |
         (cases & ABOVE ? BELOW : 0);
}

// In the order of arith's predicates.
static int predicate_cases(Contest* contest, Op op) {
  static const int floats[] = {
      0,      SAME,  ABOVE, ABOVE | SAME, BELOW, BELOW | SAME, BELOW | ABOVE,
      ALWAYS, SAME,  ABOVE, ABOVE | SAME, BELOW, BELOW | SAME, BELOW | ABOVE,
      0,      ALWAYS};
  static const int integers[] = {SAME,  BELOW | ABOVE, BELOW, BELOW | SAME,
                                 ABOVE, ABOVE | SAME,  BELOW, BELOW | SAME,
                                 ABOVE, ABOVE | SAME};
  enum { FIRST_SIGNED = 2, FIRST_UNSIGNED = 6 };
  int64_t predicate = mlirIntegerAttrGetValueInt(get_attr(op, "predicate"));
  if (op_is(op, "arith.cmpf")) return floats[predicate];
  contest->is_unsigned |= predicate >= FIRST_UNSIGNED;
  contest->is_signed |= predicate >= FIRST_SIGNED && predicate < FIRST_UNSIGNED;
  return integers[predicate];
}

static bool takes_part(Contest* contest, Value value) {
  if (same_value(value, contest->best)) return true;
  if (!contest->key.ptr && !accumulators_in(contest->generic, value)) {
    contest->key = value;
  }
  return same_value(value, contest->key);
}

static int comparison_cases(Contest* contest, Op op) {
  Value left = operand(op, 0);
  Value right = operand(op, 1);
  if (!takes_part(contest, left) || !takes_part(contest, right)) return UNKNOWN;
  int cases = predicate_cases(contest, op);
  if (same_value(left, right)) return cases & SAME ? ALWAYS : 0;
  return same_value(left, contest->best) ? mirrored(cases) : cases;
}

static int truth_table(Contest* contest, Value condition, int depth) {
  Op op = defining_op(condition);
  int64_t known;
  if (match_int(condition, &known)) return known ? ALWAYS : 0;
  if (op_is(op, "arith.cmpf") || op_is(op, "arith.cmpi")) {
    return comparison_cases(contest, op);
  }
  if (op_is(op, "math.isnan")) {
    return takes_part(contest, operand(op, 0)) ? 0 : UNKNOWN;
  }
  bool is_logic = op_is(op, "arith.andi") || op_is(op, "arith.ori") ||
                  op_is(op, "arith.xori");
  if (!is_logic || depth == 0) return UNKNOWN;
  int x = truth_table(contest, operand(op, 0), depth - 1);
  int y = truth_table(contest, operand(op, 1), depth - 1);
  if (x == UNKNOWN || y == UNKNOWN) return UNKNOWN;
  if (op_is(op, "arith.xori")) return x ^ y;
  return op_is(op, "arith.andi") ? x & y : x | y;
}

// The cases in which a result takes `*payload` in place of what it had.
static int replacing_cases(Contest* contest, int index, Value* payload) {
  enum { MAX_DEPTH = 6 };
  Op op = defining_op(yielded_for(contest->generic, index));
  if (!op_is(op, "arith.select")) return UNKNOWN;
  Value held = accumulator_for(contest->generic, index);
  bool keeps_if_true = same_value(operand(op, 1), held);
  *payload = operand(op, keeps_if_true ? 2 : 1);
  if ((!keeps_if_true && !same_value(operand(op, 2), held)) ||
      accumulators_in(contest->generic, *payload)) {
    return UNKNOWN;
  }
  int cases = truth_table(contest, operand(op, 0), MAX_DEPTH);
  return keeps_if_true && cases != UNKNOWN ? ALWAYS ^ cases : cases;
}

// Whether a min or max op, and not a select, keeps the best key.
static bool tracks_best(const Contest* contest, const Selection* selection,
                        const Combiner* combiner) {
  Op op = defining_op(yielded_for(contest->generic, selection->best));
  int side = same_value(operand(op, 1), contest->best);
  return combiner->seeks == selection->seeks &&
         combiner->is_unsigned == selection->is_unsigned &&
         same_value(operand(op, side), contest->best) &&
         same_value(operand(op, 1 - side), contest->key);
}

static bool match_selection(const Generic* generic, unsigned results, int best,
                            Combining* out) {
  Contest contest = {generic, accumulator_for(generic, best), {0}, 0, 0};
  Selection s = {.best = best};
  int cases = UNKNOWN;
  bool selects_key = false;
  for (int i = 0; i < result_count(generic->op); i++) {
    if (!(results >> i & 1)) continue;
    Value payload = {0};
    int own = replacing_cases(&contest, i, &payload);
    if (own == UNKNOWN || (s.count > 0 && own != cases)) return false;
    cases = own;
    selects_key |= i == best && same_value(payload, contest.key);
    s.results[s.count] = i;
    s.payloads[s.count++] = payload;
  }
  int strict = cases & ~SAME;
  if ((strict != BELOW && strict != ABOVE) ||
      (contest.is_signed && contest.is_unsigned)) {
    return false;
  }
  s.key = contest.key;
  s.seeks = strict == BELOW ? SEEKS_LEAST : SEEKS_GREATEST;
  s.is_unsigned = contest.is_unsigned;
  s.takes_last = cases & SAME;
  const Combiner* combiner = out->combiners[best];
  if (combiner ? !tracks_best(&contest, &s, combiner) : !selects_key) {
    return false;
  }
  out->selection = s;
  return true;
}

static unsigned needed_results(const Generic* generic) {
  int count = result_count(generic->op);
  unsigned needed = 0;
  for (int i = 0; i < count; i++) {
    if (has_uses(result(generic->op, i))) needed |= 1U << i;
  }
  for (unsigned before = 0; before != needed;) {
    before = needed;
    for (int i = 0; i < count; i++) {
      if (!(before >> i & 1)) continue;
      needed |= accumulators_in(generic, yielded_for(generic, i));
    }
  }
  return needed;
}

bool match_combining(const Generic* generic, Combining* out) {
  int count = result_count(generic->op);
  if (count > MAX_REDUCED_RESULTS) return false;
  *out = (Combining){0};
  unsigned needed = needed_results(generic);
  unsigned selected = 0;
  for (int i = 0; i < count; i++) {
    if (!(needed >> i & 1)) continue;
    out->combiners[i] = match_combiner(generic, i);
    if (!out->combiners[i]) selected |= 1U << i;
  }
  for (int best = 0; selected && best < count; best++) {
    if (!match_selection(generic, selected, best, out)) continue;
    if (!has_uses(result(generic->op, best))) out->combiners[best] = NULL;
    return true;
  }
  return needed && !selected;
}
