// Turns each emitted kernel into a gpu.module, with its shared memory and its
// vendor's matrix instructions.
#include "emit/gpu_launch.h"
#include "emit/summary.h"
#include "graph/graph.h"
#include "map/instructions.h"
#include "map/moves.h"
#include "map/wgmma.h"
#include "map/widening.h"
#include "mlir-c/Dialect/LLVM.h"
#include "passes.h"

static bool may_overlap(Op emitted, const LaunchInfo* launch, int position) {
  Attr overwritten = get_attr(emitted, OVERWRITES_ATTR);
  if (!overwritten.ptr || !mlirAttributeIsADenseI32Array(overwritten)) {
    return false;
  }
  intptr_t results = mlirDenseArrayGetNumElements(overwritten);
  for (intptr_t i = 0; i < results; i++) {
    int donor = mlirDenseI32ArrayGetElement(overwritten, i);
    if (donor >= 0 &&
        (position == donor || position == launch->arguments - results + i)) {
      return true;
    }
  }
  return false;
}

// The copy engine reaches such memory without going through the pointer.
static bool is_mapped(Op emitted, const LaunchInfo* launch, int position) {
  for (int i = 0; i < launch->tensor_maps; i++) {
    if (read_tensor_map(emitted, i).argument == (uint32_t)position) return true;
  }
  return false;
}

// Most results overlap no other argument, which lets loads move across stores.
static Attr unaliased_arguments(Op function, const LaunchInfo* launch) {
  MlirContext context = context_of(function);
  Op emitted = mlirOperationGetParentOperation(function);
  int count = argument_count(body_of(function));
  Attr* attrs = NEW(Attr, count);
  for (int i = 0; i < count; i++) {
    bool is_alone =
        mlirTypeIsALLVMPointerType(type_of(argument(body_of(function), i))) &&
        i < count - launch->tensor_maps && !is_mapped(emitted, launch, i) &&
        !may_overlap(emitted, launch, i);
    attrs[i] = dictionary_attr(
        context, ATTRS({"llvm.noalias", is_alone ? mlirUnitAttrGet(context)
                                                 : mlirAttributeGetNull()}));
  }
  Attr all = mlirArrayAttrGet(context, count, attrs);
  free(attrs);
  return all;
}

static void move_function(Builder* module, Op function,
                          const LaunchInfo* launch) {
  MlirContext context = module->context;
  int32_t block[] = {(int32_t)launch->block_size, 1, 1};
  Op kernel = BUILD(
      module, "gpu.func", .regions = 1,
      .attrs = ATTRS({"sym_name", get_attr(function, "sym_name")},
                     {"function_type", get_attr(function, "function_type")},
                     {"arg_attrs", unaliased_arguments(function, launch)},
                     {"known_block_size", i32_array_attr(context, 3, block)},
                     {"gpu.kernel", mlirUnitAttrGet(context)}));
  if (launch->cluster_size > 1) {
    int32_t cluster[] = {(int32_t)launch->cluster_size, 1, 1};
    set_attr(kernel, "nvvm.cluster_dim", i32_array_attr(context, 3, cluster));
  }
  for (intptr_t i = 0; i < mlirOperationGetNumDiscardableAttributes(function);
       i++) {
    MlirNamedAttribute hint = mlirOperationGetDiscardableAttribute(function, i);
    set_attr(kernel, mlirIdentifierStr(hint.name).data, hint.attribute);
  }
  mlirRegionTakeBody(mlirOperationGetRegion(kernel, 0),
                     mlirOperationGetRegion(function, 0));
  Op end = terminator_of(kernel);
  Builder b = builder_before(end);
  BUILD(&b, "gpu.return");
  mlirOperationDestroy(end);
}

static bool map_ops(Op module, Op shared, const GpuModel* gpu) {
  OpArray ops = collect_ops(module, NULL);
  bool ok = true;
  for (int i = 0; ok && i < ops.count; i++) {
    Op op = ops.items[i];
    Builder b = builder_before(op);
    if (op_is(op, "tc.mma")) {
      ok = map_mma(op, gpu);
    } else if (op_is(op, "tc.load_matrices")) {
      ok = map_load_matrices(op, gpu);
    } else if (is_wgmma_op(op)) {
      ok = map_wgmma_op(op, gpu);
    } else if (is_move(op)) {
      ok = map_move(op, gpu);
    } else if (op_is(op, "tc.shared_memory") && shared.ptr) {
      replace_op(op, global_address(&b, shared));
    } else if (gpu->vendor == NVIDIA) {
      respell_widening(op);
    }
  }
  free(ops.items);
  return ok;
}

// Dynamic shared memory is an external array of no size.
static Op declare_shared_memory(Builder* module, const char* kernel_name,
                                const LaunchInfo* launch, const GpuModel* gpu) {
  bool is_dynamic = has_dynamic_shared_memory(launch, gpu);
  char* name = format_string("%s_shared", kernel_name);
  Type bytes = mlirLLVMArrayTypeGet(
      int_type(module, 8), is_dynamic ? 0 : (unsigned)launch->shared_bytes);
  Op shared = build_global(module, name, bytes, mlirAttributeGetNull(),
                           SHARED_MEMORY, is_dynamic);
  free(name);
  set_attr(shared, "alignment",
           i64_attr(module->context, max64(launch->shared_alignment, 16)));
  return shared;
}

static bool map_kernel(Op emitted, const LaunchInfo* launch,
                       const GpuModel* gpu) {
  const char* name = symbol_name(emitted);
  Builder outside = builder_before(emitted);
  Builder b = build_module(&outside, "gpu.module", name);
  set_attr(parent_of(&b), LAUNCH_ATTR, get_attr(emitted, LAUNCH_ATTR));
  Attr summary = get_attr(emitted, SUMMARY_ATTR);
  if (summary.ptr) set_attr(parent_of(&b), SUMMARY_ATTR, summary);
  Op shared = launch->shared_bytes > 0
                  ? declare_shared_memory(&b, name, launch, gpu)
                  : (Op){0};
  OpArray functions = functions_in(emitted);
  for (int i = 0; i < functions.count; i++) {
    move_function(&b, functions.items[i], launch);
  }
  free(functions.items);
  FOR_EACH_OP(op, body_of(emitted)) {
    if (!op_is(op, "tc.launch_size")) continue;
    mlirOperationRemoveFromParent(op);
    insert_op(&b, op);
  }
  mlirOperationDestroy(emitted);
  return map_ops(parent_of(&b), shared, gpu);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  Target target;
  if (!target_of(module, &target)) return false;
  if (!target.gpu) return true;
  FOR_EACH_OP(op, body_of(module)) {
    LaunchInfo launch;
    if (op_is(op, "builtin.module") && read_launch_info(op, &launch) &&
        !map_kernel(op, &launch, target.gpu)) {
      return false;
    }
  }
  return true;
}

const PassDefinition map_to_gpu_pass = {
    .name = "tc-map-to-gpu",
    .summary = "Make kernels gpu.func ops, on their vendor's instructions",
    .run = run,
    .dialects = "amdgpu gpu llvm nvvm rocdl vector"};
