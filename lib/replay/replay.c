#include "replay/replay.h"

#include "emit/attention.h"
#include "emit/outline.h"
#include "emit/winograd.h"
#include "graph/isolate.h"
#include "ir/control.h"
#include "lower/host.h"
#include "replay/parts.h"
#include "replay/reference.h"
#include "replay/replaced.h"
#include "steer/user_kernel.h"

// Takes the module, which may be null.
static Text print_and_destroy(Op module) {
  Text text = {0};
  if (!module.ptr) return text;
  mlirOperationPrint(module, append_callback, &text);
  mlirOperationDestroy(module);
  return text;
}

// Their results have no meaning but to the kernel that reads them.
static bool is_checked_by_reader(Op kernel) {
  Op last = defining_op(operand(terminator_of(kernel), 0));
  return has_hero(kernel, HERO_WINOGRAD_PACK) ||
         op_is(last, "tc.attention_parts");
}

static Op reference_for(Op kernel, Op kept, bool allows_tf32) {
  if (is_checked_by_reader(kernel)) return (Op){0};
  if (!has_hero(kernel, HERO_USER))
    return build_reference(kernel, body_of(kernel), allows_tf32);
  Op replaced = replaced_by(kernel, kept);
  if (!replaced.ptr) return replaced;
  Op reference = build_reference(
      kernel, body_of(mlirBlockGetFirstOperation(body_of(replaced))), false);
  mlirOperationDestroy(replaced);
  return reference;
}

// The module holds a tc.kernel, unless that has been emitted.
static bool report(const tc_compile_options* options, Op module, Op launch,
                   Op kept, tc_replay* replay) {
  OpArray kernels = collect_ops(module, "tc.kernel");
  Op kernel = kernels.count > 0 ? kernels.items[0] : (Op){0};
  free(kernels.items);
  Op alone =
      kernel.ptr ? isolate_kernel(kernel) : isolate_launch(launch, module);
  Text reference = {0};
  Text totals = {0};
  bool* is_packed = NEW(bool, operand_count(launch));
  if (kernel.ptr) {
    bool allows_tf32 =
        get_attr(mlirOperationGetParentOperation(module), "tc.allow_tf32").ptr;
    reference = print_and_destroy(reference_for(kernel, kept, allows_tf32));
    totals = print_and_destroy(build_totals(kernel));
    return_totals(alone, kernel);
    replay->packs =
        has_hero(kernel, HERO_PACK) || has_hero(kernel, HERO_WINOGRAD_PACK);
    replay->is_checked_by_reader = is_checked_by_reader(kernel);
    for (int i = 0; i < operand_count(kernel); i++) {
      is_packed[i] = unpacker_of(argument(body_of(kernel), i)).ptr;
    }
  }
  Text program = print_and_destroy(alone);
  replay->program = program.data;
  replay->totals = totals.data;
  replay->reference = reference.data;
  replay->input_count = operand_count(launch);
  replay->is_packed = is_packed;
  bool ok = options->replay(options->replay_data, replay);
  free(is_packed);
  free(totals.data);
  free(reference.data);
  free(program.data);
  return ok;
}

static bool report_module(const tc_compile_options* options, Op module,
                          OpArray launches, Op kept) {
  ARRAY(size_t) sites = {0};
  for (int i = 0; i < launches.count; i++) {
    MlirStringRef name = mlirSymbolRefAttrGetRootReference(
        get_attr(launches.items[i], "kernel"));
    if (string_is(name, symbol_name(module))) PUSH(sites, i);
  }
  tc_replay replay = {.name = symbol_name(module),
                      .sites = sites.items,
                      .site_count = sites.count};
  bool ok =
      sites.count == 0 ||
      report(options, module, launches.items[sites.items[0]], kept, &replay);
  free(sites.items);
  return ok;
}

bool report_replays(const tc_compile_options* options, Op program, Op kept) {
  static const char* const dialects[] = {"arith", "linalg", "math", "tensor"};
  for (int i = 0; i < COUNT_OF(dialects); i++) {
    mlirContextGetOrLoadDialect(context_of(program), string_ref(dialects[i]));
  }
  Op outlined = mlirOperationClone(program);
  if (!strcmp(attr_string(get_attr(program, "tc.stage")), "kernels"))
    outline_kernels(outlined);
  OpArray launches = launches_in(outlined);
  bool ok = true;
  FOR_EACH_OP(op, body_of(outlined)) {
    if (op_is(op, "builtin.module") || op_is(op, "gpu.module")) {
      ok = ok && report_module(options, op, launches, kept);
    }
  }
  free(launches.items);
  mlirOperationDestroy(outlined);
  return ok;
}
