#include "emit/gpu_image.h"

#include "emit/gpu_tile.h"

enum { MASK_BITS = 32 };

int channels_to_turn(const Generic* generic, const Window* window) {
  Type image = type_of(operand(generic->op, window->input));
  if (is_pointwise(window) || has_channels_last(window) || is_sub_byte(image)) {
    return NO_LOOP;
  }
  int channels = NO_LOOP;
  for (int i = 0; i < window->rank; i++) {
    const WindowDim* dim = &window->dims[i];
    if (dim->axis == NO_LOOP && dim->tap != NO_LOOP) channels = dim->tap;
  }
  if (channels == NO_LOOP) return NO_LOOP;
  int64_t bytes = generic->loops.dims[channels] * element_bytes(image);
  return bytes % GPU_ACCESS_BYTES == 0 ? channels : NO_LOOP;
}

// The dimension's bits in a mask; 0 where it has no padding.
static int64_t tap_bits(const GpuImage* image, int dim) {
  if (image->image.low[dim] <= 0 && image->image.high[dim] <= 0) return 0;
  int tap = image->window.dims[dim].tap;
  return tap == NO_LOOP ? 1 : image->c->space.axes.dims[tap].factor;
}

// How many steps of K in a row lie evenly apart, under one test for padding.
static int64_t steady_steps(const GpuImage* image) {
  const Space* space = &image->c->space;
  const Group* k = &space->groups[GROUP_K];
  if (k->count == 0) return 1;
  int innermost = k->axes[k->count - 1];
  for (int dim = 0; dim < image->window.rank; dim++) {
    if (image->window.dims[dim].tap == innermost && tap_bits(image, dim) > 0) {
      return 1;
    }
  }
  return space->axes.dims[innermost].factor;
}

bool keeps_tap(const GpuImage* image, int64_t depth) {
  return steady_steps(image) % depth == 0;
}

// Of either sign, which a sum of products does not show.
static bool pads_with_zeros(const Image* image) {
  Attr known = constant_attr(image->padding);
  return known.ptr && mlirAttributeIsAFloat(known)
             ? mlirFloatAttrGetValueDouble(known) == 0
             : is_constant(image->padding, 0);
}

// The tensor's, but with the padded dimensions, which may be split into groups.
static Type unpadded_type(const Image* image) {
  Type source = type_of(image->tensor);
  int64_t dims[MAX_DIMS];
  for (int dim = 0; dim < image->padded.rank; dim++) {
    Size padded = image->padded.dims[dim];
    dims[dim] = is_known(padded)
                    ? padded.factor - image->low[dim] - image->high[dim]
                    : DYNAMIC;
  }
  return mlirRankedTensorTypeGet(image->padded.rank, dims, element_of(source),
                                 mlirRankedTensorTypeGetEncoding(source));
}

bool match_gpu_image(const Contraction* c, const Factor* factor,
                     GpuImage* out) {
  const Generic* hero = &c->kernel.hero;
  out->c = c;
  if (!match_pad(factor_source(c, factor), &out->image) ||
      !pads_with_zeros(&out->image) || !may_be_loaded(c, out->image.tensor) ||
      !match_window(hero, &out->window) || out->window.input != factor->input) {
    return false;
  }
  Coordinates element =
      operand_coordinates(hero, factor->input, &c->kernel.hero_loops);
  int64_t bits = 0;
  for (int dim = 0; dim < element.rank; dim++) {
    element.dims[dim].constant -= out->image.low[dim];
    bits += tap_bits(out, dim);
  }
  Type unpadded = unpadded_type(&out->image);
  out->extents = sizes_of(unpadded);
  out->offset = row_major_offset(unpadded, &element);
  out->lanes = aligned_lanes(&c->space, &out->offset, GROUP_K,
                             GPU_ACCESS_BYTES / element_bytes(unpadded));
  while (!keeps_tap(out, out->lanes)) out->lanes /= 2;
  return bits <= MASK_BITS && !size_is(total_size(unpadded), 0);
}

static Value axis_value(Emitter* e, const GpuImage* image, int axis,
                        const Point* point) {
  Index index = {0};
  if (axis != NO_LOOP) index.per_axis[axis] = 1;
  Offset offset = plain_offset(&index);
  return offset_value(e, &image->c->space, &offset, point);
}

static Value mask_constant(Builder* b, int64_t bit) {
  return int_constant(b, int_type(b, MASK_BITS), (int32_t)(1U << bit));
}

static Value taps_outside(Emitter* e, const GpuImage* image,
                          const Point* point) {
  Builder* b = &e->b;
  Value none = zero(b, int_type(b, MASK_BITS));
  Value mask = none;
  for (int i = 0, bit = 0; i < image->window.rank; i++) {
    const WindowDim* dim = &image->window.dims[i];
    if (tap_bits(image, i) == 0) continue;
    Value start =
        mul_const(b, axis_value(e, image, dim->axis, point), dim->stride);
    Value extent = size_value(e, image->extents.dims[i]);
    for (int tap = 0; tap < tap_bits(image, i); tap++) {
      Value at = add_const(
          b, start, dim->first - image->image.low[i] + tap * dim->dilation);
      Value inside = both(b, compare_const(b, GREATER_EQUAL, at, 0),
                          compare(b, LESS, at, extent));
      mask = binary(b, "arith.ori", mask,
                    choose(b, inside, none, mask_constant(b, bit++)));
    }
  }
  return mask;
}

// Null where there is no padding.
static Value taps_in_use(Emitter* e, const GpuImage* image,
                         const Point* point) {
  Builder* b = &e->b;
  Value mask = {0};
  int64_t first_bit = 0;
  for (int i = 0; i < image->window.rank; i++) {
    if (tap_bits(image, i) == 0) continue;
    Value tap = axis_value(e, image, image->window.dims[i].tap, point);
    // Past the end of K, a shift must still be defined.
    tap = mod_const(b, tap, MASK_BITS);
    Value bit = binary(b, "arith.shli", mask_constant(b, first_bit),
                       convert(b, tap, int_type(b, MASK_BITS)));
    mask = mask.ptr ? binary(b, "arith.ori", mask, bit) : bit;
    first_bit += tap_bits(image, i);
  }
  return mask;
}

Value is_inside_image(Emitter* e, const GpuImage* image, const Point* point) {
  Builder* b = &e->b;
  Value in_use = taps_in_use(e, image, point);
  if (!in_use.ptr) return in_use;
  Value missing =
      binary(b, "arith.andi", taps_outside(e, image, point), in_use);
  return compare_const(b, EQUAL, missing, 0);
}
