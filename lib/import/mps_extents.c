// Arithmetic and checks on the extents of mps tensors. All of it folds where
// extents are constants, so that one converter serves static and dynamic
// shapes, and a check fails as early as it can.
#include <stdarg.h>

#include "import/mps.h"

Extents sub_extents(Extents extents, int first, int count) {
  Extents part = {.rank = count};
  memcpy(part.dims, extents.dims + first, count * sizeof part.dims[0]);
  return part;
}

Extents spliced(Extents extents, int at, int removed, Extents inserted) {
  Extents out = sub_extents(extents, 0, at);
  for (int dim = 0; dim < inserted.rank; dim++) {
    out.dims[out.rank++] = inserted.dims[dim];
  }
  for (int dim = at + removed; dim < extents.rank; dim++) {
    out.dims[out.rank++] = extents.dims[dim];
  }
  return out;
}

Extents without_axes(Extents extents, unsigned axes) {
  Extents out = {0};
  for (int dim = 0; dim < extents.rank; dim++) {
    if (!has_axis(axes, dim)) out.dims[out.rank++] = extents.dims[dim];
  }
  return out;
}

bool is_known_as(Value x, int64_t wanted) {
  int64_t known = 0;
  return match_int(x, &known) && known == wanted;
}

bool is_same_extent(Value x, Value y) {
  int64_t known = 0;
  return same_value(x, y) || (match_int(y, &known) && is_known_as(x, known));
}

int64_t extent_product(int64_t x, int64_t y) {
  int64_t product;
  return __builtin_mul_overflow(x, y, &product)
             ? SATURATED
             : max64(min64(product, SATURATED), -SATURATED);
}

Value extent_times(Builder* b, Value x, Value y) {
  int64_t first = 0;
  int64_t second = 0;
  return match_int(x, &first) && match_int(y, &second)
             ? index_value(b, extent_product(first, second))
             : mul(b, x, y);
}

Value count_of(Builder* b, Extents extents) {
  Value count = index_value(b, 1);
  for (int dim = 0; dim < extents.rank; dim++) {
    count = extent_times(b, count, extents.dims[dim]);
  }
  return count;
}

// Conditions.

static Value truth(Builder* b, bool holds) {
  return int_constant(b, int_type(b, 1), holds);
}

Value test_extent(Builder* b, Value x, Comparison comparison, Value y) {
  int64_t first = 0;
  int64_t second = 0;
  if (comparison == GREATER_EQUAL && is_known_as(y, 0) &&
      op_is(defining_op(x), "tensor.dim")) {
    return truth(b, true);
  }
  if (!same_value(x, y) && !(match_int(x, &first) && match_int(y, &second))) {
    return compare(b, comparison, x, y);
  }
  const bool outcomes[] = {
      [EQUAL] = first == second,  [NOT_EQUAL] = first != second,
      [LESS] = (first < second),  [LESS_EQUAL] = first <= second,
      [GREATER] = first > second, [GREATER_EQUAL] = first >= second};
  return truth(b, outcomes[comparison]);
}

Value test_const(Builder* b, Value x, Comparison comparison, int64_t y) {
  return test_extent(b, x, comparison, index_value(b, y));
}

Value pick(Builder* b, Value condition, Value if_true, Value if_false) {
  int64_t known = 0;
  if (match_int(condition, &known)) return known ? if_true : if_false;
  return is_same_extent(if_true, if_false)
             ? if_true
             : choose(b, condition, if_true, if_false);
}

Value all_hold(Builder* b, Values conditions) {
  Value all = truth(b, true);
  for (int i = 0; i < conditions.count; i++) {
    int64_t known = 0;
    Value next = conditions.items[i];
    all = match_int(next, &known) ? (known ? all : next)
                                  : pick(b, all, next, all);
  }
  return all;
}

Value either_holds(Builder* b, Value first, Value second) {
  int64_t known = 0;
  if (match_int(second, &known)) return known ? second : first;
  return pick(b, first, first, second);
}

Value lies_within(Builder* b, Value x, Value low, Value high) {
  Value above = test_extent(b, x, GREATER_EQUAL, low);
  return all_hold(b, VALUES(above, test_extent(b, x, LESS_EQUAL, high)));
}

// Checks.

static void refuse_with_values(Call* c, const char* message, Values values) {
  Text text = {0};
  for (int i = 0; i < values.count; i++) {
    const char* slot = strstr(message, "{}");
    if (!slot) break;
    int64_t known = 0;
    append_bytes(&text, message, slot - message);
    if (match_int(values.items[i], &known)) {
      append_format(&text, "%lld", (long long)known);
    } else {
      append_format(&text, "?");
    }
    message = slot + 2;
  }
  append_format(&text, "%s", message);
  refuse_call(c, "%s", text.data);
  free(text.data);
}

bool expect(Call* c, Value condition, Values values, const char* format, ...) {
  int64_t known = 0;
  bool is_known = match_int(condition, &known);
  if (c->failed || known) return !c->failed;
  char message[400];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  if (is_known) {
    refuse_with_values(c, message, values);
  } else {
    require_shapes(c->b, condition, values, "%s: %s", op_name(c->op), message);
  }
  return !c->failed;
}

// Returns the constant one, if either is.
static Value expect_equal(Call* c, Value x, Value y, const char* reason,
                          Value first, Value second) {
  int64_t known = 0;
  Value holds = test_extent(c->b, x, EQUAL, y);
  if (match_int(holds, &known)) {
    require_of(c, known, reason, first, second);
  } else {
    expect(c, holds, VALUES(x, y), "%s: extents {} and {}", reason);
  }
  return match_int(y, &known) ? y : x;
}

bool expect_same(Call* c, Extents x, Extents y, const char* reason, Value first,
                 Value second) {
  require_of(c, x.rank == y.rank, reason, first, second);
  for (int dim = 0; dim < x.rank && !c->failed; dim++) {
    expect_equal(c, x.dims[dim], y.dims[dim], reason, first, second);
  }
  return !c->failed;
}

bool expect_valid(Call* c, Extents extents) {
  int64_t count = 1;
  for (int dim = 0; dim < extents.rank; dim++) {
    int64_t known = 1;
    Value extent = extents.dims[dim];
    expect(c, test_const(c->b, extent, GREATER_EQUAL, 0), VALUES(extent),
           "the extent {} is negative");
    match_int(extent, &known);
    count = extent_product(count, max64(known, 1));
  }
  return REQUIRE(c, count < SATURATED, "the result is too large");
}

// An indexing map cannot depend on what an extent turns out to be.
Extents broadcast_extents(Call* c, Extents x, Extents y, const char* reason,
                          Value first, Value second) {
  Extents full = x.rank >= y.rank ? x : y;
  for (int back = 1; back <= min64(x.rank, y.rank); back++) {
    Value left = x.dims[x.rank - back];
    Value right = y.dims[y.rank - back];
    int64_t known = 0;
    bool is_static_pair = match_int(left, &known) && match_int(right, &known);
    char* why = format_string(
        "%s%s", reason,
        is_static_pair ? ""
                       : " (only mps.broadcast_to stretches a dynamic extent "
                         "that is 1)");
    full.dims[full.rank - back] =
        is_known_as(left, 1) ? right
        : is_known_as(right, 1)
            ? left
            : expect_equal(c, left, right, why, first, second);
    free(why);
  }
  return full;
}

// An error names the first pair that is known to clash.
Extents common_extents(Call* c, Values tensors) {
  static const char reason[] = "the shapes do not broadcast";
  Extents full = {0};
  for (int i = 0; i < tensors.count; i++) {
    Value next = tensors.items[i];
    Extents extents = extents_of(c->b, next);
    for (int earlier = 0; earlier < i - 1; earlier++) {
      Value other = tensors.items[earlier];
      if (!is_static(type_of(other)) || !is_static(type_of(next))) continue;
      broadcast_extents(c, extents_of(c->b, other), extents, reason, other,
                        next);
    }
    full = broadcast_extents(c, full, extents, reason,
                             tensors.items[max64(i - 1, 0)], next);
  }
  return full;
}
