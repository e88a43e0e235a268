#include "emit/emitter.h"

bool read_launch_info(Op module, LaunchInfo* out) {
  Attr info = get_attr(module, LAUNCH_ATTR);
  *out = (LaunchInfo){dictionary_int(info, "arguments", 0),
                      dictionary_int(info, "tasks", 0),
                      dictionary_int(info, "block_size", 0),
                      dictionary_int(info, "shared_bytes", 0),
                      dictionary_int(info, "scratch_bytes", 0),
                      dictionary_int(info, "workspace_bytes", 0)};
  return info.ptr != NULL;
}

static Attr unless_zero(MlirContext context, int64_t value) {
  return value ? i64_attr(context, value) : mlirAttributeGetNull();
}

static void write_launch_info(const Emitter* e, Op module) {
  MlirContext context = e->b.context;
  const LaunchInfo* launch = &e->launch;
  NamedAttrs entries =
      ATTRS({"arguments", unless_zero(context, launch->arguments)},
            {"tasks", unless_zero(context, launch->tasks)},
            {"block_size", unless_zero(context, launch->block_size)},
            {"shared_bytes", unless_zero(context, launch->shared_bytes)},
            {"scratch_bytes", unless_zero(context, launch->scratch_bytes)},
            {"workspace_bytes", unless_zero(context, launch->workspace_bytes)},
            {"config", e->config});
  set_attr(module, LAUNCH_ATTR, dictionary_attr(context, entries));
}

Value address_of(const Emitter* e, Value tensor) {
  return mapped_value(&e->addresses, tensor);
}

Value index_constant(Emitter* e, int64_t value) {
  return int_constant(&e->b, e->index, value);
}

Value take_digit(Builder* b, Value* number, int64_t extent) {
  Value digit = mod_const(b, *number, extent);
  *number = div_const(b, *number, extent);
  return digit;
}

Value reserve_scratch(Emitter* e, int64_t bytes) {
  Value address = byte_address(&e->b, e->scratch, e->launch.scratch_bytes);
  e->launch.scratch_bytes += round_up(bytes, 64);
  return address;
}

// See tc_cpu_kernel_fn: a GPU passes parameters, and the CPU an array.
static Value pointer_argument(Emitter* e, int64_t position) {
  Builder* b = &e->b;
  if (e->target.gpu) {
    return mlirBlockInsertArgument(
        b->block, position, pointer_type(b->context, GLOBAL_MEMORY), b->loc);
  }
  return load(b, pointer_type(b->context, HOST_MEMORY),
              byte_address(b, argument(b->block, 0), 8 * position), 8);
}

static void update_signature(Emitter* e) {
  ValueArray parameters = arguments_of(e->b.block);
  TypeArray types = types_of(VALUES_IN(parameters));
  set_attr(parent_of(&e->b), "function_type",
           mlirTypeAttrGet(mlirFunctionTypeGet(e->b.context, types.count,
                                               types.items, 0, NULL)));
  free(parameters.items);
  free(types.items);
}

Value add_workspace(Emitter* e) {
  Value workspace = pointer_argument(e, e->launch.arguments);
  update_signature(e);
  return workspace;
}

// 32-bit arithmetic saves a GPU registers and time. Half the range stays free,
// for positions in tiles that overhang their tensors.
static bool fits_32_bits(Op kernel) {
  const int64_t limit = INT32_MAX / 2;
  bool fits = true;
  FOR_EACH_OP(op, body_of(kernel)) {
    for (int i = 0; i < operand_count(op); i++) {
      fits &= element_count(type_of(operand(op, i))) <= limit;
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
  int inputs = operand_count(e->kernel);
  e->launch.arguments = inputs + result_count(e->kernel);
  for (int i = 0; i < e->launch.arguments; i++) {
    Value tensor = i < inputs ? argument(body_of(e->kernel), i)
                              : result(e->kernel, i - inputs);
    map_value(&e->addresses, tensor, pointer_argument(e, i));
  }
  update_signature(e);
}

void finish_function(Emitter* e) {
  if (!e->kernel.ptr) return;
  BUILD(&e->b, "func.return");
  mlirOperationDestroy(mlirOperationGetParentOperation(e->kernel));
  e->kernel = (Op){0};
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
  if (!target_of(kernel, &e.target)) return false;
  // 4 KiB of parameters, less a workspace and the error word.
  enum { MAX_GPU_TENSORS = 510 };
  if (e.target.gpu &&
      operand_count(kernel) + result_count(kernel) > MAX_GPU_TENSORS) {
    return error_at(location_of(kernel),
                    "a GPU kernel reads and writes at most %d tensors",
                    MAX_GPU_TENSORS);
  }
  begin_function(&e, outlined);
  bool emitted = emit(&e);
  map_free(&e.addresses);
  if (!emitted) return false;
  finish_function(&e);
  write_launch_info(&e, module);
  return true;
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

VectorLoop vector_loop(Value begin, Value end, int64_t extent, int64_t lanes) {
  return (VectorLoop){
      .begin = begin, .end = end, .extent = extent, .lanes = lanes};
}

bool next_vectors(Builder* b, VectorLoop* loop) {
  int64_t whole_end = loop->extent - loop->extent % loop->lanes;
  if (loop->clipped) {
    end_if(b, &loop->tail);
    return false;
  }
  if (loop->started) {
    end_for(b, &loop->whole);
  } else if (whole_end > 0) {
    Value end = whole_end == loop->extent ? loop->end
                                          : min_const(b, loop->end, whole_end);
    loop->whole = begin_for(b, loop->begin, end, loop->lanes);
    loop->position = loop->whole.index;
    loop->started = true;
    return true;
  }
  if (whole_end == loop->extent) return false;
  loop->tail = begin_if(b, compare_const(b, GREATER, loop->end, whole_end));
  loop->position = int_constant(b, type_of(loop->end), whole_end);
  loop->clipped = true;
  return true;
}
