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

static bool is_global(Op op) {
  return op_is(op, "util.global") || op_is(op, "ml_program.global");
}

static const char* global_named_by(Op op) {
  Attr name = get_attr(op, "global");
  return mlirAttributeIsASymbolRef(name)
             ? mlirSymbolRefAttrGetRootReference(name).data
             : attr_string(name);
}

static bool refuse_store(Op op) {
  return !(op_is(op, "util.global.store") ||
           op_is(op, "ml_program.global_store")) ||
         error_at(
             blame(op),
             "'%s' to @%s is not supported: tc keeps no state between calls",
             op_name(op), global_named_by(op));
}

// No op stores, so a global has its first value for good.
static bool inline_load(MlirSymbolTable symbols, Op op) {
  if (!op_is(op, "util.global.load") && !op_is(op, "ml_program.global_load") &&
      !op_is(op, "ml_program.global_load_const")) {
    return true;
  }
  if (is_used(op)) {
    const char* name = global_named_by(op);
    Op global = mlirSymbolTableLookup(symbols, string_ref(name));
    if (!is_global(global)) {
      return error_at(blame(op), "there is no global @%s", name);
    }
    if (!get_attr(global, "value").ptr) {
      return error_at(blame(global), "the global @%s has no value", name);
    }
    Attr literal = literal_of(global);
    Builder b = builder_before(op);
    if (!literal.ptr ||
        !replace_result(&b, op, 0, constant_or_fill(&b, literal))) {
      return false;
    }
  }
  mlirOperationDestroy(op);
  return true;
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

static bool drop_globals_and_twins(Op module, OpArray ops) {
  MlirSymbolTable symbols = mlirSymbolTableCreate(module);
  bool ok = true;
  for (int i = 0; ok && i < ops.count; i++) {
    ok = inline_load(symbols, ops.items[i]);
  }
  FOR_EACH_OP(op, body_of(module)) {
    if (ok && is_global(op)) {
      mlirSymbolTableErase(symbols, op);
    } else if (ok && op_is(op, "func.func")) {
      drop_async_twin(symbols, op);
    }
  }
  mlirSymbolTableDestroy(symbols);
  return ok;
}

bool unwrap_iree_module(Op module) {
  if (!op_is(module, "builtin.module")) return true;
  drop_annotations(module);
  OpArray ops = collect_ops(module, NULL);
  bool ok = true;
  for (int i = 0; ok && i < ops.count; i++) {
    drop_annotations(ops.items[i]);
    ok = check_iree_op(ops.items[i]) && refuse_store(ops.items[i]);
  }
  ok = ok && drop_globals_and_twins(module, ops);
  free(ops.items);
  return ok && for_each_function(module, recover_signature);
}
