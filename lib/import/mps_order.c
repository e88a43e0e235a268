// The mps ops whose results depend on the order of elements: scatters, sorts
// and running totals.
#include "import/mps.h"
#include "ir/order.h"

// Scatters.

static ScatterLayout layout_along(int axis, int depth, int rank) {
  ScatterLayout layout = {.depth = depth};
  for (int i = 0; i < depth; i++) layout.index_axes[i] = axis + i;
  for (int dim = 0; dim < rank; dim++) {
    layout.index_dims[dim] = dim;
    layout.window_axes[dim] = dim == axis ? NO_AXIS : dim;
  }
  return layout;
}

// Combines operand 1, which must have these extents, into operand 0.
static Value scatter_by_mode(Call* c, const ScatterLayout* layout,
                             Extents extents) {
  static const char* const modes[] = {"add", "subtract", "multiply", "divide",
                                      "min", "max",      "set",      NULL};
  static const ScalarOps* const combiners[] = {
      &sum_ops,     &difference_ops, &product_ops, &quotient_ops,
      &minimum_ops, &maximum_ops,    NULL};
  const ScalarOps* ops =
      combiners[enum_attribute(c, "mode", "scatter_mode", modes)];
  Value updates = operand(c->op, 1);
  Value indices = operand(c->op, 2);
  if (ops) require_kind(c, c->x, NUMBERS | (ops->for_complex ? COMPLEX : 0));
  require_same_elements(c, c->x, updates);
  require_kind(c, indices, INTEGERS);
  if (!expect_same(c, extents, extents_of(c->b, updates),
                   "the updates do not fit the data and indices", c->x,
                   updates)) {
    return NO_VALUE;
  }
  if (kind_of(type_of(indices)) == UNSIGNED ||
      bit_width(type_of(indices)) < 8) {
    indices = tensor_astype(c->b, indices, int_type(c->b, 64));
  }
  Builder body;
  Op scatter = build_scatter(c->b, VALUES(updates), indices, VALUES(c->x),
                             layout, false, &body);
  Value incoming = argument(body.block, 0);
  Value present = argument(body.block, 1);
  order_yield(&body, VALUES(ops ? apply_scalar_op(&body, *ops,
                                                  VALUES(present, incoming))
                                : incoming));
  return result(scatter, 0);
}

static Value convert_scatter(Call* c) {
  Value indices = operand(c->op, 2);
  int axis = read_axis(c, 3, c->extents.rank);
  if (!require_rank(c, indices, 1, 1)) return NO_VALUE;
  ScatterLayout layout = layout_along(axis, 1, c->extents.rank);
  layout.index_rank = 1;
  layout.index_dims[0] = axis;
  return scatter_by_mode(
      c, &layout, spliced(c->extents, axis, 1, extents_of(c->b, indices)));
}

static Value convert_scatter_along_axis(Call* c) {
  int axis = read_axis(c, 3, c->extents.rank);
  Extents extents = indices_along(c, operand(c->op, 2), axis);
  if (c->failed) return NO_VALUE;
  ScatterLayout layout = layout_along(axis, 1, extents.rank);
  layout.index_rank = extents.rank;
  return scatter_by_mode(c, &layout, extents);
}

static Value convert_scatter_nd(Call* c) {
  Picks picks = read_coordinates(c, operand(c->op, 2));
  if (c->failed) return NO_VALUE;
  Extents extents = spliced(c->extents, picks.axis, picks.depth, picks.extents);
  ScatterLayout layout = layout_along(picks.axis, picks.depth, extents.rank);
  layout.index_rank = picks.batch + picks.extents.rank;
  for (int dim = picks.batch; dim < extents.rank; dim++) {
    layout.window_axes[dim] = dim < layout.index_rank
                                  ? NO_AXIS
                                  : dim - picks.extents.rank + picks.depth;
  }
  return scatter_by_mode(c, &layout, extents);
}

// Sorts. A NaN is larger than any number.

static Value sort_with_places(Call* c, int axis, Value k, bool descending) {
  KeyOrder order = {descending, kind_of(c->element) & (UNSIGNED | BOOLS),
                    descending && is_float(c->element)};
  Type place = declared_integer(c, 1);
  if (!expect_fits(c, c->extents.dims[axis], place)) return NO_VALUE;
  Op sort =
      build_sort(c->b, (SortSpec){VALUES(c->x), axis, k, place, order}, NULL);
  PUSH(c->later_results, result(sort, 1));
  return result(sort, 0);
}

static Value convert_sort(Call* c) {
  int axis = read_axis(c, 1, c->extents.rank);
  if (c->failed) return NO_VALUE;
  return sort_with_places(c, axis, NO_VALUE, flag_attribute(c, "descending"));
}

static Value convert_top_k(Call* c) {
  int axis = read_axis(c, 1, c->extents.rank);
  Value k = read_number(c, 2, "k");
  if (c->failed) return NO_VALUE;
  Value extent = c->extents.dims[axis];
  expect(c, lies_within(c->b, k, index_value(c->b, 0), extent),
         VALUES(extent, k), "expected k from 0 to {}, got {}");
  return sort_with_places(c, axis, k, !flag_attribute(c, "smallest"));
}

// Running totals.

// Exclusive where there is a scalar `first`.
static Value scan_along(Builder* b, Value x, int axis, ScalarOps ops,
                        Value first, bool reverse) {
  Extents across = without_axes(extents_of(b, x), 1U << axis);
  Value firsts = first.ptr ? filled(b, across, first) : first;
  Builder body;
  Op scan = build_scan(b, VALUES(x), (Values){first.ptr != NULL, &firsts}, axis,
                       reverse, &body);
  Values pair = VALUES(argument(body.block, 0), argument(body.block, 1));
  order_yield(&body, VALUES(apply_scalar_op(&body, ops, pair)));
  return result(scan, 0);
}

typedef enum { FROM_ZERO, FROM_ONE, FROM_HIGHEST, FROM_LOWEST } Neutral;

static Value convert_cumulative(Call* c) {
  int axis = read_axis(c, 1, c->extents.rank);
  if (c->failed) return NO_VALUE;
  Neutral neutral = c->row->variant;
  Value first = NO_VALUE;
  if (flag_attribute(c, "exclusive")) {
    first = neutral <= FROM_ONE
                ? number_of(c->b, c->element, neutral == FROM_ONE)
                : extreme_value(c->b, c->element, neutral == FROM_HIGHEST);
  }
  return scan_along(c->b, c->x, axis, *c->row->ops, first,
                    flag_attribute(c, "reverse"));
}

// The flat position of each element that is not 0. A running count gives each
// its row, and the host reads the last count.
static Value non_zero_positions(Call* c) {
  Builder* b = c->b;
  Type i64 = int_type(b, 64);
  Extents flat = {1, {count_of(b, c->extents)}};
  if (is_known_as(flat.dims[0], 0)) return empty_of(b, &flat, i64);
  Body e = begin_map(b, VALUES(reshaped(b, c->x, flat)), flat, i64);
  Value marks = end_body(&e, astype(&e.b, e.x[0], int_type(b, 1)));
  Value counts = scan_along(b, marks, 0, sum_ops, NO_VALUE, false);
  e = begin_map(b, VALUES(marks, counts), flat, i64);
  Value rows = end_body(&e, add_const(&e.b, mul(&e.b, e.x[0], e.x[1]), -1));
  e = begin_map(b, NO_VALUES, flat, i64);
  Value positions = end_body(&e, iteration_index(&e.b, 0));

  Value last = add_const(b, flat.dims[0], -1);
  Extents found = {1,
                   {convert(b, element_at(b, counts, &last), index_type(b))}};
  ScatterLayout layout = layout_along(0, 1, 1);
  layout.index_rank = 1;
  Builder body;
  Op scatter =
      build_scatter(b, VALUES(positions), rows,
                    VALUES(empty_of(b, &found, i64)), &layout, true, &body);
  order_yield(&body, VALUES(argument(body.block, 0)));
  return result(scatter, 0);
}

static Value convert_non_zero(Call* c) {
  Type element = declared_integer(c, 0);
  for (int dim = 0; dim < c->extents.rank; dim++) {
    expect_fits(c, c->extents.dims[dim], element);
  }
  Value positions = non_zero_positions(c);
  Extents extents = {2, {extent_of(c->b, positions, 0), index_value(c->b, 1)}};
  positions = reshaped(c->b, positions, extents);
  extents.dims[1] = index_value(c->b, c->extents.rank);
  Body e = begin_map(c->b, VALUES(positions), extents, element);
  Builder* b = &e.b;
  Value position = convert(b, e.x[0], index_type(b));
  Value coordinate = position;
  for (int dim = 0, rank = c->extents.rank; dim < rank; dim++) {
    Value stride =
        count_of(b, sub_extents(c->extents, dim + 1, rank - dim - 1));
    Value steps = divide(b, position, max_const(b, stride, 1));
    steps = modulo(b, steps, max_const(b, c->extents.dims[dim], 1));
    coordinate = choose(b, compare_const(b, EQUAL, iteration_index(b, 1), dim),
                        steps, coordinate);
  }
  return end_body(&e, coordinate);
}

#define CUMULATIVE(name, kinds, combiner, neutral)              \
  {MPS_OP(name, convert_cumulative, kinds), .ops = &(combiner), \
   .variant = (neutral)}

const MpsOp mps_order_ops[] = {
    {MPS_OP("mps.scatter", convert_scatter, ANY)},
    {MPS_OP("mps.scatter_nd", convert_scatter_nd, ANY)},
    {MPS_OP("mps.scatter_along_axis", convert_scatter_along_axis, ANY)},
    {MPS_OP("mps.sort", convert_sort, ORDERED)},
    {MPS_OP("mps.top_k", convert_top_k, ORDERED)},
    {MPS_OP("mps.non_zero", convert_non_zero, ANY)},
    CUMULATIVE("mps.cumulative_sum", NUMBERS | COMPLEX, sum_ops, FROM_ZERO),
    CUMULATIVE("mps.cumulative_product", NUMBERS | COMPLEX, product_ops,
               FROM_ONE),
    CUMULATIVE("mps.cumulative_minimum", NUMBERS, minimum_ops, FROM_HIGHEST),
    CUMULATIVE("mps.cumulative_maximum", NUMBERS, maximum_ops, FROM_LOWEST),
    {0},
};
