#include "emit/emitter.h"

bool read_launch_info(Op module, LaunchInfo* out) {
  Attr info = get_attr(module, LAUNCH_ATTR);
  Attr maps = dictionary_entry(info, "tensor_maps");
  *out = (LaunchInfo){dictionary_int(info, "arguments", 0),
                      dictionary_int(info, "tasks", 0),
                      dictionary_int(info, "block_size", 0),
                      dictionary_int(info, "shared_bytes", 0),
                      dictionary_int(info, "scratch_bytes", 0),
                      dictionary_int(info, "workspace_bytes", 0),
                      dictionary_int(info, "shared_alignment", 0),
                      dictionary_int(info, "cluster_size", 0),
                      dictionary_int(info, "persistent", 0) != 0,
                      maps.ptr && mlirAttributeIsAArray(maps)
                          ? mlirArrayAttrGetNumElements(maps)
                          : 0};
  return info.ptr != NULL;
}

static Attr unless_zero(MlirContext context, int64_t value) {
  return value ? i64_attr(context, value) : mlirAttributeGetNull();
}

// Copies the ops that compute `value` from the kernel's scalars.
static Value recompute(Builder* b, Value value, PointerMap* copies) {
  if (!map_find(copies, value.ptr)) {
    Op op = defining_op(value);
    for (int i = 0; i < operand_count(op); i++) {
      recompute(b, operand(op, i), copies);
    }
    clone_op(b, op, copies);
  }
  return mapped_value(copies, value);
}

Value recomputed(Emitter* e, Value value) {
  PointerMap copies = {0};
  for (int i = 0; i < e->inputs.count; i++) {
    map_value(&copies, e->inputs.items[i], e->inputs.items[i]);
  }
  value = recompute(&e->b, value, &copies);
  map_free(&copies);
  return value;
}

static void build_launch_size(const Emitter* e, Values numbers) {
  Builder module = builder_before(e->function);
  Type i64 = int_type(&module, 64);
  Builder b =
      add_block(BUILD(&module, "tc.launch_size", .regions = 1), 0, (Types){0});
  PointerMap copies = {0};
  for (int i = 0; i < e->inputs.count; i++) {
    map_value(&copies, e->inputs.items[i],
              mlirBlockAddArgument(b.block, i64, b.loc));
  }
  ValueArray yielded = {0};
  for (int i = 0; i < numbers.count; i++) {
    PUSH(yielded,
         numbers.items[i].ptr
             ? convert(&b, recompute(&b, numbers.items[i], &copies), i64)
             : zero(&b, i64));
  }
  BUILD(&b, "tc.yield", .operands = VALUES_IN(yielded));
  free(yielded.items);
  map_free(&copies);
}

static Attr number_attr(MlirContext context, Value value, bool* is_dynamic) {
  int64_t known = 0;
  if (!value.ptr || match_int(value, &known))
    return unless_zero(context, known);
  *is_dynamic = true;
  return i64_attr(context, 1);
}

void describe_launch(Emitter* e) {
  Op module = mlirOperationGetParentOperation(e->function);
  if (get_attr(module, LAUNCH_ATTR).ptr) return;
  MlirContext context = e->b.context;
  bool is_dynamic = false;
  Attr tasks = number_attr(context, e->tasks, &is_dynamic);
  Attr scratch = number_attr(context, e->scratch_bytes, &is_dynamic);
  Attr workspace = number_attr(context, e->workspace_bytes, &is_dynamic);
  Attr maps = e->tensor_maps.count > 0
                  ? mlirArrayAttrGet(context, e->tensor_maps.count,
                                     e->tensor_maps.items)
                  : mlirAttributeGetNull();
  NamedAttrs entries = ATTRS(
      {"arguments", unless_zero(context, e->argument_count)}, {"tasks", tasks},
      {"block_size", unless_zero(context, e->block_size)},
      {"shared_bytes", unless_zero(context, e->shared_bytes)},
      {"scratch_bytes", scratch}, {"workspace_bytes", workspace},
      {"shared_alignment", unless_zero(context, e->shared_alignment)},
      {"cluster_size",
       unless_zero(context, e->cluster_size > 1 ? e->cluster_size : 0)},
      {"persistent", unless_zero(context, e->grid_size.ptr != NULL)},
      {"tensor_maps", maps}, {"config", e->config});
  set_attr(module, LAUNCH_ATTR, dictionary_attr(context, entries));
  if (!is_dynamic && !maps.ptr) return;
  ValueArray numbers = {0};
  PUSH(numbers, e->tasks);
  PUSH(numbers, e->scratch_bytes);
  PUSH(numbers, e->workspace_bytes);
  for (int i = 0; i < e->map_words.count; i++) {
    PUSH(numbers, e->map_words.items[i]);
  }
  build_launch_size(e, VALUES_IN(numbers));
  free(numbers.items);
}

Value address_of(const Emitter* e, Value tensor) {
  return mapped_value(&e->addresses, tensor);
}

Value index_constant(Emitter* e, int64_t value) {
  return int_constant(&e->b, e->index, value);
}

Value size_value(Emitter* e, Size size) {
  Value product = index_constant(e, size.factor);
  for (int i = 0; i < MAX_DIMS && size.symbols[i]; i++) {
    product = mul(&e->b, e->inputs.items[size.symbols[i] - 1], product);
  }
  return product;
}

Value tile_count(Emitter* e, Size extent, int64_t tile) {
  return ceil_div_const(&e->b, size_value(e, extent), tile);
}

// The sum over the parts of their constants, or of their steps along an axis.
static Value sum_parts(Emitter* e, const Offset* offset, const Run* run) {
  Value sum = index_constant(e, 0);
  for (int i = 0; i < offset->count; i++) {
    const Index* index = &offset->parts[i].index;
    Size term = known_size(run ? index->per_axis[run->axis] : index->constant);
    sum = add(&e->b, sum,
              size_value(e, size_times(offset->parts[i].scale, term)));
  }
  return sum;
}

Value offset_value(Emitter* e, const Space* space, const Offset* offset,
                   const Point* point) {
  Builder* b = &e->b;
  Value sum = sum_parts(e, offset, NULL);
  for (int group = 0; group < MAX_GROUPS; group++) {
    Run runs[MAX_DIMS];
    int count = find_runs(space, offset, group, runs);
    Size divisor = known_size(1);
    for (int i = 0; i < count;
         divisor = size_times(divisor, runs[i++].extent)) {
      if (size_is(runs[i].stride, 0)) continue;
      Value digit = divide(b, point->position[group], size_value(e, divisor));
      if (i + 1 < count)
        digit = modulo(b, digit, size_value(e, runs[i].extent));
      sum = add(b, sum, mul(b, digit, sum_parts(e, offset, &runs[i])));
    }
  }
  return sum;
}

Value take_digit(Builder* b, Value* number, int64_t extent) {
  return take_dynamic_digit(b, number,
                            int_constant(b, type_of(*number), extent));
}

Value take_dynamic_digit(Builder* b, Value* number, Value extent) {
  Value digit = modulo(b, *number, extent);
  *number = divide(b, *number, extent);
  return digit;
}

Value reserve_scratch(Emitter* e, Value bytes) {
  Builder* b = &e->b;
  Value used = e->scratch_bytes.ptr ? e->scratch_bytes : index_constant(e, 0);
  e->scratch_bytes = add(b, used, round_up_const(b, bytes, 64));
  return element_address(b, e->scratch, int_type(b, 8), used);
}

// See tc_cpu_kernel_fn: a GPU passes parameters, and the CPU an array.
static Value word_argument(Emitter* e, int64_t position, Type type) {
  Builder* b = &e->b;
  if (e->target.gpu) {
    return mlirBlockInsertArgument(body_of(e->function), position, type,
                                   b->loc);
  }
  return load(b, type, byte_address(b, argument(b->block, 0), 8 * position), 8);
}

static Value pointer_argument(Emitter* e, int64_t position) {
  return word_argument(
      e, position,
      pointer_type(e->b.context, e->target.gpu ? GLOBAL_MEMORY : HOST_MEMORY));
}

static void bind_input(Emitter* e, int position) {
  Builder* b = &e->b;
  Value input = argument(body_of(e->kernel), position);
  Type type = type_of(input);
  Value word = is_tensor(input) ? pointer_argument(e, position)
                                : word_argument(e, position, int_type(b, 64));
  PUSH(e->inputs, word);
  if (!is_tensor(input)) {
    word =
        is_float(type)
            ? bitcast(b, convert(b, word, int_type(b, bit_width(type))), type)
            : convert(b, word, type);
  }
  map_value(&e->addresses, input, word);
}

static void update_signature(Emitter* e) {
  ValueArray parameters = arguments_of(body_of(e->function));
  TypeArray types = types_of(VALUES_IN(parameters));
  set_attr(e->function, "function_type",
           mlirTypeAttrGet(mlirFunctionTypeGet(e->b.context, types.count,
                                               types.items, 0, NULL)));
  free(parameters.items);
  free(types.items);
}

Value add_workspace(Emitter* e) {
  Value workspace = pointer_argument(e, e->argument_count);
  update_signature(e);
  return workspace;
}

Value add_gpu_parameter(Emitter* e, int64_t position, Type type) {
  Value parameter = word_argument(e, position, type);
  update_signature(e);
  return parameter;
}

// 32-bit arithmetic saves a GPU registers and time. Half the range stays free,
// for positions in tiles that overhang their tensors.
static bool fits_32_bits(Op kernel) {
  const int64_t limit = INT32_MAX / 2;
  bool fits = true;
  for (int i = 0; i < operand_count(kernel); i++) {
    Type type = type_of(operand(kernel, i));
    fits &= is_static(type) && element_count(type) <= limit;
  }
  FOR_EACH_OP(op, body_of(kernel)) {
    // An attention's scores have no addresses, and may be more.
    bool is_fused = has_hero(kernel, "attention") && !op_is(op, "tc.yield");
    for (int i = 0; i < operand_count(op); i++) {
      Type type = type_of(operand(op, i));
      fits &= is_static(type) && (is_fused || element_count(type) <= limit);
    }
    Generic generic;
    if (!match_generic(op, &generic)) continue;
    double steps = 1;
    for (int i = 0; i < generic.loops.rank; i++) {
      if (generic.is_reduction[i]) steps *= (double)generic.loops.dims[i];
    }
    fits &= steps <= (double)limit;
  }
  return fits;
}

static Value gpu_id(Emitter* e, const char* name) {
  Builder* b = &e->b;
  Value id = BUILD_VALUE(
      b, index_type(b), name,
      .attrs = ATTRS({"dimension", parse_attr(b->context, "#gpu<dim x>")}));
  return convert(b, id, e->index);
}

static void begin_function(Emitter* e, Op outlined) {
  Builder outside = builder_before(outlined);
  Type i64 = int_type(&outside, 64);
  const char* name = symbol_name(outlined);
  e->index = i64;
  if (e->target.gpu) {
    Type error_word = pointer_type(outside.context, GLOBAL_MEMORY);
    e->b = build_function(&outside, name, TYPES(error_word), (Types){0});
    if (fits_32_bits(e->kernel)) e->index = int_type(&outside, 32);
    e->task = gpu_id(e, "gpu.block_id");
    e->thread = gpu_id(e, "gpu.thread_id");
  } else {
    Type pointer = pointer_type(outside.context, HOST_MEMORY);
    e->b = build_function(
        &outside, name, TYPES(pointer, i64, i64, pointer, pointer), (Types){0});
    e->task = argument(e->b.block, 1);
    e->previous_task = argument(e->b.block, 2);
    e->scratch = argument(e->b.block, 3);
  }
  e->function = parent_of(&e->b);
  int inputs = operand_count(e->kernel);
  e->argument_count = inputs + result_count(e->kernel);
  for (int i = 0; i < inputs; i++) bind_input(e, i);
  for (int i = inputs; i < e->argument_count; i++) {
    map_value(&e->addresses, result(e->kernel, i - inputs),
              pointer_argument(e, i));
  }
  update_signature(e);
}

void finish_function(Emitter* e) {
  if (!e->kernel.ptr) return;
  BUILD(&e->b, "func.return");
  mlirOperationDestroy(mlirOperationGetParentOperation(e->kernel));
  e->kernel = (Op){0};
}

static bool has_named_extents(Op kernel, Type type) {
  Sizes sizes = sizes_of(type);
  for (int dim = 0; dim < sizes.rank; dim++) {
    int position = sizes.dims[dim].symbols[0] - 1;
    if (position >= operand_count(kernel) ||
        (position >= 0 &&
         !mlirTypeIsAIndex(type_of(operand(kernel, position))))) {
      return error_at(location_of(kernel),
                      "%s names no index argument for dimension %d",
                      type_name(type).text, dim);
    }
  }
  return true;
}

// A kernel may come from an edited dump.
static bool check_extents(Op kernel) {
  OpArray ops = collect_ops(kernel, NULL);
  bool ok = true;
  for (int i = 0; ok && i < ops.count; i++) {
    Op op = ops.items[i];
    for (int j = 0; ok && !same_op(op, kernel) && j < operand_count(op); j++) {
      ok = !is_tensor(operand(op, j)) ||
           has_named_extents(kernel, type_of(operand(op, j)));
    }
  }
  free(ops.items);
  return ok;
}

static bool emit_kernel(Op kernel, RunningPass* pass,
                        bool (*emit)(Emitter* e)) {
  Op outlined = mlirOperationGetParentOperation(kernel);
  Op module = mlirOperationGetParentOperation(outlined);
  if (!op_is(outlined, "func.func") ||
      strcmp(symbol_name(outlined), symbol_name(module)) != 0) {
    return error_at(location_of(kernel), "run tc-outline-kernels first");
  }
  Emitter e = {
      .pass = pass, .kernel = kernel, .config = get_attr(kernel, "config")};
  if (!target_of(kernel, &e.target) || !check_extents(kernel)) return false;
  // 4 KiB of parameters, less a workspace and the error word.
  enum { MAX_GPU_TENSORS = 510 };
  if (e.target.gpu &&
      operand_count(kernel) + result_count(kernel) > MAX_GPU_TENSORS) {
    return error_at(location_of(kernel),
                    "a GPU kernel takes at most %d tensors and scalars",
                    MAX_GPU_TENSORS);
  }
  begin_function(&e, outlined);
  bool emitted = emit(&e);
  if (emitted) {
    finish_function(&e);
    describe_launch(&e);
  }
  map_free(&e.addresses);
  free(e.inputs.items);
  free(e.tensor_maps.items);
  free(e.map_words.items);
  return emitted;
}

bool emit_kernels(Op root, RunningPass* pass, const char* hero,
                  bool (*emit)(Emitter* e)) {
  OpArray kernels = collect_ops(root, "tc.kernel");
  bool emitted = true;
  for (int i = 0; emitted && i < kernels.count; i++) {
    if (has_hero(kernels.items[i], hero)) {
      emitted = emit_kernel(kernels.items[i], pass, emit);
    }
  }
  free(kernels.items);
  return emitted;
}

VectorLoop vector_loop(Emitter* e, Value begin, Value end, Size extent,
                       int64_t lanes) {
  Builder* b = &e->b;
  return (VectorLoop){.width = lanes,
                      .begin = begin,
                      .end = end,
                      .whole_end = mul_const(
                          b, div_const(b, size_value(e, extent), lanes), lanes),
                      .extent = extent,
                      .lanes = lanes};
}

bool next_vectors(Builder* b, VectorLoop* loop) {
  bool has_tail = !is_multiple(loop->extent, loop->lanes);
  if (loop->clipped) {
    end_if(b, &loop->tail);
    return false;
  }
  if (loop->started) {
    end_for(b, &loop->whole);
  } else if (!is_known(loop->extent) || loop->extent.factor >= loop->lanes) {
    Value end = has_tail ? minimum(b, loop->end, loop->whole_end) : loop->end;
    loop->whole = begin_for(b, loop->begin, end, loop->lanes);
    loop->position = loop->whole.index;
    loop->started = true;
    return true;
  }
  if (!has_tail) return false;
  loop->tail = begin_if(b, compare(b, GREATER, loop->end, loop->whole_end));
  loop->position = loop->whole_end;
  loop->clipped = true;
  if (is_known(loop->extent)) loop->width = loop->extent.factor % loop->lanes;
  return true;
}
