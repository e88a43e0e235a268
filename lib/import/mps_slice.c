// The mps ops that cut tensors apart, join them or pad them.
#include "import/mps.h"

// Strides are positive; an axis that was asked for backwards is `reversed`.
typedef struct {
  Shape shape;
  int64_t offsets[MAX_DIMS];
  int64_t strides[MAX_DIMS];
  unsigned reversed;
  unsigned dropped;
} Region;

static Region whole_region(Shape shape) {
  Region region = {.shape = shape};
  for (int dim = 0; dim < shape.rank; dim++) region.strides[dim] = 1;
  return region;
}

static Value build_slice_op(Builder* b, const char* name, Values tensors,
                            const Region* region, Type type) {
  MlirContext context = b->context;
  int rank = region->shape.rank;
  // The tensors, then no dynamic offsets, sizes or strides.
  int32_t segments[] = {1, tensors.count - 1, 0, 0, 0};
  return BUILD_VALUE(
      b, type, name, .operands = tensors,
      .attrs = ATTRS(
          {"static_offsets", i64_array_attr(context, rank, region->offsets)},
          {"static_sizes", i64_array_attr(context, rank, region->shape.dims)},
          {"static_strides", i64_array_attr(context, rank, region->strides)},
          {"operandSegmentSizes",
           i32_array_attr(context, tensors.count + 3, segments)}));
}

static Value read_region(Builder* b, Value x, const Region* region) {
  Type type = tensor_type(region->shape, elements_of(x));
  Value part =
      element_count(type) == 0
          ? empty_tensor(b, type)
          : build_slice_op(b, "tensor.extract_slice", VALUES(x), region, type);
  return with_shape(b, with_axes_reversed(b, part, region->reversed),
                    without_axes(region->shape, region->dropped));
}

static Value read_span(Call* c, int axis, int64_t start, int64_t length) {
  if (!REQUIRE(
          c, start >= 0 && length >= 0 && start + length <= c->shape.dims[axis],
          "%lld elements from %lld on are outside axis %d of %s",
          (long long)length, (long long)start, axis,
          type_name(type_of(c->x)).text)) {
    return NO_VALUE;
  }
  Region region = whole_region(c->shape);
  region.offsets[axis] = start;
  region.shape.dims[axis] = length;
  return read_region(c->b, c->x, &region);
}

static Value convert_slice(Call* c) {
  int axis = read_axis(c, 1, c->shape.rank);
  int64_t start = read_int(c, 2, "the start");
  int64_t length = read_int(c, 3, "the length");
  return read_span(c, axis, start < 0 ? start + c->shape.dims[axis] : start,
                   length);
}

static Value convert_split(Call* c) {
  int axis = read_axis(c, 1, c->shape.rank);
  int count = result_count(c->op);
  int64_t extent = c->shape.dims[axis];
  bool has_sizes = operand_count(c->op) > 2;
  Ints sizes = has_sizes ? read_n_ints(c, 2, "the sizes", count) : (Ints){0};
  REQUIRE(c, int_attribute_or(c, "num_splits", count) == count,
          "num_splits differs from the number of results, %d", count);
  Value first = NO_VALUE;
  int64_t start = 0;
  for (int i = 0; i < count && !c->failed; i++) {
    int64_t length = has_sizes ? sizes.at[i] : extent / count;
    Value piece = read_span(c, axis, start, length);
    start += length;
    if (i == 0) {
      first = piece;
    } else {
      PUSH(c->later_results, piece);
    }
  }
  REQUIRE(c, start == extent, "the %d pieces do not add up to the extent %lld",
          count, (long long)extent);
  return first;
}

// A bound as Python takes it: from the end where negative, then clamped.
static int64_t clamped_bound(int64_t bound, int64_t extent, int64_t step) {
  int64_t lowest = step > 0 ? 0 : -1;
  if (bound < 0) bound += extent;
  return min64(max64(bound, lowest), extent + lowest);
}

static unsigned read_mask(Call* c, const char* name) {
  return (unsigned)int_attribute_or(c, name, 0);
}

// The begin, end and strides are the operands from `first` on.
static Region read_strided_region(Call* c, int first) {
  int rank = c->shape.rank;
  Ints begins = read_n_ints(c, first, "the begin", rank);
  Ints ends = read_n_ints(c, first + 1, "the end", rank);
  Ints steps = read_n_ints(c, first + 2, "the strides", rank);
  unsigned open_begins = read_mask(c, "begin_mask");
  unsigned open_ends = read_mask(c, "end_mask");
  bool has_sizes = flag_attribute(c, "end_is_size");
  Region region = whole_region(c->shape);
  region.dropped = read_mask(c, "shrink_axis_mask");
  for (int dim = 0; dim < rank; dim++) {
    int64_t extent = c->shape.dims[dim];
    int64_t step = steps.at[dim];
    if (!REQUIRE(c, step != 0, "a stride is 0") ||
        !REQUIRE(c, !has_sizes || (step == 1 && ends.at[dim] >= 0),
                 "end_is_size needs strides of 1 and no negative size")) {
      break;
    }
    int64_t begin = has_axis(open_begins, dim)
                        ? (step > 0 ? 0 : extent - 1)
                        : clamped_bound(begins.at[dim], extent, step);
    int64_t end = has_axis(open_ends, dim)
                      ? (step > 0 ? extent : -1)
                      : clamped_bound(ends.at[dim] + (has_sizes ? begin : 0),
                                      extent, step);
    int64_t length =
        ceil_div(max64(step > 0 ? end - begin : begin - end, 0), llabs(step));
    if (has_axis(region.dropped, dim)) {
      int64_t place = has_axis(open_begins, dim) ? 0 : begins.at[dim];
      REQUIRE(c, place >= -extent && place < extent,
              "axis %d is to be dropped, but has no element %lld", dim,
              (long long)place);
      length = 1;
    }
    region.shape.dims[dim] = length;
    region.offsets[dim] = step > 0 ? begin : begin + ((length - 1) * step);
    if (length > 1) region.strides[dim] = llabs(step);
    if (length > 1 && step < 0) region.reversed |= 1U << dim;
  }
  return region;
}

static Value convert_strided_slice(Call* c) {
  Region region = read_strided_region(c, 1);
  return c->failed ? NO_VALUE : read_region(c->b, c->x, &region);
}

static Value convert_slice_update(Call* c) {
  Value update = operand(c->op, 1);
  Region region = read_strided_region(c, 2);
  Type wanted =
      tensor_type(without_axes(region.shape, region.dropped), c->element);
  if (!REQUIRE(c, same_type(type_of(update), wanted),
               "expected an update of %s, got %s", type_name(wanted).text,
               type_name(type_of(update)).text)) {
    return NO_VALUE;
  }
  if (element_count(wanted) == 0) return c->x;
  update = with_axes_reversed(c->b, with_shape(c->b, update, region.shape),
                              region.reversed);
  return build_slice_op(c->b, "tensor.insert_slice", VALUES(update, c->x),
                        &region, type_of(c->x));
}

// Interleaving joins the inputs along a new axis that follows the given one.
static Value convert_concat(Call* c) {
  int count = operand_count(c->op) - 1;
  int axis = read_axis(c, count, c->shape.rank);
  bool interleaves = flag_attribute(c, "interleave");
  require_rank(c, c->x, 1, MAX_DIMS - interleaves);
  Shape shape = c->shape;
  shape.dims[axis] = 0;
  for (int i = 0; i < count && require_shape(c, shape); i++) {
    Value x = operand(c->op, i);
    Shape aligned = dims_of(x);
    shape.dims[axis] += aligned.dims[axis];
    if (!interleaves) aligned.dims[axis] = c->shape.dims[axis];
    require_same_elements(c, c->x, x);
    require_of(c, same_dims(aligned, c->shape), "the shapes do not match", c->x,
               x);
  }
  if (!require_shape(c, shape)) return NO_VALUE;
  Shape joined =
      interleaves ? spliced(c->shape, axis + 1, 0, (Shape){1, {count}}) : shape;
  Value* pieces = NEW(Value, count);
  for (int i = 0; i < count; i++) {
    pieces[i] = operand(c->op, i);
    if (!interleaves) continue;
    pieces[i] = with_shape(c->b, pieces[i],
                           spliced(c->shape, axis + 1, 0, (Shape){1, {1}}));
  }
  Value whole = BUILD_VALUE(
      c->b, tensor_type(joined, c->element), "tensor.concat",
      .operands = {count, pieces},
      .attrs = ATTRS({"dim", i64_attr(c->b->context, axis + interleaves)}));
  free(pieces);
  return with_shape(c->b, whole, shape);
}

typedef enum { CONSTANT, REFLECT, SYMMETRIC, EDGE } PaddingMode;

// Where to read for `at`, which may lie up to one mirror image outside.
static Value folded_index(Builder* b, Value at, int64_t extent,
                          PaddingMode mode) {
  Value low = zero(b, type_of(at));
  Value high = int_constant(b, type_of(at), extent - 1);
  if (mode != EDGE) {
    Value negated = sub(b, low, at);
    int repeats_edge = mode == SYMMETRIC;
    low = add_const(b, negated, -repeats_edge);
    high = add_const(b, negated, (2 * (extent - 1)) + repeats_edge);
  }
  return binary(b, "arith.minsi", binary(b, "arith.maxsi", at, low), high);
}

static Value convert_pad(Call* c) {
  static const char* const modes[] = {"constant", "reflect", "symmetric",
                                      "clampToEdge", NULL};
  PaddingMode mode = enum_attribute(c, "paddingMode", "padding_mode", modes);
  int rank = c->shape.rank;
  Value filler = operand(c->op, 2);
  Ints amounts = read_ints(c, 1, "the paddings");
  REQUIRE(c, same_dims(dims_of(operand(c->op, 1)), (Shape){2, {rank, 2}}),
          "expected paddings of shape %dx2", rank);
  int64_t before[MAX_DIMS];
  int64_t after[MAX_DIMS];
  Shape shape = c->shape;
  for (int dim = 0, i = 0; dim < rank; dim++) {
    before[dim] = amounts.at[i++];
    after[dim] = amounts.at[i++];
    int64_t most = max64(before[dim], after[dim]);
    int64_t extent = shape.dims[dim];
    REQUIRE(c, min64(before[dim], after[dim]) >= 0, "a padding is negative");
    REQUIRE(c,
            mode == CONSTANT || most == 0 ||
                (mode == EDGE ? 1 : most + (mode == REFLECT)) <= extent,
            "axis %d is too short to pad by %lld in this mode", dim,
            (long long)most);
    shape.dims[dim] += before[dim] + after[dim];
  }
  if (mode == CONSTANT) {
    require_same_elements(c, c->x, filler);
    REQUIRE(c, element_count(type_of(filler)) == 1,
            "the value must have one element");
  }
  if (!require_shape(c, shape)) return NO_VALUE;
  if (mode == CONSTANT) {
    Value scalar = element_at(c->b, with_shape(c->b, filler, (Shape){0}), NULL);
    return with_padding(c->b, c->x, before, after, scalar);
  }
  Body e = begin_map(c->b, (Values){0}, shape, c->element);
  Value at[MAX_DIMS];
  for (int dim = 0; dim < rank; dim++) {
    at[dim] = add_const(&e.b, iteration_index(&e.b, dim), -before[dim]);
    if (shape.dims[dim] == c->shape.dims[dim]) continue;
    at[dim] = folded_index(&e.b, at[dim], c->shape.dims[dim], mode);
  }
  return end_body(&e, element_at(&e.b, c->x, at));
}

const MpsOp mps_slice_ops[] = {
    {MPS_OP("mps.slice", convert_slice, ANY)},
    {MPS_OP("mps.split", convert_split, ANY)},
    {MPS_OP("mps.strided_slice", convert_strided_slice, ANY)},
    {MPS_OP("mps.strided_slice_update", convert_slice_update, ANY)},
    {MPS_OP("mps.concat", convert_concat, ANY)},
    {MPS_OP("mps.pad", convert_pad, ANY)},
    {0},
};
