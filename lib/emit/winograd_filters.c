// Transforms a convolution's filters, in the order that its tasks read them.
#include "emit/evaluate.h"
#include "emit/winograd.h"

enum { GROUPS, POINTS, PANELS, CHANNELS, PANEL_WIDTH, PACKED_RANK };

// A tc.pack's batch is the taps here: the row's dimension, then the column's.
static const char* const dims_attr[MAX_GROUPS] = {
    [BATCH] = "batch_dims", [GROUP_N] = "n_dims", [GROUP_K] = "k_dims"};

static Type packed_type(Type element, int64_t channels, int64_t filters,
                        const WinogradConfig* config) {
  int64_t side = config->output_tile + 2;
  return tensor_type((Shape){PACKED_RANK,
                             {[GROUPS] = ceil_div(filters, config->tile_n),
                              [POINTS] = side * side,
                              [PANELS] = config->tile_n / config->register_n,
                              [CHANNELS] = channels,
                              [PANEL_WIDTH] = config->register_n}},
                     element);
}

Type transformed_filters_type(const Winograd* w) {
  return packed_type(w->c.sum_type, w->channels, w->c.n.factor, &w->config);
}

// The dimensions of the filters that these loops index.
static Attr dims_of(const Winograd* w, int count, const int* loops) {
  Projection read;
  match_projection(&w->c.kernel.hero, w->c.rhs.input, &read);
  int32_t dims[2] = {0};
  for (int i = 0; i < count; i++) {
    while (read.loop[dims[i]] != loops[i]) dims[i]++;
  }
  return i32_array_attr(context_of(w->c.kernel.op), count, dims);
}

Op build_filter_transform(Builder* b, const Winograd* w, Value filters) {
  int taps[] = {w->row.tap, w->column.tap};
  return BUILD(
      b, "tc.pack", .operands = VALUES(filters),
      .results = TYPES(transformed_filters_type(w)),
      .attrs = ATTRS(
          {dims_attr[BATCH], dims_of(w, 2, taps)},
          {dims_attr[GROUP_N], dims_of(w, 1, w->c.space.groups[GROUP_N].axes)},
          {dims_attr[GROUP_K], dims_of(w, 1, &w->channel_axis)},
          {"winograd", i64_attr(b->context, w->config.output_tile)}));
}

typedef struct {
  Value filters;
  Space space;  // of their dimensions
  Shape packed;
  int m;
} Transform;

static bool read_dims(Op pack, Space* space) {
  for (int g = 0; g < MAX_GROUPS; g++) {
    if (!dims_attr[g]) continue;
    Attr dims = get_attr(pack, dims_attr[g]);
    Group* group = &space->groups[g];
    group->count = g == BATCH ? 2 : 1;
    if (mlirDenseArrayGetNumElements(dims) != group->count) return false;
    for (int i = 0; i < group->count; i++) {
      int dim = group->axes[i] = mlirDenseI32ArrayGetElement(dims, i);
      if (dim < 0 || dim >= space->axes.rank ||
          (g == BATCH && !size_is(space->axes.dims[dim], WINOGRAD_TAPS))) {
        return false;
      }
    }
  }
  return true;
}

static bool read_transform(Op pack, Transform* out) {
  if (!op_is(pack, "tc.pack") || !get_attr(pack, "winograd").ptr) return false;
  Type type = type_of(result(pack, 0));
  *out =
      (Transform){operand(pack, 0),
                  {.axes = sizes_of(type_of(operand(pack, 0)))},
                  shape_of(type),
                  (int)mlirIntegerAttrGetValueInt(get_attr(pack, "winograd"))};
  const int64_t* dims = out->packed.dims;
  WinogradConfig config = {.output_tile = out->m,
                           .register_n = dims[PANEL_WIDTH],
                           .tile_n = dims[PANELS] * dims[PANEL_WIDTH]};
  Type source = type_of(out->filters);
  return (out->m == 2 || out->m == MAX_OUTPUT_TILE) && config.tile_n > 0 &&
         is_static(source) && mlirTypeIsAF32(element_of(source)) &&
         read_dims(pack, &out->space) &&
         same_type(type, packed_type(element_of(source),
                                     group_extent(&out->space, GROUP_K).factor,
                                     group_extent(&out->space, GROUP_N).factor,
                                     &config));
}

static Value read_tap(Emitter* e, const Transform* t, Point point, int tap) {
  point.position[BATCH] = index_constant(e, tap);
  Evaluator evaluator = evaluator_at(e, &t->space, point);
  Coordinates element = axis_coordinates(shape_of(type_of(t->filters)));
  Value lanes = evaluate(&evaluator, t->filters, &element);
  free_evaluator(&evaluator);
  return lanes;
}

// `first` is where the first point goes.
static void transform_filters(Emitter* e, const Transform* t, Point point,
                              Value first) {
  Builder* b = &e->b;
  Value halfway[WINOGRAD_TAPS][MAX_INPUT_TILE];
  Value line[WINOGRAD_TAPS];
  for (int row = 0; row < WINOGRAD_TAPS; row++) {
    for (int i = 0; i < WINOGRAD_TAPS; i++) {
      line[i] = read_tap(e, t, point, (row * WINOGRAD_TAPS) + i);
    }
    transform_filter_line(b, t->m, line, halfway[row]);
  }
  const int64_t* dims = t->packed.dims;
  int64_t stride = dims[PANELS] * dims[CHANNELS] * dims[PANEL_WIDTH];
  int side = t->m + 2;
  for (int column = 0; column < side; column++) {
    Value points[MAX_INPUT_TILE];
    for (int i = 0; i < WINOGRAD_TAPS; i++) line[i] = halfway[i][column];
    transform_filter_line(b, t->m, line, points);
    for (int row = 0; row < side; row++) {
      store_at(b, points[row], address_of(e, result(e->kernel, 0)),
               add_const(b, first, ((row * side) + column) * stride));
    }
  }
}

// A task makes a panel. Its lanes past the last filter repeat that one.
bool emit_filter_transform(Emitter* e) {
  Builder* b = &e->b;
  Transform t;
  if (!e->target.cpu ||
      !read_transform(defining_op(operand(terminator_of(e->kernel), 0)), &t)) {
    return error_at(location_of(e->kernel),
                    "this kernel holds no filters that a CPU can transform");
  }
  const int64_t* dims = t.packed.dims;
  int64_t width = dims[PANEL_WIDTH];
  int64_t filters = group_extent(&t.space, GROUP_N).factor;
  e->tasks = index_constant(e, ceil_div(filters, width));
  Value group = e->task;
  Value panel = take_digit(b, &group, dims[PANELS]);
  panel = add(b, panel, mul_const(b, group, dims[POINTS] * dims[PANELS]));
  Value start = index_constant(e, 0);
  Loop channel = begin_for(b, start, index_constant(e, dims[CHANNELS]), 1);
  Loop lane = begin_for(b, start, index_constant(e, width), 1);
  Value filter = min_const(b, add(b, mul_const(b, e->task, width), lane.index),
                           filters - 1);
  Value word = add(b, mul_const(b, panel, dims[CHANNELS]), channel.index);
  transform_filters(
      e, &t,
      (Point){{[GROUP_N] = filter, [GROUP_K] = channel.index}, .lanes = 1},
      add(b, mul_const(b, word, width), lane.index));
  end_for(b, &lane);
  end_for(b, &channel);
  return true;
}
