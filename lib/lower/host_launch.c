// Matches launches with their kernels, and sizes them.
#include "emit/gpu_launch.h"
#include "lower/host_program.h"

// What a tc.launch_size yields, before the words of any tensor maps.
enum { TASKS, SCRATCH_BYTES, WORKSPACE_BYTES, SIZE_COUNT };

// Null where there is no such kernel.
static Op kernel_of(const Host* host, Op launch) {
  int64_t number = symbol_number(&host->kernel_number, launch, "kernel");
  return number < 0 ? (Op){0} : host->kernels.items[number];
}

static LaunchInfo launch_info(Op kernel) {
  LaunchInfo info;
  read_launch_info(kernel, &info);
  return info;
}

// Null for a kernel of static shape that has no tensor maps.
static Op sizer_of(Op kernel) {
  FOR_EACH_OP(op, body_of(kernel)) {
    if (op_is(op, "tc.launch_size")) return op;
  }
  return (Op){0};
}

static bool kernel_fits(Op kernel, Op launch) {
  if (!kernel.ptr || launch_info(kernel).arguments !=
                         operand_count(launch) + result_count(launch)) {
    return false;
  }
  Op sizer = sizer_of(kernel);
  int map_words = tensor_map_words(kernel);
  if (!sizer.ptr) return map_words == 0;
  return argument_count(body_of(sizer)) == operand_count(launch) &&
         op_is(terminator_of(sizer), "tc.yield") &&
         operand_count(terminator_of(sizer)) == SIZE_COUNT + map_words;
}

static bool names_result_extents(Op launch) {
  int needed = 0;
  for (int i = 0; i < result_count(launch); i++) {
    needed += dynamic_extent_count(type_of(result(launch, i)));
  }
  Attr positions = get_attr(launch, "result_extents");
  if (needed == 0) return true;
  if (!positions.ptr || mlirDenseArrayGetNumElements(positions) != needed) {
    return false;
  }
  for (int i = 0; i < needed; i++) {
    int at = mlirDenseI32ArrayGetElement(positions, i);
    if (at < 0 || at >= operand_count(launch) ||
        is_tensor(operand(launch, at)) ||
        is_float(type_of(operand(launch, at)))) {
      return false;
    }
  }
  return true;
}

bool check_launch(const Host* host, Op launch) {
  MlirLocation loc = location_of(launch);
  if (!kernel_fits(kernel_of(host, launch), launch)) {
    return error_at(loc, "no emitted kernel matches this launch");
  }
  if (!names_result_extents(launch)) {
    return error_at(loc,
                    "result_extents must name an integer operand for each "
                    "dynamic extent of the results");
  }
  for (int i = 0; i < operand_count(launch); i++) {
    Value value = operand(launch, i);
    if (!is_tensor(value) && !fits_word(type_of(value))) {
      return error_at(loc, "a kernel cannot take a scalar of type %s",
                      type_name(type_of(value)).text);
    }
    if (runs_in_prepare(launch) && !is_prepared(value)) {
      return error_at(loc, "the prepare step can read only weights");
    }
  }
  return true;
}

int64_t static_workspace_bytes(const Host* host, Op launch) {
  Op kernel = kernel_of(host, launch);
  Op sizer = sizer_of(kernel);
  if (!sizer.ptr) return launch_info(kernel).workspace_bytes;
  int64_t bytes = 0;
  bool is_known =
      launch_info(kernel).workspace_bytes > 0 &&
      match_int(operand(terminator_of(sizer), WORKSPACE_BYTES), &bytes);
  return is_known ? bytes : 0;
}

void define_result_extents(HostValues* values, Op launch) {
  Attr positions = get_attr(launch, "result_extents");
  int next = 0;
  for (int i = 0; i < result_count(launch); i++) {
    Value extents[MAX_DIMS];
    int count = dynamic_extent_count(type_of(result(launch, i)));
    for (int j = 0; j < count; j++) {
      int at = mlirDenseI32ArrayGetElement(positions, next++);
      extents[j] = scalar_word(values, operand(launch, at));
    }
    define_dynamic_extents(values, result(launch, i), extents);
  }
}

static LaunchSize inline_sizer(HostFunction* f, Op sizer, Values words) {
  PointerMap copies = {0};
  MlirBlock body = body_of(sizer);
  for (int i = 0; i < argument_count(body); i++) {
    map_value(&copies, argument(body, i), words.items[i]);
  }
  Op end = terminator_of(sizer);
  FOR_EACH_OP(op, body) {
    if (!same_op(op, end)) clone_op(&f->b, op, &copies);
  }
  Value sizes[SIZE_COUNT];
  for (int i = 0; i < SIZE_COUNT; i++) {
    sizes[i] = mapped_value(&copies, operand(end, i));
  }
  LaunchSize size = {.tasks = sizes[TASKS],
                     .workspace_bytes = sizes[WORKSPACE_BYTES]};
  for (int i = SIZE_COUNT; i < operand_count(end); i++) {
    size.map_words[size.map_word_count++] =
        mapped_value(&copies, operand(end, i));
  }
  map_free(&copies);
  if (!is_constant(sizes[SCRATCH_BYTES], 0)) {
    CALL_RUNTIME(f, reserve_scratch, sizes[SCRATCH_BYTES]);
  }
  return size;
}

LaunchSize size_launch(const Host* host, HostFunction* f, Op launch,
                       Values words) {
  Op kernel = kernel_of(host, launch);
  Op sizer = sizer_of(kernel);
  LaunchInfo info = launch_info(kernel);
  LaunchSize size =
      sizer.ptr
          ? inline_sizer(f, sizer, words)
          : (LaunchSize){.tasks = host_int(f, info.tasks),
                         .workspace_bytes = host_int(f, info.workspace_bytes)};
  if (info.workspace_bytes == 0) size.workspace_bytes = (Value){0};
  return size;
}

void start_launch(const Host* host, HostFunction* f, Op launch,
                  const LaunchSize* size, ValueArray* words) {
  for (int i = 0; i < size->map_word_count; i++) {
    PUSH(*words, size->map_words[i]);
  }
  call_launch(f, symbol_number(&host->kernel_number, launch, "kernel"),
              map_find(&host->site_number, launch.ptr)->number, size->tasks,
              VALUES_IN(*words));
}

void finish_kernels(const Host* host) {
  for (int i = 0; i < host->kernels.count; i++) {
    Op sizer = sizer_of(host->kernels.items[i]);
    if (sizer.ptr) mlirOperationDestroy(sizer);
  }
}
