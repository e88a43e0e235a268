// The mps ops that fold windows, or lay them out as columns.
#include "import/mps_window.h"

// Pooling.

static Shape window_size(Call* c, const char* name, unsigned moving) {
  Ints sizes = per_axis_attribute(c, name, IMAGE_RANK, moving, 1, 1);
  Shape size = {.rank = IMAGE_RANK};
  memcpy(size.dims, sizes.at, IMAGE_RANK * sizeof sizes.at[0]);
  return size;
}

static Sliding read_pooling(Call* c) {
  Shape size = window_size(c, "window_sizes", ~0U);
  if (!require_rank(c, c->x, IMAGE_RANK, IMAGE_RANK)) return (Sliding){0};
  return read_sliding(c, c->extents, size, ~0U);
}

// The loops are the positions, then a tap for each axis that is not still. The
// body gets an element of `padded`, one that is never read, the element of
// `beside` at the position unless that is null, and the accumulator.
static Body begin_pool(Builder* b, Value padded, Value beside, const Sliding* w,
                       Value init) {
  Nest nest = {.context = b->context};
  MlirAffineExpr x_at[IMAGE_RANK];
  MlirAffineExpr taps[IMAGE_RANK];
  Shape size = {0};
  for (int dim = 0; dim < IMAGE_RANK; dim++)
    x_at[dim] = add_nest_loop(&nest, false);
  for (int dim = 0; dim < IMAGE_RANK; dim++) {
    if (is_still(w, dim)) continue;
    taps[size.rank] = add_nest_loop(&nest, true);
    x_at[dim] = tap_place(w, dim, x_at[dim], taps[size.rank]);
    size.dims[size.rank++] = w->size.dims[dim];
  }
  MlirAffineMap maps[] = {
      nest_map(&nest, IMAGE_RANK, x_at), nest_map(&nest, size.rank, taps),
      leading_loops(&nest, IMAGE_RANK), leading_loops(&nest, IMAGE_RANK)};
  // As in linalg's pooling ops, an unread operand gives the window's extents.
  Value inputs[] = {
      padded, empty_tensor(b, tensor_type(size, elements_of(init))), beside};
  return begin_generic(
      b,
      (GenericSpec){
          {beside.ptr ? 3 : 2, inputs}, VALUES(init), maps, nest.is_reduction});
}

// Folds each window of `x` into `start`, which is also what pads it. Along an
// axis where the window is still, `x` may have any extent.
static Value pool(Builder* b, Value x, const Sliding* w, ScalarOps ops,
                  Value start) {
  Extents extents = w->positions;
  for (int dim = 0; dim < IMAGE_RANK; dim++) {
    if (is_still(w, dim)) extents.dims[dim] = extent_of(b, x, dim);
  }
  Value init = filled(b, extents, start);
  if (is_empty(init)) return init;
  Value padded =
      with_padding(b, x, w->before, w->after, astype(b, start, elements_of(x)));
  Body e = begin_pool(b, padded, NO_VALUE, w, init);
  Value term = astype(&e.b, e.x[0], type_of(start));
  return end_body(&e, apply_scalar_op(&e.b, ops, VALUES(e.x[2], term)));
}

static Value pool_sums(Call* c, Value x, const Sliding* w) {
  return pool(c->b, x, w, sum_ops, zero(c->b, working_type(c->b, c->element)));
}

// The flat place, within `space`, of each window's first element that equals
// `largest` and is no padding.
static Value first_places(Call* c, const Sliding* w, Value largest,
                          bool is_local, Extents space) {
  Type i64 = int_type(c->b, 64);
  Value nowhere = int_constant(c->b, i64, INT64_MAX);
  Value init = filled(c->b, w->positions, nowhere);
  if (is_empty(init)) return init;
  Value padded =
      with_padding(c->b, c->x, w->before, w->after, zero(c->b, c->element));
  Body e = begin_pool(c->b, padded, largest, w, init);
  Builder* b = &e.b;
  Value is_hit = binary(b, "arith.ori", compare(b, EQUAL, e.x[0], e.x[2]),
                        compare(b, NOT_EQUAL, e.x[0], e.x[0]));
  Value place = index_value(b, 0);
  for (int dim = 0, next = IMAGE_RANK; dim < IMAGE_RANK; dim++) {
    Value at = iteration_index(b, dim);
    Value tap = index_value(b, 0);
    if (!is_still(w, dim)) {
      tap = iteration_index(b, next++);
      at = add_const(b, mul_const(b, at, w->strides[dim]), -w->before[dim]);
      at = add(b, at, mul_const(b, tap, w->dilations[dim]));
      is_hit = both(b, is_hit, is_index_of(b, at, w->input.dims[dim]));
    }
    place = add(b, mul(b, place, space.dims[dim]), is_local ? tap : at);
  }
  Value found = choose(b, is_hit, convert(b, place, i64), nowhere);
  return end_body(&e, minimum(b, e.x[3], found));
}

static Value pooling_indices(Call* c, const Sliding* w, Value largest) {
  static const char* const modes[] = {
      "Global_Flatten1D", "Global_Flatten2D", "Global_Flatten3D",
      "Global_Flatten4D", "Local_Flatten1D",  "Local_Flatten2D",
      "Local_Flatten3D",  "Local_Flatten4D",  NULL};
  if (!REQUIRE(c, has_attribute(c, "indices_mode"),
               "its second result, the indices, needs indices_mode")) {
    return NO_VALUE;
  }
  int mode = enum_attribute(c, "indices_mode", "pooling_indices_mode", modes);
  bool is_local = mode >= IMAGE_RANK;
  int flattened = (mode % IMAGE_RANK) + 1;
  Type element = has_attribute(c, "indices_result_type")
                     ? type_attribute(c, "indices_result_type", INTEGERS)
                     : declared_integer(c, 1);
  Extents space = is_local ? constant_extents(c->b, w->size) : w->input;
  Value count =
      count_of(c->b, sub_extents(space, IMAGE_RANK - flattened, flattened));
  if (!expect_fits(c, add_const(c->b, count, -1), element)) return NO_VALUE;
  Value places = first_places(c, w, largest, is_local, space);
  Body e = begin_map(c->b, VALUES(places), w->positions, element);
  Value place = convert(&e.b, e.x[0], index_type(&e.b));
  return end_body(&e, modulo(&e.b, place, max_const(&e.b, count, 1)));
}

static Value convert_max_pool(Call* c) {
  Sliding w = read_pooling(c);
  for (int dim = 0; dim < IMAGE_RANK; dim++) {
    REQUIRE(c,
            !flag_attribute(c, "include_zero_pad") ||
                w.before[dim] + w.after[dim] == 0,
            "whether include_zero_pad lets padding win is unknown");
  }
  if (c->failed) return NO_VALUE;
  Value largest =
      pool(c->b, c->x, &w, maximum_ops, extreme_value(c->b, c->element, false));
  Value indices =
      has_uses(result(c->op, 1)) ? pooling_indices(c, &w, largest) : NO_VALUE;
  PUSH(c->later_results, indices);
  return largest;
}

// How many elements each window averages, in a shape that broadcasts.
static Value count_terms(Call* c, const Sliding* w, bool counts_padding) {
  Type real = working_type(c->b, c->element);
  Extents extents = c->extents;
  double whole_window = 1;
  bool is_padded = false;
  for (int dim = 0; dim < IMAGE_RANK; dim++) {
    if (is_still(w, dim)) extents.dims[dim] = index_value(c->b, 1);
    whole_window *= (double)w->size.dims[dim];
    is_padded |= w->before[dim] + w->after[dim] > 0;
  }
  if (counts_padding || !is_padded) {
    return as_tensor(c->b, float_constant(c->b, real, whole_window));
  }
  return pool_sums(c, filled(c->b, extents, float_constant(c->b, real, 1)), w);
}

static Value convert_average_pool(Call* c) {
  Sliding w = read_pooling(c);
  bool counts_padding = flag_attribute(c, "include_zero_pad");
  if (!REQUIRE(c, !counts_padding || !w.overhangs,
               "whether include_zero_pad counts what ceil_mode adds is "
               "unknown")) {
    return NO_VALUE;
  }
  Value sums = pool_sums(c, c->x, &w);
  Body e = begin_map(c->b, VALUES(sums, count_terms(c, &w, counts_padding)),
                     w.positions, c->element);
  return end_body(&e, binary(&e.b, "arith.divf", e.x[0], e.x[1]));
}

// Zeros add nothing, so include_zero_pad makes no difference.
static Value convert_norm_pool(Call* c) {
  Sliding w = read_pooling(c);
  if (c->failed) return NO_VALUE;
  Body e =
      begin_map(c->b, VALUES(c->x), c->extents, working_type(c->b, c->element));
  Value x = to_working_type(&e.b, e.x[0]);
  Value sums = pool_sums(c, end_body(&e, mul(&e.b, x, x)), &w);
  e = begin_map(c->b, VALUES(sums), w.positions, c->element);
  return end_body(&e, unary(&e.b, "math.sqrt", e.x[0]));
}

// Patches.

typedef struct {
  Sliding window;
  int channel;  // axes of the image
  int height;
  Extents unfolded;  // batch, channels, two taps, two positions
  Extents columns;   // the same with the last five merged to two
} Patches;

static Patches read_patches(Call* c, Extents image, const char* layout) {
  bool is_planar = layout[1] == 'C';
  Patches p = {.channel = is_planar ? 1 : 3, .height = is_planar ? 2 : 1};
  unsigned moving = 3U << p.height;
  p.window =
      read_sliding(c, image, window_size(c, "kernel_sizes", moving), moving);
  require_spatial(c, &p.window, layout);
  Extents taps =
      sub_extents(constant_extents(c->b, p.window.size), p.height, 2);
  Extents positions = sub_extents(p.window.positions, p.height, 2);
  Value channels = image.dims[p.channel];
  REQUIRE(c,
          is_planar || is_known_as(channels, 1) ||
              is_known_as(count_of(c->b, taps), 1),
          "for NHWC, whether a column runs by channel or by tap is unknown");
  p.unfolded = (Extents){6,
                         {image.dims[0], channels, taps.dims[0], taps.dims[1],
                          positions.dims[0], positions.dims[1]}};
  p.columns =
      (Extents){3,
                {image.dims[0], count_of(c->b, sub_extents(p.unfolded, 1, 3)),
                 count_of(c->b, positions)}};
  expect_valid(c, p.unfolded);
  return p;
}

static Value convert_im_to_col(Call* c) {
  const char* layout = read_image_layout(c, "data_layout");
  if (!require_rank(c, c->x, IMAGE_RANK, IMAGE_RANK)) return NO_VALUE;
  Patches p = read_patches(c, c->extents, layout);
  if (c->failed) return NO_VALUE;
  const Sliding* w = &p.window;
  Nest nest = {.context = c->b->context};
  MlirAffineExpr loops[6];
  for (int i = 0; i < COUNT_OF(loops); i++)
    loops[i] = add_nest_loop(&nest, false);
  MlirAffineExpr at[IMAGE_RANK] = {loops[0]};
  at[p.channel] = loops[1];
  for (int i = 0; i < 2; i++) {
    at[p.height + i] = tap_place(w, p.height + i, loops[4 + i], loops[2 + i]);
  }
  MlirAffineMap maps[] = {nest_map(&nest, IMAGE_RANK, at),
                          leading_loops(&nest, nest.count)};
  Value padded =
      with_padding(c->b, c->x, w->before, w->after, zero(c->b, c->element));
  Value patches = empty_of(c->b, &p.unfolded, c->element);
  if (!is_empty(patches)) {
    Body e = begin_generic(
        c->b, (GenericSpec){VALUES(padded), VALUES(patches), maps, NULL});
    patches = end_body(&e, e.x[0]);
  }
  return reshaped(c->b, patches, p.columns);
}

// The shape may be only a height and width.
static Extents read_image_extents(Call* c, const char* layout) {
  Extents image = read_extents(c, 1);
  REQUIRE(c, image.rank == 2 || image.rank == IMAGE_RANK,
          "expected a shape of 2 or 4 extents");
  if (!require_rank(c, c->x, 3, 3) || image.rank != 2) return image;
  bool is_planar = layout[1] == 'C';
  Extents taps = constant_extents(
      c->b, window_size(c, "kernel_sizes", 3U << (1 + is_planar)));
  Value channels = divide(c->b, c->extents.dims[1],
                          max_const(c->b, count_of(c->b, taps), 1));
  return spliced((Extents){2, {c->extents.dims[0], channels}}, 1 + is_planar, 0,
                 image);
}

// Each pixel sums, over the taps, the element of the patch that has it there.
static Value convert_col_to_im(Call* c) {
  const char* layout = read_image_layout(c, "data_layout");
  Extents image = read_image_extents(c, layout);
  if (!expect_valid(c, image)) return NO_VALUE;
  Patches p = read_patches(c, image, layout);
  if (!expect_same(c, p.columns, c->extents,
                   "the columns are not those of that shape", c->x,
                   operand(c->op, 1))) {
    return NO_VALUE;
  }
  const Sliding* w = &p.window;
  Value patches = reshaped(c->b, c->x, p.unfolded);
  Value none = zero(c->b, working_type(c->b, c->element));
  Nest nest = {.context = c->b->context};
  MlirAffineExpr loops[IMAGE_RANK + 2];
  for (int i = 0; i < COUNT_OF(loops); i++)
    loops[i] = add_nest_loop(&nest, i >= IMAGE_RANK);
  MlirAffineMap maps[] = {nest_map(&nest, 2, loops + IMAGE_RANK),
                          leading_loops(&nest, IMAGE_RANK)};
  Extents taps = sub_extents(p.unfolded, 2, 2);
  Body e = begin_generic(
      c->b, (GenericSpec){VALUES(empty_of(c->b, &taps, type_of(none))),
                          VALUES(filled(c->b, image, none)), maps,
                          nest.is_reduction});
  Builder* b = &e.b;
  Value at[6] = {iteration_index(b, 0), iteration_index(b, p.channel)};
  Value is_hit = NO_VALUE;
  take_loops(b, at + 2, IMAGE_RANK, 2);
  for (int i = 0, dim = p.height; i < 2; i++, dim++) {
    Value place = add_const(b, iteration_index(b, dim), w->before[dim]);
    Value start = sub(b, place, mul_const(b, at[2 + i], w->dilations[dim]));
    at[4 + i] = window_starting_at(b, w, dim, start, &is_hit);
  }
  Value term =
      choose(b, is_hit, to_working_type(b, element_at(b, patches, at)), none);
  return tensor_astype(c->b, end_body(&e, add(b, e.x[1], term)), c->element);
}

const MpsOp mps_pool_ops[] = {
    {MPS_OP("mps.pooling_max", convert_max_pool, NUMBERS)},
    {MPS_OP("mps.pooling_average", convert_average_pool, FLOATS)},
    {MPS_OP("mps.pooling_l2_norm", convert_norm_pool, FLOATS)},
    {MPS_OP("mps.im_to_col", convert_im_to_col, ANY)},
    {MPS_OP("mps.col_to_im", convert_col_to_im, NUMBERS)},
    {0},
};
