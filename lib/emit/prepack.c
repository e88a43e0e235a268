#include "emit/prepack.h"

#include "emit/config.h"
#include "emit/cpu_pack.h"
#include "emit/evaluate.h"

// The dimensions of a packed tensor.
enum { BATCHES, PANELS, WORDS, PANEL_WIDTH, K_PER_WORD, PACKED_RANK };

enum { PACK_TASK_WORDS = 1 << 16 };

static const char* const dims_attr[MAX_GROUPS] = {
    [BATCH] = "batch_dims", [GROUP_N] = "n_dims", [GROUP_K] = "k_dims"};

// A bit for each loop that indexes the input. False unless each dimension is a
// loop of its own, of static extent.
static bool find_axes(const Contraction* c, int input, unsigned* axes) {
  const Generic* hero = &c->kernel.hero;
  Type type = type_of(operand(hero->op, input));
  Projection projection;
  *axes = 0;
  if (!mlirTypeIsATensor(type) || !is_static(type) ||
      !match_projection(hero, input, &projection)) {
    return false;
  }
  for (int dim = 0; dim < projection.rank; dim++) {
    int loop = projection.loop[dim];
    if (loop == NO_LOOP ? shape_of(type).dims[dim] != 1 : *axes >> loop & 1) {
      return false;
    }
    if (loop != NO_LOOP) *axes |= 1U << loop;
  }
  return true;
}

static bool covers(const Contraction* c, unsigned axes, int group) {
  const Group* members = &c->space.groups[group];
  for (int i = 0; i < members->count; i++) {
    if (!(axes >> members->axes[i] & 1)) return false;
  }
  return true;
}

bool can_prepack_input(const Contraction* c, int input) {
  Type type = type_of(operand(c->kernel.hero.op, input));
  unsigned axes = 0;
  if (!find_axes(c, input, &axes) || !covers(c, axes, GROUP_N) ||
      !reads_input(c, c->rhs.value, input)) {
    return false;
  }
  bool is_whole = same_type(element_of(type), storage_type(type));
  return input == c->rhs.input
             ? covers(c, axes, GROUP_K) && (is_whole || is_sub_byte(type))
             : is_whole;
}

bool is_dequantized(const Contraction* c) {
  return c->rhs.input >= 0 &&
         (c->rhs.reads_more || is_sub_byte(type_of(factor_input(c, &c->rhs))));
}

bool can_prepack(const Contraction* c) {
  return c->rhs.input >= 0 && !size_is(c->n, 1) && is_known(c->n) &&
         is_known(c->k) && (is_float(c->sum_type) || !is_dequantized(c)) &&
         can_prepack_input(c, c->rhs.input);
}

// The space whose axes are the dimensions of the input.
static Space input_space(const Contraction* c, int input) {
  const Generic* hero = &c->kernel.hero;
  Projection projection;
  match_projection(hero, input, &projection);
  Space space = {.axes = sizes_of(type_of(operand(hero->op, input)))};
  for (int g = 0; g < MAX_GROUPS; g++) {
    Group* dims = &space.groups[g];
    for (int i = 0; i < c->space.groups[g].count; i++) {
      for (int dim = 0; dim < projection.rank; dim++) {
        if (projection.loop[dim] == c->space.groups[g].axes[i]) {
          dims->axes[dims->count++] = dim;
        }
      }
    }
  }
  return space;
}

static Attr group_attr(MlirContext context, const Group* group) {
  return i32_array_attr(context, group->count, group->axes);
}

static Type packed_type(const Space* space, Type element, int64_t panel,
                        int64_t k_per_word) {
  int64_t words = ceil_div(group_extent(space, GROUP_K).factor, k_per_word);
  return tensor_type(
      (Shape){PACKED_RANK,
              {[BATCHES] = group_extent(space, BATCH).factor,
               [PANELS] = ceil_div(group_extent(space, GROUP_N).factor, panel),
               [WORDS] = round_up(words, WORDS_PER_STEP),
               [PANEL_WIDTH] = panel,
               [K_PER_WORD] = k_per_word}},
      element_of(element));
}

static Type packed_input_type(const Contraction* c, int input,
                              const CpuConfig* config) {
  Space space = input_space(c, input);
  Type type = type_of(operand(c->kernel.hero.op, input));
  return packed_type(&space, type, config->panel_n,
                     is_sub_byte(type) ? FIELDS_PER_WORD : config->k_per_word);
}

Op build_pack(Builder* b, const Contraction* c, int input,
              const CpuConfig* config, Value tensor) {
  Space space = input_space(c, input);
  Op pack = BUILD(b, "tc.pack", .operands = VALUES(tensor),
                  .results = TYPES(packed_input_type(c, input, config)));
  for (int g = 0; g < MAX_GROUPS; g++) {
    if (!dims_attr[g]) continue;
    set_attr(pack, dims_attr[g], group_attr(b->context, &space.groups[g]));
  }
  return pack;
}

Value build_unpack(Builder* b, Op pack, Value packed) {
  Op unpack = BUILD(b, "tc.unpack", .operands = VALUES(packed),
                    .results = TYPES(type_of(operand(pack, 0))));
  for (int g = 0; g < MAX_GROUPS; g++) {
    if (!dims_attr[g]) continue;
    set_attr(unpack, dims_attr[g], get_attr(pack, dims_attr[g]));
  }
  Attr tile = get_attr(pack, "winograd");
  if (tile.ptr) set_attr(unpack, "winograd", tile);
  return result(unpack, 0);
}

// Null where the input is not packed.
static Value packed_tensor(const Contraction* c, int input) {
  Op unpack = defining_op(operand(c->kernel.hero.op, input));
  return op_is(unpack, "tc.unpack") ? operand(unpack, 0) : (Value){0};
}

// Counts, in steps of `stride`, through those of a group's axes that are set.
static Offset flat_offset(const Contraction* c, int group, unsigned axes,
                          int64_t stride) {
  Index index = {0};
  const Group* members = &c->space.groups[group];
  for (int i = members->count - 1; i >= 0; i--) {
    int axis = members->axes[i];
    if (!(axes >> axis & 1)) continue;
    index.per_axis[axis] = stride;
    stride *= c->space.axes.dims[axis].factor;
  }
  return plain_offset(&index);
}

Prepacked prepacked_input(Emitter* e, const Contraction* c, int input,
                          Value batch) {
  Value packed = packed_tensor(c, input);
  if (!packed.ptr) return (Prepacked){0};
  Type type = type_of(packed);
  Shape shape = shape_of(type);
  unsigned axes = 0;
  find_axes(c, input, &axes);
  Offset batches =
      flat_offset(c, BATCH, axes, byte_size(type) / shape.dims[BATCHES]);
  Value first = offset_value(e, &c->space, &batches,
                             &(Point){.position = {[BATCH] = batch}});
  return (Prepacked){
      element_address(&e->b, address_of(e, packed), int_type(&e->b, 8), first),
      element_of(type), shape.dims[WORDS] * shape.dims[PANEL_WIDTH],
      flat_offset(c, GROUP_K, axes, 1)};
}

bool find_prepacked(Emitter* e, const Contraction* c, const CpuConfig* config,
                    Value batch, Prepacked* out) {
  *out = (Prepacked){0};
  for (int i = 0; i < c->kernel.hero.input_count; i++) {
    Value packed = packed_tensor(c, i);
    if (!packed.ptr) continue;
    if (!require(e->kernel,
                 can_prepack(c) && can_prepack_input(c, i) &&
                     packed_tensor(c, c->rhs.input).ptr && !config->along_k &&
                     mlirValueIsABlockArgument(packed),
                 "it cannot read a packed operand") ||
        !require(e->kernel,
                 same_type(type_of(packed), packed_input_type(c, i, config)),
                 "panel_n and k_per_word must match the packed operand") ||
        !require(e->kernel,
                 !is_dequantized(c) || config->pack_rhs || config->streams,
                 "a quantized weight needs pack_rhs or streams")) {
      return false;
    }
    if (i == c->rhs.input) *out = prepacked_input(e, c, i, batch);
  }
  return require(e->kernel, out->address.ptr || !config->streams,
                 "streams needs a packed operand");
}

static bool read_pack_space(Op pack, Space* space) {
  *space = (Space){.axes = sizes_of(type_of(operand(pack, 0)))};
  for (int g = 0; g < MAX_GROUPS; g++) {
    if (!dims_attr[g]) continue;
    Attr dims = get_attr(pack, dims_attr[g]);
    Group* group = &space->groups[g];
    for (intptr_t i = 0; i < mlirDenseArrayGetNumElements(dims); i++) {
      int dim = mlirDenseI32ArrayGetElement(dims, i);
      if (i >= MAX_DIMS || dim < 0 || dim >= space->axes.rank) return false;
      group->axes[group->count++] = dim;
    }
  }
  Type type = type_of(result(pack, 0));
  Shape shape = shape_of(type);
  return shape.rank == PACKED_RANK && shape.dims[PANEL_WIDTH] > 1 &&
         is_power_of_two(shape.dims[K_PER_WORD]) &&
         shape.dims[K_PER_WORD] <= 4 &&
         (!is_sub_byte(type) || shape.dims[K_PER_WORD] == FIELDS_PER_WORD) &&
         same_type(type, packed_type(space, type, shape.dims[PANEL_WIDTH],
                                     shape.dims[K_PER_WORD]));
}

static Value read_tensor(const Operand* source, Point point) {
  Evaluator evaluator = evaluator_at(source->e, source->space, point);
  Value tensor = *(const Value*)source->source;
  Coordinates element = axis_coordinates(shape_of(type_of(tensor)));
  Value lanes = evaluate(&evaluator, tensor, &element);
  free_evaluator(&evaluator);
  return lanes;
}

bool emit_pack_kernel(Emitter* e) {
  Builder* b = &e->b;
  Op pack = defining_op(operand(terminator_of(e->kernel), 0));
  Space space;
  if (!e->target.cpu || !op_is(pack, "tc.pack") ||
      !read_pack_space(pack, &space)) {
    return error_at(location_of(e->kernel),
                    "this kernel holds no tc.pack that a CPU can run");
  }
  Value tensor = operand(pack, 0);
  Type type = type_of(result(pack, 0));
  Shape shape = shape_of(type);
  int64_t panel = shape.dims[PANEL_WIDTH];
  int64_t panel_words = shape.dims[WORDS] * panel;
  int64_t task_panels = ceil_div(PACK_TASK_WORDS, panel_words);
  int64_t tasks_across = ceil_div(shape.dims[PANELS], task_panels);
  e->tasks = index_constant(e, shape.dims[BATCHES] * tasks_across);

  Value batch = e->task;
  Value first = mul_const(b, take_digit(b, &batch, tasks_across), task_panels);
  Coordinates element = axis_coordinates(shape_of(type_of(tensor)));
  Offset offset = row_major_offset(type_of(tensor), &element);
  Operand source = {.e = e,
                    .space = &space,
                    .batch = batch,
                    .group = GROUP_N,
                    .k_contiguous = lane_step(&space, &offset, GROUP_K, 1) == 1,
                    .k_per_word = (int)shape.dims[K_PER_WORD],
                    .lanes = (int)min64(panel & -panel, 8),
                    .read = read_tensor,
                    .source = &tensor};
  Value x_begin = mul_const(b, first, panel);
  Value panels_before = add(b, mul_const(b, batch, shape.dims[PANELS]), first);
  PackedBlock block = {
      .x_begin = x_begin,
      .x_end = min_const(b, add_const(b, x_begin, task_panels * panel),
                         group_extent(&space, GROUP_N).factor),
      .word_begin = index_constant(e, 0),
      .word_end = index_constant(
          e, ceil_div(group_extent(&space, GROUP_K).factor, source.k_per_word)),
      .destination =
          element_address(b, address_of(e, result(e->kernel, 0)),
                          int_type(b, bit_width(type) * source.k_per_word),
                          mul_const(b, panels_before, panel_words)),
      .stride = index_constant(e, panel_words)};
  pack_panels(&source, &block, panel);
  return true;
}
