#include "emit/prepack.h"

#include "emit/config.h"
#include "emit/cpu_pack.h"
#include "emit/evaluate.h"

// The dimensions of a packed tensor.
enum { BATCHES, PANELS, WORDS, PANEL_WIDTH, K_PER_WORD, PACKED_RANK };

enum { PACK_TASK_WORDS = 1 << 16 };

static const char* const dims_attr[MAX_GROUPS] = {
    [BATCH] = "batch_dims", [GROUP_N] = "n_dims", [GROUP_K] = "k_dims"};

// The space whose axes are the dimensions of the right factor's input.
static Space input_space(const Contraction* c) {
  const Generic* hero = &c->kernel.hero;
  Projection projection;
  match_projection(hero, c->rhs.input, &projection);
  Space space = {.axes = sizes_of(type_of(operand(hero->op, c->rhs.input)))};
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

Op build_pack(Builder* b, const Contraction* c, const CpuConfig* config,
              Value tensor) {
  Space space = input_space(c);
  Op pack =
      BUILD(b, "tc.pack", .operands = VALUES(tensor),
            .results = TYPES(packed_type(&space, type_of(tensor),
                                         config->panel_n, config->k_per_word)));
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

bool find_prepacked(Emitter* e, const Contraction* c, const CpuConfig* config,
                    Value batch, Prepacked* out) {
  *out = (Prepacked){0};
  Op unpack = factor_source(c, &c->rhs);
  if (!op_is(unpack, "tc.unpack")) return true;
  Value packed = operand(unpack, 0);
  if (!require(e->kernel,
               can_prepack(c) && !config->along_k &&
                   mlirValueIsABlockArgument(packed),
               "it cannot read a packed operand")) {
    return false;
  }
  Space space = input_space(c);
  Type type = type_of(packed);
  if (!require(e->kernel,
               same_type(type, packed_type(&space, type, config->panel_n,
                                           config->k_per_word)),
               "panel_n and k_per_word must match the packed operand")) {
    return false;
  }
  Shape shape = shape_of(type);
  int64_t stride = element_count(type) / shape.dims[BATCHES];
  Index index = {0};
  const Group* batches = &c->space.groups[BATCH];
  for (int i = batches->count - 1; i >= 0; i--) {
    int axis = batches->axes[i];
    if (!(c->rhs.axes >> axis & 1)) continue;
    index.per_axis[axis] = stride;
    stride *= c->space.axes.dims[axis].factor;
  }
  Offset offset = plain_offset(&index);
  Value first = offset_value(e, &c->space, &offset,
                             &(Point){.position = {[BATCH] = batch}});
  *out = (Prepacked){element_address(&e->b, address_of(e, packed), type, first),
                     element_of(type),
                     shape.dims[WORDS] * shape.dims[PANEL_WIDTH]};
  return true;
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
      .destination = element_address(
          b, address_of(e, result(e->kernel, 0)), type,
          mul_const(b, panels_before, panel_words * source.k_per_word)),
      .stride = index_constant(e, panel_words)};
  pack_panels(&source, &block, panel);
  return true;
}
