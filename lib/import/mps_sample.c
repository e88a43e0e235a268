// The mps ops that read an image between its pixels: resize and sample_grid.
#include "import/mps.h"

enum { MAX_SAMPLED_AXES = 3 };

typedef enum {
  PREFER_CEIL,
  PREFER_FLOOR,
  CEIL,
  FLOOR,
  TO_EVEN,
  TO_ODD
} NearestRounding;

typedef struct {
  bool is_linear;
  NearestRounding rounding;
  bool aligns_corners;
} Sampling;

static Sampling read_sampling(Call* c, const char* mode_name) {
  static const char* const modes[] = {"nearest", "bilinear", NULL};
  static const char* const roundings[] = {
      "round_prefer_ceil", "round_prefer_floor", "ceil", "floor",
      "round_to_even",     "round_to_odd",       NULL};
  static const char name[] = "nearest_rounding_mode";
  Sampling s = {enum_attribute(c, mode_name, "sampling_mode", modes),
                PREFER_CEIL, flag_attribute(c, "align_corners")};
  if (has_attribute(c, name))
    s.rounding = enum_attribute(c, name, name, roundings);
  if (s.is_linear) require_kind(c, c->x, FLOATS);
  return s;
}

static Value plus(Builder* b, Value x, double y) {
  return add(b, x, float_constant(b, type_of(x), y));
}

static Value limited(Builder* b, Value x, Value low, Value high) {
  return binary(b, "arith.minnumf", binary(b, "arith.maxnumf", x, low), high);
}

// The pixel that a position reads, or the first of two.
static Value pixel_at(Builder* b, Sampling s, Value position) {
  Value below = unary(b, "math.floor", position);
  if (s.is_linear || s.rounding == FLOOR) return below;
  if (s.rounding == CEIL) return unary(b, "math.ceil", position);
  Value even = unary(b, "math.roundeven", position);
  if (s.rounding == TO_EVEN) return even;
  Value above = plus(b, below, 1);
  Value of_tie = s.rounding == PREFER_CEIL ? above
                 : s.rounding == PREFER_FLOOR
                     ? below
                     : sub(b, add(b, below, above), even);
  return choose(b, compare(b, EQUAL, position, plus(b, below, 0.5)), of_tie,
                even);
}

// Where one result reads along an axis. The second pixel has `weight`, unless
// that is null. Conditions are null where the pixel is sure to be inside.
typedef struct {
  int axis;
  Value pixels[2];
  Value is_inside[2];
  Value weight;
} Taps;

typedef struct {
  Value image;
  Value outside;  // a scalar
  Value at[MAX_DIMS];
  int count;
  Taps taps[MAX_SAMPLED_AXES];
} Sample;

// Over the axes of the taps from `level` on.
static Value blend(Builder* b, Sample* s, int level, Value is_inside) {
  if (level == s->count || level == MAX_SAMPLED_AXES) {
    Value pixel = element_at(b, s->image, s->at);
    return is_inside.ptr ? choose(b, is_inside, pixel, s->outside) : pixel;
  }
  const Taps* taps = &s->taps[level];
  Value ends[2];
  for (int i = 0; i < 2; i++) {
    s->at[taps->axis] = taps->pixels[i];
    ends[i] = blend(b, s, level + 1, both(b, is_inside, taps->is_inside[i]));
    if (!taps->weight.ptr) return ends[0];
    ends[i] = astype(b, ends[i], type_of(taps->weight));
  }
  Value rest =
      sub(b, float_constant(b, type_of(taps->weight), 1), taps->weight);
  Value first = mul(b, ends[0], rest);
  return add(b, first, mul(b, ends[1], taps->weight));
}

// resize

typedef struct {
  Sampling sampling;
  Extents size;
  bool has_scales;
  double scales[MAX_DIMS];
  double offsets[MAX_DIMS];
} Resize;

// The op has no layout, so only a declared result can place a height and width.
static Extents read_size(Call* c) {
  Extents size = read_extents(c, 1);
  Type declared = type_of(result(c->op, 0));
  int rank = c->extents.rank;
  if (size.rank == 2 && rank > 2 && mlirTypeIsARankedTensor(declared) &&
      mlirShapedTypeGetRank(declared) == rank) {
    Shape wanted = shape_of(declared);
    Extents planar = spliced(c->extents, rank - 2, 2, size);
    Extents interleaved = spliced(c->extents, rank - 3, 2, size);
    bool is_planar = same_dims(shape_with(&planar), wanted);
    if (is_planar || same_dims(shape_with(&interleaved), wanted)) {
      size = is_planar ? planar : interleaved;
    }
  }
  REQUIRE(c, size.rank == rank,
          "expected a size for each of %d axes, or a height and width that the "
          "result's type places",
          rank);
  expect_valid(c, size);
  return size;
}

static void read_factors(Call* c, int index, double* out) {
  Value factors = operand(c->op, index);
  Attr dense = constant_attr(factors);
  int rank = c->extents.rank;
  if (!REQUIRE(c,
               dense.ptr && mlirAttributeIsADenseElements(dense) &&
                   mlirTypeIsAF32(elements_of(factors)) &&
                   element_count(type_of(factors)) == rank,
               "operand %d must be a constant of %d f32", index, rank)) {
    return;
  }
  for (int dim = 0; dim < rank; dim++) {
    out[dim] = mlirDenseElementsAttrGetFloatValue(dense, dim);
  }
}

static Resize read_resize(Call* c) {
  Resize r = {.sampling = read_sampling(c, "mode"),
              .has_scales = operand_count(c->op) == 4};
  r.size = read_size(c);
  int32_t segments[] = {1, 1, r.has_scales, r.has_scales};
  require_segments(c, COUNT_OF(segments), segments);
  REQUIRE(c, r.has_scales || operand_count(c->op) == 2,
          "expected both a scale and an offset, or neither");
  if (!r.has_scales) return r;
  REQUIRE(c, !r.sampling.aligns_corners && !flag_attribute(c, "center_result"),
          "whether a scale or a flag places the pixels is unknown");
  read_factors(c, 2, r.scales);
  read_factors(c, 3, r.offsets);
  for (int dim = 0; dim < c->extents.rank; dim++) {
    REQUIRE(c, r.scales[dim] > 0, "a scale is not positive");
  }
  return r;
}

// One division of whole numbers in f64, so that a tie is exactly one.
static Value source_position(Builder* b, Call* c, const Resize* r, int axis) {
  Type f64 = mlirF64TypeGet(b->context);
  Value place = astype(b, iteration_index(b, axis), f64);
  Value from = astype(b, c->extents.dims[axis], f64);
  Value to = astype(b, r->size.dims[axis], f64);
  Value last = plus(b, from, -1);
  Value dividend = mul(b, place, from);
  if (r->has_scales) {
    dividend = plus(b, place, -r->offsets[axis]);
    to = float_constant(b, f64, r->scales[axis]);
  } else if (r->sampling.aligns_corners) {
    dividend = mul(b, place, last);
    to = binary(b, "arith.maxnumf", plus(b, to, -1), float_constant(b, f64, 1));
  } else if (flag_attribute(c, "center_result")) {
    Value half = float_constant(b, f64, 0.5);
    dividend = add(b, dividend, mul(b, sub(b, from, to), half));
  }
  return limited(b, binary(b, "arith.divf", dividend, to), zero(b, f64), last);
}

// The pixels along an axis, or for a float `element` their weights, in a shape
// that broadcasts to the result.
static Value tabulate(Call* c, const Resize* r, int axis, Type element) {
  Extents extents = r->size;
  for (int dim = 0; dim < extents.rank; dim++) {
    if (dim != axis) extents.dims[dim] = index_value(c->b, 1);
  }
  Body e = begin_map(c->b, NO_VALUES, extents, element);
  Value position = source_position(&e.b, c, r, axis);
  Value pixel = pixel_at(&e.b, r->sampling, position);
  return end_body(&e, is_float(element) ? sub(&e.b, position, pixel) : pixel);
}

static bool is_resized(const Call* c, const Resize* r, int axis) {
  return !is_same_extent(c->extents.dims[axis], r->size.dims[axis]) ||
         (r->has_scales && (r->scales[axis] != 1 || r->offsets[axis] != 0));
}

static Value convert_resize(Call* c) {
  Resize r = read_resize(c);
  Sample s = {.image = c->x};
  Value tables[2 * MAX_SAMPLED_AXES];
  int count = 0;
  for (int axis = 0; axis < r.size.rank && !c->failed; axis++) {
    if (!is_resized(c, &r, axis)) continue;
    Value extent = c->extents.dims[axis];
    Type place = int_type(c->b, 32);
    expect(c, test_const(c->b, extent, GREATER, 0), NO_VALUES,
           "axis %d is empty, and cannot be resized", axis);
    expect_fits(c, extent, place);
    if (!REQUIRE(c, s.count < MAX_SAMPLED_AXES,
                 "at most %d axes may change their extent", MAX_SAMPLED_AXES)) {
      break;
    }
    s.taps[s.count++].axis = axis;
    tables[count++] = tabulate(c, &r, axis, place);
    if (!r.sampling.is_linear) continue;
    tables[count++] = tabulate(c, &r, axis, working_type(c->b, c->element));
  }
  if (c->failed) return NO_VALUE;
  Body e = begin_map(c->b, (Values){count, tables}, r.size, c->element);
  Builder* b = &e.b;
  take_loops(b, s.at, 0, r.size.rank);
  for (int i = 0, next = 0; i < s.count; i++) {
    Taps* taps = &s.taps[i];
    taps->pixels[0] = astype(b, e.x[next++], index_type(b));
    if (!r.sampling.is_linear) continue;
    Value last = add_const(b, c->extents.dims[taps->axis], -1);
    taps->pixels[1] = minimum(b, add_const(b, taps->pixels[0], 1), last);
    taps->weight = e.x[next++];
  }
  return end_body(&e, blend(b, &s, 0, NO_VALUE));
}

// sample_grid

typedef struct {
  Sampling sampling;
  PaddingMode padding;
  bool is_normalized;
  Type real;
} Grid;

// Mirror images repeat without end.
static Value within_one_mirror(Builder* b, Value at, Value extent,
                               PaddingMode mode) {
  if (mode != REFLECT && mode != SYMMETRIC) return at;
  Value half = mode == REFLECT ? add_const(b, extent, -1) : extent;
  Value period = max_const(b, mul_const(b, half, 2), 1);
  Value mirrored = sub(b, index_value(b, mode == REFLECT ? 0 : -1), at);
  return modulo(b, binary(b, "arith.maxsi", at, mirrored), period);
}

static Taps grid_taps(Builder* b, const Grid* g, Value coordinate,
                      Value extent) {
  Value position = astype(b, coordinate, g->real);
  if (g->is_normalized) {
    bool aligns = g->sampling.aligns_corners;
    Value span = astype(b, add_const(b, extent, -(int)aligns), g->real);
    position = mul(b, plus(b, position, 1), span);
    if (!aligns) position = plus(b, position, -1);
    position = mul(b, position, float_constant(b, g->real, 0.5));
  }
  position = limited(b, position, float_constant(b, g->real, -0x1p40),
                     float_constant(b, g->real, 0x1p40));
  Value pixel = pixel_at(b, g->sampling, position);
  Taps taps = {.weight =
                   g->sampling.is_linear ? sub(b, position, pixel) : NO_VALUE};
  for (int i = 0; i <= g->sampling.is_linear; i++) {
    Value at = add_const(b, astype(b, pixel, index_type(b)), i);
    if (g->padding == CONSTANT) {
      taps.is_inside[i] = is_index_of(b, at, extent);
    } else {
      at = folded_index(b, within_one_mirror(b, at, extent, g->padding), extent,
                        g->padding);
    }
    taps.pixels[i] = at;
  }
  return taps;
}

static Grid read_grid(Call* c) {
  Value coordinates = operand(c->op, 1);
  Grid g = {read_sampling(c, "sampling_mode"),
            read_padding_mode(c, "padding_mode"),
            flag_attribute(c, "normalize_coordinates"),
            working_type(c->b, c->element)};
  REQUIRE(c, !flag_attribute(c, "relative_coordinates"),
          "how relative_coordinates scales them is unknown");
  REQUIRE(c, g.is_normalized || g.sampling.aligns_corners,
          "without normalize_coordinates or align_corners, where a pixel's "
          "centre lies is unknown");
  require_rank(c, c->x, 4, 4);
  require_rank(c, coordinates, 4, 4);
  require_kind(c, coordinates, FLOATS);
  return g;
}

// The last axis of the coordinates holds x, then y.
static Value convert_sample_grid(Call* c) {
  Grid g = read_grid(c);
  int height = read_image_layout(c, "layout")[1] == 'C' ? 2 : 1;
  Value coordinates = operand(c->op, 1);
  Sample s = {.image = c->x, .count = 2};
  if (g.padding == CONSTANT) s.outside = read_filler(c, 2);
  if (c->failed) return NO_VALUE;
  Extents grid = extents_of(c->b, coordinates);
  expect_same(c, (Extents){2, {c->extents.dims[0], index_value(c->b, 2)}},
              without_axes(grid, 1U << 1 | 1U << 2),
              "expected a pair of coordinates for each image", c->x,
              coordinates);
  Extents extents = spliced(c->extents, height, 2, sub_extents(grid, 1, 2));
  Body e = begin_map(c->b, NO_VALUES, extents, c->element);
  Builder* b = &e.b;
  take_loops(b, s.at, 0, extents.rank);
  for (int i = 0; i < s.count; i++) {
    Value where[] = {s.at[0], s.at[height], s.at[height + 1],
                     index_value(b, 1 - i)};
    s.taps[i] = grid_taps(b, &g, element_at(b, coordinates, where),
                          c->extents.dims[height + i]);
    s.taps[i].axis = height + i;
  }
  return end_body(&e, blend(b, &s, 0, NO_VALUE));
}

const MpsOp mps_sample_ops[] = {
    {MPS_OP("mps.resize", convert_resize, ANY)},
    {MPS_OP("mps.sample_grid", convert_sample_grid, FLOATS)},
    {0},
};
