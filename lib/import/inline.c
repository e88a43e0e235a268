// Inlines every call into the public functions. Unlike upstream's inliner it
// canonicalizes nothing, and its work is proportional to the code that results.
#include "import/steps.h"
#include "passes.h"

enum { MAX_CALL_DEPTH = 256, MAX_INLINED_OPS = 1000000 };

typedef struct {
  MlirSymbolTable symbols;
  Op callers[MAX_CALL_DEPTH];
  int depth;
  int inlined_ops;
} Inliner;

static bool inline_calls_in(Inliner* inliner, Op function, OpArray calls);

// Returns how many ops `op` is and holds.
static int find_calls(Op op, OpArray* calls) {
  if (op_is(op, "func.call")) PUSH(*calls, op);
  OpArray nested = collect_ops(op, NULL);
  for (int i = 0; i < nested.count; i++) {
    if (op_is(nested.items[i], "func.call")) PUSH(*calls, nested.items[i]);
  }
  free(nested.items);
  return 1 + nested.count;
}

static bool check_call(const Inliner* inliner, Op call, Op callee) {
  MlirLocation loc = location_of(call);
  for (int i = 0; i < inliner->depth; i++) {
    if (same_op(inliner->callers[i], callee)) {
      return error_at(loc, "the recursive call of @%s is not supported",
                      attr_string(get_attr(callee, "sym_name")));
    }
  }
  if (inliner->depth == MAX_CALL_DEPTH) {
    return error_at(loc, "calls nest more than %d deep", MAX_CALL_DEPTH);
  }
  if (inliner->inlined_ops > MAX_INLINED_OPS) {
    return error_at(loc, "calls expand to more than %d ops", MAX_INLINED_OPS);
  }
  return check_function(callee);
}

static bool inline_call(Inliner* inliner, Op call) {
  Op callee = mlirSymbolTableLookup(
      inliner->symbols,
      mlirFlatSymbolRefAttrGetValue(get_attr(call, "callee")));
  if (!check_call(inliner, call, callee)) return false;
  PointerMap map = {0};
  for (int i = 0; i < operand_count(call); i++) {
    map_value(&map, argument(body_of(callee), i), operand(call, i));
  }
  Builder b = builder_before(call);
  Op last = terminator_of(callee);
  OpArray calls = {0};
  FOR_EACH_OP(op, body_of(callee)) {
    inliner->inlined_ops +=
        same_op(op, last) ? 1 : find_calls(clone_op(&b, op, &map), &calls);
  }
  for (int i = 0; i < result_count(call); i++) {
    mlirValueReplaceAllUsesOfWith(result(call, i),
                                  mapped_value(&map, operand(last, i)));
  }
  mlirOperationDestroy(call);
  map_free(&map);
  return inline_calls_in(inliner, callee, calls);
}

// `calls` come from the body of `function`. Frees them.
static bool inline_calls_in(Inliner* inliner, Op function, OpArray calls) {
  inliner->callers[inliner->depth++] = function;
  bool ok = true;
  for (int i = 0; ok && i < calls.count; i++) {
    ok = inline_call(inliner, calls.items[i]);
  }
  inliner->depth--;
  free(calls.items);
  return ok;
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  if (!op_is(module, "builtin.module")) {
    return error_at(location_of(module), "import runs on a module");
  }
  Inliner inliner = {.symbols = mlirSymbolTableCreate(module)};
  bool ok = true;
  FOR_EACH_OP(op, body_of(module)) {
    if (ok && op_is(op, "func.func") && is_public(op)) {
      ok = inline_calls_in(&inliner, op, collect_ops(op, "func.call"));
    }
  }
  mlirSymbolTableDestroy(inliner.symbols);
  return ok;
}

const PassDefinition inline_calls_pass = {
    .name = "tc-inline-calls",
    .summary = "Inline every call that a public function makes",
    .run = run,
    .dialects = "",
};
