#include "graph/attention_parts.h"

#include "emit/gpu_attention_config.h"
#include "graph/graph.h"
#include "ir/control.h"

// A copy of the kernel, before it, that yields the parts instead of the result.
static Op build_parts_kernel(Op kernel, Type parts) {
  Builder b = builder_before(kernel);
  PointerMap copies = {0};
  Op copy = clone_op(&b, kernel, &copies);
  map_free(&copies);
  Op yield = terminator_of(copy);
  Builder end = builder_before(yield);
  mlirOperationSetOperand(yield, 0,
                          BUILD_VALUE(&end, parts, ATTENTION_PARTS_OP,
                                      .operands = VALUES(operand(yield, 0))));
  mlirValueSetType(result(copy, 0),
                   tensor_type(shape_of(parts), element_of(parts)));
  list_result_extents(copy);
  return copy;
}

// The kernel keeps its ops, which still say what it computes, and takes the
// parts as a last operand.
static void cut_keys(Op kernel, Type parts) {
  MlirContext context = context_of(kernel);
  Op first = build_parts_kernel(kernel, parts);
  mlirValueSetType(add_kernel_input(kernel, result(first, 0)), parts);
  char* label =
      format_string("%s_merge", attr_string(get_attr(kernel, "label")));
  set_attr(kernel, "label", string_attr(context, label));
  set_attr(kernel, "hero", string_attr(context, HERO_ATTENTION_MERGE));
  mlirOperationRemoveAttributeByName(kernel, string_ref("config"));
  free(label);
}

static bool configure_form(const AttentionForm* form, const GpuModel* gpu) {
  Op kernel = form->a->kernel.op;
  if (!get_attr(kernel, "config").ptr) {
    Attr chosen = choose_gpu_attention_config(form, gpu);
    if (!chosen.ptr) return false;
    set_attr(kernel, "config", chosen);
  }
  GpuAttentionConfig config;
  if (!read_gpu_attention_config(form, gpu, &config)) return false;
  int64_t parts = wanted_key_parts(form, gpu, &config);
  if (config.parts == 1 && parts > 1) cut_keys(kernel, parts_type(form, parts));
  return true;
}

bool configure_gpu_attention(Op kernel, const GpuModel* gpu) {
  Attention* a = read_attention(kernel);
  if (!a) return false;
  AttentionForm* form = find_attention_form(a);
  bool ok = configure_form(form, gpu);
  free_attention_form(form);
  free_attention(a);
  return ok;
}
