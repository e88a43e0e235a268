#include "emit/outline.h"

#include "bridge/ir.h"
#include "emit/emitter.h"
#include "emit/summary.h"
#include "passes.h"

typedef struct {
  Op kernel;
  Attr symbol;
  int64_t next_with_label;  // an index plus 1, or 0
} Outlined;

typedef struct {
  Builder top;
  MlirSymbolTable symbols;
  ARRAY(Outlined) outlined;
  PointerMap first_with_label;
} Outliner;

static bool same_kernel(Op x, Op y) {
  return get_attr(x, "hero").ptr == get_attr(y, "hero").ptr &&
         get_attr(x, "config").ptr == get_attr(y, "config").ptr &&
         get_attr(x, UPDATES_ATTR).ptr == get_attr(y, UPDATES_ATTR).ptr &&
         get_attr(x, OVERWRITES_ATTR).ptr == get_attr(y, OVERWRITES_ATTR).ptr &&
         bridge_regions_equivalent(mlirOperationGetRegion(x, 0),
                                   mlirOperationGetRegion(y, 0));
}

// A label may come from an edited dump, and ends up as a symbol in PTX.
static char* symbol_for(Op kernel) {
  const char* label = attr_string(get_attr(kernel, "label"));
  bool is_plain = label[0] >= 'a' && label[0] <= 'z' &&
                  strncmp(label, "tc_", 3) != 0 &&
                  !label[strspn(label,
                                "abcdefghijklmnopqrstuvwxyz"
                                "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")];
  return format_string("%s", is_plain ? label : "kernel");
}

Op build_kernel_function(Builder* b, const char* name, Op kernel) {
  ValueArray inputs = operands_of(kernel);
  ValueArray outputs = results_of(kernel);
  TypeArray input_types = types_of(VALUES_IN(inputs));
  TypeArray output_types = types_of(VALUES_IN(outputs));
  Builder body =
      build_function(b, name, TYPES_IN(input_types), TYPES_IN(output_types));
  Op copy = mlirOperationClone(kernel);
  for (int i = 0; i < inputs.count; i++) {
    mlirOperationSetOperand(copy, i, argument(body.block, i));
  }
  mlirOperationRemoveAttributeByName(copy, string_ref(PREPARE_ATTR));
  insert_op(&body, copy);
  for (int i = 0; i < outputs.count; i++) outputs.items[i] = result(copy, i);
  BUILD(&body, "func.return", .operands = VALUES_IN(outputs));
  free(inputs.items);
  free(outputs.items);
  free(input_types.items);
  free(output_types.items);
  return copy;
}

static Outlined outline(Outliner* outliner, Op kernel) {
  outliner->top.loc = location_of(kernel);
  char* name = symbol_for(kernel);
  Builder module = build_module(&outliner->top, "builtin.module", name);
  free(name);
  Attr symbol = mlirSymbolTableInsert(outliner->symbols, parent_of(&module));
  Attr overwritten = get_attr(kernel, OVERWRITES_ATTR);
  if (overwritten.ptr)
    set_attr(parent_of(&module), OVERWRITES_ATTR, overwritten);

  set_attr(parent_of(&module), SUMMARY_ATTR, summarize_kernel(kernel));
  Op copy = build_kernel_function(&module, attr_string(symbol), kernel);
  return (Outlined){.kernel = copy, .symbol = symbol};
}

static Attr find_or_outline(Outliner* outliner, Op kernel) {
  MapItem* first =
      map_insert(&outliner->first_with_label, get_attr(kernel, "label").ptr);
  for (int64_t at = first->number; at > 0 && at <= outliner->outlined.count;) {
    const Outlined* candidate = &outliner->outlined.items[at - 1];
    if (same_kernel(candidate->kernel, kernel)) return candidate->symbol;
    at = candidate->next_with_label;
  }
  Outlined fresh = outline(outliner, kernel);
  fresh.next_with_label = first->number;
  PUSH(outliner->outlined, fresh);
  first->number = outliner->outlined.count;
  return fresh.symbol;
}

static void replace_with_launch(Op kernel, Attr symbol) {
  Builder b = builder_before(kernel);
  ValueArray inputs = operands_of(kernel);
  ValueArray outputs = results_of(kernel);
  TypeArray types = types_of(VALUES_IN(outputs));
  Op launch = BUILD(
      &b, "tc.launch", .operands = VALUES_IN(inputs),
      .results = TYPES_IN(types),
      .attrs = ATTRS({"kernel", mlirFlatSymbolRefAttrGet(
                                    b.context, mlirStringAttrGetValue(symbol))},
                     {"result_extents", get_attr(kernel, "result_extents")},
                     {UPDATES_ATTR, get_attr(kernel, UPDATES_ATTR)},
                     {OVERWRITES_ATTR, get_attr(kernel, OVERWRITES_ATTR)},
                     {PREPARE_ATTR, get_attr(kernel, PREPARE_ATTR)}));
  for (int i = 0; i < outputs.count; i++) {
    mlirValueReplaceAllUsesOfWith(outputs.items[i], result(launch, i));
  }
  mlirOperationDestroy(kernel);
  free(inputs.items);
  free(outputs.items);
  free(types.items);
}

void outline_kernels(Op module) {
  Outliner outliner = {
      .top = builder_at_end(body_of(module), location_of(module)),
      .symbols = mlirSymbolTableCreate(module)};
  OpArray kernels = collect_ops(module, "tc.kernel");
  for (int i = 0; i < kernels.count; i++) {
    Op kernel = kernels.items[i];
    replace_with_launch(kernel, find_or_outline(&outliner, kernel));
  }
  free(kernels.items);
  free(outliner.outlined.items);
  map_free(&outliner.first_with_label);
  mlirSymbolTableDestroy(outliner.symbols);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  outline_kernels(module);
  return true;
}

const PassDefinition outline_kernels_pass = {
    .name = "tc-outline-kernels",
    .summary = "Move each distinct kernel into a module, and launch it",
    .run = run,
    .dialects = "func tc"};
