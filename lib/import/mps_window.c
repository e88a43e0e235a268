// The mps ops that slide a window: convolutions and pooling.
#include "import/mps.h"

enum { POOLED_RANK = 4, MAX_WINDOW_RANK = 5 };

// How a window moves along each axis of an input.
typedef struct {
  Shape size;
  Shape positions;
  int64_t strides[MAX_WINDOW_RANK];
  int64_t dilations[MAX_WINDOW_RANK];
  int64_t before[MAX_WINDOW_RANK];
  int64_t after[MAX_WINDOW_RANK];
  bool overhangs;  // ceil_mode has made `after` larger than the padding
} Window;

typedef enum { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER } PaddingStyle;

static int64_t window_span(const Window* w, int dim) {
  return extent_product(w->size.dims[dim] - 1, w->dilations[dim]) + 1;
}

static void pad_to_same(Window* w, int dim, int64_t extent,
                        PaddingStyle style) {
  int64_t stride = w->strides[dim];
  int64_t last_start = (ceil_div(extent, stride) - 1) * stride;
  int64_t total = max64(last_start + window_span(w, dim) - extent, 0);
  w->before[dim] = (total + (style == SAME_LOWER)) / 2;
  w->after[dim] = total - w->before[dim];
}

// Frameworks differ on a last window that starts past the input.
static void count_positions(Call* c, Window* w, int dim, int64_t extent) {
  int64_t stride = w->strides[dim];
  int64_t room = w->before[dim] + extent + w->after[dim] - window_span(w, dim);
  REQUIRE(c, room >= 0, "the window is larger than axis %d with its padding",
          dim);
  if (flag_attribute(c, "ceil_mode") && room % stride != 0) {
    w->overhangs = true;
    w->after[dim] += round_up(room, stride) - room;
    room = round_up(room, stride);
    REQUIRE(c, room < w->before[dim] + extent,
            "with ceil_mode, a window starts past the end of axis %d", dim);
  }
  w->positions.dims[dim] = (room / stride) + 1;
}

static Window read_window(Call* c, Shape input, Shape size) {
  static const char* const styles[] = {"EXPLICIT", "TF_VALID", "TF_SAME",
                                       "ONNX_SAME_LOWER", NULL};
  int rank = input.rank;
  Window w = {.size = size, .positions.rank = rank};
  Ints strides = ints_attribute(c, "strides", rank);
  Ints dilations = ints_attribute(c, "dilation_rates", rank);
  PaddingStyle style =
      enum_attribute(c, "padding_style", "padding_style", styles);
  Ints padding = style == EXPLICIT && has_attribute(c, "explicit_padding")
                     ? ints_attribute(c, "explicit_padding", 2 * rank)
                     : (Ints){0};
  Shape padded = input;
  for (int dim = 0, i = 0; dim < rank; dim++) {
    w.strides[dim] = strides.at[dim];
    w.dilations[dim] = dilations.at[dim];
    w.before[dim] = padding.at[i++];
    w.after[dim] = padding.at[i++];
    REQUIRE(c, min64(w.before[dim], w.after[dim]) >= 0,
            "a padding is negative");
    if (!REQUIRE(
            c, size.dims[dim] > 0 && w.strides[dim] > 0 && w.dilations[dim] > 0,
            "window sizes, strides and dilations must be positive")) {
      break;
    }
    if (style >= SAME_UPPER) pad_to_same(&w, dim, input.dims[dim], style);
    // An empty batch has no positions.
    if (input.dims[dim] + w.before[dim] + w.after[dim] == 0) continue;
    count_positions(c, &w, dim, input.dims[dim]);
    padded.dims[dim] += w.before[dim] + w.after[dim];
  }
  require_shape(c, padded);
  return w;
}

static bool is_still(const Window* w, int dim) {
  return w->size.dims[dim] == 1 && w->strides[dim] == 1 &&
         w->before[dim] + w->after[dim] == 0;
}

// The loops of a generic, in the order in which they are added.
typedef struct {
  MlirContext context;
  Shape extents;
  bool is_reduction[MAX_DIMS];
} Nest;

static MlirAffineExpr add_loop(Nest* nest, int64_t extent, bool is_reduction) {
  int loop = nest->extents.rank++;
  nest->extents.dims[loop] = extent;
  nest->is_reduction[loop] = is_reduction;
  return mlirAffineDimExprGet(nest->context, loop);
}

static MlirAffineExpr weighted_sum(MlirAffineExpr x, int64_t x_weight,
                                   MlirAffineExpr y, int64_t y_weight) {
  MlirContext context = mlirAffineExprGetContext(x);
  return mlirAffineAddExprGet(
      mlirAffineMulExprGet(x, mlirAffineConstantExprGet(context, x_weight)),
      mlirAffineMulExprGet(y, mlirAffineConstantExprGet(context, y_weight)));
}

static MlirAffineMap nest_map(const Nest* nest, int rank, MlirAffineExpr* at) {
  return mlirAffineMapGet(nest->context, nest->extents.rank, 0, rank, at);
}

// Convolutions.

typedef struct {
  // A letter for each axis: N, C and the spatial ones; O, I and the same.
  const char* data_layout;
  const char* weights_layout;
  Value weights;
  int64_t groups;
  int64_t inputs;   // channels of a group
  int64_t outputs;  // likewise
  Window window;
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

static void read_channels(Call* c, int64_t channels, bool is_depthwise,
                          Convolution* v) {
  Shape weights = dims_of(v->weights);
  int64_t outputs = weights.dims[axis_of(v->weights_layout, 'O')];
  int64_t inputs = weights.dims[axis_of(v->weights_layout, 'I')];
  v->groups = is_depthwise ? inputs : int_attribute(c, "groups");
  if (!REQUIRE(c, v->groups > 0, "the number of groups must be positive")) {
    return;
  }
  v->inputs = is_depthwise ? 1 : inputs;
  v->outputs = is_depthwise ? outputs : outputs / v->groups;
  require_of(c,
             extent_product(v->groups, v->inputs) == channels &&
                 (is_depthwise || outputs % v->groups == 0),
             "the channels and groups do not match", c->x, v->weights);
}

static Convolution read_convolution(Call* c, Shape input, int rank,
                                    bool is_depthwise) {
  Convolution v = {.weights = operand(c->op, 1)};
  read_layouts(c, rank, &v);
  require_same_elements(c, c->x, v.weights);
  require_rank(c, c->x, rank, rank);
  if (!require_rank(c, v.weights, rank, rank)) return v;
  read_channels(c, input.dims[axis_of(v.data_layout, 'C')], is_depthwise, &v);
  Shape size = {.rank = rank};
  for (int dim = 0; dim < rank; dim++) {
    char letter = v.data_layout[dim];
    size.dims[dim] =
        is_spatial(letter)
            ? dims_of(v.weights).dims[axis_of(v.weights_layout, letter)]
            : 1;
  }
  v.window = read_window(c, input, size);
  for (int dim = 0; dim < rank; dim++) {
    REQUIRE(c,
            is_spatial(v.data_layout[dim]) ||
                (is_still(&v.window, dim) && v.window.dilations[dim] == 1),
            "axis %c of %s cannot have a stride, dilation or padding",
            v.data_layout[dim], v.data_layout);
  }
  return v;
}

static Shape convolved_shape(const Convolution* v) {
  Shape shape = v->window.positions;
  shape.dims[axis_of(v->data_layout, 'C')] =
      extent_product(v->groups, v->outputs);
  return shape;
}

// The loops are the result's axes, with the groups before the channels if there
// are several, and then the weights' other axes. `x` is padded already.
static Value convolve(Builder* b, Value x, const Convolution* v,
                      bool is_depthwise) {
  const Window* w = &v->window;
  int rank = w->size.rank;
  int channel_axis = axis_of(v->data_layout, 'C');
  Nest nest = {.context = b->context};
  MlirAffineExpr group = mlirAffineConstantExprGet(b->context, 0);
  MlirAffineExpr x_at[MAX_WINDOW_RANK];
  MlirAffineExpr weight_at[MAX_WINDOW_RANK];
  Shape shape = w->positions;
  shape.dims[channel_axis] = v->outputs;
  for (int dim = 0; dim < rank; dim++) {
    if (dim == channel_axis && v->groups > 1) {
      group = add_loop(&nest, v->groups, false);
    }
    x_at[dim] = add_loop(&nest, shape.dims[dim], false);
  }
  Shape grouped = nest.extents;
  MlirAffineExpr output = x_at[channel_axis];
  for (int dim = 0; dim < rank; dim++) {
    char letter = v->weights_layout[dim];
    if (letter == 'O') {
      weight_at[dim] =
          weighted_sum(group, is_depthwise ? 0 : v->outputs, output, 1);
    } else if (letter == 'I' && is_depthwise) {
      weight_at[dim] = x_at[channel_axis] = group;
    } else if (letter == 'I') {
      weight_at[dim] = add_loop(&nest, v->inputs, true);
      x_at[channel_axis] = weighted_sum(group, v->inputs, weight_at[dim], 1);
    } else {
      int axis = axis_of(v->data_layout, letter);
      weight_at[dim] = add_loop(&nest, w->size.dims[axis], true);
      x_at[axis] = weighted_sum(x_at[axis], w->strides[axis], weight_at[dim],
                                w->dilations[axis]);
    }
  }
  Type element = elements_of(x);
  Value sums =
      filled_tensor(b, tensor_type(grouped, element), zero(b, element));
  MlirAffineMap maps[] = {nest_map(&nest, rank, x_at),
                          nest_map(&nest, rank, weight_at),
                          projection_map(b->context, nest.extents.rank,
                                         identity_projection(grouped.rank))};
  if (element_count(type_of(x)) > 0 && v->outputs > 0) {
    sums = sum_of_products(b, (GenericSpec){VALUES(x, v->weights), VALUES(sums),
                                            maps, nest.is_reduction});
  }
  return with_shape(b, sums, convolved_shape(v));
}

static Value convert_convolution(Call* c, int rank, bool is_depthwise) {
  Convolution v = read_convolution(c, c->shape, rank, is_depthwise);
  if (!require_shape(c, convolved_shape(&v))) return NO_VALUE;
  Value padded = with_padding(c->b, c->x, v.window.before, v.window.after,
                              zero(c->b, c->element));
  return convolve(c->b, padded, &v, is_depthwise);
}

static Value convert_conv_2d(Call* c) {
  return convert_convolution(c, 4, false);
}
static Value convert_conv_3d(Call* c) {
  return convert_convolution(c, 5, false);
}
static Value convert_depthwise(Call* c) {
  return convert_convolution(c, 4, true);
}

// Puts each element of `y` where its window ends, with zeros between them.
static Value spread_out(Builder* b, Value y, const Window* w, Shape shape) {
  Body e = begin_map(b, (Values){0}, shape, elements_of(y));
  b = &e.b;
  Value at[MAX_WINDOW_RANK];
  Value is_hit = int_constant(b, int_type(b, 1), 1);
  for (int dim = 0; dim < shape.rank; dim++) {
    at[dim] = iteration_index(b, dim);
    if (is_still(w, dim)) continue;
    Value start =
        add_const(b, at[dim], w->before[dim] + 1 - window_span(w, dim));
    Value rest = mod_const(b, start, w->strides[dim]);
    at[dim] = div_const(b, start, w->strides[dim]);
    is_hit = both(b, is_hit, compare_const(b, GREATER_EQUAL, start, 0));
    is_hit = both(b, is_hit, compare_const(b, EQUAL, rest, 0));
    is_hit =
        both(b, is_hit, compare_const(b, LESS, at[dim], dims_of(y).dims[dim]));
  }
  return end_body(
      &e, choose(b, is_hit, element_at(b, y, at), zero(b, elements_of(y))));
}

// As OIHW, mirrored, with each group's inputs and outputs exchanged.
static Value adjoint_weights(Builder* b, const Convolution* v) {
  static const int64_t exchange[] = {0, 2, 1, 3, 4};
  int64_t order[4];
  for (int i = 0; i < 4; i++) order[i] = axis_of(v->weights_layout, "OIHW"[i]);
  Value weights = with_axis_order(b, v->weights, order);
  Shape shape = dims_of(weights);
  weights = with_axes_reversed(b, weights, 1U << 2 | 1U << 3);
  weights = with_shape(
      b, weights, spliced(shape, 0, 1, (Shape){2, {v->groups, v->outputs}}));
  return with_shape(
      b, with_axis_order(b, weights, exchange),
      spliced(shape, 0, 2, (Shape){2, {v->groups * v->inputs, v->outputs}}));
}

// A transposed convolution. The attributes describe the forward one.
static Value convert_data_gradient(Call* c) {
  Shape shape = read_shape(c, 2);
  REQUIRE(c, shape.rank == 4, "expected a shape of 4 extents");
  if (!require_shape(c, shape)) return NO_VALUE;
  Convolution v = read_convolution(c, shape, 4, false);
  if (!REQUIRE(c, same_dims(convolved_shape(&v), c->shape),
               "convolving that shape does not give %s",
               type_name(type_of(c->x)).text)) {
    return NO_VALUE;
  }
  Convolution adjoint = {v.data_layout,
                         "OIHW",
                         adjoint_weights(c->b, &v),
                         v.groups,
                         .inputs = v.outputs,
                         .outputs = v.inputs,
                         .window = v.window};
  adjoint.window.positions = shape;
  for (int dim = 0; dim < shape.rank; dim++) {
    adjoint.window.strides[dim] = 1;
    shape.dims[dim] += window_span(&v.window, dim) - 1;
  }
  int channel_axis = axis_of(v.data_layout, 'C');
  shape.dims[channel_axis] = c->shape.dims[channel_axis];
  return convolve(c->b, spread_out(c->b, c->x, &v.window, shape), &adjoint,
                  false);
}

// Pooling.

static Window read_pool(Call* c) {
  Ints sizes = ints_attribute(c, "window_sizes", POOLED_RANK);
  Shape size = {.rank = POOLED_RANK};
  memcpy(size.dims, sizes.at, POOLED_RANK * sizeof sizes.at[0]);
  if (!require_rank(c, c->x, POOLED_RANK, POOLED_RANK)) return (Window){0};
  return read_window(c, c->shape, size);
}

// Folds each window of `x` into `start`, which is also what pads it. Along an
// axis where the window is still, `x` may have any extent.
static Value pool(Builder* b, Value x, const Window* w, ScalarOps ops,
                  Value start) {
  Nest nest = {.context = b->context};
  MlirAffineExpr x_at[POOLED_RANK];
  MlirAffineExpr offsets[POOLED_RANK];
  Shape size = {0};
  for (int dim = 0; dim < POOLED_RANK; dim++) {
    Shape extents = is_still(w, dim) ? dims_of(x) : w->positions;
    x_at[dim] = add_loop(&nest, extents.dims[dim], false);
  }
  Type type = tensor_type(nest.extents, type_of(start));
  if (element_count(type) == 0) return empty_tensor(b, type);
  for (int dim = 0; dim < POOLED_RANK; dim++) {
    if (is_still(w, dim)) continue;
    MlirAffineExpr offset = add_loop(&nest, w->size.dims[dim], true);
    x_at[dim] =
        weighted_sum(x_at[dim], w->strides[dim], offset, w->dilations[dim]);
    offsets[size.rank] = offset;
    size.dims[size.rank++] = w->size.dims[dim];
  }
  MlirAffineMap maps[] = {nest_map(&nest, POOLED_RANK, x_at),
                          nest_map(&nest, size.rank, offsets),
                          projection_map(b->context, nest.extents.rank,
                                         identity_projection(POOLED_RANK))};
  Value padded =
      with_padding(b, x, w->before, w->after, astype(b, start, elements_of(x)));
  // As in linalg's pooling ops, an unread operand gives the window's extents.
  Value extents = empty_tensor(b, tensor_type(size, type_of(start)));
  Body e = begin_generic(b, (GenericSpec){VALUES(padded, extents),
                                          VALUES(filled_tensor(b, type, start)),
                                          maps, nest.is_reduction});
  Value term = astype(&e.b, e.x[0], type_of(start));
  return end_body(&e, apply_scalar_op(&e.b, ops, VALUES(e.x[2], term)));
}

static Value pool_sums(Call* c, Value x, const Window* w) {
  return pool(c->b, x, w, (ScalarOps){.for_floats = "arith.addf"},
              zero(c->b, working_type(c->b, c->element)));
}

static Value convert_max_pool(Call* c) {
  Window w = read_pool(c);
  REQUIRE(c, !flag_attribute(c, "include_zero_pad"),
          "include_zero_pad is not supported");
  PUSH(c->later_results, NO_VALUE);
  if (!REQUIRE(c, !has_uses(result(c->op, 1)),
               "its second result, the indices, is not supported")) {
    return NO_VALUE;
  }
  return pool(c->b, c->x, &w, c->row->ops,
              extreme_value(c->b, c->element, false));
}

// How many elements each window averages, in a shape that broadcasts.
static Value count_terms(Call* c, const Window* w, bool counts_padding) {
  Type real = working_type(c->b, c->element);
  Shape shape = c->shape;
  double whole_window = 1;
  bool is_padded = false;
  for (int dim = 0; dim < POOLED_RANK; dim++) {
    if (is_still(w, dim)) shape.dims[dim] = 1;
    whole_window *= (double)w->size.dims[dim];
    is_padded |= w->before[dim] + w->after[dim] > 0;
  }
  if (counts_padding || !is_padded) {
    return as_tensor(c->b, float_constant(c->b, real, whole_window));
  }
  Value one = float_constant(c->b, real, 1);
  return pool_sums(c, filled_tensor(c->b, tensor_type(shape, real), one), w);
}

static Value convert_average_pool(Call* c) {
  Window w = read_pool(c);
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
  Window w = read_pool(c);
  if (c->failed) return NO_VALUE;
  Body e =
      begin_map(c->b, VALUES(c->x), c->shape, working_type(c->b, c->element));
  Value x = to_working_type(&e.b, e.x[0]);
  Value sums = pool_sums(c, end_body(&e, mul(&e.b, x, x)), &w);
  e = begin_map(c->b, VALUES(sums), w.positions, c->element);
  return end_body(&e, unary(&e.b, "math.sqrt", e.x[0]));
}

const MpsOp mps_window_ops[] = {
    {MPS_OP("mps.conv_2d", convert_conv_2d, FLOATS)},
    {MPS_OP("mps.conv_3d", convert_conv_3d, FLOATS)},
    {MPS_OP("mps.conv_2d_data_gradient", convert_data_gradient, FLOATS)},
    {MPS_OP("mps.depthwise_conv_2d", convert_depthwise, FLOATS)},
    {MPS_OP("mps.pooling_max", convert_max_pool, NUMBERS),
     .ops = {"arith.maximumf", "arith.maxsi", "arith.maxui"}},
    {MPS_OP("mps.pooling_average", convert_average_pool, FLOATS)},
    {MPS_OP("mps.pooling_l2_norm", convert_norm_pool, FLOATS)},
    {0},
};
