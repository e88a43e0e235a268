// Gives each kernel the config that its emitter's cost model picks, and on a
// CPU packs its constant weights to match.
#include "graph/configure.h"

#include "bridge/ir.h"
#include "emit/attention_config.h"
#include "emit/conv_config.h"
#include "emit/elementwise.h"
#include "emit/gpu_choice.h"
#include "emit/pool.h"
#include "emit/prepack.h"
#include "emit/row_config.h"
#include "emit/transpose.h"
#include "emit/winograd.h"
#include "graph/attention_parts.h"
#include "graph/graph.h"
#include "graph/k_major.h"
#include "passes.h"

// The kernel's operand behind this input of the hero; null where an op within
// the kernel makes it.
static Value outer_tensor(const Contraction* c, int input) {
  Value inner = operand(c->kernel.hero.op, input);
  if (!mlirValueIsABlockArgument(inner)) return (Value){0};
  return operand(c->kernel.op, (int)mlirBlockArgumentGetArgNumber(inner));
}

static Op wrap_pack(Op pack, const char* hero) {
  Builder b = builder_before(pack);
  Op kernel =
      build_kernel(&b, (OpArray){&pack, 1}, VALUES(result(pack, 0)), hero);
  if (is_prepared(operand(pack, 0))) {
    set_attr(kernel, PREPARE_ATTR, mlirUnitAttrGet(b.context));
  }
  mlirOperationDestroy(pack);
  return kernel;
}

static bool is_weight(const Contraction* c, int input) {
  Value tensor = outer_tensor(c, input);
  return tensor.ptr && is_prepared(tensor);
}

// Whether the right factor reads a weight, and packing it once would pay.
static bool has_packable_weight(const Contraction* c) {
  return !get_attr(c->kernel.op, PREPARE_ATTR).ptr && can_prepack(c) &&
         is_weight(c, c->rhs.input);
}

static Op build_pack_kernel(const Contraction* c, int input,
                            const CpuConfig* config) {
  Builder b = builder_before(c->kernel.op);
  return wrap_pack(build_pack(&b, c, input, config, outer_tensor(c, input)),
                   HERO_PACK);
}

// The packed weight takes the place of the other where it can, so that the
// arguments that hold extents keep their numbers.
static void read_packed(const Contraction* c, int input, Op pack_kernel) {
  Op hero = c->kernel.hero.op;
  Value packed = result(pack_kernel, 0);
  Value inner = operand(hero, input);
  if (has_one_use(inner)) {
    mlirOperationSetOperand(c->kernel.op, mlirBlockArgumentGetArgNumber(inner),
                            packed);
    mlirValueSetType(inner, type_of(packed));
  } else {
    inner = add_kernel_input(c->kernel.op, packed);
  }
  Builder b = builder_before(hero);
  Op pack = mlirBlockGetFirstOperation(body_of(pack_kernel));
  mlirOperationSetOperand(hero, input, build_unpack(&b, pack, inner));
}

static void keep_or_set_config(Op kernel, Attr config) {
  if (!get_attr(kernel, "config").ptr) set_attr(kernel, "config", config);
}

// Filters that arrive at run time are packed too, on each call.
static bool configure_convolution(Convolution* v, const CpuModel* cpu) {
  Op kernel = v->c.kernel.op;
  set_attr(kernel, "hero", string_attr(context_of(kernel), HERO_CONV));
  keep_or_set_config(kernel, choose_conv_config(v, cpu));
  if (!apply_conv_config(v, cpu)) return false;
  CpuConfig layout = filter_layout(v);
  if (outer_tensor(&v->c, v->c.rhs.input).ptr) {
    read_packed(&v->c, v->c.rhs.input,
                build_pack_kernel(&v->c, v->c.rhs.input, &layout));
  }
  return true;
}

// A config that is there already says which method it is for.
static bool takes_winograd(const Winograd* w, const CpuModel* cpu) {
  Attr config = get_attr(w->c.kernel.op, "config");
  Image image;
  return match_winograd_image(w, &image) && has_packable_weight(&w->c) &&
         (config.ptr ? dictionary_entry(config, "output_tile").ptr != NULL
                     : best_output_tile(w, cpu) > 0);
}

static bool configure_winograd(Winograd* w, const CpuModel* cpu) {
  Op kernel = w->c.kernel.op;
  set_attr(kernel, "hero", string_attr(context_of(kernel), HERO_WINOGRAD));
  keep_or_set_config(kernel, choose_winograd_config(w, cpu));
  if (!apply_winograd_config(w, cpu)) return false;
  Builder b = builder_before(kernel);
  Op pack = build_filter_transform(&b, w, outer_tensor(&w->c, w->c.rhs.input));
  read_packed(&w->c, w->c.rhs.input, wrap_pack(pack, HERO_WINOGRAD_PACK));
  return true;
}

static bool configure_gpu_contraction(Contraction* c, const Target* target) {
  Op kernel = c->kernel.op;
  if (get_attr(kernel, "config").ptr) return true;
  OpArray copies = copy_operands_along_k(c, target->gpu);
  bool ok = copies.count == 0 || read_contraction(kernel, c);
  for (int i = 0; ok && i < copies.count; i++) {
    ok = configure_kernel(copies.items[i], target);
  }
  free(copies.items);
  if (ok) set_attr(kernel, "config", choose_gpu_kernel(c, target->gpu).config);
  return ok;
}

static bool configure_contraction(Op kernel, const Target* target) {
  Contraction c;
  if (!read_contraction(kernel, &c)) return false;
  if (target->gpu) return configure_gpu_contraction(&c, target);
  Winograd w;
  if (match_winograd(&c, &w) && takes_winograd(&w, target->cpu)) {
    return configure_winograd(&w, target->cpu);
  }
  Convolution v;
  if (match_convolution(&c, &v)) return configure_convolution(&v, target->cpu);
  bool packs = has_packable_weight(&c);
  keep_or_set_config(kernel, choose_cpu_config(&c, target->cpu, packs));
  CpuConfig config;
  if (!read_cpu_config(&c, target->cpu, get_attr(kernel, "config"), &config))
    return false;
  for (int i = 0; packs && !config.along_k && i < c.kernel.hero.input_count;
       i++) {
    if (is_weight(&c, i) && can_prepack_input(&c, i)) {
      read_packed(&c, i, build_pack_kernel(&c, i, &config));
    }
  }
  return true;
}

static bool configure_window(Op kernel, const Target* target) {
  Pool pool;
  if (!read_pool(kernel, &pool)) return false;
  keep_or_set_config(kernel, choose_pool_config(&pool, target));
  return true;
}

static bool configure_attention(Op kernel, const CpuModel* cpu) {
  Attention* a = read_attention(kernel);
  if (!a) return false;
  keep_or_set_config(kernel, choose_attention_config(a, cpu));
  free_attention(a);
  return true;
}

static bool becomes_transpose(const Kernel* kernel, const Target* target) {
  if (get_attr(kernel->op, "config").ptr) return false;
  Attr config = choose_transpose_config(kernel, target);
  if (!config.ptr) return false;
  set_attr(kernel->op, "config", config);
  set_attr(kernel->op, "hero",
           string_attr(context_of(kernel->op), HERO_TRANSPOSE));
  label_kernel(kernel->op);
  return true;
}

bool configure_kernel(Op kernel, const Target* target) {
  if (has_hero(kernel, HERO_CONTRACT)) {
    return configure_contraction(kernel, target);
  }
  if (has_hero(kernel, HERO_WINDOW)) return configure_window(kernel, target);
  if (has_hero(kernel, HERO_ATTENTION)) {
    return target->gpu ? configure_gpu_attention(kernel, target->gpu)
                       : configure_attention(kernel, target->cpu);
  }
  if (has_hero(kernel, HERO_ROWS)) {
    Attr config = choose_row_config(kernel, target);
    if (config.ptr) keep_or_set_config(kernel, config);
    return config.ptr;
  }
  if (!has_hero(kernel, HERO_NONE) && !has_hero(kernel, HERO_REDUCE))
    return true;
  Kernel view;
  if (!read_kernel(kernel, &view)) return false;
  if (becomes_transpose(&view, target)) return true;
  keep_or_set_config(kernel, choose_elementwise_config(&view, target));
  return true;
}

// A GPU's cost models search at length, and a model's layers are mostly equal.
// `latest` has for each label one more than the position of a kernel.
static void reuse_config(OpArray kernels, int position, const GpuModel* gpu,
                         PointerMap* latest) {
  Op kernel = kernels.items[position];
  if (!has_hero(kernel, HERO_CONTRACT) || get_attr(kernel, "config").ptr)
    return;
  MapItem* item = map_insert(latest, get_attr(kernel, "label").ptr);
  Op earlier = item->number > 0 ? kernels.items[item->number - 1] : (Op){0};
  item->number = position + 1;
  if (!earlier.ptr) return;
  Attr config = get_attr(earlier, "config");
  if (!could_gain_by_copies(gpu, config) &&
      bridge_regions_equivalent(mlirOperationGetRegion(earlier, 0),
                                mlirOperationGetRegion(kernel, 0))) {
    set_attr(kernel, "config", config);
  }
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  Target target;
  bool ok = target_of(module, &target);
  OpArray kernels = collect_ops(module, "tc.kernel");
  PointerMap latest = {0};
  for (int i = 0; ok && i < kernels.count; i++) {
    if (target.gpu) reuse_config(kernels, i, target.gpu, &latest);
    ok = configure_kernel(kernels.items[i], &target);
  }
  map_free(&latest);
  free(kernels.items);
  return ok;
}

const PassDefinition configure_kernels_pass = {
    .name = "tc-configure-kernels",
    .summary = "Choose each kernel's tile sizes, and pack weights to match",
    .run = run,
    .dialects = "tc"};
