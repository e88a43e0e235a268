#include "emit/facts.h"

#include <math.h>

// No tensor has more elements, and doubles are exact a good way beyond.
#define MAX_EXTENT 0x1p48
#define MAX_EXACT 0x1p52

Domain whole_domain(const Sizes* axes) {
  Domain domain = {0};
  for (int i = 0; i < axes->rank; i++) {
    Size extent = axes->dims[i];
    domain.axes[i].high =
        is_known(extent) ? fmax(0, (double)extent.factor - 1) : MAX_EXTENT;
  }
  return domain;
}

static const Interval unbounded = {-INFINITY, INFINITY};

static bool is_exact(Interval x) {
  return x.low >= -MAX_EXACT && x.high <= MAX_EXACT;
}

static Interval interval_sum(Interval x, Interval y) {
  if (!is_exact(x) || !is_exact(y)) return unbounded;
  return (Interval){x.low + y.low, x.high + y.high};
}

static Interval hull(Interval x, Interval y) {
  return (Interval){fmin(x.low, y.low), fmax(x.high, y.high)};
}

static Interval exactly(double value) { return (Interval){value, value}; }

static Interval scaled(Interval x, double scale) {
  if (!is_exact(x) || !is_exact(exactly(scale))) return unbounded;
  return hull(exactly(x.low * scale), exactly(x.high * scale));
}

Interval interval_of(const Index* line, const Domain* domain) {
  Interval sum = exactly((double)line->constant);
  for (int i = 0; i < MAX_DIMS; i++) {
    if (line->per_axis[i] == 0) continue;
    sum = interval_sum(sum, scaled(domain->axes[i], (double)line->per_axis[i]));
  }
  return sum;
}

bool fits_bits(Interval interval, int bits) {
  double limit = ldexp(1, bits - 1);
  return is_exact(interval) && interval.low >= -limit && interval.high < limit;
}

unsigned axes_of(const Index* line) {
  unsigned axes = 0;
  for (int i = 0; i < MAX_DIMS; i++) axes |= (line->per_axis[i] != 0U) << i;
  return axes;
}

static bool combine(int64_t x, int64_t y, int64_t scale, int64_t* out) {
  if (fabs((double)x) + fabs((double)y * (double)scale) > MAX_EXTENT) {
    return false;
  }
  *out = x + y * scale;
  return true;
}

bool combine_lines(const Index* x, const Index* y, int64_t scale, Index* out) {
  bool fits = combine(x->constant, y->constant, scale, &out->constant);
  for (int i = 0; fits && i < MAX_DIMS; i++) {
    fits = combine(x->per_axis[i], y->per_axis[i], scale, &out->per_axis[i]);
  }
  return fits;
}

bool match_comparison(Op op, Comparison* out) {
  if (!op_is(op, "arith.cmpi")) return false;
  int64_t predicate = mlirIntegerAttrGetValueInt(get_attr(op, "predicate"));
  if (predicate > GREATER_EQUAL) return false;
  *out = (Comparison)predicate;
  return bit_width(type_of(operand(op, 0))) > 1;
}

static bool is_integer(Type type) {
  return mlirTypeIsAIndex(type) ||
         (mlirTypeIsAInteger(type) && bit_width(type) <= 64);
}

static Fact any_value(Type type, unsigned axes) {
  Fact fact = {.range = unbounded, .axes = axes};
  if (is_integer(type) && bit_width(type) <= 32) {
    double limit = ldexp(1, bit_width(type) - 1);
    fact.range = limit == 1 ? (Interval){0, 1} : (Interval){-limit, limit - 1};
  }
  return fact;
}

static Fact line_fact(const Index* line, const Domain* domain) {
  return (Fact){.range = interval_of(line, domain),
                .axes = axes_of(line),
                .kind = EXACT_LINE,
                .line = *line};
}

static Fact constant_fact(int64_t value) {
  return line_fact(&(Index){.constant = value}, NULL);
}

// For a value that no op of the body computes.
static Fact leaf_fact(Value value) {
  Type type = type_of(value);
  int64_t known;
  if (!is_integer(type) || !match_int(value, &known) ||
      !is_exact(exactly((double)known))) {
    return any_value(type, 0);
  }
  return constant_fact(bit_width(type) == 1 ? known & 1 : known);
}

// An op with an integer result, and what is known of its first operands.
typedef struct {
  Op op;
  const Domain* domain;
  const Fact* in[3];
  Fact out;
} Deduction;

static void copy_operand(Deduction* d, int index) {
  d->out = *d->in[index];
  d->out.same_as = operand(d->op, index);
  d->out.cut = 0;
}

// False where the op may wrap around, which leaves nothing known.
static bool set_range(Deduction* d, Interval range) {
  if (!fits_bits(range, bit_width(type_of(result(d->op, 0))))) return false;
  d->out.range = range;
  return true;
}

static void deduce_sum(Deduction* d, const Fact* x, const Fact* y,
                       int64_t scale) {
  Index line;
  LineKind kind = x->kind < y->kind ? x->kind : y->kind;
  if (kind != NO_LINE && !combine_lines(&x->line, &y->line, scale, &line)) {
    kind = NO_LINE;
  }
  Interval range =
      kind == EXACT_LINE
          ? interval_of(&line, d->domain)
          : interval_sum(x->range, scaled(y->range, (double)scale));
  if (set_range(d, range) && kind != NO_LINE) {
    d->out.kind = kind;
    d->out.line = line;
  }
}

static void deduce_add(Deduction* d) { deduce_sum(d, d->in[0], d->in[1], 1); }

static void deduce_sub(Deduction* d) { deduce_sum(d, d->in[0], d->in[1], -1); }

static void deduce_mul(Deduction* d) {
  int factor = is_settled(d->in[1]);
  if (!is_settled(d->in[factor])) return;
  Fact none = constant_fact(0);
  deduce_sum(d, &none, d->in[1 - factor], (int64_t)d->in[factor]->range.low);
}

static void deduce_signed_cast(Deduction* d) {
  if (bit_width(type_of(operand(d->op, 0))) > 1 &&
      set_range(d, d->in[0]->range)) {
    d->out.kind = d->in[0]->kind;
    d->out.line = d->in[0]->line;
  }
}

static void deduce_unsigned_cast(Deduction* d) {
  if (d->in[0]->range.low >= 0) deduce_signed_cast(d);
}

static bool divides_naturals(const Deduction* d) {
  return d->in[0]->range.low >= 0 && is_exact(d->in[0]->range) &&
         is_settled(d->in[1]) && d->in[1]->range.low > 0;
}

static Interval quotient_range(const Deduction* d) {
  int64_t by = (int64_t)d->in[1]->range.low;
  int64_t low = (int64_t)d->in[0]->range.low / by;
  int64_t high = (int64_t)d->in[0]->range.high / by;
  return (Interval){(double)low, (double)high};
}

static void deduce_quotient(Deduction* d) {
  if (divides_naturals(d)) set_range(d, quotient_range(d));
}

static bool has_one_axis(const Index* line) {
  return is_power_of_two(axes_of(line));
}

// Notes where `line` passes from below `bound` to at least that, or back.
static void note_cut(Deduction* d, const Index* line, int64_t bound) {
  if (!has_one_axis(line)) return;
  int axis = __builtin_ctz(axes_of(line));
  double at = (double)(bound - line->constant) / (double)line->per_axis[axis];
  at = line->per_axis[axis] > 0 ? ceil(at) : floor(at) + 1;
  Interval span = d->domain->axes[axis];
  if (at > span.low && at <= span.high) d->out.cut = (int64_t)at;
}

// A remainder that wraps around once is a roll.
static void deduce_remainder(Deduction* d) {
  if (!divides_naturals(d)) return;
  Interval quotient = quotient_range(d);
  int64_t by = (int64_t)d->in[1]->range.low;
  if (quotient.low == quotient.high) {
    deduce_sum(d, d->in[0], d->in[1], -(int64_t)quotient.low);
    return;
  }
  set_range(d, (Interval){0, (double)by - 1});
  if (quotient.high == quotient.low + 1 && d->in[0]->kind == EXACT_LINE) {
    note_cut(d, &d->in[0]->line, by * (int64_t)quotient.high);
  }
}

// Bounds on the first operand minus the second. Where they straddle `bound`,
// also notes the cut.
static Interval difference(Deduction* d, int64_t bound) {
  const Fact* x = d->in[0];
  const Fact* y = d->in[1];
  Index line;
  if (x->kind != EXACT_LINE || y->kind != EXACT_LINE ||
      !combine_lines(&x->line, &y->line, -1, &line)) {
    return (Interval){x->range.low - y->range.high,
                      x->range.high - y->range.low};
  }
  note_cut(d, &line, bound);
  return interval_of(&line, d->domain);
}

static void deduce_extreme(Deduction* d, bool is_minimum) {
  const Fact* x = d->in[0];
  const Fact* y = d->in[1];
  Interval excess = difference(d, is_minimum);
  if (excess.high <= 0 || excess.low >= 0) {
    copy_operand(d, is_minimum ? excess.high > 0 : excess.low < 0);
    return;
  }
  double (*pick)(double, double) = is_minimum ? fmin : fmax;
  d->out.range = (Interval){pick(x->range.low, y->range.low),
                            pick(x->range.high, y->range.high)};
  if (x->kind != NO_LINE && y->axes == 0) {
    d->out.kind = CLAMPED_LINE;
    d->out.line = x->line;
  }
}

static void deduce_min(Deduction* d) { deduce_extreme(d, true); }

static void deduce_max(Deduction* d) { deduce_extreme(d, false); }

static void deduce_comparison(Deduction* d) {
  Comparison comparison;
  if (!match_comparison(d->op, &comparison)) return;
  bool is_order = comparison != EQUAL && comparison != NOT_EQUAL;
  int bound = comparison == LESS_EQUAL || comparison == GREATER;
  Interval excess = difference(d, bound);
  bool holds = false;  // of <, <= or ==
  if (is_order) {
    if (excess.low < bound && excess.high >= bound) return;
    holds = excess.high < bound;
  } else if (excess.low <= 0 && excess.high >= 0) {
    if (excess.low == 0) difference(d, 1);
    if (excess.low != excess.high) return;
    holds = true;
  }
  bool negates = comparison == NOT_EQUAL || comparison >= GREATER;
  d->out = constant_fact(holds != negates);
}

// An `and` or `or` of conditions, where one that is `neutral` changes nothing.
static void deduce_logic(Deduction* d, int neutral) {
  for (int i = 0; i < 2; i++) {
    if (!is_settled(d->in[i])) continue;
    copy_operand(d, d->in[i]->range.low == neutral ? 1 - i : i);
    return;
  }
}

static void deduce_and(Deduction* d) { deduce_logic(d, 1); }

static void deduce_or(Deduction* d) { deduce_logic(d, 0); }

static void deduce_select(Deduction* d) {
  if (is_settled(d->in[0])) {
    copy_operand(d, d->in[0]->range.low == 1 ? 1 : 2);
  } else {
    d->out.range = hull(d->in[1]->range, d->in[2]->range);
  }
}

static const struct {
  const char* op;
  void (*deduce)(Deduction* d);
  bool gives_condition;
} rules[] = {
    {"arith.addi", deduce_add, false},
    {"arith.subi", deduce_sub, false},
    {"arith.muli", deduce_mul, false},
    {"arith.minsi", deduce_min, false},
    {"arith.maxsi", deduce_max, false},
    {"arith.index_cast", deduce_signed_cast, false},
    {"arith.extsi", deduce_signed_cast, false},
    {"arith.trunci", deduce_signed_cast, false},
    {"arith.index_castui", deduce_unsigned_cast, false},
    {"arith.extui", deduce_unsigned_cast, false},
    {"arith.divsi", deduce_quotient, false},
    {"arith.divui", deduce_quotient, false},
    {"arith.floordivsi", deduce_quotient, false},
    {"arith.remsi", deduce_remainder, false},
    {"arith.remui", deduce_remainder, false},
    {"arith.cmpi", deduce_comparison, true},
    {"arith.andi", deduce_and, true},
    {"arith.ori", deduce_or, true},
};

static Fact deduce(const Facts* facts, Op op, Value made,
                   const Domain* domain) {
  const Fact* first = fact_of(facts, operand(op, 0));
  Deduction d = {.op = op, .domain = domain, .in = {first, first, first}};
  unsigned axes = 0;
  for (int i = 0; i < operand_count(op); i++) {
    const Fact* fact = fact_of(facts, operand(op, i));
    if (i < COUNT_OF(d.in)) d.in[i] = fact;
    axes |= fact->axes;
  }
  Type type = type_of(made);
  d.out = any_value(type, axes);
  if (op_is(op, "arith.select")) deduce_select(&d);
  for (int i = 0; is_integer(type) && i < COUNT_OF(rules); i++) {
    if (rules[i].gives_condition == (bit_width(type) == 1) &&
        op_is(op, rules[i].op)) {
      rules[i].deduce(&d);
    }
  }
  return is_settled(&d.out) ? constant_fact((int64_t)d.out.range.low) : d.out;
}

static void add_fact(Facts* facts, Value value, Fact fact) {
  map_insert(&facts->numbers, value.ptr)->number = facts->all.count;
  PUSH(facts->all, fact);
}

static void add_op(Facts* facts, Op op, const Coordinates* loops,
                   const Domain* domain) {
  for (int i = 0; i < operand_count(op); i++) {
    Value input = operand(op, i);
    if (!map_find(&facts->numbers, input.ptr)) {
      add_fact(facts, input, leaf_fact(input));
    }
  }
  for (int i = 0; i < result_count(op); i++) {
    Value made = result(op, i);
    if (op_is(op, "linalg.index")) {
      int64_t loop = indexed_loop(op);
      add_fact(facts, made, line_fact(&loops->dims[loop], domain));
    } else if (operand_count(op) == 0) {
      add_fact(facts, made, leaf_fact(made));
    } else {
      add_fact(facts, made, deduce(facts, op, made, domain));
    }
  }
}

Facts find_facts(const Generic* generic, const Coordinates* loops,
                 const Domain* domain) {
  Facts facts = {0};
  MlirBlock body = body_of(generic->op);
  for (int i = 0; i < argument_count(body); i++) {
    Coordinates element = operand_coordinates(generic, i, loops);
    unsigned axes = 0;
    for (int dim = 0; dim < element.rank; dim++) {
      axes |= axes_of(&element.dims[dim]);
    }
    Value input = argument(body, i);
    add_fact(&facts, input, any_value(type_of(input), axes));
  }
  FOR_EACH_OP(op, body) { add_op(&facts, op, loops, domain); }
  return facts;
}

void free_facts(Facts* facts) {
  free(facts->all.items);
  map_free(&facts->numbers);
}

const Fact* fact_of(const Facts* facts, Value value) {
  return &facts->all.items[map_find(&facts->numbers, value.ptr)->number];
}
