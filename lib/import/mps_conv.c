// The convolutions of the mps dialect, and their adjoints.
#include "import/mps_window.h"

typedef struct {
  // A letter for each axis: N, C and the spatial ones; O, I and the same.
  const char* data_layout;
  const char* weights_layout;
  bool is_depthwise;
  int64_t groups;
  int64_t inputs;   // channels of a group
  int64_t outputs;  // likewise
  Sliding window;
} Convolution;

static int axis_of(const char* layout, char letter) {
  return (int)(strchr(layout, letter) - layout);
}

static bool is_spatial(char letter) { return strchr("DHW", letter) != NULL; }

static void read_layouts(Call* c, int rank, Convolution* v) {
  static const char* const data[][3] = {{"NCHW", "NHWC"}, {"NCDHW", "NDHWC"}};
  static const char* const weights[][3] = {{"OIHW", "HWIO"},
                                           {"OIDHW", "DHWIO"}};
  const char* const* names = data[rank - 4];
  v->data_layout =
      names[enum_attribute(c, "data_layout", "tensor_data_layout", names)];
  names = weights[rank - 4];
  v->weights_layout =
      names[enum_attribute(c, "weights_layout", "tensor_data_layout", names)];
}

static void read_channels(Call* c, Value channels, Shape weights,
                          Convolution* v) {
  int64_t outputs = weights.dims[axis_of(v->weights_layout, 'O')];
  int64_t inputs = weights.dims[axis_of(v->weights_layout, 'I')];
  v->groups = v->is_depthwise ? inputs : int_attribute(c, "groups");
  if (!REQUIRE(c, v->groups > 0, "the number of groups must be positive")) {
    return;
  }
  v->inputs = v->is_depthwise ? 1 : inputs;
  v->outputs = v->is_depthwise ? outputs : outputs / v->groups;
  require_of(c,
             is_known_as(channels, extent_product(v->groups, v->inputs)) &&
                 (v->is_depthwise || outputs % v->groups == 0),
             "the channels and groups do not match, or are dynamic", c->x,
             operand(c->op, 1));
}

// The op's first two operands, like `input` and `weights`, must have `rank`.
static Convolution read_convolution(Call* c, Extents input, Extents weights,
                                    int rank) {
  Convolution v = {.is_depthwise = !has_attribute(c, "groups")};
  Shape kernel = shape_with(&weights);
  read_layouts(c, rank, &v);
  require_same_elements(c, c->x, operand(c->op, 1));
  require_rank(c, c->x, rank, rank);
  require_rank(c, operand(c->op, 1), rank, rank);
  REQUIRE(c, input.rank == rank && weights.rank == rank,
          "expected a shape of %d extents", rank);
  if (!require_static_extents(c, weights, "the weights")) return v;
  read_channels(c, input.dims[axis_of(v.data_layout, 'C')], kernel, &v);
  Shape size = {.rank = rank};
  for (int dim = 0; dim < rank; dim++) {
    char letter = v.data_layout[dim];
    size.dims[dim] =
        is_spatial(letter) ? kernel.dims[axis_of(v.weights_layout, letter)] : 1;
  }
  v.window = read_sliding(c, input, size, ~0U);
  require_spatial(c, &v.window, v.data_layout);
  return v;
}

static Extents convolved_extents(Builder* b, const Convolution* v) {
  Extents extents = v->window.positions;
  extents.dims[axis_of(v->data_layout, 'C')] =
      index_value(b, extent_product(v->groups, v->outputs));
  return extents;
}

// Splits an axis of output channels, if there are several groups.
static Extents in_groups(Builder* b, Extents extents, int axis,
                         const Convolution* v) {
  Extents split = {2, {index_value(b, v->groups), index_value(b, v->outputs)}};
  return v->groups > 1 ? spliced(extents, axis, 1, split) : extents;
}

// `maps` are those of x, `other` and the sums.
static Value correlate(Builder* b, Value x, Value other, Extents extents,
                       const Nest* nest, const MlirAffineMap* maps) {
  Value sums = filled(b, extents, zero(b, elements_of(x)));
  if (is_empty(x) || is_empty(other) || is_empty(sums)) return sums;
  return sum_of_products(b, (GenericSpec){VALUES(x, other), VALUES(sums), maps,
                                          nest->is_reduction});
}

// The loops are the result's axes, with the groups before the channels if there
// are several, and then the weights' other axes. `x` is padded already.
static Value convolve(Builder* b, Value x, Value weights,
                      const Convolution* v) {
  int rank = v->window.size.rank;
  int channel_axis = axis_of(v->data_layout, 'C');
  Nest nest = {.context = b->context};
  MlirAffineExpr group = mlirAffineConstantExprGet(b->context, 0);
  MlirAffineExpr x_at[MAX_WINDOW_RANK];
  MlirAffineExpr weight_at[MAX_WINDOW_RANK];
  for (int dim = 0; dim < rank; dim++) {
    if (dim == channel_axis && v->groups > 1)
      group = add_nest_loop(&nest, false);
    x_at[dim] = add_nest_loop(&nest, false);
  }
  MlirAffineExpr output = x_at[channel_axis];
  for (int dim = 0; dim < rank; dim++) {
    char letter = v->weights_layout[dim];
    if (letter == 'O') {
      weight_at[dim] =
          weighted_sum(group, v->is_depthwise ? 0 : v->outputs, output, 1);
    } else if (letter == 'I' && v->is_depthwise) {
      weight_at[dim] = x_at[channel_axis] = group;
    } else if (letter == 'I') {
      weight_at[dim] = add_nest_loop(&nest, true);
      x_at[channel_axis] = weighted_sum(group, v->inputs, weight_at[dim], 1);
    } else {
      int axis = axis_of(v->data_layout, letter);
      weight_at[dim] = add_nest_loop(&nest, true);
      x_at[axis] = tap_place(&v->window, axis, x_at[axis], weight_at[dim]);
    }
  }
  Extents extents = convolved_extents(b, v);
  Extents grouped = in_groups(b, extents, channel_axis, v);
  MlirAffineMap maps[] = {nest_map(&nest, rank, x_at),
                          nest_map(&nest, rank, weight_at),
                          leading_loops(&nest, grouped.rank)};
  return reshaped(b, correlate(b, x, weights, grouped, &nest, maps), extents);
}

static Value zero_padded(Builder* b, Value x, const Sliding* w) {
  return with_padding(b, x, w->before, w->after, zero(b, elements_of(x)));
}

// The variant is the rank.
static Value convert_convolution(Call* c) {
  Value weights = operand(c->op, 1);
  Convolution v = read_convolution(c, c->extents, extents_of(c->b, weights),
                                   c->row->variant);
  if (c->failed || !expect_valid(c, convolved_extents(c->b, &v)))
    return NO_VALUE;
  return convolve(c->b, zero_padded(c->b, c->x, &v.window), weights, &v);
}

// The weights lie as the input's last four axes do.
static Value convert_depthwise_3d(Call* c) {
  Value weights = operand(c->op, 1);
  int rank = c->extents.rank;
  int batch = rank - IMAGE_RANK;
  require_same_elements(c, c->x, weights);
  require_rank(c, c->x, IMAGE_RANK, MAX_WINDOW_RANK);
  require_rank(c, weights, IMAGE_RANK, IMAGE_RANK);
  int channel = checked_axis(c, int_attribute_or(c, "channelAxis", -4), rank);
  REQUIRE(c, channel >= batch, "channelAxis must be one of the last four axes");
  Extents kernel = extents_of(c->b, weights);
  if (!require_static_extents(c, kernel, "the weights")) return NO_VALUE;
  expect_same(c, sub_extents(c->extents, channel, 1),
              sub_extents(kernel, channel - batch, 1), "the channels differ",
              c->x, weights);
  unsigned moving = (~0U << batch) & ~(1U << channel);
  Shape size = {.rank = rank};
  for (int dim = 0; dim < rank; dim++) {
    size.dims[dim] =
        has_axis(moving, dim) ? dims_of(weights).dims[dim - batch] : 1;
  }
  Sliding w = read_sliding(c, c->extents, size, moving);
  Nest nest = {.context = c->b->context};
  MlirAffineExpr x_at[MAX_WINDOW_RANK];
  MlirAffineExpr taps[MAX_WINDOW_RANK];
  for (int dim = 0; dim < rank; dim++)
    taps[dim] = x_at[dim] = add_nest_loop(&nest, false);
  for (int dim = 0; dim < rank; dim++) {
    REQUIRE(c, has_axis(moving, dim) || is_still(&w, dim),
            "axis %d cannot have a stride or padding", dim);
    if (!has_axis(moving, dim)) continue;
    taps[dim] = add_nest_loop(&nest, true);
    x_at[dim] = tap_place(&w, dim, x_at[dim], taps[dim]);
  }
  if (c->failed) return NO_VALUE;
  MlirAffineMap maps[] = {nest_map(&nest, rank, x_at),
                          nest_map(&nest, IMAGE_RANK, taps + batch),
                          leading_loops(&nest, rank)};
  return correlate(c->b, zero_padded(c->b, c->x, &w), weights, w.positions,
                   &nest, maps);
}

// Adjoints. Their attributes describe the forward convolution, and operand 0 is
// of the shape of its result.

static Convolution read_forward(Call* c, Extents input, Extents weights) {
  expect_valid(c, input);
  expect_valid(c, weights);
  Convolution v = read_convolution(c, input, weights, IMAGE_RANK);
  if (c->failed) return v;
  Extents extents = convolved_extents(c->b, &v);
  for (int dim = 0; dim < extents.rank; dim++) {
    expect(c, test_extent(c->b, extents.dims[dim], EQUAL, c->extents.dims[dim]),
           NO_VALUES, "convolving that shape does not give %s",
           type_name(type_of(c->x)).text);
  }
  return v;
}

// Puts each element of `y` where its window ends, with zeros between them.
static Value spread_out(Builder* b, Value y, const Sliding* w,
                        Extents extents) {
  Body e = begin_map(b, NO_VALUES, extents, elements_of(y));
  b = &e.b;
  Value at[IMAGE_RANK];
  take_loops(b, at, 0, IMAGE_RANK);
  Value is_hit = int_constant(b, int_type(b, 1), 1);
  for (int dim = 0; dim < IMAGE_RANK; dim++) {
    if (is_still(w, dim)) continue;
    Value start =
        add_const(b, at[dim], w->before[dim] + 1 - window_span(w, dim));
    at[dim] = window_starting_at(b, w, dim, start, &is_hit);
  }
  return end_body(
      &e, choose(b, is_hit, element_at(b, y, at), zero(b, elements_of(y))));
}

// As OIHW, mirrored, with each group's inputs and outputs exchanged.
static Value adjoint_weights(Builder* b, Value weights, const Convolution* v) {
  static const int64_t exchange[] = {0, 2, 1, 3, 4};
  int64_t order[IMAGE_RANK];
  for (int i = 0; i < IMAGE_RANK; i++)
    order[i] = axis_of(v->weights_layout, "OIHW"[i]);
  weights = with_axis_order(b, weights, order);
  int64_t height = dims_of(weights).dims[2];
  int64_t width = dims_of(weights).dims[3];
  weights = with_axes_reversed(b, weights, 1U << 2 | 1U << 3);
  weights =
      with_shape(b, weights,
                 (Shape){5, {v->groups, v->outputs, v->inputs, height, width}});
  return with_shape(
      b, with_axis_order(b, weights, exchange),
      (Shape){4, {v->groups * v->inputs, v->outputs, height, width}});
}

// A transposed convolution.
static Value convert_data_gradient(Call* c) {
  Value weights = operand(c->op, 1);
  Extents extents = read_extents(c, 2);
  Convolution v = read_forward(c, extents, extents_of(c->b, weights));
  if (c->failed) return NO_VALUE;
  Convolution adjoint = {v.data_layout,       "OIHW",
                         .groups = v.groups,  .inputs = v.outputs,
                         .outputs = v.inputs, .window = v.window};
  adjoint.window.positions = extents;
  for (int dim = 0; dim < IMAGE_RANK; dim++) {
    adjoint.window.strides[dim] = 1;
    extents.dims[dim] =
        add_const(c->b, extents.dims[dim], window_span(&v.window, dim) - 1);
  }
  int channel_axis = axis_of(v.data_layout, 'C');
  extents.dims[channel_axis] = c->extents.dims[channel_axis];
  weights = adjoint_weights(c->b, weights, &v);
  return convolve(c->b, spread_out(c->b, c->x, &v.window, extents), weights,
                  &adjoint);
}

// The loops are the weights' axes, with the groups before the outputs if there
// are several, and then the batch and the positions.
static Value sum_over_positions(Builder* b, Value x, Value y, Extents weights,
                                const Convolution* v) {
  Nest nest = {.context = b->context};
  MlirAffineExpr group = mlirAffineConstantExprGet(b->context, 0);
  MlirAffineExpr weight_at[IMAGE_RANK];
  int output_axis = axis_of(v->weights_layout, 'O');
  for (int dim = 0; dim < IMAGE_RANK; dim++) {
    if (dim == output_axis && v->groups > 1)
      group = add_nest_loop(&nest, false);
    weight_at[dim] = add_nest_loop(&nest, false);
  }
  MlirAffineExpr x_at[IMAGE_RANK];
  MlirAffineExpr y_at[IMAGE_RANK];
  for (int dim = 0; dim < IMAGE_RANK; dim++) {
    char letter = v->data_layout[dim];
    if (letter == 'C') {
      x_at[dim] = weighted_sum(group, v->inputs,
                               weight_at[axis_of(v->weights_layout, 'I')], 1);
      y_at[dim] = weighted_sum(group, v->outputs, weight_at[output_axis], 1);
      continue;
    }
    x_at[dim] = y_at[dim] = add_nest_loop(&nest, true);
    if (!is_spatial(letter)) continue;
    x_at[dim] = tap_place(&v->window, dim, y_at[dim],
                          weight_at[axis_of(v->weights_layout, letter)]);
  }
  Extents grouped = in_groups(b, weights, output_axis, v);
  MlirAffineMap maps[] = {nest_map(&nest, IMAGE_RANK, x_at),
                          nest_map(&nest, IMAGE_RANK, y_at),
                          leading_loops(&nest, grouped.rank)};
  return reshaped(b, correlate(b, x, y, grouped, &nest, maps), weights);
}

static Value convert_weights_gradient(Call* c) {
  Value x = operand(c->op, 1);
  Extents weights = read_extents(c, 2);
  Convolution v = read_forward(c, extents_of(c->b, x), weights);
  if (!require_of(c, !same_dims(dims_of(x), dims_of(c->x)),
                  "with equal shapes, which operand is the gradient is unknown",
                  c->x, x)) {
    return NO_VALUE;
  }
  return sum_over_positions(c->b, zero_padded(c->b, x, &v.window), c->x,
                            weights, &v);
}

const MpsOp mps_conv_ops[] = {
    {MPS_OP("mps.conv_2d", convert_convolution, FLOATS), .variant = 4},
    {MPS_OP("mps.conv_3d", convert_convolution, FLOATS), .variant = 5},
    {MPS_OP("mps.depthwise_conv_2d", convert_convolution, FLOATS),
     .variant = 4},
    {MPS_OP("mps.depthwise_conv_3d", convert_depthwise_3d, FLOATS)},
    {MPS_OP("mps.conv_2d_data_gradient", convert_data_gradient, FLOATS)},
    {MPS_OP("mps.conv_2d_weights_gradient", convert_weights_gradient, FLOATS)},
    {0},
};
