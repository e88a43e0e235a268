#include "emit/attention_form.h"

#include <math.h>

#include "emit/facts.h"

// These bound the search through a score's ops.
enum { MAX_STEPS = 512, MAX_DEPTH = 40 };

// A scale outside this range could overflow, if it were moved.
static bool is_movable_scale(double scale) {
  return scale >= 0x1p-30 && scale <= 0x1p30;
}

static Traced origin_of(const Traced* x) {
  OpArray passed = {0};
  Traced origin = trace_origin(*x, &passed);
  free(passed.items);
  return origin;
}

static double rounded(double number, Type type) {
  return mlirFloatAttrGetValueDouble(
      mlirFloatAttrDoubleGet(mlirTypeGetContext(type), type, number));
}

// A condition counts as 0 or 1.
static bool match_number(const Traced* x, OpArray* passed, double* out) {
  Traced origin = trace_origin(*x, passed);
  if (!op_is(traced_op(&origin), "arith.truncf")) {
    return match_traced_constant(&origin, passed, out);
  }
  Traced wide = traced_operand(&origin, 0);
  if (!match_number(&wide, passed, out)) return false;
  *out = rounded(*out, type_of(origin.value));
  return true;
}

// The factors.

// Where `x` widens, copies or scales another value, moves on to that.
static bool step_back(Traced* x, double* scale, OpArray* passed) {
  Op op = traced_op(x);
  Traced inner;
  if (op_is(op, "arith.extf")) {
    *x = traced_operand(x, 0);
    return true;
  }
  if (enter_producer(x, &inner) && !inner.generic.has_reduction) {
    add_op_once(passed, inner.generic.op);
    *x = inner;
    return true;
  }
  bool divides = op_is(op, "arith.divf");
  for (int side = divides; side < 2 && (divides || op_is(op, "arith.mulf"));
       side++) {
    double number;
    int count = passed->count;
    inner = traced_operand(x, side);
    if (match_number(&inner, passed, &number)) {
      number = divides ? *scale / number : *scale * number;
      if (!is_movable_scale(number)) return false;
      *scale = number;
      *x = traced_operand(x, 1 - side);
      return true;
    }
    passed->count = count;
  }
  return false;
}

// Stops at a tensor, rather than within the op that computes it.
static AttentionFactor find_factor(AttentionForm* form, Traced x,
                                   const Space* space, int group) {
  AttentionFactor factor = {.space = space, .group = group};
  Op product = x.generic.op;
  double scale = 1;
  int needed = 0;
  TensorElement element;
  do {
    if (!same_op(x.generic.op, product) && !match_element(&x, &element)) {
      continue;
    }
    factor.value = x;
    factor.scale = scale;
    needed = form->factor_ops.count;
  } while (step_back(&x, &scale, &form->factor_ops));
  form->factor_ops.count = needed;
  factor.source = source_of(&factor.value);
  factor.is_stored = match_element(&factor.value, &element) &&
                     mlirValueIsABlockArgument(element.tensor);
  return factor;
}

// The longest axis of the queries goes outermost, so that a tile of them spans
// few positions of the sequence.
static void regroup(AttentionForm* form) {
  Space* space = &form->scoring;
  Group* heads = &space->groups[HEADS];
  Group* queries = &space->groups[QUERIES];
  unsigned shared =
      traced_axes(&form->key.value) | traced_axes(&form->value.value);
  int kept = 0;
  for (int i = 0; i < heads->count; i++) {
    int axis = heads->axes[i];
    if (shared >> axis & 1) {
      heads->axes[kept++] = axis;
    } else {
      queries->axes[queries->count++] = axis;
    }
  }
  heads->count = kept;
  for (int i = queries->count - 1; i > 0; i--) {
    int inner = queries->axes[i];
    int outer = queries->axes[i - 1];
    if (estimate(space->axes.dims[inner]) > estimate(space->axes.dims[outer])) {
      queries->axes[i] = outer;
      queries->axes[i - 1] = inner;
    }
  }
  form->mixing.groups[HEADS] = *heads;
  form->mixing.groups[QUERIES] = *queries;
}

// The score, with some comparisons' outcomes assumed.

typedef struct {
  enum {
    ANYTHING,
    MODERATE,  // no larger than a modest multiple of the product
    SCALED,    // `number` times the product
    NUMBER
  } kind;
  double number;
  Traced equal;  // the simplest value that it is known to equal
} Outcome;

typedef struct {
  const AttentionForm* form;
  const KeyLimit* assumed;  // each comes out as its `keeps_if`
  int assumed_count;
  int steps, depth;
  ARRAY(Traced) comparisons;  // the others that were met
} Walk;

static bool is_number(const Outcome* x, double number) {
  return x->kind == NUMBER && x->number == number;
}

static bool is_masked(const Outcome* x) {
  return x->kind == NUMBER && x->number < MASKED_SCORE;
}

static void set_number(Outcome* out, double number) {
  out->kind = NUMBER;
  out->number = number;
}

static void judge_sum(const Outcome* x, const Outcome* y, Outcome* out) {
  if (is_number(y, 0)) {
    *out = *x;
  } else if (x->kind == NUMBER && y->kind == NUMBER) {
    set_number(out, x->number + y->number);
  } else if (is_number(y, -INFINITY) || (is_masked(y) && x->kind != ANYTHING)) {
    set_number(out, y->number);
  }
}

static void judge_multiple(const Outcome* x, double by, Outcome* out) {
  if (by == 1) {
    *out = *x;
  } else if (x->kind == NUMBER || is_movable_scale(fabs(by))) {
    out->kind = x->kind;
    out->number = x->number * by;
  }
}

// For an op whose operands may change places.
static void judge_commuting(Op op, const Outcome* x, const Outcome* y,
                            Outcome* out) {
  if (y->kind != NUMBER || out->kind != ANYTHING) return;
  bool is_condition = bit_width(type_of(result(op, 0))) == 1;
  if (op_is(op, "arith.addf")) {
    judge_sum(x, y, out);
  } else if (op_is(op, "arith.mulf")) {
    judge_multiple(x, y->number, out);
  } else if (is_condition && op_is(op, "arith.andi")) {
    *out = is_number(y, 0) ? *y : *x;
  } else if (is_condition && op_is(op, "arith.ori")) {
    *out = is_number(y, 0) ? *x : *y;
  } else if (is_condition && op_is(op, "arith.xori") && x->kind == NUMBER) {
    set_number(out, x->number != y->number);
  }
}

static void judge_op(Op op, const Outcome* in, Outcome* out) {
  if (op_is(op, "arith.select")) {
    if (in[0].kind == NUMBER) {
      *out = in[is_number(&in[0], 0) ? 2 : 1];
    } else if (is_number(&in[1], -INFINITY) && is_number(&in[2], -INFINITY)) {
      *out = in[1];
    }
  } else if (op_is(op, "arith.truncf") && in[0].kind == NUMBER) {
    set_number(out, rounded(in[0].number, type_of(result(op, 0))));
  } else if (op_is(op, "arith.truncf") || op_is(op, "math.tanh")) {
    out->kind = in[0].kind == ANYTHING ? ANYTHING : MODERATE;
  } else if (op_is(op, "arith.divf")) {
    if (in[1].kind == NUMBER) judge_multiple(&in[0], 1 / in[1].number, out);
  } else if (operand_count(op) == 2) {
    judge_commuting(op, &in[0], &in[1], out);
    judge_commuting(op, &in[1], &in[0], out);
  }
}

static void judge_comparison(Walk* walk, Outcome* out) {
  for (int i = 0; i < walk->assumed_count; i++) {
    if (same_traced(&walk->assumed[i].comparison, &out->equal)) {
      set_number(out, walk->assumed[i].keeps_if);
      return;
    }
  }
  for (int i = 0; i < walk->comparisons.count; i++) {
    if (same_traced(&walk->comparisons.items[i], &out->equal)) return;
  }
  PUSH(walk->comparisons, out->equal);
}

static void judge(Walk* walk, const Traced* x, Outcome* out) {
  *out = (Outcome){.equal = origin_of(x)};
  Op op = traced_op(&out->equal);
  OpArray passed = {0};
  TensorElement element;
  if (match_traced_constant(&out->equal, &passed, &out->number)) {
    out->kind = NUMBER;
  } else if (match_element(&out->equal, &element)) {
    if (same_value(element.tensor, walk->form->a->product.tensor)) {
      out->kind = SCALED;
      out->number = walk->form->query.scale * walk->form->key.scale;
    }
  } else if (op_is(op, "arith.cmpi")) {
    judge_comparison(walk, out);
  } else if (op.ptr && operand_count(op) > 0 && ++walk->steps <= MAX_STEPS &&
             walk->depth < MAX_DEPTH) {
    Outcome* in = NEW(Outcome, operand_count(op));
    walk->depth++;
    for (int i = 0; i < operand_count(op); i++) {
      Traced input = traced_operand(&out->equal, i);
      judge(walk, &input, &in[i]);
    }
    walk->depth--;
    judge_op(op, in, out);
    free(in);
  }
  free(passed.items);
}

static Outcome score_assuming(const AttentionForm* form, const KeyLimit* limits,
                              int count) {
  Walk walk = {.form = form, .assumed = limits, .assumed_count = count};
  Outcome score;
  judge(&walk, &form->a->softmax.score, &score);
  free(walk.comparisons.items);
  return score;
}

// The limits.

// What an integer gains from one key to the next, if that is a constant.
static bool match_slope(const Traced* x, int axis, int depth, int64_t* out) {
  Traced origin = origin_of(x);
  Op op = traced_op(&origin);
  *out = 0;
  if (!(traced_axes(&origin) >> axis & 1)) return true;
  if (op_is(op, "linalg.index")) {
    *out = origin.loops.dims[indexed_loop(op)].per_axis[axis];
    return true;
  }
  bool subtracts = op_is(op, "arith.subi");
  if (depth == 0 || bit_width(type_of(origin.value)) < 32 ||
      !(subtracts || op_is(op, "arith.addi") || op_is(op, "arith.index_cast") ||
        op_is(op, "arith.extsi") || op_is(op, "arith.trunci"))) {
    return false;
  }
  for (int i = 0; i < operand_count(op); i++) {
    Traced input = traced_operand(&origin, i);
    int64_t slope;
    if (!match_slope(&input, axis, depth - 1, &slope)) return false;
    *out += subtracts && i == 1 ? -slope : slope;
  }
  return true;
}

// Completes a limit that has its comparison and `keeps_if`.
static bool match_bound(const AttentionForm* form, KeyLimit* limit) {
  enum { MAX_SLOPE_DEPTH = 8 };
  Comparison order;
  if (!match_comparison(traced_op(&limit->comparison), &order) ||
      order < LESS) {
    return false;
  }
  int axis = form->scoring.groups[KEYS].axes[0];
  int64_t slopes[2];
  for (int side = 0; side < 2; side++) {
    Traced x = traced_operand(&limit->comparison, side);
    if (!match_slope(&x, axis, MAX_SLOPE_DEPTH, &slopes[side])) return false;
  }
  limit->key_side = slopes[0] < slopes[1];
  bool holds_below = (order < GREATER) != limit->key_side;
  bool holds_at_bound = order == LESS_EQUAL || order == GREATER_EQUAL;
  limit->is_upper = holds_below == limit->keeps_if;
  limit->excess = holds_below == holds_at_bound;
  return llabs(slopes[0] - slopes[1]) == 1;
}

static void try_limit(AttentionForm* form, const Traced* comparison,
                      bool takes_finite) {
  for (int masks_if = 0; masks_if < 2; masks_if++) {
    KeyLimit limit = {.comparison = *comparison, .keeps_if = masks_if};
    Outcome beyond = score_assuming(form, &limit, 1);
    bool is_finite = !is_number(&beyond, -INFINITY);
    limit.keeps_if = !masks_if;
    if (is_masked(&beyond) && (takes_finite || !is_finite) &&
        form->limit_count < MAX_KEY_LIMITS && match_bound(form, &limit)) {
      form->has_finite_mask |= is_finite;
      form->limits[form->limit_count++] = limit;
      return;
    }
  }
}

// Returns the score within them.
static Outcome find_limits(AttentionForm* form, bool takes_finite) {
  Walk walk = {.form = form};
  Outcome score;
  judge(&walk, &form->a->softmax.score, &score);
  form->limit_count = 0;
  form->has_finite_mask = false;
  for (int i = 0;
       form->scoring.groups[KEYS].count == 1 && i < walk.comparisons.count;
       i++) {
    try_limit(form, &walk.comparisons.items[i], takes_finite);
  }
  free(walk.comparisons.items);
  return score_assuming(form, form->limits, form->limit_count);
}

static void find_score(AttentionForm* form) {
  Outcome kept = find_limits(form, true);
  // Keys under a finite mask may be skipped only if the kept ones outweigh
  // them, which a second mask could undo.
  if (form->has_finite_mask && kept.kind != MODERATE && kept.kind != SCALED) {
    kept = find_limits(form, false);
  }
  form->kept_score = defined_inside(kept.equal.value, kept.equal.generic.op)
                         ? kept.equal
                         : form->a->softmax.score;
  if (kept.kind == SCALED && is_movable_scale(kept.number)) {
    form->score_scale = kept.number;
  }
}

// Only where the program rounds them or the result itself, and there are too
// many queries for memory to hide the further products.
static bool should_round_weights(const AttentionForm* form) {
  enum { HIDDEN_QUERIES = 16 };
  const Attention* a = form->a;
  if (estimate(extent_in(form, QUERIES)) <= HIDDEN_QUERIES) return false;
  Op mixing = a->mixing.op;
  bool rounds = bit_width(type_of(result(a->kernel.root.op, 0))) < 32;
  for (int i = 0; i < operand_count(mixing); i++) {
    rounds |= has_op(a->ops, defining_op(operand(mixing, i))) &&
              bit_width(type_of(operand(mixing, i))) < 32;
  }
  return rounds || bit_width(type_of(result(mixing, 0))) < 32;
}

// The one op that reads the tensor's elements, if that is as this operand.
static Op only_reader(Value tensor, int position) {
  if (!tensor.ptr || !has_one_use(tensor)) return (Op){0};
  MlirOpOperand use = mlirValueGetFirstUse(tensor);
  Op user = mlirOpOperandGetOwner(use);
  if (!op_is(user, "linalg.generic")) return (Op){0};
  Value element =
      argument(body_of(user), (int)mlirOpOperandGetOperandNumber(use));
  if (!has_one_use(element)) return (Op){0};
  use = mlirValueGetFirstUse(element);
  return (int)mlirOpOperandGetOperandNumber(use) == position
             ? mlirOpOperandGetOwner(use)
             : (Op){0};
}

AttentionForm* find_attention_form(const Attention* a) {
  AttentionForm* form = NEW(AttentionForm, 1);
  form->a = a;
  form->scoring = a->scoring.space;
  form->mixing = a->mixing.space;
  form->query = find_factor(form, a->query, &form->scoring, QUERIES);
  form->key = find_factor(form, a->scoring.shared, &form->scoring, KEYS);
  form->value = find_factor(form, a->mixing.shared, &form->mixing, KEYS);
  regroup(form);
  find_score(form);
  form->rounds_weights = should_round_weights(form);
  Op quotient = only_reader(result(a->mixing.op, 0), 0);
  form->divides_late = op_is(quotient, "arith.divf") &&
                       same_op(quotient, only_reader(a->late_sum.tensor, 1));
  return form;
}

void free_attention_form(AttentionForm* form) {
  if (!form) return;
  free(form->factor_ops.items);
  free(form);
}

bool has_key_limit(const AttentionForm* form, bool is_upper) {
  for (int i = 0; i < form->limit_count; i++) {
    if (form->limits[i].is_upper == is_upper) return true;
  }
  return false;
}
