// The mps ops that reshape, reorder or repeat a tensor, or ask for its shape.
#include "import/mps.h"

static Value convert_transpose(Call* c) {
  int first = read_axis(c, 1, c->extents.rank);
  int second = read_axis(c, 2, c->extents.rank);
  if (c->failed) return NO_VALUE;
  int64_t order[MAX_DIMS];
  for (int dim = 0; dim < c->extents.rank; dim++) {
    order[dim] = dim == first ? second : dim == second ? first : dim;
  }
  return with_axis_order(c->b, c->x, order);
}

static Value convert_permute(Call* c) {
  int rank = c->extents.rank;
  Ints order = read_n_ints(c, 1, "the permutation", rank);
  if (rank > 0) read_axis_set(c, 1, rank);
  for (int dim = 0; dim < rank; dim++) {
    order.at[dim] = checked_axis(c, order.at[dim], rank);
  }
  return c->failed ? NO_VALUE : with_axis_order(c->b, c->x, order.at);
}

// Dynamic extents that both sides have cancel, so that what -1 stands for in
// ?x6 to ?x2x-1 is static.
static Value missing_extent(Builder* b, Extents from, Extents others) {
  for (int i = 0; i < others.rank; i++) {
    for (int dim = 0; dim < from.rank; dim++) {
      if (!same_value(others.dims[i], from.dims[dim])) continue;
      others.dims[i] = from.dims[dim] = index_value(b, 1);
    }
  }
  return divide(b, count_of(b, from), max_const(b, count_of(b, others), 1));
}

static void infer_missing_extent(Call* c, Extents* extents) {
  Builder* b = c->b;
  Extents given = *extents;
  for (int dim = 0; dim < given.rank; dim++) {
    Value is_given = test_const(b, given.dims[dim], GREATER_EQUAL, 0);
    int64_t known = 0;
    if (match_int(is_given, &known) && known) continue;
    Value is_missing = test_const(b, given.dims[dim], EQUAL, -1);
    Extents others = without_axes(given, 1U << dim);
    Value missing = missing_extent(b, c->extents, others);
    Value is_settled = test_const(b, count_of(b, others), GREATER, 0);
    // Where an empty batch cancels, -1 is what it would be for any other.
    if (!is_static(type_of(c->x)) && match_int(missing, &known)) {
      is_settled = test_const(b, count_of(b, others), GREATER_EQUAL, 0);
    }
    expect(c,
           either_holds(b, test_const(b, given.dims[dim], NOT_EQUAL, -1),
                        is_settled),
           NO_VALUES, "-1 needs the other extents to be positive");
    extents->dims[dim] = pick(b, is_missing, missing, given.dims[dim]);
  }
}

static Value convert_reshape(Call* c) {
  Extents extents = read_extents(c, 1);
  infer_missing_extent(c, &extents);
  if (!expect_valid(c, extents)) return NO_VALUE;
  Value count = count_of(c->b, c->extents);
  Type type = tensor_type(shape_with(&extents), c->element);
  if (!is_static(type) || !is_static(type_of(c->x))) {
    require_product(c->b, &extents, count, op_name(c->op));
  } else if (!REQUIRE(c, is_known_as(count, element_count(type)),
                      "%s cannot be reshaped to %s",
                      type_name(type_of(c->x)).text, type_name(type).text)) {
    return NO_VALUE;
  }
  return reshaped(c->b, c->x, extents);
}

static Value convert_flatten(Call* c) {
  int64_t axis = read_int(c, 1, "an axis");
  int rank = c->extents.rank;
  if (!REQUIRE(c, axis >= 0 && axis <= rank,
               "expected an axis from 0 to %d, got %lld", rank,
               (long long)axis)) {
    return NO_VALUE;
  }
  Value rows = count_of(c->b, sub_extents(c->extents, 0, (int)axis));
  Value columns =
      count_of(c->b, sub_extents(c->extents, (int)axis, rank - (int)axis));
  return reshaped(c->b, c->x, (Extents){2, {rows, columns}});
}

static Value convert_expand_dims(Call* c) {
  Extents extents = {.rank =
                         c->extents.rank + read_ints(c, 1, "the axes").count};
  if (!REQUIRE(c, extents.rank <= MAX_DIMS,
               "more than %d dimensions are not supported", MAX_DIMS)) {
    return NO_VALUE;
  }
  unsigned axes = read_axis_set(c, 1, extents.rank);
  if (c->failed) return NO_VALUE;
  for (int dim = 0, from = 0; dim < extents.rank; dim++) {
    extents.dims[dim] =
        has_axis(axes, dim) ? index_value(c->b, 1) : c->extents.dims[from++];
  }
  return reshaped(c->b, c->x, extents);
}

static Value convert_squeeze(Call* c) {
  bool has_axes = operand_count(c->op) > 1;
  unsigned axes = has_axes ? read_axis_set(c, 1, c->extents.rank) : 0;
  if (!has_axes)
    require_static_extents(c, c->extents, "without axes, the input");
  for (int dim = 0; dim < c->extents.rank; dim++) {
    Value extent = c->extents.dims[dim];
    if (!has_axes && is_known_as(extent, 1)) axes |= 1U << dim;
    if (!has_axis(axes, dim)) continue;
    expect(c, test_const(c->b, extent, EQUAL, 1), NO_VALUES,
           "axis %d of %s is not of extent 1", dim,
           type_name(type_of(c->x)).text);
  }
  return c->failed ? NO_VALUE
                   : reshaped(c->b, c->x, without_axes(c->extents, axes));
}

// For an `x` whose dynamic extents may turn out to be 1.
static Value stretch_by_lookup(Builder* b, Value x, Extents extents) {
  Extents from = extents_of(b, x);
  Body e = begin_map(b, NO_VALUES, extents, elements_of(x));
  Value at[MAX_DIMS];
  take_loops(&e.b, at, extents.rank - from.rank, from.rank);
  for (int dim = 0; dim < from.rank; dim++) {
    Value extent = from.dims[dim];
    if (is_same_extent(extent, extents.dims[extents.rank - from.rank + dim]))
      continue;
    at[dim] = pick(&e.b, test_const(&e.b, extent, EQUAL, 1),
                   index_value(&e.b, 0), at[dim]);
  }
  return end_body(&e, element_at(&e.b, x, at));
}

static Value convert_broadcast_to(Call* c) {
  static const char reason[] = "%s does not broadcast to that shape";
  Builder* b = c->b;
  Extents extents = read_extents(c, 1);
  ShortText name = type_name(type_of(c->x));
  expect_valid(c, extents);
  if (!REQUIRE(c, extents.rank >= c->extents.rank, reason, name.text))
    return NO_VALUE;
  bool needs_lookup = false;
  for (int dim = 0; dim < c->extents.rank; dim++) {
    Value from = c->extents.dims[dim];
    Value* to = &extents.dims[extents.rank - c->extents.rank + dim];
    if (is_known_as(from, 1)) continue;
    int64_t known = 0;
    *to = pick(b, test_const(b, *to, EQUAL, 1), from, *to);
    Value fits = either_holds(b, test_const(b, from, EQUAL, 1),
                              test_extent(b, from, EQUAL, *to));
    expect(c, fits, NO_VALUES, reason, name.text);
    if (match_int(from, &known)) *to = from;
    needs_lookup |= !is_same_extent(from, *to);
  }
  if (c->failed) return NO_VALUE;
  return needs_lookup ? stretch_by_lookup(b, c->x, extents)
                      : broadcast_copy(b, c->x, extents);
}

static Value convert_tile(Call* c) {
  List given = read_n_numbers(c, 1, "the multiplier", c->extents.rank);
  Extents times = {.rank = c->extents.rank};
  for (int dim = 0; dim < times.rank; dim++) {
    times.dims[dim] = given.at[dim];
    expect(c, test_const(c->b, times.dims[dim], GREATER_EQUAL, 0), NO_VALUES,
           "a multiplier is negative");
  }
  return repeated(c, c->x, times, WHOLE_AXES);
}

static Value convert_reverse(Call* c) {
  unsigned axes =
      operand_count(c->op) > 1 ? read_axis_set(c, 1, c->extents.rank) : ~0U;
  return c->failed ? NO_VALUE : with_axes_reversed(c->b, c->x, axes);
}

// Moving blocks between space and another axis is a transpose between two ways
// to split the axes. Each lists factors: the axes of the tensor that is smaller
// in both, and then the block's own.
typedef struct {
  int count;
  int factors[MAX_DIMS];
  Extents extents;
} Splitting;

typedef struct {
  int deep_axis;
  int64_t axes[MAX_DIMS];  // the spatial ones
  Shape block;
} Blocks;

static void add_factor(Builder* b, Splitting* s, const Extents* factors,
                       int axis, int factor) {
  Value* extent = &s->extents.dims[axis];
  s->factors[s->count++] = factor;
  *extent = extent->ptr ? extent_times(b, *extent, factors->dims[factor])
                        : factors->dims[factor];
}

static Value resplit(Call* c, const Extents* factors, const Splitting* from,
                     const Splitting* to) {
  Extents split = {.rank = from->count};
  int place[MAX_DIMS] = {0};
  int64_t order[MAX_DIMS];
  for (int i = 0; i < from->count; i++) {
    split.dims[i] = factors->dims[from->factors[i]];
    place[from->factors[i]] = i;
  }
  for (int i = 0; i < to->count; i++) order[i] = place[to->factors[i]];
  for (int dim = 0; dim < c->extents.rank; dim++) {
    expect(
        c,
        test_extent(c->b, from->extents.dims[dim], EQUAL, c->extents.dims[dim]),
        NO_VALUES, "%s is not a whole number of blocks",
        type_name(type_of(c->x)).text);
  }
  if (!expect_valid(c, to->extents)) return NO_VALUE;
  Value moved = with_axis_order(c->b, reshaped(c->b, c->x, split), order);
  return reshaped(c->b, moved, to->extents);
}

enum { FROM_SPACE, TO_SPACE };

static Value move_blocks(Call* c, const Blocks* blocks) {
  Builder* b = c->b;
  int rank = c->extents.rank;
  int count = blocks->block.rank;
  unsigned seen = 1U << blocks->deep_axis;
  for (int i = 0; i < count; i++) {
    REQUIRE(c, !has_axis(seen, (int)blocks->axes[i]), "the axes must differ");
    REQUIRE(c, blocks->block.dims[i] > 0, "a block's size must be positive");
    seen |= 1U << blocks->axes[i];
  }
  if (!require_rank(c, c->x, 1, MAX_DIMS - count)) return NO_VALUE;
  bool shuffles = flag_attribute(c, "pixel_shuffle");
  bool to_space = c->row->variant == TO_SPACE;
  Extents factors =
      spliced(c->extents, rank, 0, constant_extents(b, blocks->block));
  for (int i = 0; i < count; i++) {
    Value* extent =
        &factors.dims[to_space ? blocks->deep_axis : blocks->axes[i]];
    *extent = div_const(b, *extent, blocks->block.dims[i]);
  }
  Splitting wide = {.extents.rank = rank};
  Splitting deep = {.extents.rank = rank};
  for (int axis = 0; axis < rank; axis++) {
    add_factor(b, &wide, &factors, axis, axis);
    if (shuffles) add_factor(b, &deep, &factors, axis, axis);
    for (int i = 0; i < count; i++) {
      if (axis == blocks->axes[i])
        add_factor(b, &wide, &factors, axis, rank + i);
      if (axis == blocks->deep_axis)
        add_factor(b, &deep, &factors, axis, rank + i);
    }
    if (!shuffles) add_factor(b, &deep, &factors, axis, axis);
  }
  return to_space ? resplit(c, &factors, &deep, &wide)
                  : resplit(c, &factors, &wide, &deep);
}

static Value convert_depth_blocks(Call* c) {
  int rank = c->extents.rank;
  int64_t size = int_attribute(c, "block_size");
  Blocks blocks = {.block = {2, {size, size}}};
  blocks.axes[1] = read_axis(c, 1, rank);
  blocks.axes[0] = read_axis(c, 2, rank);
  blocks.deep_axis = read_axis(c, 3, rank);
  return move_blocks(c, &blocks);
}

static Value convert_batch_blocks(Call* c) {
  int rank = c->extents.rank;
  Ints axes = read_ints(c, 1, "the spatial axes");
  Blocks blocks = {.deep_axis = read_axis(c, 2, rank)};
  Ints sizes = read_n_ints(c, 3, "the block's sizes", axes.count);
  if (!REQUIRE(c, axes.count < rank, "there are too many spatial axes"))
    return NO_VALUE;
  for (int i = 0; i < axes.count; i++) {
    blocks.axes[i] = checked_axis(c, axes.at[i], rank);
    blocks.block.dims[blocks.block.rank++] = sizes.at[i];
    REQUIRE(
        c, i == 0 || blocks.axes[i] >= blocks.axes[i - 1],
        "the order within a block is unknown unless the spatial axes ascend");
  }
  return move_blocks(c, &blocks);
}

// Questions about the shape.

static Value answer(Call* c, Extents numbers, bool is_scalar) {
  Type declared = type_of(result(c->op, 0));
  Type element = declared_integer(c, 0);
  is_scalar &= !mlirTypeIsARankedTensor(declared) ||
               mlirShapedTypeGetRank(declared) == 0;
  for (int i = 0; i < numbers.rank; i++) {
    int64_t known = 0;
    if (match_int(numbers.dims[i], &known))
      expect_fits(c, numbers.dims[i], element);
  }
  return list_tensor(c,
                     tensor_type((Shape){!is_scalar, {numbers.rank}}, element),
                     numbers.dims);
}

static Value convert_shape(Call* c) { return answer(c, c->extents, false); }

static Value convert_size(Call* c) {
  return answer(c, (Extents){1, {count_of(c->b, c->extents)}}, true);
}

static Value convert_rank(Call* c) {
  return answer(c, (Extents){1, {index_value(c->b, c->extents.rank)}}, true);
}

static Value convert_dimension_size(Call* c) {
  Ints axes = read_ints(c, 1, "the axes");
  Extents sizes = {0};
  REQUIRE(c, axes.count <= MAX_DIMS, "expected at most %d axes", MAX_DIMS);
  for (int i = 0; i < axes.count && !c->failed; i++) {
    sizes.dims[sizes.rank++] =
        c->extents.dims[checked_axis(c, axes.at[i], c->extents.rank)];
  }
  return c->failed ? NO_VALUE
                   : answer(c, sizes, dims_of(operand(c->op, 1)).rank == 0);
}

const MpsOp mps_shape_ops[] = {
    {MPS_OP("mps.transpose", convert_transpose, ANY)},
    {MPS_OP("mps.permute", convert_permute, ANY)},
    {MPS_OP("mps.reshape", convert_reshape, ANY)},
    {MPS_OP("mps.flatten_2d", convert_flatten, ANY)},
    {MPS_OP("mps.expand_dims", convert_expand_dims, ANY)},
    {MPS_OP("mps.squeeze", convert_squeeze, ANY)},
    {MPS_OP("mps.broadcast_to", convert_broadcast_to, ANY)},
    {MPS_OP("mps.tile", convert_tile, ANY)},
    {MPS_OP("mps.reverse", convert_reverse, ANY)},
    {MPS_OP("mps.space_to_depth_2d", convert_depth_blocks, ANY),
     .variant = FROM_SPACE},
    {MPS_OP("mps.depth_to_space_2d", convert_depth_blocks, ANY),
     .variant = TO_SPACE},
    {MPS_OP("mps.space_to_batch", convert_batch_blocks, ANY),
     .variant = FROM_SPACE},
    {MPS_OP("mps.batch_to_space", convert_batch_blocks, ANY),
     .variant = TO_SPACE},
    {MPS_OP("mps.shape", convert_shape, ANY)},
    {MPS_OP("mps.size", convert_size, ANY)},
    {MPS_OP("mps.rank", convert_rank, ANY)},
    {MPS_OP("mps.dimension_size", convert_dimension_size, ANY)},
    {0},
};
