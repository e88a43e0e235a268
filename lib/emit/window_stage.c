#include "emit/window_stage.h"

enum {
  LINE_BYTES = 64,
  MAX_UNROLLED_VECTORS = 8,
  // Rows this far apart fall into a few sets of the L1 cache.
  CONFLICT_ELEMENTS = 128,
  CONFLICT_PADDING = 16,
};

Box plan_box(const Window* window, const int64_t tile[MAX_DIMS]) {
  Box box = {.elements = 1};
  memcpy(box.tile, tile, sizeof box.tile);
  for (int i = window->rank - 1; i >= 0; i--) {
    const WindowDim* dim = &window->dims[i];
    bool skips = dim->tap == NO_LOOP && dim->stride > 1 && i + 1 < window->rank;
    box.step[i] = skips ? dim->stride : 1;
    box.size[i] = 1;
    box.pitch[i] = box.elements;
    int loops[] = {dim->axis, dim->tap};
    int64_t scales[] = {dim->stride / box.step[i], dim->dilation};
    for (int j = 0; j < COUNT_OF(loops); j++) {
      if (loops[j] != NO_LOOP) box.size[i] += (tile[loops[j]] - 1) * scales[j];
    }
    if (box.size[i] > 1 && box.pitch[i] % CONFLICT_ELEMENTS == 0) {
      box.pitch[i] += CONFLICT_PADDING;
    }
    for (int j = 0; j < COUNT_OF(loops); j++) {
      if (loops[j] != NO_LOOP) box.stride[loops[j]] = scales[j] * box.pitch[i];
    }
    box.elements = box.size[i] * box.pitch[i];
  }
  return box;
}

Value box_offset(Builder* b, const Box* box, const Group* group, int first,
                 Value position) {
  Value offset = mul_const(b, position, 0);
  for (int i = group->count - 1; i >= first; i--) {
    int axis = group->axes[i];
    Value digit = take_digit(b, &position, box->tile[axis]);
    offset = add(b, offset, mul_const(b, digit, box->stride[axis]));
  }
  return offset;
}

Value image_extent(Emitter* e, const Image* image, int dim) {
  return add_const(&e->b, size_value(e, image->padded.dims[dim]),
                   -(image->low[dim] + image->high[dim]));
}

// A box at one place in its image.
typedef struct {
  const Stage* stage;
  Builder* b;
  // For each dimension: where the box starts in the unpadded image, that
  // image's stride, and which of the box's positions lie inside.
  Value origin[MAX_DIMS], stride[MAX_DIMS], begin[MAX_DIMS], end[MAX_DIMS];
  // From here on the dimensions are one run, in the image and in the box.
  int run_dim;
  Value padding;
} Placement;

// Whether the loop's last tile may reach past its end.
static bool overhangs(const Stage* stage, int loop) {
  return loop != NO_LOOP &&
         !is_multiple(stage->loops.dims[loop], stage->box.tile[loop]);
}

// How many of the box's positions lie before `distance`.
static Value positions_before(const Placement* p, int dim, Value distance) {
  const Box* box = &p->stage->box;
  return min_const(
      p->b, ceil_div_const(p->b, max_const(p->b, distance, 0), box->step[dim]),
      box->size[dim]);
}

static void place_dim(Placement* p, int i, const Value* first, Value extent) {
  const Stage* stage = p->stage;
  const WindowDim* dim = &stage->window->dims[i];
  Builder* b = p->b;
  Value none = index_constant(stage->e, 0);
  Value origin = add_const(b, none, dim->first - stage->image->low[i]);
  if (dim->axis != NO_LOOP) {
    origin = add(b, origin, mul_const(b, first[dim->axis], dim->stride));
  }
  if (dim->tap != NO_LOOP) {
    origin = add(b, origin, mul_const(b, first[dim->tap], dim->dilation));
  }
  p->origin[i] = origin;
  p->begin[i] = stage->image->low[i] > 0
                    ? positions_before(p, i, sub(b, none, origin))
                    : none;
  bool may_leave = stage->image->high[i] > 0 || overhangs(stage, dim->axis) ||
                   overhangs(stage, dim->tap);
  p->end[i] = may_leave ? positions_before(p, i, sub(b, extent, origin))
                        : index_constant(stage->e, stage->box.size[i]);
}

static Placement place(const Stage* stage, const Value* first) {
  const Box* box = &stage->box;
  Builder* b = &stage->e->b;
  Placement p = {.stage = stage, .b = b, .run_dim = last_dim(stage->window)};
  Value stride = index_constant(stage->e, 1);
  for (int i = last_dim(stage->window); i >= 0; i--) {
    Value extent = image_extent(stage->e, stage->image, i);
    place_dim(&p, i, first, extent);
    p.stride[i] = stride;
    stride = mul(b, stride, extent);
    if (i == p.run_dim && i > 0 && is_constant(p.origin[i], 0) &&
        is_constant(extent, box->size[i]) && box->step[i - 1] == 1 &&
        is_constant(stride, box->pitch[i - 1])) {
      p.run_dim--;
    }
  }
  return p;
}

static Value converted(const Stage* stage, Value lanes) {
  return stage->convert ? stage->convert(stage, lanes) : lanes;
}

// A run of the box, and the image's elements for it: null for padding.
typedef struct {
  Value to, from;
} RunEnds;

static void write_lanes(const Placement* p, RunEnds run, Value at, int lanes) {
  const Stage* stage = p->stage;
  Builder* b = p->b;
  Value value = lanes > 1 ? splat(b, p->padding, lanes) : p->padding;
  if (run.from.ptr) {
    Value tensor = stage->image->tensor;
    Type type = element_of(type_of(tensor));
    Value address = element_address(b, address_of(stage->e, tensor), type,
                                    add(b, run.from, at));
    value =
        converted(stage, load(b, lanes > 1 ? vector_type(lanes, type) : type,
                              address, element_bytes(type)));
  }
  store(b, value,
        element_address(b, stage->memory, stage->element, add(b, run.to, at)),
        element_bytes(stage->element));
}

static void write_range(const Placement* p, RunEnds run, Value end, int lanes) {
  Loop at = begin_for(p->b, index_constant(p->stage->e, 0), end, lanes);
  write_lanes(p, run, at.index, lanes);
  end_for(p->b, &at);
}

// The last vector overlaps the one before it.
static void write_run(const Placement* p, RunEnds run, Value count) {
  Builder* b = p->b;
  Emitter* e = p->stage->e;
  int lanes = e->target.cpu->vector_bytes / element_bytes(p->stage->element);
  int64_t known = 0;
  if (match_int(count, &known) &&
      known <= MAX_UNROLLED_VECTORS * (int64_t)lanes) {
    while (lanes > known && lanes > 1) lanes /= 2;
    for (int64_t at = 0; at < known; at += lanes) {
      write_lanes(p, run, index_constant(e, min64(at, known - lanes)), lanes);
    }
    return;
  }
  Value last = add_const(b, count, -lanes);
  Branch is_long = begin_if(b, compare_const(b, GREATER_EQUAL, last, 0));
  write_range(p, run, last, lanes);
  write_lanes(p, run, last, lanes);
  begin_else(b, &is_long);
  write_range(p, run, count, 1);
  end_if(b, &is_long);
}

static void fill_dim(const Placement* p, int dim, RunEnds ends) {
  Builder* b = p->b;
  const Box* box = &p->stage->box;
  int64_t pitch = box->pitch[dim];
  Value begin = mul_const(b, p->begin[dim], pitch);
  Value end = mul_const(b, p->end[dim], pitch);
  write_run(p, (RunEnds){.to = ends.to}, begin);
  Loop at = {.index = p->begin[dim]};
  if (dim < p->run_dim) at = begin_for(b, p->begin[dim], p->end[dim], 1);
  Value index = add(b, p->origin[dim], mul_const(b, at.index, box->step[dim]));
  RunEnds inside = {add(b, ends.to, mul_const(b, at.index, pitch)),
                    add(b, ends.from, mul(b, index, p->stride[dim]))};
  if (dim < p->run_dim) {
    fill_dim(p, dim + 1, inside);
    end_for(b, &at);
  } else {
    write_run(p, inside, sub(b, end, begin));
  }
  write_run(p, (RunEnds){.to = add(b, ends.to, end)},
            sub(b, index_constant(p->stage->e, box->size[dim] * pitch), end));
}

Value padding_value(Emitter* e, const Image* image) {
  Attr known = constant_attr(image->padding);
  return known.ptr ? constant(&e->b, known) : address_of(e, image->padding);
}

void fill_stage(const Stage* stage, const Value first[MAX_DIMS]) {
  Placement p = place(stage, first);
  // Without padding, only lanes whose results are dropped read past the image.
  p.padding = zero(p.b, stage->element);
  if (stage->image->padding.ptr) {
    p.padding = converted(stage, padding_value(stage->e, stage->image));
  }
  Value start = index_constant(stage->e, 0);
  fill_dim(&p, 0, (RunEnds){start, start});
}

bool exceeds_cache(Value tensor, const CpuModel* cpu) {
  Type type = type_of(tensor);
  return estimate(total_size(type)) > cpu->l2_bytes / element_bytes(type);
}

// The cache lines of a box, as nested loops, the innermost first.
typedef struct {
  int count;
  int64_t extent[MAX_DIMS + 1];
  Value stride[MAX_DIMS + 1];
} Lines;

static Lines find_lines(const Placement* p, int64_t line) {
  const Box* box = &p->stage->box;
  // Rows that the box covers follow one another, whatever their padding.
  int dim = last_dim(p->stage->window);
  int64_t run = box->size[dim];
  int64_t stride = 0;
  while (dim > 0 && box->step[dim - 1] == 1 &&
         match_int(p->stride[dim - 1], &stride) && 8 * run >= 7 * stride) {
    run = stride * box->size[--dim];
  }
  Lines lines = {1, {ceil_div(run, line)}, {index_constant(p->stage->e, line)}};
  while (dim-- > 0) {
    lines.extent[lines.count] = box->size[dim];
    lines.stride[lines.count++] =
        mul_const(p->b, p->stride[dim], box->step[dim]);
  }
  return lines;
}

void prefetch_stage(const Stage* stage, const Value first[MAX_DIMS], Value part,
                    int64_t parts) {
  Placement p = place(stage, first);
  Builder* b = p.b;
  Type type = element_of(type_of(stage->image->tensor));
  Lines lines = find_lines(&p, LINE_BYTES / element_bytes(type));
  Value offset = index_constant(stage->e, 0);
  for (int dim = 0; dim < stage->window->rank; dim++) {
    offset = add(b, offset, mul(b, p.origin[dim], p.stride[dim]));
  }
  // The parts share out the outer loops, as far as they go.
  int64_t pieces[MAX_DIMS + 1];
  int64_t used = 1;
  for (int i = lines.count - 1; i >= 0; i--) {
    pieces[i] = min64(lines.extent[i], parts / used);
    used *= pieces[i];
  }
  Branch has_share = begin_if(b, compare_const(b, LESS, part, used));
  for (int i = 0; i < lines.count; i++) {
    lines.extent[i] = ceil_div(lines.extent[i], pieces[i]);
    Value piece =
        mul_const(b, take_digit(b, &part, pieces[i]), lines.extent[i]);
    offset = add(b, offset, mul(b, piece, lines.stride[i]));
  }
  Loop loops[MAX_DIMS + 1];
  for (int i = lines.count - 1; i >= 0; i--) {
    loops[i] = begin_for(b, index_constant(stage->e, 0),
                         index_constant(stage->e, lines.extent[i]), 1);
    offset = add(b, offset, mul(b, loops[i].index, lines.stride[i]));
  }
  prefetch(b, element_address(b, address_of(stage->e, stage->image->tensor),
                              type, offset));
  for (int i = 0; i < lines.count; i++) end_for(b, &loops[i]);
  end_if(b, &has_share);
}
