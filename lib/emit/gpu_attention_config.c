#include "emit/gpu_attention_config.h"

#include <math.h>

#include "emit/config.h"
#include "emit/gpu_attention_products.h"
#include "emit/gpu_attention_stream.h"

enum {
  MAX_CHANNELS = 256,
  MAX_PARTS = 64,
  // Every GPU that runs sm_80's code has this much for a block.
  PORTABLE_SHARED_BYTES = 99 << 10,
  FEW_QUERIES = 64,
  LEAST_PART_KEYS = 128,
  LEAST_CUT_KEYS = 512,
};

static const ConfigField fields[] = {
    CONFIG_FIELD(GpuAttentionConfig, tile_m, 16, 512),
    CONFIG_FIELD(GpuAttentionConfig, tile_k, 16, 256),
    CONFIG_FIELD(GpuAttentionConfig, warps, 1, 16),
    CONFIG_FIELD(GpuAttentionConfig, holds_queries, 0, 1),
    CONFIG_FIELD(GpuAttentionConfig, head_group, 1, 1024),
    {0}};

static const ConfigField warpgroup_fields[] = {
    CONFIG_FIELD(GpuAttentionConfig, tile_m, 64, 192),
    CONFIG_FIELD(GpuAttentionConfig, tile_k, 32, 256),
    CONFIG_FIELD(GpuAttentionConfig, head_group, 1, 1024),
    CONFIG_FIELD(GpuAttentionConfig, stages, 2, 8),
    CONFIG_FIELD(GpuAttentionConfig, take_turns, 0, 1),
    CONFIG_FIELD(GpuAttentionConfig, is_persistent, 0, 1),
    {0}};

#define WARPGROUP_INSTRUCTION "wgmma"
// Of a tile's rows, in elements. Narrower panels would be slow to read.
enum { WARPGROUP_UNIT = 32 };

static Op some_op(const AttentionForm* form) { return form->a->mixing.op; }

static Size channels_of(const AttentionFactor* factor) {
  return group_extent(factor->space, CHANNELS);
}

static bool multiplies(const MatrixInstruction* instruction,
                       const AttentionForm* form) {
  if (instruction->input == TC_F32) return true;
  const AttentionFactor* factors[] = {&form->query, &form->key, &form->value};
  bool fits = instruction->input == TC_F16 || instruction->input == TC_BF16;
  for (int i = 0; i < COUNT_OF(factors); i++) {
    fits &= buffer_element_type(type_of(factors[i]->value.value)) ==
            instruction->input;
  }
  return fits;
}

// Of the narrowest type that holds the factors: the one for the most queries
// up to `queries`, or else the first.
static const MatrixInstruction* choose_instruction(const AttentionForm* form,
                                                   const GpuModel* gpu,
                                                   int64_t queries) {
  bool allow_tf32 = inherited_attr(some_op(form), "tc.allow_tf32").ptr != NULL;
  const MatrixInstruction* best = NULL;
  for (const MatrixInstruction* row = gpu->instructions; row->name; row++) {
    if (multiplies(row, form) && (allow_tf32 || !row->rounds_to_tf32) &&
        (!best || (row->input == best->input && row->n > best->n &&
                   row->n <= queries))) {
      best = row;
    }
  }
  return best;
}

static bool has_usual_channels(const AttentionFactor* factor) {
  Size channels = channels_of(factor);
  return is_known(channels) && channels.factor > 0 &&
         channels.factor <= MAX_CHANNELS;
}

static int row_axis_count(const AttentionForm* form) {
  return form->scoring.groups[HEADS].count +
         form->scoring.groups[QUERIES].count;
}

bool has_few_queries(const AttentionForm* form) {
  Size queries = extent_in(form, QUERIES);
  return is_known(queries) && queries.factor <= FEW_QUERIES;
}

bool gpu_takes_attention(const AttentionForm* form, const GpuModel* gpu) {
  bool is_empty = false;
  for (int group = HEADS; group <= KEYS; group++) {
    is_empty |= size_is(extent_in(form, group), 0);
  }
  return !is_empty && has_usual_channels(&form->key) &&
         has_usual_channels(&form->value) && choose_instruction(form, gpu, 0);
}

static bool require_takes(const AttentionForm* form, const GpuModel* gpu) {
  return gpu_takes_attention(form, gpu) ||
         error_at(location_of(form->a->kernel.op),
                  "%s cannot fuse an attention of these types and head sizes; "
                  "give the kernel the hero \"" HERO_LOOPS "\"",
                  gpu->arch);
}

// The keys that one read covers, in either product.
static int64_t key_unit(const ProductLayout* layout) {
  return max64(max64(16, layout->score_columns),
               (int64_t)layout->instruction->k * layout->depth);
}

static ProductLayout complete(const AttentionForm* form, const GpuModel* gpu,
                              GpuAttentionConfig* config) {
  ProductLayout layout = lay_out_products(config->instruction, gpu);
  config->element = config->instruction->input == TC_F32
                        ? mlirF32TypeGet(context_of(some_op(form)))
                        : type_of(form->key.value.value);
  int64_t least = config->uses_warpgroups ? WARPGROUP_UNIT : 16;
  int64_t depth = (int64_t)layout.instruction->k * layout.depth;
  config->features = round_up(channels_of(&form->key).factor,
                              config->uses_warpgroups ? least : depth);
  config->channels =
      round_up(channels_of(&form->value).factor, max64(least, layout.others));
  if (config->uses_warpgroups) config->warps = config->tile_m / layout.queries;
  return layout;
}

static int64_t block_count(const AttentionForm* form, int64_t tile_m) {
  return estimate(extent_in(form, HEADS)) *
         ceil_div(estimate(extent_in(form, QUERIES)), tile_m);
}

static int64_t shared_bytes(const GpuAttentionConfig* config) {
  int64_t queries = config->tile_m * config->features;
  int64_t others = config->tile_k * (config->features + config->channels);
  return element_bytes(config->element) *
         (config->holds_queries ? max64(queries, others) : queries + others);
}

// An estimate of a thread's: its sums, scores, queries and loads on their way.
static int64_t register_count(const AttentionForm* form, const GpuModel* gpu,
                              const GpuAttentionConfig* config) {
  int64_t others = config->holds_queries ? 76 : 56;
  if (gpu->vendor == AMD) others += 16;
  int64_t bytes = element_bytes(config->element);
  int64_t words = config->tile_m * (config->channels + config->tile_k);
  if (form->score_scale == 0 || form->has_finite_mask ||
      !form->rounds_weights) {
    words += config->tile_m * config->tile_k / 2;
  }
  if (config->holds_queries) {
    words += config->tile_m * config->features * bytes / 4;
  }
  if (!gpu->has_async_copies || !form->key.is_stored ||
      !form->value.is_stored) {
    words +=
        config->tile_k * max64(config->features, config->channels) * bytes / 4;
  }
  return others + words / (config->warps * gpu->warp_size);
}

// What a score costs, in about the time of reading 4 bytes of shared memory:
// the warps' reads of their operands, and the work on a row for each tile.
static double cost_of_score(const GpuAttentionConfig* config) {
  enum { FILL_COST = 4 };  // in reads of the tile
  double words = element_bytes(config->element) / 4.0;
  double key_words = (double)(config->features + config->channels) * words;
  double row_words =
      (double)config->channels / 2 + 64 +
      (config->holds_queries ? 0 : (double)config->features * words);
  return key_words * (double)(config->warps + FILL_COST) /
             (double)config->tile_m +
         row_words / (double)config->tile_k;
}

// A block's warps keep in step. It takes a second block on the multiprocessor
// for the softmax of one to overlap the products of the other.
static double cost_of(const AttentionForm* form, const GpuModel* gpu,
                      const GpuAttentionConfig* config) {
  enum { SCHEDULERS = 4, USABLE_REGISTERS = 256, PRODUCT_SHARE = 16 };
  int64_t bytes = shared_bytes(config);
  if (bytes > min64(gpu->max_shared_bytes, PORTABLE_SHARED_BYTES)) {
    return INFINITY;
  }
  int64_t registers = register_count(form, gpu, config);
  int64_t spilled = max64(0, registers - USABLE_REGISTERS);
  int64_t turns =
      ceil_div(block_count(form, config->tile_m), gpu->multiprocessors);
  int64_t resident =
      min64(min64(turns, gpu->multiprocessor_shared_bytes / bytes),
            gpu->multiprocessor_registers /
                ((registers - spilled) * config->warps * gpu->warp_size));
  double warps = (double)(resident * config->warps);
  double slowness = fmax(1, SCHEDULERS / warps) *
                    (resident < 2 || warps < 2 * SCHEDULERS ? 1.3 : 1);
  int64_t keys = round_up(estimate(extent_in(form, KEYS)), config->tile_k);
  double score = cost_of_score(config) +
                 (double)(config->features + config->channels) / PRODUCT_SHARE;
  // Blocks end at different times, so the last turn is half wasted.
  double even =
      (double)block_count(form, config->tile_m) / gpu->multiprocessors;
  return fmax(1, even + 0.5) * (double)config->tile_m * (double)keys * score *
         slowness * (double)(1 + spilled);
}

static void choose_tiles(const AttentionForm* form, const GpuModel* gpu,
                         GpuAttentionConfig* out) {
  GpuAttentionConfig config = *out;
  ProductLayout layout = complete(form, gpu, &config);
  int64_t queries = estimate(extent_in(form, QUERIES));
  double best = INFINITY;
  for (config.warps = 1; config.warps <= 8; config.warps *= 2) {
    for (int strips = 1; strips * layout.queries <= 32; strips *= 2) {
      config.tile_m = config.warps * strips * layout.queries;
      if (config.tile_m > layout.queries && config.tile_m >= 2 * queries) break;
      for (config.tile_k = key_unit(&layout);
           config.tile_k <= (has_few_queries(form) ? 64 : 128);
           config.tile_k *= 2) {
        for (config.holds_queries = 0; config.holds_queries < 2;
             config.holds_queries++) {
          double cost = cost_of(form, gpu, &config);
          if (cost >= best) continue;
          best = cost;
          *out = config;
        }
      }
    }
  }
}

// Blocks are dealt to the chiplets in turn, so each gets heads of its own. With
// a causal mask, as many as half the L2 cache holds share out their heavy
// tiles.
static int64_t choose_head_group(const AttentionForm* form, const GpuModel* gpu,
                                 const GpuAttentionConfig* config) {
  int64_t head_bytes = estimate(extent_in(form, KEYS)) *
                       (config->features + config->channels) *
                       element_bytes(config->element);
  int64_t heads = 1;
  while (has_key_limit(form, true) && heads < 64 &&
         2 * heads * head_bytes <= gpu->l2_bytes / 2) {
    heads *= 2;
  }
  return min64(heads * gpu->chiplets, estimate(extent_in(form, HEADS)));
}

static bool can_use_warpgroups(const AttentionForm* form, const GpuModel* gpu) {
  return gpu->has_warpgroup_mma &&
         choose_instruction(form, gpu, 0)->input != TC_F32 &&
         form->rounds_weights && can_stream(&form->key) &&
         can_stream(&form->value);
}

// A block of its own starts with empty rings, and ends with idle tensor cores.
// But the GPU deals such blocks out as others end, whatever they weigh.
static bool gains_by_persisting(const AttentionForm* form, const GpuModel* gpu,
                                const GpuAttentionConfig* config) {
  const double start_tiles = 1.3;
  if (form->limit_count == 0) return true;
  Size queries = extent_in(form, QUERIES);
  Size keys = extent_in(form, KEYS);
  if (!has_key_limit(form, true) || !is_known(queries) || !is_known(keys) ||
      !is_known(extent_in(form, HEADS))) {
    return false;
  }
  double turns =
      (double)block_count(form, config->tile_m) / 2 / gpu->multiprocessors;
  double tiles = (double)keys.factor / 2 / (double)config->tile_k;
  return ceil(turns) / turns < 1 + start_tiles / tiles;
}

static void choose_warpgroup_tiles(const AttentionForm* form,
                                   const GpuModel* gpu,
                                   GpuAttentionConfig* config) {
  enum { MOST_STAGES = 4, RESULT_BYTES = 24 << 10 };
  config->tile_m = WGMMA_ROWS;
  if (block_count(form, WGMMA_ROWS) > gpu->multiprocessors) config->tile_m *= 2;
  complete(form, gpu, config);
  bool is_plain = form->score_scale > 0 && !form->has_finite_mask;
  int64_t widest = max64(config->features, config->channels);
  config->tile_k = widest > (is_plain ? 128 : 64) ? 64 : 128;
  while (config->tile_k >=
         2 * max64(WARPGROUP_UNIT, estimate(extent_in(form, KEYS)))) {
    config->tile_k /= 2;
  }
  int64_t elements =
      (gpu->max_shared_bytes - RESULT_BYTES) / element_bytes(config->element) -
      config->tile_m * config->features;
  config->stages =
      min64(MOST_STAGES,
            elements / config->tile_k / (config->features + config->channels));
  config->take_turns = true;
  config->is_persistent = gains_by_persisting(form, gpu, config);
}

Attr choose_gpu_attention_config(const AttentionForm* form,
                                 const GpuModel* gpu) {
  if (!require_takes(form, gpu)) return mlirAttributeGetNull();
  // The sums of a wide instruction and a large head would not fit the
  // registers.
  bool is_large = channels_of(&form->value).factor > MAX_CHANNELS / 2 ||
                  channels_of(&form->key).factor > MAX_CHANNELS / 2;
  GpuAttentionConfig config = {
      .instruction = choose_instruction(
          form, gpu, is_large ? 0 : estimate(extent_in(form, QUERIES)) / 2)};
  config.uses_warpgroups =
      !has_few_queries(form) && can_use_warpgroups(form, gpu);
  if (config.uses_warpgroups) {
    choose_warpgroup_tiles(form, gpu, &config);
  } else {
    choose_tiles(form, gpu, &config);
  }
  config.head_group =
      config.is_persistent ? 1 : choose_head_group(form, gpu, &config);
  MlirContext context = context_of(some_op(form));
  const char* name =
      config.uses_warpgroups ? WARPGROUP_INSTRUCTION : config.instruction->name;
  return write_config(
      context, config.uses_warpgroups ? warpgroup_fields : fields, &config,
      (NamedAttr){"instruction", string_attr(context, name)});
}

static bool read_parts(const AttentionForm* form, GpuAttentionConfig* out) {
  Value yielded = operand(terminator_of(form->a->kernel.op), 0);
  out->parts = 1;
  if (op_is(defining_op(yielded), ATTENTION_PARTS_OP)) {
    out->parts = read_part_count(form, type_of(yielded));
  }
  return out->parts > 0;
}

static bool read_warpgroup_config(const AttentionForm* form,
                                  const GpuModel* gpu,
                                  GpuAttentionConfig* out) {
  Op op = form->a->kernel.op;
  if (!require(
          op, can_use_warpgroups(form, gpu),
          "wgmma needs sm_90a, 16-bit weights, and keys and values that TMA "
          "can address") ||
      !read_config(op, warpgroup_fields, out)) {
    return false;
  }
  out->uses_warpgroups = true;
  out->instruction = choose_instruction(form, gpu, 0);
  complete(form, gpu, out);
  return require(op, out->tile_m % WGMMA_ROWS == 0,
                 "tile_m must be a multiple of 64") &&
         require(op, out->tile_k % WARPGROUP_UNIT == 0,
                 "tile_k must be a multiple of 32");
}

bool read_gpu_attention_config(const AttentionForm* form, const GpuModel* gpu,
                               GpuAttentionConfig* out) {
  Op op = form->a->kernel.op;
  *out = (GpuAttentionConfig){0};
  if (!require_takes(form, gpu) || !read_parts(form, out)) return false;
  const char* name =
      attr_string(dictionary_entry(get_attr(op, "config"), "instruction"));
  if (strcmp(name, WARPGROUP_INSTRUCTION) == 0) {
    return read_warpgroup_config(form, gpu, out);
  }
  if (!read_config(op, fields, out)) return false;
  out->instruction = find_instruction(gpu, name);
  if (!out->instruction || !multiplies(out->instruction, form)) {
    return require(op, false,
                   "the target has no such instruction for these types");
  }
  ProductLayout layout = complete(form, gpu, out);
  int64_t band = out->warps * layout.queries;
  return require(op, is_power_of_two(out->tile_m * out->tile_k * out->warps),
                 "its sizes must be powers of two") &&
         require(op, out->tile_m >= band && out->tile_m <= MAX_STRIPS * band,
                 "each warp needs the queries of one to four instructions") &&
         require(op, out->tile_k >= key_unit(&layout),
                 "tile_k is too small for the instruction");
}

int64_t wanted_key_parts(const AttentionForm* form, const GpuModel* gpu,
                         const GpuAttentionConfig* config) {
  enum { WANTED_WARPS = 8, MAX_DYNAMIC_PARTS = 8 };
  Size heads = extent_in(form, HEADS);
  Size queries = extent_in(form, QUERIES);
  int64_t keys = estimate(extent_in(form, KEYS));
  if (row_axis_count(form) + 2 > MAX_DIMS) return 1;
  Attr forced = inherited_attr(some_op(form), "tc.k_parts");
  if (forced.ptr && mlirAttributeIsAInteger(forced)) {
    return max64(1, min64(MAX_PARTS, mlirIntegerAttrGetValueInt(forced)));
  }
  if (!is_known(queries) || keys < LEAST_CUT_KEYS ||
      (!is_known(heads) && !has_few_queries(form))) {
    return 1;
  }
  int64_t warps =
      heads.factor * ceil_div(queries.factor, config->tile_m) * config->warps;
  // A part's rows must be few beside the keys that it reads.
  int64_t least_keys = max64(LEAST_PART_KEYS, 8 * config->tile_m);
  int64_t most =
      min64(is_known(heads) ? MAX_PARTS : MAX_DYNAMIC_PARTS,
            min64(keys / least_keys,
                  (int64_t)WANTED_WARPS * gpu->multiprocessors / warps));
  int64_t parts = 1;
  while (2 * parts <= most) parts *= 2;
  return parts;
}

int64_t part_row_length(const AttentionForm* form) {
  return round_up(channels_of(&form->value).factor, PART_LANES) + PART_LANES;
}

Type parts_type(const AttentionForm* form, int64_t parts) {
  MlirContext context = context_of(some_op(form));
  Shape shape = {1, {parts}};
  Attr holders[MAX_DIMS];
  int count = 0;
  for (int group = HEADS; group <= QUERIES; group++) {
    const Group* axes = &form->scoring.groups[group];
    for (int i = 0; i < axes->count; i++) {
      Size extent = form->scoring.axes.dims[axes->axes[i]];
      shape.dims[shape.rank++] = is_known(extent) ? extent.factor : DYNAMIC;
      if (!is_known(extent)) {
        holders[count++] = i64_attr(context, extent.symbols[0] - 1);
      }
    }
  }
  shape.dims[shape.rank++] = part_row_length(form);
  return mlirRankedTensorTypeGet(
      shape.rank, shape.dims, mlirF32TypeGet(context),
      count ? mlirArrayAttrGet(context, count, holders)
            : mlirAttributeGetNull());
}

int64_t read_part_count(const AttentionForm* form, Type type) {
  Shape shape = mlirTypeIsARankedTensor(type) ? shape_of(type) : (Shape){0};
  if (shape.rank == row_axis_count(form) + 2 && shape.dims[0] > 1 &&
      shape.dims[0] <= MAX_PARTS && has_usual_channels(&form->value) &&
      same_type(type, parts_type(form, shape.dims[0]))) {
    return shape.dims[0];
  }
  error_at(location_of(form->a->kernel.op),
           "%s cannot hold 2 to %d parts of this attention",
           type_name(type).text, MAX_PARTS);
  return 0;
}
