// The mps ops that reshape, reorder or repeat a tensor, or ask for its shape.
#include "import/mps.h"

static int64_t count_of(Shape shape) {
  int64_t count = 1;
  for (int dim = 0; dim < shape.rank; dim++) {
    count = extent_product(count, shape.dims[dim]);
  }
  return count;
}

static Value convert_transpose(Call* c) {
  int first = read_axis(c, 1, c->shape.rank);
  int second = read_axis(c, 2, c->shape.rank);
  if (c->failed) return NO_VALUE;
  int64_t order[MAX_DIMS];
  for (int dim = 0; dim < c->shape.rank; dim++) {
    order[dim] = dim == first ? second : dim == second ? first : dim;
  }
  return with_axis_order(c->b, c->x, order);
}

static Value convert_permute(Call* c) {
  int rank = c->shape.rank;
  Ints order = read_n_ints(c, 1, "the permutation", rank);
  if (rank > 0) read_axis_set(c, 1, rank);
  for (int dim = 0; dim < rank; dim++) {
    order.at[dim] = checked_axis(c, order.at[dim], rank);
  }
  return c->failed ? NO_VALUE : with_axis_order(c->b, c->x, order.at);
}

static Value convert_reshape(Call* c) {
  Shape shape = read_shape(c, 1);
  int64_t count = count_of(c->shape);
  for (int dim = 0; dim < shape.rank; dim++) {
    if (shape.dims[dim] != -1) continue;
    shape.dims[dim] = 1;
    int64_t others = count_of(shape);
    if (!REQUIRE(c, others > 0, "-1 needs the other extents to be positive")) {
      break;
    }
    shape.dims[dim] = count / others;
  }
  if (!require_shape(c, shape) ||
      !REQUIRE(c, count_of(shape) == count, "%s cannot be reshaped to %s",
               type_name(type_of(c->x)).text,
               type_name(tensor_type(shape, c->element)).text)) {
    return NO_VALUE;
  }
  return with_shape(c->b, c->x, shape);
}

static Value convert_flatten(Call* c) {
  int64_t axis = read_int(c, 1, "an axis");
  int rank = c->shape.rank;
  if (!REQUIRE(c, axis >= 0 && axis <= rank,
               "expected an axis from 0 to %d, got %lld", rank,
               (long long)axis)) {
    return NO_VALUE;
  }
  int64_t rows = count_of(sub_shape(c->shape, 0, (int)axis));
  int64_t columns = count_of(sub_shape(c->shape, (int)axis, rank - (int)axis));
  return with_shape(c->b, c->x, (Shape){2, {rows, columns}});
}

static Value convert_expand_dims(Call* c) {
  Shape shape = {.rank = c->shape.rank + read_ints(c, 1, "the axes").count};
  if (!REQUIRE(c, shape.rank <= MAX_DIMS,
               "more than %d dimensions are not supported", MAX_DIMS)) {
    return NO_VALUE;
  }
  unsigned axes = read_axis_set(c, 1, shape.rank);
  if (c->failed) return NO_VALUE;
  for (int dim = 0, from = 0; dim < shape.rank; dim++) {
    shape.dims[dim] = has_axis(axes, dim) ? 1 : c->shape.dims[from++];
  }
  return with_shape(c->b, c->x, shape);
}

static Value convert_squeeze(Call* c) {
  unsigned units = 0;
  for (int dim = 0; dim < c->shape.rank; dim++) {
    if (c->shape.dims[dim] == 1) units |= 1U << dim;
  }
  unsigned axes =
      operand_count(c->op) > 1 ? read_axis_set(c, 1, c->shape.rank) : units;
  if (!REQUIRE(c, (axes & ~units) == 0, "an axis of %s is not of extent 1",
               type_name(type_of(c->x)).text)) {
    return NO_VALUE;
  }
  return with_shape(c->b, c->x, without_axes(c->shape, axes));
}

static Value broadcast_copy(Builder* b, Value x, Shape shape) {
  if (same_dims(dims_of(x), shape)) return x;
  Body body = begin_map(b, VALUES(x), shape, elements_of(x));
  return end_body(&body, body.x[0]);
}

static Value convert_broadcast_to(Call* c) {
  Shape shape = read_shape(c, 1);
  if (!require_shape(c, shape) ||
      !REQUIRE(c,
               shape.rank >= c->shape.rank && broadcast_into(&shape, c->shape),
               "%s does not broadcast to that shape",
               type_name(type_of(c->x)).text)) {
    return NO_VALUE;
  }
  return broadcast_copy(c->b, c->x, shape);
}

// A broadcast along a new axis before each one that repeats.
static Value convert_tile(Call* c) {
  Ints times = read_n_ints(c, 1, "the multiplier", c->shape.rank);
  Shape source = {0};
  Shape copies = {0};
  Shape shape = c->shape;
  for (int dim = 0; dim < shape.rank; dim++) {
    REQUIRE(c, times.at[dim] >= 0, "a multiplier is negative");
    bool repeats = times.at[dim] != 1;
    if (!REQUIRE(c, source.rank + repeats < MAX_DIMS,
                 "more than %d loops are not supported", MAX_DIMS)) {
      return NO_VALUE;
    }
    if (repeats) {
      source.dims[source.rank++] = 1;
      copies.dims[copies.rank++] = times.at[dim];
    }
    source.dims[source.rank++] = copies.dims[copies.rank++] = shape.dims[dim];
    shape.dims[dim] = extent_product(shape.dims[dim], times.at[dim]);
  }
  if (!require_shape(c, shape)) return NO_VALUE;
  Value tiled = broadcast_copy(c->b, with_shape(c->b, c->x, source), copies);
  return with_shape(c->b, tiled, shape);
}

static Value convert_reverse(Call* c) {
  unsigned axes =
      operand_count(c->op) > 1 ? read_axis_set(c, 1, c->shape.rank) : ~0U;
  return c->failed ? NO_VALUE : with_axes_reversed(c->b, c->x, axes);
}

// Moving blocks between space and depth is a transpose between two ways to
// split the axes. Each lists factors: the axes of the tensor that is smaller in
// both space and depth, and then the block's row and column.
typedef struct {
  int count;
  int factors[MAX_DIMS];
  Shape shape;
} Splitting;

static void add_factor(Splitting* s, Shape extents, int axis, int factor) {
  s->factors[s->count++] = factor;
  s->shape.dims[axis] =
      extent_product(s->shape.dims[axis], extents.dims[factor]);
}

static Value resplit(Call* c, Shape extents, const Splitting* from,
                     const Splitting* to) {
  Shape split = {.rank = from->count};
  int place[MAX_DIMS] = {0};
  int64_t order[MAX_DIMS];
  for (int i = 0; i < from->count; i++) {
    split.dims[i] = extents.dims[from->factors[i]];
    place[from->factors[i]] = i;
  }
  for (int i = 0; i < to->count; i++) order[i] = place[to->factors[i]];
  if (!REQUIRE(c, same_dims(from->shape, c->shape),
               "%s is not a whole number of blocks",
               type_name(type_of(c->x)).text) ||
      !require_shape(c, to->shape)) {
    return NO_VALUE;
  }
  Value moved = with_axis_order(c->b, with_shape(c->b, c->x, split), order);
  return with_shape(c->b, moved, to->shape);
}

enum { TO_DEPTH, TO_SPACE };

static Value convert_blocks(Call* c) {
  int rank = c->shape.rank;
  require_rank(c, c->x, 3, MAX_DIMS - 2);
  int width = read_axis(c, 1, rank);
  int height = read_axis(c, 2, rank);
  int depth = read_axis(c, 3, rank);
  int64_t block = int_attribute(c, "block_size");
  bool shuffles = flag_attribute(c, "pixel_shuffle");
  REQUIRE(c, width != height && width != depth && height != depth,
          "the three axes must differ");
  if (!REQUIRE(c, block > 0, "block_size must be positive")) return NO_VALUE;

  Shape extents = spliced(c->shape, rank, 0, (Shape){2, {block, block}});
  bool to_depth = c->row->variant == TO_DEPTH;
  extents.dims[to_depth ? height : depth] /= block;
  extents.dims[to_depth ? width : depth] /= block;
  Splitting wide = {.shape.rank = rank};
  Splitting deep = {.shape.rank = rank};
  for (int axis = 0; axis < rank; axis++) {
    wide.shape.dims[axis] = deep.shape.dims[axis] = 1;
    add_factor(&wide, extents, axis, axis);
    if (axis == height) add_factor(&wide, extents, axis, rank);
    if (axis == width) add_factor(&wide, extents, axis, rank + 1);
    if (shuffles) add_factor(&deep, extents, axis, axis);
    if (axis == depth) {
      add_factor(&deep, extents, axis, rank);
      add_factor(&deep, extents, axis, rank + 1);
    }
    if (!shuffles) add_factor(&deep, extents, axis, axis);
  }
  return to_depth ? resplit(c, extents, &wide, &deep)
                  : resplit(c, extents, &deep, &wide);
}

// Questions about the shape. Their integer type is the declared one, or si32.

static Value answer(Call* c, Shape numbers, bool is_scalar) {
  Type declared = type_of(result(c->op, 0));
  bool is_declared = mlirTypeIsARankedTensor(declared) &&
                     kind_of(declared) == SIGNED && bit_width(declared) >= 32;
  Type element = is_declared ? element_of(declared)
                             : mlirIntegerTypeSignedGet(c->b->context, 32);
  is_scalar &= !is_declared || shape_of(declared).rank == 0;
  for (int i = 0; i < numbers.rank; i++) {
    REQUIRE(c, bit_width(element) > 32 || numbers.dims[i] <= INT32_MAX,
            "%lld does not fit in 32 bits", (long long)numbers.dims[i]);
  }
  Type type = tensor_type((Shape){!is_scalar, {numbers.rank}}, element);
  return ints_constant(c->b, type, numbers.dims);
}

static Value convert_shape(Call* c) { return answer(c, c->shape, false); }

static Value convert_size(Call* c) {
  return answer(c, (Shape){1, {count_of(c->shape)}}, true);
}

static Value convert_rank(Call* c) {
  return answer(c, (Shape){1, {c->shape.rank}}, true);
}

static Value convert_dimension_size(Call* c) {
  Shape sizes = read_shape(c, 1);
  for (int i = 0; i < sizes.rank; i++) {
    sizes.dims[i] =
        c->shape.dims[checked_axis(c, sizes.dims[i], c->shape.rank)];
  }
  return answer(c, sizes, dims_of(operand(c->op, 1)).rank == 0);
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
    {MPS_OP("mps.space_to_depth_2d", convert_blocks, ANY), .variant = TO_DEPTH},
    {MPS_OP("mps.depth_to_space_2d", convert_blocks, ANY), .variant = TO_SPACE},
    {MPS_OP("mps.shape", convert_shape, ANY)},
    {MPS_OP("mps.size", convert_size, ANY)},
    {MPS_OP("mps.rank", convert_rank, ANY)},
    {MPS_OP("mps.dimension_size", convert_dimension_size, ANY)},
    {0},
};
