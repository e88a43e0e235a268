#include "emit/gpu_image.h"

#include <math.h>

#include "emit/gpu_config.h"

enum { MASK_BITS = 32 };

int channels_to_turn(const Generic* generic, const Window* window) {
  Type image = type_of(operand(generic->op, window->input));
  if (is_pointwise(window) || has_channels_last(window) || is_sub_byte(image)) {
    return NO_LOOP;
  }
  for (int i = window->rank - 1; i >= 0; i--) {
    const WindowDim* dim = &window->dims[i];
    if (dim->axis != NO_LOOP || dim->tap == NO_LOOP) continue;
    int64_t bytes = generic->loops.dims[dim->tap] * element_bytes(image);
    return bytes % GPU_ACCESS_BYTES == 0 ? dim->tap : NO_LOOP;
  }
  return NO_LOOP;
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

bool match_gpu_image(const Contraction* c, const Factor* factor,
                     GpuImage* out) {
  const Generic* hero = &c->kernel.hero;
  *out = (GpuImage){.c = c, .factor = factor};
  // Before kernels are formed, any tensor may end up in memory.
  bool is_in_kernel = op_is(c->kernel.op, "tc.kernel");
  if (factor->reads_more || !match_window(hero, &out->window) ||
      out->window.input != factor->input ||
      (!match_image(hero, &out->window, &out->image) && is_in_kernel) ||
      is_sub_byte(type_of(out->image.tensor))) {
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
  while (bits > 0 && steady_steps(out) % out->lanes != 0) out->lanes /= 2;
  // Padding has no element to read in its stead where the image may be empty.
  return bits <= MASK_BITS && !size_is(total_size(unpadded), 0);
}

bool pads_with_zeros(const GpuImage* image) {
  if (!image->image.padding.ptr) return true;
  Attr value = constant_attr(image->image.padding);
  if (!value.ptr) return false;
  if (!mlirAttributeIsAFloat(value))
    return is_constant(image->image.padding, 0);
  double number = mlirFloatAttrGetValueDouble(value);
  return number == 0 && !signbit(number);
}

// The offset's terms along K, or else all its others.
static Offset offset_part(const GpuImage* image, bool along_k) {
  Offset part = image->offset;
  for (int i = 0; i < part.count; i++) {
    Index* index = &part.parts[i].index;
    for (int axis = 0; axis < MAX_DIMS; axis++) {
      if (image->c->kernel.hero.is_reduction[axis] != along_k) {
        index->per_axis[axis] = 0;
      }
    }
    if (along_k) index->constant = 0;
  }
  return part;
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
    Value bit = binary(b, "arith.shli", mask_constant(b, first_bit),
                       convert(b, tap, int_type(b, MASK_BITS)));
    mask = mask.ptr ? binary(b, "arith.ori", mask, bit) : bit;
    first_bit += tap_bits(image, i);
  }
  return mask;
}

ImageElement locate_in_image(Emitter* e, const GpuImage* image, Value batch,
                             Value row, Value slab_k, Value k_within,
                             int64_t depth) {
  Builder* b = &e->b;
  const Space* space = &image->c->space;
  Point point = {.position = {[BATCH] = batch, [GROUP_K] = slab_k}};
  point.position[image->factor->group] = row;
  Offset of_row = offset_part(image, false);
  Offset of_k = offset_part(image, true);
  Value offset = offset_value(e, space, &of_row, &point);
  if (steady_steps(image) % depth == 0 && depth > 1) {
    // The slab lies within one tap, which is then worked out once for a warp.
    const Group* k = &space->groups[GROUP_K];
    Size stride = axis_stride(&of_k, k->axes[k->count - 1]);
    offset = add(b, offset, mul(b, k_within, size_value(e, stride)));
  } else {
    point.position[GROUP_K] = add(b, slab_k, k_within);
  }
  ImageElement element = {add(b, offset, offset_value(e, space, &of_k, &point)),
                          {0}};
  Value in_use = taps_in_use(e, image, &point);
  if (in_use.ptr) {
    Value missing =
        binary(b, "arith.andi", taps_outside(e, image, &point), in_use);
    element.inside = compare_const(b, EQUAL, missing, 0);
  }
  return element;
}
