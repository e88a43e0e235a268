// The mps ops that cut tensors apart, join them or pad them.
#include "import/mps.h"

// Strides are positive; an axis that was asked for backwards is `reversed`.
typedef struct {
  Extents sizes;
  Extents offsets;
  int64_t strides[MAX_DIMS];
  unsigned reversed;
  unsigned dropped;
} Region;

static Region whole_region(Builder* b, Extents extents) {
  Region region = {
      .sizes = extents,
      .offsets = constant_extents(b, (Shape){.rank = extents.rank})};
  for (int dim = 0; dim < extents.rank; dim++) region.strides[dim] = 1;
  return region;
}

// Adds the dynamic entries to `operands`, and counts them.
static Attr mixed_list(Builder* b, const Extents* list, ValueArray* operands,
                       int32_t* count) {
  Shape known = shape_with(list);
  for (int dim = 0; dim < known.rank; dim++) {
    if (known.dims[dim] != DYNAMIC) continue;
    PUSH(*operands, list->dims[dim]);
    ++*count;
  }
  return i64_array_attr(b->context, known.rank, known.dims);
}

static Value build_slice_op(Builder* b, const char* name, Values tensors,
                            const Region* region, Type type) {
  // The tensors, then the dynamic offsets, sizes and strides.
  int32_t segments[] = {1, tensors.count - 1, 0, 0, 0};
  ValueArray operands = {0};
  for (int i = 0; i < tensors.count; i++) PUSH(operands, tensors.items[i]);
  Attr offsets =
      mixed_list(b, &region->offsets, &operands, &segments[tensors.count]);
  Attr sizes =
      mixed_list(b, &region->sizes, &operands, &segments[tensors.count + 1]);
  Value slice = BUILD_VALUE(
      b, type, name, .operands = VALUES_IN(operands),
      .attrs = ATTRS(
          {"static_offsets", offsets}, {"static_sizes", sizes},
          {"static_strides",
           i64_array_attr(b->context, region->sizes.rank, region->strides)},
          {"operandSegmentSizes",
           i32_array_attr(b->context, tensors.count + 3, segments)}));
  free(operands.items);
  return slice;
}

static Value read_region(Builder* b, Value x, const Region* region) {
  Value part = empty_of(b, &region->sizes, elements_of(x));
  if (!is_empty(part)) {
    part = build_slice_op(b, "tensor.extract_slice", VALUES(x), region,
                          type_of(part));
  }
  return reshaped(b, with_axes_reversed(b, part, region->reversed),
                  without_axes(region->sizes, region->dropped));
}

static Value read_span(Call* c, int axis, Value start, Value length) {
  Builder* b = c->b;
  Value extent = c->extents.dims[axis];
  Value none = index_value(b, 0);
  Value starts_inside = lies_within(b, start, none, extent);
  Value ends_inside = lies_within(b, length, none, sub(b, extent, start));
  if (!expect(c, all_hold(b, VALUES(starts_inside, ends_inside)),
              VALUES(length, start),
              "{} elements from {} on are outside axis %d of %s", axis,
              type_name(type_of(c->x)).text)) {
    return NO_VALUE;
  }
  Region region = whole_region(b, c->extents);
  region.offsets.dims[axis] = start;
  region.sizes.dims[axis] = length;
  return read_region(b, c->x, &region);
}

static Value from_front(Builder* b, Value place, Value extent) {
  return pick(b, test_const(b, place, GREATER_EQUAL, 0), place,
              add(b, place, extent));
}

static Value convert_slice(Call* c) {
  int axis = read_axis(c, 1, c->extents.rank);
  Value start = read_number(c, 2, "the start");
  Value length = read_number(c, 3, "the length");
  if (c->failed) return NO_VALUE;
  return read_span(c, axis, from_front(c->b, start, c->extents.dims[axis]),
                   length);
}

static Value convert_split(Call* c) {
  int axis = read_axis(c, 1, c->extents.rank);
  int count = result_count(c->op);
  bool has_sizes = operand_count(c->op) > 2;
  List sizes = has_sizes ? read_n_numbers(c, 2, "the sizes", count) : (List){0};
  if (!REQUIRE(c, int_attribute_or(c, "num_splits", count) == count,
               "num_splits differs from the number of results, %d", count)) {
    return NO_VALUE;
  }
  Value extent = c->extents.dims[axis];
  Value share = div_const(c->b, extent, count);
  Value first = NO_VALUE;
  Value start = index_value(c->b, 0);
  for (int i = 0; i < count && !c->failed; i++) {
    Value length = has_sizes ? sizes.at[i] : share;
    Value piece = read_span(c, axis, start, length);
    start = add(c->b, start, length);
    if (i == 0) {
      first = piece;
    } else {
      PUSH(c->later_results, piece);
    }
  }
  expect(c, test_extent(c->b, start, EQUAL, extent), VALUES(extent),
         "the %d pieces do not add up to the extent {}", count);
  return first;
}

// Strided slices.

// What the operands and attributes say about one axis. A null bound is open.
typedef struct {
  Value begin;
  Value end;
  int64_t step;
  bool end_is_size;
} Bounds;

// A bound as Python takes it: from the end where negative, then clamped.
static Value clamped_bound(Builder* b, Value bound, Value extent,
                           int64_t step) {
  int64_t lowest = step > 0 ? 0 : -1;
  if (is_known_as(bound, 0) && step > 0) return bound;
  if (is_same_extent(bound, extent)) return add_const(b, extent, lowest);
  return minimum(b, max_const(b, from_front(b, bound, extent), lowest),
                 add_const(b, extent, lowest));
}

static void take_range(Builder* b, Region* region, int dim, Bounds bounds) {
  Value extent = region->sizes.dims[dim];
  int64_t step = bounds.step;
  Value begin = step > 0 ? index_value(b, 0) : add_const(b, extent, -1);
  Value end = step > 0 ? extent : index_value(b, -1);
  if (bounds.begin.ptr) begin = clamped_bound(b, bounds.begin, extent, step);
  if (bounds.end.ptr) {
    end = bounds.end_is_size ? add(b, begin, minimum(b, bounds.end, extent))
                             : bounds.end;
    end = clamped_bound(b, end, extent, step);
  }
  Value distance = step > 0 ? sub(b, end, begin) : sub(b, begin, end);
  if (!same_value(distance, extent)) distance = max_const(b, distance, 0);
  Value length = ceil_div_const(b, distance, llabs(step));
  region->sizes.dims[dim] = length;
  region->offsets.dims[dim] =
      step > 0 ? begin
               : add(b, begin, mul_const(b, add_const(b, length, -1), step));
  if (is_known_as(length, 0) || is_known_as(length, 1)) return;
  region->strides[dim] = llabs(step);
  if (step < 0) region->reversed |= 1U << dim;
}

static void take_one(Call* c, Region* region, int dim, Bounds bounds) {
  Builder* b = c->b;
  Value extent = region->sizes.dims[dim];
  Value last = add_const(b, extent, -1);
  Value given = bounds.step > 0 ? index_value(b, 0) : last;
  if (bounds.begin.ptr) given = bounds.begin;
  Value place = from_front(b, given, extent);
  expect(c, lies_within(b, place, index_value(b, 0), last), VALUES(given),
         "axis %d is to be dropped, but has no element {}", dim);
  region->sizes.dims[dim] = index_value(b, 1);
  region->offsets.dims[dim] = place;
}

static unsigned read_mask(Call* c, const char* name) {
  return (unsigned)int_attribute_or(c, name, 0);
}

// The begin, end and strides are the operands from `first` on.
static Region read_strided_region(Call* c, int first) {
  int rank = c->extents.rank;
  List begins = read_n_numbers(c, first, "the begin", rank);
  List ends = read_n_numbers(c, first + 1, "the end", rank);
  Ints steps = read_n_ints(c, first + 2, "the strides", rank);
  Region region = whole_region(c->b, c->extents);
  region.dropped = read_mask(c, "shrink_axis_mask");
  for (int dim = 0; dim < rank; dim++) {
    Bounds bounds = {
        has_axis(read_mask(c, "begin_mask"), dim) ? NO_VALUE : begins.at[dim],
        has_axis(read_mask(c, "end_mask"), dim) ? NO_VALUE : ends.at[dim],
        steps.at[dim], flag_attribute(c, "end_is_size")};
    if (bounds.end_is_size) {
      REQUIRE(c, bounds.step == 1, "end_is_size needs strides of 1");
      expect(c, test_const(c->b, ends.at[dim], GREATER_EQUAL, 0), NO_VALUES,
             "end_is_size allows no negative size");
    }
    if (!REQUIRE(c, bounds.step != 0, "a stride is 0")) break;
    if (has_axis(region.dropped, dim)) {
      take_one(c, &region, dim, bounds);
    } else {
      take_range(c->b, &region, dim, bounds);
    }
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
  Extents wanted = without_axes(region.sizes, region.dropped);
  Type type = tensor_type(shape_with(&wanted), c->element);
  if (!REQUIRE(c, may_be(type_of(update), type),
               "expected an update of %s, got %s", type_name(type).text,
               type_name(type_of(update)).text)) {
    return NO_VALUE;
  }
  require_extents(c->b, update, &wanted, op_name(c->op));
  if (is_empty(update) || element_count(type) == 0) return c->x;
  update = with_axes_reversed(c->b, reshaped(c->b, update, region.sizes),
                              region.reversed);
  return build_slice_op(c->b, "tensor.insert_slice", VALUES(update, c->x),
                        &region, type_of(c->x));
}

// Joining and padding.

// Interleaving joins the inputs along a new axis that follows the given one.
static Value convert_concat(Call* c) {
  Builder* b = c->b;
  int count = operand_count(c->op) - 1;
  int axis = read_axis(c, count, c->extents.rank);
  bool interleaves = flag_attribute(c, "interleave");
  if (!require_rank(c, c->x, 1, MAX_DIMS - interleaves)) return NO_VALUE;
  Extents extents = c->extents;
  extents.dims[axis] = index_value(b, 0);
  Value* pieces = NEW(Value, count);
  for (int i = 0; i < count && !c->failed; i++) {
    Value x = operand(c->op, i);
    Extents own = extents_of(b, x);
    Extents aligned = c->extents;
    if (!interleaves && own.rank > axis) aligned.dims[axis] = own.dims[axis];
    require_same_elements(c, c->x, x);
    if (!expect_same(c, aligned, own, "the shapes do not match", c->x, x))
      break;
    extents.dims[axis] = add(b, extents.dims[axis], aligned.dims[axis]);
    if (interleaves)
      aligned =
          spliced(aligned, axis + 1, 0, (Extents){1, {index_value(b, 1)}});
    pieces[i] = interleaves ? reshaped(b, x, aligned)
                            : with_static_dims(b, x, shape_with(&aligned));
    int64_t total = 0;
    if (match_int(extents.dims[axis], &total) || i == count - 1)
      expect_valid(c, extents);
  }
  Value whole = NO_VALUE;
  if (!c->failed) {
    Extents joined = interleaves
                         ? spliced(c->extents, axis + 1, 0,
                                   (Extents){1, {index_value(b, count)}})
                         : extents;
    whole = BUILD_VALUE(
        b, tensor_type(shape_with(&joined), c->element), "tensor.concat",
        .operands = {count, pieces},
        .attrs = ATTRS({"dim", i64_attr(b->context, axis + interleaves)}));
    if (interleaves) whole = reshaped(b, whole, extents);
  }
  free(pieces);
  return whole;
}

PaddingMode read_padding_mode(Call* c, const char* name) {
  static const char* const modes[] = {"constant", "reflect", "symmetric",
                                      "clampToEdge", NULL};
  return enum_attribute(c, name, "padding_mode", modes);
}

Value read_filler(Call* c, int index) {
  Value filler = operand(c->op, index);
  require_same_elements(c, c->x, filler);
  if (!REQUIRE(c, element_count(type_of(filler)) == 1,
               "the value must have one element")) {
    return NO_VALUE;
  }
  return element_at(c->b, with_shape(c->b, filler, (Shape){0}), NULL);
}

Value folded_index(Builder* b, Value at, Value extent, PaddingMode mode) {
  Value low = index_value(b, 0);
  Value high = add_const(b, extent, -1);
  if (mode != EDGE) {
    Value negated = sub(b, low, at);
    int repeats_edge = mode == SYMMETRIC;
    low = add_const(b, negated, -repeats_edge);
    high = add(b, negated, add_const(b, mul_const(b, high, 2), repeats_edge));
  }
  return binary(b, "arith.minsi", binary(b, "arith.maxsi", at, low), high);
}

static Value convert_pad(Call* c) {
  PaddingMode mode = read_padding_mode(c, "paddingMode");
  int rank = c->extents.rank;
  Ints amounts = read_ints(c, 1, "the paddings");
  REQUIRE(c, same_dims(dims_of(operand(c->op, 1)), (Shape){2, {rank, 2}}),
          "expected paddings of shape %dx2", rank);
  int64_t before[MAX_DIMS];
  int64_t after[MAX_DIMS];
  Extents extents = c->extents;
  for (int dim = 0, i = 0; dim < rank; dim++) {
    before[dim] = amounts.at[i++];
    after[dim] = amounts.at[i++];
    int64_t most = max64(before[dim], after[dim]);
    REQUIRE(c, min64(before[dim], after[dim]) >= 0, "a padding is negative");
    if (mode != CONSTANT && most > 0) {
      int64_t least = mode == EDGE ? 1 : most + (mode == REFLECT);
      expect(c, test_const(c->b, extents.dims[dim], GREATER_EQUAL, least),
             NO_VALUES, "axis %d is too short to pad by %lld in this mode", dim,
             (long long)most);
    }
    extents.dims[dim] =
        add_const(c->b, extents.dims[dim], before[dim] + after[dim]);
  }
  Value filler = mode == CONSTANT ? read_filler(c, 2) : NO_VALUE;
  if (!expect_valid(c, extents)) return NO_VALUE;
  if (mode == CONSTANT) return with_padding(c->b, c->x, before, after, filler);
  Body e = begin_map(c->b, NO_VALUES, extents, c->element);
  Value at[MAX_DIMS];
  take_loops(&e.b, at, 0, rank);
  for (int dim = 0; dim < rank; dim++) {
    if (before[dim] + after[dim] == 0) continue;
    at[dim] = folded_index(&e.b, add_const(&e.b, at[dim], -before[dim]),
                           c->extents.dims[dim], mode);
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
