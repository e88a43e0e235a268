// Sizes the launch of a user's kernel, and on a CPU calls its function.
#include "emit/emitter.h"
#include "passes.h"
#include "steer/completion.h"
#include "steer/user_kernel.h"

UserCode user_code_of(Op module) {
  Attr info = get_attr(module, LAUNCH_ATTR);
  Attr symbol = dictionary_entry(info, "user_symbol");
  Attr code = dictionary_entry(info, "user_code");
  if (!*attr_string(symbol) || !*attr_string(code)) return (UserCode){0};
  return (UserCode){mlirStringAttrGetValue(symbol),
                    mlirStringAttrGetValue(code),
                    dictionary_int(info, "user_shared_bytes", 0)};
}

static Value task_count(Emitter* e, Op call) {
  Attr tile = get_attr(call, "tile");
  Value count = index_constant(e, launch_number(call, "grid", 1));
  Sizes sizes = sizes_of(type_of(result(call, 0)));
  for (int dim = 0; tile.ptr && dim < sizes.rank; dim++) {
    count = mul(&e->b, count,
                tile_count(e, sizes.dims[dim], user_tile_size(tile, dim)));
  }
  return count;
}

static void call_function(Emitter* e, Attr symbol) {
  ValueArray arguments = {0};
  for (int i = 0; i < e->inputs.count; i++) PUSH(arguments, e->inputs.items[i]);
  for (int i = 0; i < result_count(e->kernel); i++) {
    PUSH(arguments, address_of(e, result(e->kernel, i)));
  }
  PUSH(arguments, e->task);
  TypeArray types = types_of(VALUES_IN(arguments));
  MlirContext context = e->b.context;
  Type type = mlirFunctionTypeGet(context, types.count, types.items, 0, NULL);
  Builder module = builder_before(e->function);
  BUILD(&module, "func.func", .regions = 1,
        .attrs = ATTRS({"sym_name", symbol},
                       {"function_type", mlirTypeAttrGet(type)},
                       {"sym_visibility", string_attr(context, "private")}));
  BUILD(
      &e->b, "func.call", .operands = VALUES_IN(arguments),
      .attrs = ATTRS({"callee", mlirFlatSymbolRefAttrGet(
                                    context, mlirStringAttrGetValue(symbol))}));
  free(types.items);
  free(arguments.items);
}

static bool emit(Emitter* e) {
  Op call = mlirBlockGetFirstOperation(body_of(e->kernel));
  if (!op_is(call, "tc.user_kernel") || !get_attr(call, "code").ptr) {
    return error_at(location_of(e->kernel),
                    "this kernel holds no tc.user_kernel with its code");
  }
  if (!check_user_kernel(call, &e->target)) return false;
  Attr symbol = get_attr(call, "symbol");
  e->tasks = task_count(e, call);
  if (e->target.gpu) {
    e->block_size = launch_number(call, "block_size", 0);
  } else {
    call_function(e, symbol);
  }
  describe_launch(e);
  MlirContext context = e->b.context;
  Op module = mlirOperationGetParentOperation(e->function);
  Attr user = dictionary_attr(
      context,
      ATTRS({"user_symbol", symbol}, {"user_code", get_attr(call, "code")},
            {"user_shared_bytes", get_attr(call, "shared_bytes")}));
  set_attr(module, LAUNCH_ATTR, overlay(get_attr(module, LAUNCH_ATTR), user));
  return true;
}

static bool run(Op root, RunningPass* pass) {
  return emit_kernels(root, pass, HERO_USER, emit);
}

const PassDefinition emit_user_kernels_pass = {
    .name = "tc-emit-user-kernels",
    .summary = "Emit the launch of each user's kernel, and on a CPU the call",
    .run = run,
    .dialects = EMITTER_DIALECTS};
