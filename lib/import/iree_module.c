// Takes off what IREE and torch-mlir put around a module's functions: tuning
// attributes, globals that never change, and asynchronous twins.
#include <fnmatch.h>

#include "import/iree.h"

// Their values are text of a dialect that tc does not have.
static void drop_annotations(Op op) {
  static const char names[] =
      "@(@(flow|hal|iree|iree_*|stream|torch).*|compilation_info|"
      "inlining_policy|lowering_config|preprocessing_pipeline|translation_"
      "info)";
  for (intptr_t i = mlirOperationGetNumDiscardableAttributes(op) - 1; i >= 0;
       i--) {
    MlirStringRef name =
        mlirIdentifierStr(mlirOperationGetDiscardableAttribute(op, i).name);
    if (fnmatch(names, name.data, FNM_EXTMATCH) == 0) {
      mlirOperationRemoveDiscardableAttributeByName(op, name);
    }
  }
}

static bool ends_in_fence(Op function) {
  MlirBlock body = body_of(function);
  int count = body.ptr ? argument_count(body) : 0;
  return count > 0 && is_opaque(type_of(argument(body, count - 1)), "fence");
}

// @run only makes fences and calls @run$async, which has been inlined into it.
static void drop_async_twin(MlirSymbolTable symbols, Op function) {
  const char* name = attr_string(get_attr(function, "sym_name"));
  const char* suffix = strrchr(name, '$');
  if (!suffix || suffix == name || strcmp(suffix, "$async") != 0 ||
      !ends_in_fence(function)) {
    return;
  }
  MlirStringRef stem = mlirStringRefCreate(name, suffix - name);
  Op twin = mlirSymbolTableLookup(symbols, stem);
  if (!twin.ptr) {
    set_attr(function, "sym_name",
             mlirStringAttrGet(context_of(function), stem));
  } else if (op_is(twin, "func.func")) {
    mlirSymbolTableErase(symbols, function);
  }
}

static void drop_async_twins(Op module) {
  MlirSymbolTable symbols = mlirSymbolTableCreate(module);
  FOR_EACH_OP(op, body_of(module)) {
    if (op_is(op, "func.func")) drop_async_twin(symbols, op);
  }
  mlirSymbolTableDestroy(symbols);
}

bool unwrap_iree_module(Op module) {
  if (!op_is(module, "builtin.module")) return true;
  drop_annotations(module);
  OpArray ops = collect_ops(module, NULL);
  bool ok = true;
  for (int i = 0; ok && i < ops.count; i++) {
    drop_annotations(ops.items[i]);
    ok = check_iree_op(ops.items[i]);
  }
  free(ops.items);
  if (!ok || !convert_globals(module)) return false;
  drop_async_twins(module);
  return for_each_function(module, recover_signature);
}
