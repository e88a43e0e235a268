#include "emit/softmax_match.h"

#include <float.h>
#include <math.h>

#include "emit/combiner.h"

bool match_traced_constant(const Traced* x, OpArray* passed, double* out) {
  Value value = trace_origin(*x, passed).value;
  int64_t bits;
  if (match_int(value, &bits)) {
    *out = bits != 0;
    return bit_width(type_of(value)) == 1;
  }
  Attr known = constant_attr(value);
  if (!known.ptr || !mlirAttributeIsAFloat(known)) return false;
  *out = mlirFloatAttrGetValueDouble(known);
  return true;
}

bool is_traced_constant(const Traced* x, double wanted, OpArray* passed) {
  double known;
  return match_traced_constant(x, passed, &known) && known == wanted;
}

// Where `x` is the op `name` of this constant and something else, moves on to
// that.
static bool skip_constant(Softmax* s, Traced* x, const char* name,
                          double wanted) {
  for (int side = 0; side < 2 && op_is(traced_op(x), name); side++) {
    Traced known = traced_operand(x, side);
    if (!is_traced_constant(&known, wanted, &s->ops)) continue;
    *x = trace_origin(traced_operand(x, 1 - side), &s->ops);
    return true;
  }
  return false;
}

bool match_fold(const Traced* yielded, int result_index, const char* name,
                Traced* term, Traced* start) {
  Op op = traced_op(yielded);
  if (!yielded->generic.has_reduction || !op_is(op, name)) return false;
  for (int side = 0; side < 2; side++) {
    *start = traced_operand(yielded, side);
    *term = traced_operand(yielded, 1 - side);
    if (!same_value(start->value,
                    accumulator_for(&yielded->generic, result_index))) {
      continue;
    }
    PointerMap needed = find_needed(&yielded->generic, VALUES(term->value));
    bool is_independent = true;
    for (int i = 0; i < result_count(yielded->generic.op); i++) {
      is_independent &=
          !map_find(&needed, accumulator_for(&yielded->generic, i).ptr);
    }
    map_free(&needed);
    return is_independent;
  }
  return false;
}

// Makes the reduction's loops the axes of a row, in order.
static bool span_row(const Softmax* s, Traced* yielded) {
  const Generic* generic = &yielded->generic;
  unsigned left = s->row_axes;
  for (int loop = 0; loop < generic->loops.rank; loop++) {
    int64_t extent = generic->loops.dims[loop];
    if (!generic->is_reduction[loop] || extent == 1) continue;
    if (!left) return false;
    int axis = __builtin_ctz(left);
    if (extent != s->axes.dims[axis]) return false;
    yielded->loops.dims[loop].per_axis[axis] = 1;
    left &= left - 1;
  }
  return !left;
}

// Whether `x` folds a row by the op `name`. The reduction's other results, such
// as an argmax, must be unused.
static bool match_row_fold(Softmax* s, const Traced* x, const char* name,
                           Traced* term, double* start) {
  TensorElement element;
  Generic generic;
  if (!match_element(x, &element) ||
      !match_generic(defining_op(element.tensor), &generic) ||
      !is_fusable(&generic) || (coordinate_axes(&element.at) & s->row_axes)) {
    return false;
  }
  int index = (int)mlirOpResultGetResultNumber(element.tensor);
  for (int i = 0; i < result_count(generic.op); i++) {
    if (i != index && has_uses(result(generic.op, i))) return false;
  }
  Traced yielded = yielded_at(&generic, &element);
  Traced first;
  if (!span_row(s, &yielded) ||
      !match_fold(&yielded, index, name, term, &first) ||
      !match_traced_constant(&first, &s->ops, start)) {
    return false;
  }
  add_op_once(&s->ops, generic.op);
  return true;
}

// The first that is asked about becomes the score.
static bool is_score(Softmax* s, const Traced* x) {
  Traced origin = trace_origin(*x, &s->ops);
  if (!s->score.value.ptr) s->score = origin;
  return same_traced(&origin, &s->score);
}

static bool is_maximum(Softmax* s, Traced x) {
  x = trace_unrounded(x, &s->ops);
  skip_constant(s, &x, "arith.maximumf", -INFINITY);
  Traced term;
  double start;
  bool matches = match_row_fold(s, &x, "arith.maximumf", &term, &start)
                     ? start <= -FLT_MAX
                     : match_row_fold(s, &x, "arith.maxnumf", &term, &start) &&
                           !(start > -FLT_MAX);
  if (!matches) return false;
  // Against a finite maximum, the powers of -inf are 0.
  s->is_safe |= !s->divides && isfinite(start);
  return is_score(s, &term);
}

static bool is_power(Softmax* s, Traced x) {
  x = trace_unrounded(x, &s->ops);
  if (!op_is(traced_op(&x), "math.exp")) return false;
  x = trace_unrounded(traced_operand(&x, 0), &s->ops);
  if (!op_is(traced_op(&x), "arith.subf")) return false;
  Traced score = traced_operand(&x, 0);
  return is_score(s, &score) && is_maximum(s, traced_operand(&x, 1));
}

bool is_softmax_sum(const Traced* x, Softmax* s) {
  Traced sum = trace_unrounded(*x, &s->ops);
  Traced term;
  double start;
  return match_row_fold(s, &sum, "arith.addf", &term, &start) && start == 0 &&
         is_power(s, term);
}

// Whether `x` is a division by the sum, of what `dividend` is then set to.
static bool divides_by_sum(Softmax* s, Traced x, Traced* dividend) {
  x = trace_unrounded(x, &s->ops);
  if (!op_is(traced_op(&x), "arith.divf")) return false;
  *dividend = traced_operand(&x, 0);
  Traced divisor = traced_operand(&x, 1);
  return is_softmax_sum(&divisor, s);
}

static bool is_share(Softmax* s, const Traced* x) {
  Traced dividend;
  if (!op_is(traced_op(x), "arith.mulf")) {
    return divides_by_sum(s, *x, &dividend) && is_power(s, dividend);
  }
  for (int side = 0; side < 2; side++) {
    if (divides_by_sum(s, traced_operand(x, side), &dividend)) {
      return is_traced_constant(&dividend, 1, &s->ops) &&
             is_power(s, traced_operand(x, 1 - side));
    }
  }
  return false;
}

// Goes past the negations of a condition, and flips `holds` for each.
static Traced skip_negations(Softmax* s, Traced x, bool* holds) {
  x = trace_origin(x, &s->ops);
  while (skip_constant(s, &x, "arith.xori", 1)) *holds = !*holds;
  return x;
}

// Whether `x` equals `holds` just where the score is -inf.
static bool tests_score(Softmax* s, Traced x, bool holds) {
  enum { ORDERED_EQUAL = 1, UNORDERED_OR_UNEQUAL = 13 };
  x = skip_negations(s, x, &holds);
  Op test = traced_op(&x);
  return op_is(test, "arith.cmpf") &&
         mlirIntegerAttrGetValueInt(get_attr(test, "predicate")) ==
             (holds ? ORDERED_EQUAL : UNORDERED_OR_UNEQUAL) &&
         skip_constant(s, &x, "arith.cmpf", -INFINITY) && is_score(s, &x);
}

// Whether `x` equals `holds` just where all scores of the row are -inf.
static bool tests_row(Softmax* s, Traced x, bool holds) {
  x = skip_negations(s, x, &holds);
  Traced term;
  double start;
  return match_row_fold(s, &x, holds ? "arith.andi" : "arith.ori", &term,
                        &start) &&
         start == holds && tests_score(s, term, holds);
}

bool match_softmax(const Traced* weight, Softmax* s) {
  Traced x = trace_unrounded(*weight, &s->ops);
  s->is_safe = op_is(traced_op(&x), "arith.select");
  if (s->is_safe) {
    Traced if_true = traced_operand(&x, 1);
    bool zero_if_true = is_traced_constant(&if_true, 0, &s->ops);
    Traced if_false = traced_operand(&x, 2);
    if ((!zero_if_true && !is_traced_constant(&if_false, 0, &s->ops)) ||
        !tests_row(s, traced_operand(&x, 0), zero_if_true)) {
      return false;
    }
    x = trace_unrounded(zero_if_true ? if_false : if_true, &s->ops);
  }
  s->divides = s->is_safe || !op_is(traced_op(&x), "math.exp");
  return s->divides ? is_share(s, &x) : is_power(s, x);
}
