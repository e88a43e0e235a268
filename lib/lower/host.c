// Compiles the order of launches, and where each tensor lives, into the native
// functions of host_abi.h.
#include "lower/host.h"

#include "graph/graph.h"
#include "lower/arena.h"
#include "lower/host_calls.h"
#include "passes.h"

// A weight, or the result of a launch in the prepare step.
typedef struct {
  Value tensor;
  int slot;  // in the constants table, where calls need it; else -1
  int prepare_uses;
  Value address;  // in prepare, once it is there
} Constant;

typedef struct {
  Builder module;
  OpArray kernels;
  PointerMap kernel_number;  // by the characters of its name
  PointerMap weight_number;  // by its attribute
  PointerMap constant_number;
  ARRAY(Constant) constants;
  int slot_count, check_count;
} Host;

OpArray kernels_in(Op module) {
  OpArray kernels = {0};
  FOR_EACH_OP(op, body_of(module)) {
    if (get_attr(op, LAUNCH_ATTR).ptr) PUSH(kernels, op);
  }
  return kernels;
}

static const MapItem* find_kernel(const Host* host, Op launch) {
  return map_find(
      &host->kernel_number,
      mlirFlatSymbolRefAttrGetValue(get_attr(launch, "kernel")).data);
}

// Null where there is no such kernel.
static Op kernel_of(const Host* host, Op launch) {
  const MapItem* number = find_kernel(host, launch);
  return number && host->kernels.items ? host->kernels.items[number->number]
                                       : (Op){0};
}

static LaunchInfo launch_info(const Host* host, Op launch) {
  LaunchInfo info;
  read_launch_info(kernel_of(host, launch), &info);
  return info;
}

static bool runs_in_prepare(Op op) { return get_attr(op, PREPARE_ATTR).ptr; }

// The same weight in two functions is one constant.
static Constant* constant_for(Host* host, Value tensor) {
  tensor = storage_of(tensor);
  Attr weight = constant_attr(tensor);
  MapItem* number =
      map_insert(&host->constant_number, weight.ptr ? weight.ptr : tensor.ptr);
  if (number->number == 0) {
    PUSH(host->constants, (Constant){.tensor = tensor, .slot = -1});
    number->number = host->constants.count;
  }
  return &host->constants.items[number->number - 1];
}

static bool check_launch(const Host* host, Op launch) {
  if (!kernel_of(host, launch).ptr ||
      launch_info(host, launch).arguments !=
          operand_count(launch) + result_count(launch)) {
    return error_at(location_of(launch),
                    "no emitted kernel matches this launch");
  }
  for (int i = 0; runs_in_prepare(launch) && i < operand_count(launch); i++) {
    if (!is_prepared(operand(launch, i))) {
      return error_at(location_of(launch),
                      "the prepare step can read only weights");
    }
  }
  return true;
}

static bool is_host_op(Op op) {
  static const char* const names[] = {
      "arith.constant", "func.return",         "tc.check",
      "tc.opaque",      "tensor.expand_shape", "tensor.collapse_shape",
      "tensor.empty"};
  for (int i = 0; i < COUNT_OF(names); i++) {
    if (op_is(op, names[i])) return true;
  }
  return false;
}

// Numbers the weights, counts their uses in prepare, and refuses what no
// earlier stage should have left.
static bool survey(Host* host, Op function) {
  FOR_EACH_OP(op, body_of(function)) {
    if (op_is(op, "tc.launch")) {
      if (!check_launch(host, op)) return false;
      for (int i = 0; runs_in_prepare(op) && i < operand_count(op); i++) {
        constant_for(host, operand(op, i))->prepare_uses++;
      }
    } else if (!is_host_op(op)) {
      return error_at(location_of(op), "'%s' is in no kernel", op_name(op));
    } else if (op_is(op, "arith.constant") && is_tensor(result(op, 0))) {
      MapItem* number =
          map_insert(&host->weight_number, get_attr(op, "value").ptr);
      if (number->number == 0)
        number->number = (int64_t)host->weight_number.count;
      set_attr(op, WEIGHT_ATTR, i64_attr(context_of(op), number->number - 1));
    }
  }
  return true;
}

typedef struct {
  Host* host;
  HostFunction f;
  PointerMap addresses;  // of arguments, and of launches' results once known
  // By the tensor, or for a workspace by its launch.
  PointerMap temporary_number;
  ARRAY(Temporary) temporaries;
  Value arena;
} Call;

static void add_temporary(Call* call, const void* key, int64_t bytes,
                          int step) {
  map_insert(&call->temporary_number, key)->number = call->temporaries.count;
  PUSH(call->temporaries, (Temporary){bytes, step, step, 0});
}

static Temporary* find_temporary(const Call* call, const void* key) {
  const MapItem* number = map_find(&call->temporary_number, key);
  return number ? &call->temporaries.items[number->number] : NULL;
}

static void plan_temporaries(Call* call, Op function) {
  int step = 0;
  FOR_EACH_OP(op, body_of(function)) {
    step++;
    for (int i = 0; i < operand_count(op); i++) {
      Temporary* used = find_temporary(call, storage_of(operand(op, i)).ptr);
      if (used) used->last_step = step;
    }
    bool launches = op_is(op, "tc.launch") && !runs_in_prepare(op);
    if (!launches && !op_is(op, "tensor.empty")) continue;
    for (int i = 0; i < result_count(op); i++) {
      Value made = result(op, i);
      if (map_find(&call->addresses, made.ptr)) continue;
      add_temporary(call, made.ptr, byte_size(type_of(made)), step);
    }
    int64_t workspace =
        launches ? launch_info(call->host, op).workspace_bytes : 0;
    if (workspace > 0) add_temporary(call, op.ptr, workspace, step);
  }
  if (call->temporaries.count == 0) return;
  int64_t bytes = plan_arena(call->temporaries.items, call->temporaries.count);
  call->arena = ASK_RUNTIME(&call->f, arena, host_int(&call->f, bytes));
}

static Value temporary_address(Call* call, const Temporary* temporary) {
  return add_const(&call->f.b, call->arena, temporary->offset);
}

static Value address_in_call(Call* call, Value tensor) {
  tensor = storage_of(tensor);
  const MapItem* known = map_find(&call->addresses, tensor.ptr);
  if (known) return known->value;
  const Temporary* temporary = find_temporary(call, tensor.ptr);
  if (temporary) return temporary_address(call, temporary);
  if (mlirValueIsABlockArgument(tensor)) {
    return argument_address(&call->f,
                            (int)mlirBlockArgumentGetArgNumber(tensor));
  }
  Constant* constant = constant_for(call->host, tensor);
  if (constant->slot < 0) constant->slot = call->host->slot_count++;
  return load_constant(&call->f, constant->slot);
}

static Value launch_tensor(Op launch, int index) {
  int inputs = operand_count(launch);
  return index < inputs ? operand(launch, index)
                        : result(launch, index - inputs);
}

static void launch_in_call(Call* call, Op launch) {
  LaunchInfo info = launch_info(call->host, launch);
  ValueArray arguments = {0};
  for (int i = 0; i < info.arguments; i++) {
    PUSH(arguments, address_in_call(call, launch_tensor(launch, i)));
  }
  const Temporary* workspace = find_temporary(call, launch.ptr);
  if (workspace) PUSH(arguments, temporary_address(call, workspace));
  call_launch(&call->f, find_kernel(call->host, launch)->number, info.tasks,
              VALUES_IN(arguments));
  free(arguments.items);
}

// Kernels write straight into the caller's results. Only a returned argument or
// constant, or a tensor returned twice, is copied.
static void build_call(Host* host, Op function, int number) {
  char* name = format_string(TC_FUNCTION_SYMBOL_PREFIX "%d", number);
  host->module.loc = location_of(function);
  Call call = {.host = host,
               .f = begin_host_function(&host->module, name, true)};
  free(name);
  HostFunction* f = &call.f;
  Op end = terminator_of(function);
  Value* results = NEW(Value, operand_count(end));
  for (int i = 0; i < operand_count(end); i++) {
    Value tensor = storage_of(operand(end, i));
    results[i] = call_result(f, i, type_of(operand(end, i)));
    if (op_is(defining_op(tensor), "tc.launch") && !is_prepared(tensor)) {
      map_value(&call.addresses, tensor, results[i]);
    }
  }
  plan_temporaries(&call, function);
  FOR_EACH_OP(op, body_of(function)) {
    f->b.loc = location_of(op);
    if (op_is(op, "tc.launch") && !runs_in_prepare(op)) {
      launch_in_call(&call, op);
    } else if (op_is(op, "tc.check")) {
      Value got = address_in_call(&call, operand(op, 0));
      call_check(f, op, host->check_count++, got,
                 address_in_call(&call, operand(op, 1)));
    }
  }
  for (int i = 0; i < operand_count(end); i++) {
    Value from = address_in_call(&call, operand(end, i));
    int64_t bytes = byte_size(type_of(operand(end, i)));
    if (!same_value(from, results[i]) && bytes > 0) {
      CALL_RUNTIME(f, copy, results[i], from, host_int(f, bytes));
    }
  }
  end_host_function(f);
  free(results);
  free(call.temporaries.items);
  map_free(&call.temporary_number);
  map_free(&call.addresses);
}

static Value allocate_constant(HostFunction* f, int64_t bytes) {
  return ASK_RUNTIME(f, allocate_constant, host_int(f, bytes));
}

static Value address_in_prepare(HostFunction* f, Constant* constant) {
  if (constant->address.ptr) return constant->address;
  Attr weight = get_attr(defining_op(constant->tensor), WEIGHT_ATTR);
  constant->address =
      weight.ptr ? ASK_RUNTIME(f, weight,
                               host_int(f, mlirIntegerAttrGetValueInt(weight)))
                 : allocate_constant(f, byte_size(type_of(constant->tensor)));
  return constant->address;
}

static void launch_in_prepare(Host* host, HostFunction* f, Op launch) {
  LaunchInfo info = launch_info(host, launch);
  ValueArray arguments = {0};
  for (int i = 0; i < info.arguments; i++) {
    PUSH(arguments,
         address_in_prepare(f, constant_for(host, launch_tensor(launch, i))));
  }
  Value workspace = {0};
  if (info.workspace_bytes > 0) {
    workspace = allocate_constant(f, info.workspace_bytes);
    PUSH(arguments, workspace);
  }
  call_launch(f, find_kernel(host, launch)->number, info.tasks,
              VALUES_IN(arguments));
  free(arguments.items);
  if (workspace.ptr) CALL_RUNTIME(f, release_constant, workspace);
  for (int i = 0; i < info.arguments; i++) {
    Constant* constant = constant_for(host, launch_tensor(launch, i));
    if (i < operand_count(launch)) constant->prepare_uses--;
    if (constant->prepare_uses == 0 && constant->slot < 0) {
      CALL_RUNTIME(f, release_constant, constant->address);
    }
  }
}

static void build_prepare(Host* host, const OpArray* functions) {
  HostFunction f = begin_host_function(&host->module, TC_PREPARE_SYMBOL, false);
  for (int i = 0; i < functions->count; i++) {
    FOR_EACH_OP(op, body_of(functions->items[i])) {
      if (op_is(op, "tc.launch") && runs_in_prepare(op)) {
        launch_in_prepare(host, &f, op);
      }
    }
  }
  for (int i = 0; i < host->constants.count; i++) {
    Constant* constant = &host->constants.items[i];
    if (constant->slot < 0) continue;
    store_constant(&f, constant->slot, address_in_prepare(&f, constant));
  }
  end_host_function(&f);
}

static void build_host(Host* host, Op module, const OpArray* functions) {
  Builder top = builder_at_end(body_of(module), location_of(module));
  MlirSymbolTable symbols = mlirSymbolTableCreate(module);
  host->module = build_module(&top, "builtin.module", "tc_host");
  mlirSymbolTableInsert(symbols, parent_of(&host->module));
  mlirSymbolTableDestroy(symbols);
  build_global(&host->module, TC_API_SIZE_SYMBOL, int_type(&top, 64),
               i64_attr(top.context, sizeof(tc_host_api)), HOST_MEMORY, true);
  for (int i = 0; i < functions->count; i++) {
    build_call(host, functions->items[i], i);
  }
  build_prepare(host, functions);
  set_attr(parent_of(&host->module), CONSTANT_COUNT_ATTR,
           i64_attr(top.context, host->slot_count));
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  Host host = {.kernels = kernels_in(module)};
  for (int i = 0; i < host.kernels.count; i++) {
    map_insert(&host.kernel_number, symbol_name(host.kernels.items[i]))
        ->number = i;
  }
  OpArray functions = functions_in(module);
  bool ok = true;
  for (int i = 0; ok && i < functions.count; i++) {
    ok = survey(&host, functions.items[i]);
  }
  if (ok) build_host(&host, module, &functions);
  free(functions.items);
  free(host.constants.items);
  free(host.kernels.items);
  map_free(&host.constant_number);
  map_free(&host.weight_number);
  map_free(&host.kernel_number);
  return ok;
}

const PassDefinition build_host_pass = {
    .name = "tc-build-host",
    .summary = "Plan memory, and build the functions that launch the kernels",
    .run = run,
    .dialects = "arith func llvm"};
