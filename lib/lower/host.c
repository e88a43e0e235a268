// Compiles the order of launches, the scalars and control flow around them, and
// where each tensor lives, into the native functions of host_abi.h.
#include "lower/host.h"

#include "emit/gpu_launch.h"
#include "lower/host_program.h"
#include "passes.h"

OpArray kernels_in(Op module) {
  OpArray kernels = {0};
  FOR_EACH_OP(op, body_of(module)) {
    if (get_attr(op, LAUNCH_ATTR).ptr) PUSH(kernels, op);
  }
  return kernels;
}

OpArray launches_in(Op module) {
  OpArray launches = {0};
  OpArray functions = functions_in(module);
  for (int f = 0; f < functions.count; f++) {
    OpArray found = collect_ops(functions.items[f], "tc.launch");
    for (int i = 0; i < found.count; i++) PUSH(launches, found.items[i]);
    free(found.items);
  }
  free(functions.items);
  return launches;
}

static PointerMap number_sites(Op module) {
  PointerMap numbers = {0};
  OpArray launches = launches_in(module);
  for (int i = 0; i < launches.count; i++) {
    map_insert(&numbers, launches.items[i].ptr)->number = i;
  }
  free(launches.items);
  return numbers;
}

static OpArray globals_in(Op module) {
  OpArray globals = {0};
  FOR_EACH_OP(op, body_of(module)) {
    if (op_is(op, "ml_program.global")) PUSH(globals, op);
  }
  return globals;
}

OpArray host_ops_in(Op module) {
  OpArray ops = globals_in(module);
  OpArray functions = functions_in(module);
  for (int f = 0; f < functions.count; f++) {
    BlockArray blocks = host_blocks(functions.items[f]);
    for (int i = 0; i < blocks.count; i++) {
      FOR_EACH_OP(op, blocks.items[i]) { PUSH(ops, op); }
    }
    free(blocks.items);
  }
  free(functions.items);
  return ops;
}

PointerMap number_symbols(OpArray ops) {
  PointerMap numbers = {0};
  for (int i = 0; i < ops.count; i++) {
    map_insert(&numbers, symbol_name(ops.items[i]))->number = i;
  }
  return numbers;
}

int64_t symbol_number(const PointerMap* numbers, Op op, const char* attr) {
  const MapItem* found = map_find(
      numbers, mlirSymbolRefAttrGetRootReference(get_attr(op, attr)).data);
  return found ? found->number : -1;
}

bool is_initializer(Op function) {
  return get_attr(function, "tc.initializer").ptr;
}

Outputs outputs_of(Op function) {
  int arguments = argument_count(body_of(function));
  int* updater = NEW(int, arguments);  // a position plus 1, or 0
  Outputs outputs = {0};
  for (int i = 0; i < operand_count(terminator_of(function)); i++) {
    int updated = in_place_argument(function, i);
    if (updated >= 0 && !updater[updated]) {
      updater[updated] = i + 1;
    } else {
      PUSH(outputs.positions, i);
    }
  }
  outputs.result_count = outputs.positions.count;
  for (int i = 0; i < arguments; i++) {
    if (updater[i]) PUSH(outputs.positions, updater[i] - 1);
  }
  free(updater);
  return outputs;
}

static bool is_host_op(Op op) {
  static const char* const names[] = {"arith.constant",
                                      "arith.select",
                                      "func.return",
                                      "ml_program.global",
                                      "ml_program.global_load",
                                      "ml_program.global_store",
                                      "scf.condition",
                                      "scf.for",
                                      "scf.if",
                                      "scf.while",
                                      "scf.yield",
                                      "tc.check",
                                      "tc.opaque",
                                      "tc.require",
                                      "tensor.dim",
                                      "tensor.empty",
                                      "tensor.extract"};
  if (op_is(op, "arith.select") && is_tensor(operand(op, 0))) return false;
  for (int i = 0; i < COUNT_OF(names); i++) {
    if (op_is(op, names[i])) return true;
  }
  return only_reshapes(op) || is_host_arithmetic(op);
}

// Refuses what no earlier stage should have left.
static bool check_op(const Host* host, Op op) {
  if (op_is(op, "tc.launch")) return check_launch(host, op);
  if (op_is(op, "tensor.extract") && !fits_word(type_of(result(op, 0)))) {
    return error_at(location_of(op), "the host cannot read an element of %s",
                    type_name(type_of(operand(op, 0))).text);
  }
  return is_host_op(op) ||
         error_at(location_of(op), "'%s' is in no kernel", op_name(op));
}

// Import leaves only tensors there, but a dump may have been edited.
static bool check_signatures(Op module) {
  OpArray functions = functions_in(module);
  bool ok = true;
  for (int i = 0; ok && i < functions.count; i++) {
    MlirBlock body = body_of(functions.items[i]);
    for (int j = 0; ok && j < argument_count(body); j++) {
      ok = is_tensor(argument(body, j)) ||
           error_at(
               location_of(functions.items[i]),
               "at this stage a scalar argument must be a tensor of rank 0");
    }
  }
  free(functions.items);
  return ok;
}

static Attr weight_of(Op op) {
  if (op_is(op, "ml_program.global")) return first_value(op);
  bool is_weight = op_is(op, "arith.constant") && is_tensor(result(op, 0));
  return is_weight ? get_attr(op, "value") : mlirAttributeGetNull();
}

// Equal weights get one number.
static void number_weights(OpArray ops) {
  PointerMap numbers = {0};
  for (int i = 0; i < ops.count; i++) {
    Op op = ops.items[i];
    Attr weight = weight_of(op);
    if (!weight.ptr) continue;
    MapItem* number = map_insert(&numbers, weight.ptr);
    if (number->number == 0) number->number = (int64_t)numbers.count;
    set_attr(op, WEIGHT_ATTR, i64_attr(context_of(op), number->number - 1));
  }
  map_free(&numbers);
}

static void build_functions(Host* host, Op module) {
  int exported = 0;
  int initializers = 0;
  if (host->globals.count > 0) {
    build_global_initializer(host, TC_INITIALIZER_SYMBOL_PREFIX "0");
    initializers++;
  }
  OpArray functions = functions_in(module);
  for (int i = 0; i < functions.count; i++) {
    Op function = functions.items[i];
    char* name =
        is_initializer(function)
            ? format_string(TC_INITIALIZER_SYMBOL_PREFIX "%d", initializers++)
            : format_string(TC_FUNCTION_SYMBOL_PREFIX "%d", exported++);
    host->module.b.loc = location_of(function);
    build_call(host, function, name);
    free(name);
  }
  free(functions.items);
}

static void build_host(Host* host, Op module, OpArray ops) {
  Builder top = builder_at_end(body_of(module), location_of(module));
  MlirSymbolTable symbols = mlirSymbolTableCreate(module);
  host->module.b = build_module(&top, "builtin.module", "tc_host");
  Op program = parent_of(&host->module.b);
  mlirSymbolTableInsert(symbols, program);
  mlirSymbolTableDestroy(symbols);
  build_global(&host->module.b, TC_API_SIZE_SYMBOL, int_type(&top, 64),
               i64_attr(top.context, sizeof(tc_host_api)), HOST_MEMORY, true);
  number_weights(ops);
  build_functions(host, module);
  build_prepare(host, ops);
  finish_kernels(host);
  set_attr(program, CONSTANT_COUNT_ATTR,
           i64_attr(top.context, host->slot_count));
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  Target target;
  if (!target_of(module, &target)) return false;
  Host host = {.kernels = kernels_in(module), .globals = globals_in(module)};
  host.kernel_number = number_symbols(host.kernels);
  host.global_number = number_symbols(host.globals);
  host.site_number = number_sites(module);
  OpArray ops = host_ops_in(module);
  bool ok = check_signatures(module);
  for (int i = 0; ok && i < host.kernels.count; i++) {
    ok = check_gpu_launch(host.kernels.items[i], &target);
  }
  for (int i = 0; ok && i < ops.count; i++) ok = check_op(&host, ops.items[i]);
  if (ok) build_host(&host, module, ops);
  free(ops.items);
  free(host.constants.items);
  free(host.globals.items);
  free(host.kernels.items);
  map_free(&host.constant_number);
  map_free(&host.global_number);
  map_free(&host.kernel_number);
  map_free(&host.site_number);
  return ok;
}

const PassDefinition build_host_pass = {
    .name = "tc-build-host",
    .summary = "Plan memory, and build the functions that launch the kernels",
    .run = run,
    .dialects = "arith cf func llvm scf"};
