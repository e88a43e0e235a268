#include "emit/hopper_config.h"

#include "emit/config.h"
#include "emit/gpu_operands.h"
#include "emit/hopper_sync.h"
#include "emit/hopper_wgmma.h"

static const char instruction_name[] = "wgmma";

static const ConfigField fields[] = {
    CONFIG_FIELD(HopperConfig, tile_m, 64, 256),
    CONFIG_FIELD(HopperConfig, tile_n, 32, 256),
    CONFIG_FIELD(HopperConfig, tile_k, 8, 256),
    CONFIG_FIELD(HopperConfig, stages, 2, 32),
    CONFIG_FIELD(HopperConfig, warpgroups, 1, 2),
    CONFIG_FIELD(HopperConfig, take_turns, 0, 1),
    CONFIG_FIELD(HopperConfig, cluster_m, 1, 2),
    CONFIG_FIELD(HopperConfig, cluster_n, 1, 2),
    CONFIG_FIELD(HopperConfig, group_m, 1, 64),
    CONFIG_FIELD(HopperConfig, tma_stores, 0, 1),
    OPTIONAL_FIELD(HopperConfig, guarded, 0, 1, 0),
    {0}};

enum { WARP_ROWS = 16, LEAST_CHUNK_COLUMNS = 32, MAX_SUM_REGISTERS = 192 };

static bool is_widened(Value value, const char* name, Value element) {
  Op op = defining_op(value);
  return op_is(op, name) && same_value(operand(op, 0), element);
}

const char* wgmma_factor_type(const Contraction* c, const Factor* factor) {
  if (factor->input < 0) return NULL;
  Value element = argument(body_of(c->kernel.hero.op), factor->input);
  tc_element_type stored = buffer_element_type(type_of(element));
  tc_element_type sum = buffer_element_type(c->sum_type);
  if (sum == TC_I32 && stored == TC_I8) {
    if (is_widened(factor->value, "arith.extsi", element)) return "s8";
    return is_widened(factor->value, "arith.extui", element) ? "u8" : NULL;
  }
  if (sum != TC_F32) return NULL;
  tc_element_type f8 = f8_format(factor);
  if (f8 == TC_F8E4M3FN || f8 == TC_F8E5M2) {
    if (!same_value(multiplied_value(factor, f8), element)) return NULL;
    return f8 == TC_F8E5M2 ? "e5m2" : "e4m3";
  }
  bool is_plain = stored == TC_F16 || stored == TC_BF16
                      ? is_widened(factor->value, "arith.extf", element)
                      : same_value(factor->value, element);
  return is_plain ? wgmma_type(type_of(element)) : NULL;
}

static bool is_padded(const Contraction* c, const Factor* factor) {
  Op source = factor_source(c, factor);
  Image image;
  return op_is(c->kernel.op, "tc.kernel") ? match_pad(source, &image)
                                          : pads_only_windows(source);
}

static bool view_factor(const Contraction* c, const Factor* factor,
                        const StoredInput* input, const Tiling* tilings,
                        View* out) {
  const int spanned[] = {GROUP_K, factor->group};
  if (is_padded(c, factor)) {
    GpuImage image;
    return match_gpu_image(c, factor, &image) &&
           view_image(tilings, &image, spanned, out);
  }
  return input->tensor.ptr &&
         view_tensor_if_aligned(&c->space, tilings, input->tensor,
                                &input->offset, spanned, out);
}

static bool view_result(const Contraction* c, const Tiling* tilings,
                        View* out) {
  Value tensor = result(c->kernel.op, 0);
  int bits = bit_width(type_of(tensor));
  Offset offset = result_offset(&c->kernel, 0);
  return result_count(c->kernel.op) == 1 && (bits == 16 || bits == 32) &&
         view_tensor_if_aligned(&c->space, tilings, tensor, &offset,
                                (int[]){GROUP_N, GROUP_M}, out) &&
         out->inner == GROUP_N &&
         // Rows then end on 16 bytes, if the strides turn out aligned.
         (is_multiple(out->dims[0].extent, 8 * MAP_ALIGNMENT / bits) ||
          same_size(out->dims[0].extent, out->dims[1].stride));
}

static int operand_bytes(const HopperOperand* operand) {
  return element_bytes(type_of(operand->view.tensor));
}

const char* plan_hopper_operands(const Contraction* c, bool guarded,
                                 HopperPlan* out) {
  *out = (HopperPlan){.lhs.type = wgmma_factor_type(c, &c->lhs),
                      .rhs.type = wgmma_factor_type(c, &c->rhs)};
  if (!out->lhs.type || !out->rhs.type) {
    return "wgmma takes operands as memory holds them";
  }
  Type lhs = element_of(type_of(factor_input(c, &c->lhs)));
  if (!same_type(lhs, element_of(type_of(factor_input(c, &c->rhs))))) {
    return "wgmma takes no such pair of types";
  }
  // Padding lies between the rows of an image, even where their strides agree.
  bool merges = !is_padded(c, &c->lhs) && !is_padded(c, &c->rhs);
  const StoredInput inputs[] = {find_stored_input(c, &c->lhs),
                                find_stored_input(c, &c->rhs)};
  bool viewed = true;
  for (int group = 0; group < MAX_GROUPS; group++) {
    viewed &= cut_group(&c->space, group, merges ? &inputs[0].offset : NULL,
                        &inputs[1].offset, &out->tilings[group]);
  }
  if (!viewed ||
      !view_factor(c, &c->lhs, &inputs[0], out->tilings, &out->lhs.view) ||
      !view_factor(c, &c->rhs, &inputs[1], out->tilings, &out->rhs.view) ||
      !(guarded || (has_aligned_strides(&out->lhs.view, NULL) &&
                    has_aligned_strides(&out->rhs.view, NULL)))) {
    return "TMA needs operands of up to 5 dimensions, one contiguous and the "
           "others with strides that are multiples of 16 bytes";
  }
  if (element_bytes(lhs) != 2 &&
      !(is_k_major(&out->lhs) && is_k_major(&out->rhs))) {
    return "wgmma needs operands of this type to be contiguous along K";
  }
  out->can_store_by_tma = view_result(c, out->tilings, &out->result) &&
                          (guarded || has_aligned_strides(&out->result, NULL));
  out->sums_slabs_apart = element_bytes(lhs) == 1 && is_float(c->sum_type);
  return NULL;
}

HopperMemory hopper_memory(const HopperPlan* plan) {
  const HopperConfig* config = &plan->config;
  HopperMemory memory = {
      .stage_bytes = tile_bytes(&plan->lhs.slab) + tile_bytes(&plan->rhs.slab),
      .warp_buffer_bytes = plan->chunk_buffers * tile_bytes(&plan->chunk)};
  memory.buffers = config->stages * memory.stage_bytes;
  memory.ring = memory.buffers +
                config->warpgroups * WARPGROUP_WARPS * memory.warp_buffer_bytes;
  memory.turns = memory.ring + ring_bytes(config->stages);
  memory.end = memory.turns + config->warpgroups * BARRIER_BYTES;
  return memory;
}

static int64_t warpgroup_rows(const HopperConfig* config) {
  return config->tile_m / (config->take_turns ? 1 : config->warpgroups);
}

int64_t sum_registers(const HopperPlan* plan, const HopperConfig* config) {
  return warpgroup_rows(config) * config->tile_n / WARPGROUP_THREADS *
         (plan->sums_slabs_apart ? 2 : 1);
}

static void plan_slab(HopperOperand* operand, int64_t side, int64_t depth,
                      int64_t sharing_blocks) {
  Type element = element_of(type_of(operand->view.tensor));
  operand->slab = is_k_major(operand) ? shared_tile(element, side, depth)
                                      : shared_tile(element, depth, side);
  operand->sharing_blocks = sharing_blocks;
  bool divides_panels = panel_count(&operand->slab) % sharing_blocks == 0;
  operand->copied_rows =
      operand->slab.rows / (divides_panels ? 1 : sharing_blocks);
}

// With TMA, one buffer fills while the other is read.
static void plan_chunk(const Contraction* c, HopperPlan* plan) {
  const HopperConfig* config = &plan->config;
  Type element = config->tma_stores ? element_of(type_of(plan->result.tensor))
                                    : c->sum_type;
  int64_t wide = 2L * LEAST_CHUNK_COLUMNS;
  bool is_wide = config->tile_n % wide == 0 &&
                 !(config->tma_stores && element_bytes(element) > 2);
  plan->chunk =
      shared_tile(element, WARP_ROWS, is_wide ? wide : LEAST_CHUNK_COLUMNS);
  plan->chunk_buffers = config->tma_stores ? 2 : 1;
}

// A panel lies within one piece.
static int64_t least_box(const HopperOperand* operand) {
  return is_k_major(operand) ? 1 : panel_columns(&operand->slab);
}

static const char* check_sizes(const HopperPlan* plan) {
  const HopperConfig* config = &plan->config;
  if (config->take_turns && config->warpgroups != 2) {
    return "only two warpgroups can take turns";
  }
  if (plan->warpgroup_rows % WGMMA_ROWS != 0 ||
      config->tile_m % WGMMA_ROWS != 0 ||
      config->tile_n % LEAST_CHUNK_COLUMNS != 0) {
    return "a warpgroup's rows must be a multiple of 64, and its columns of 32";
  }
  if (!is_power_of_two(config->tile_k) ||
      config->tile_k * operand_bytes(&plan->lhs) < WGMMA_K_BYTES) {
    return "tile_k must be a power of two, and at least 32 bytes";
  }
  if (plan->sums_slabs_apart && config->tile_k > 128) {
    return "8-bit floats are summed at most 128 at a time";
  }
  if (sum_registers(plan, config) > MAX_SUM_REGISTERS) {
    return "its sums need more registers than a thread has";
  }
  if (cluster_size(config) > 2) return "a cluster has at most two blocks";
  if (config->tma_stores && !plan->can_store_by_tma) {
    return "TMA stores one result of 16 or 32 bits, in aligned rows";
  }
  return NULL;
}

const char* apply_hopper_config(const Contraction* c, const GpuModel* gpu,
                                const HopperConfig* config, HopperPlan* plan) {
  plan->config = *config;
  plan->warpgroup_rows = warpgroup_rows(config);
  const char* fault = check_sizes(plan);
  if (fault) return fault;
  plan_slab(&plan->lhs, config->tile_m, config->tile_k, config->cluster_n);
  plan_slab(&plan->rhs, config->tile_n, config->tile_k, config->cluster_m);
  plan_chunk(c, plan);
  Tiling* tilings = plan->tilings;
  fit_boxes(&tilings[GROUP_M], config->tile_m, least_box(&plan->lhs));
  fit_boxes(&tilings[GROUP_N], config->tile_n,
            config->tma_stores
                ? max64(least_box(&plan->rhs), plan->chunk.columns)
                : max64(least_box(&plan->rhs), 8));
  line_boxes(&tilings[GROUP_K], config->tile_k);
  if (!can_copy_rows(tilings, &plan->lhs.view, plan->lhs.copied_rows) ||
      !can_copy_rows(tilings, &plan->rhs.view, plan->rhs.copied_rows)) {
    return "TMA cannot copy a box of this shape";
  }
  if (hopper_memory(plan).end > gpu->max_shared_bytes) {
    return "it needs more shared memory than a block has";
  }
  double tiles = 1;
  for (int group = 0; group < GROUP_K; group++) {
    tiles *= (double)estimate_tiles(&tilings[group]);
  }
  bool is_static = is_known(c->batch) && is_known(c->m) && is_known(c->n);
  return is_static && tiles > INT32_MAX / 4 ? "it has too many tiles" : NULL;
}

bool is_hopper_config(Attr config) {
  return strcmp(attr_string(dictionary_entry(config, "instruction")),
                instruction_name) == 0;
}

Attr write_hopper_config(MlirContext context, const HopperConfig* config) {
  return write_config(
      context, fields, config,
      (NamedAttr){"instruction", string_attr(context, instruction_name)});
}

bool read_hopper_plan(const Contraction* c, const GpuModel* gpu,
                      HopperPlan* out) {
  Op kernel = c->kernel.op;
  HopperConfig config;
  if (!require(kernel, gpu->has_warpgroup_mma, "the target has no wgmma") ||
      !read_config(kernel, fields, &config)) {
    return false;
  }
  const char* fault = plan_hopper_operands(c, config.guarded, out);
  if (!fault) fault = apply_hopper_config(c, gpu, &config, out);
  return require(kernel, !fault, fault);
}
