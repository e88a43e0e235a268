// Attention on a warp's own matrix instructions. Shared memory holds one tile
// of keys and one of values, and each is filled while the other is multiplied.
#include "emit/gpu_attention.h"

#include "emit/config.h"
#include "emit/gpu_attention_factor.h"
#include "emit/gpu_attention_products.h"
#include "emit/gpu_attention_results.h"
#include "emit/gpu_attention_softmax.h"
#include "emit/gpu_attention_wgmma.h"
#include "emit/gpu_launch.h"
#include "emit/gpu_moves.h"
#include "emit/warp.h"

// A factor's tile, and how its fragments are read.
typedef struct {
  FactorTile tile;
  FragmentReader reader;
} Operand;

typedef struct {
  AttentionBlock block;
  ProductLayout layout;
  Operand queries, keys, values;
  int feature_steps;  // reads along the features
  Value* held;        // [feature_steps][strips] of the queries, or null
} Warps;

static int step_depth(const Warps* w) {
  return w->layout.instruction->k * w->layout.depth;
}

// The instruction sums along the sequence only for the values. Without
// ldmatrix, 16-bit elements must lie along that sum.
static void plan_operand(const Warps* w, const AttentionFactor* factor,
                         int64_t rows, int64_t channels, Operand* out) {
  const AttentionBlock* block = &w->block;
  const GpuModel* gpu = block->e->target.gpu;
  bool is_values = factor == &block->form->value;
  bool is_turned =
      gpu->has_load_matrices || bit_width(block->config.element) == 32
          ? lies_along_sequence(factor)
          : is_values;
  Type element = block->config.element;
  GpuTile tile = is_turned ? gpu_tile(element, channels, rows)
                           : gpu_tile(element, rows, channels);
  // With a panel for each read, one register holds the address for them all.
  // That is slower to fill, but the queries are filled once.
  if (out == &w->queries && !block->config.holds_queries && !is_turned) {
    tile = gpu_tile(element, rows, step_depth(w));
    tile.columns = channels;
  }
  out->tile = plan_factor_tile(block, factor, tile, is_turned);
  out->reader.tile = &out->tile.tile;
  out->reader.transposed = is_turned != is_values;
  TileAccess accesses[] = {fragment_access(gpu, &out->reader),
                           fill_access(&out->tile)};
  avoid_conflicts(&out->tile.tile, gpu, COUNT_OF(accesses), accesses);
}

// Queries that stay in registers need their shared memory only at first.
static Value plan_operands(Warps* w) {
  const AttentionBlock* block = &w->block;
  const GpuAttentionConfig* config = &block->config;
  const ProductLayout* layout = &w->layout;
  Builder* b = block->b;
  w->queries.reader =
      (FragmentReader){.fragment = layout->query, .spacing = band_rows(block)};
  w->keys.reader =
      (FragmentReader){.fragment = layout->key, .spacing = layout->others};
  w->values.reader =
      (FragmentReader){.fragment = layout->value, .spacing = layout->others};
  plan_operand(w, &block->form->query, config->tile_m, config->features,
               &w->queries);
  plan_operand(w, &block->form->key, config->tile_k, config->features,
               &w->keys);
  plan_operand(w, &block->form->value, config->tile_k, config->channels,
               &w->values);
  int64_t key_bytes = gpu_tile_bytes(&w->keys.tile.tile);
  int64_t value_bytes = gpu_tile_bytes(&w->values.tile.tile);
  int64_t query_start = config->holds_queries ? 0 : key_bytes + value_bytes;
  Value shared = BUILD_VALUE(b, pointer_type(b->context, SHARED_MEMORY),
                             "tc.shared_memory");
  w->keys.tile.shared = shared;
  w->values.tile.shared = byte_address(b, shared, key_bytes);
  w->queries.tile.shared = byte_address(b, shared, query_start);
  block->e->shared_bytes =
      max64(key_bytes + value_bytes,
            query_start + gpu_tile_bytes(&w->queries.tile.tile));
  return shared;
}

static void read_fragments_of(const Warps* w, const Operand* operand,
                              Step first, int count, Value* fragments) {
  Emitter* e = w->block.e;
  Value row = operand == &w->queries
                  ? mul_const(&e->b, warp_id(e), w->block.strip_rows)
                  : index_constant(e, 0);
  read_tile_fragments(e, &operand->reader, operand->tile.shared, row, first,
                      count, fragments);
}

static void read_queries(const Warps* w, int step, Value* fragments) {
  read_fragments_of(w, &w->queries, (Step){0, step * step_depth(w)},
                    w->block.strips, fragments);
}

// The operand of one of the instructions that a fragment was read for.
static Value part_of(const Warps* w, Value fragment, int part) {
  int lanes = (int)element_count(type_of(fragment)) / w->layout.depth;
  return slice_lanes(w->block.b, fragment, part * lanes, lanes);
}

// How many fragments of keys or values one read fills.
static int read_together(const Warps* w) {
  return w->block.e->target.gpu->has_load_matrices ? 2 : 1;
}

// Reads fragment `n` of [feature_steps][the scores' vectors], unless that has
// come with the one before or lies past the end.
static void read_keys(const Warps* w, int n, Value* keys) {
  const StripLayout* scores = &w->block.scores;
  if (n % read_together(w) != 0 || n >= w->feature_steps * scores->vectors) {
    return;
  }
  int score = n % scores->vectors * scores->vector_lanes;
  Step first = {strip_place(scores, score).column,
                n / scores->vectors * step_depth(w)};
  read_fragments_of(w, &w->keys, first, read_together(w), keys + n);
}

// `products` is [strips][the scores' vectors]. AMD's scheduler would wait for
// each read at once, so there they are pinned ahead of their products.
static void multiply_keys(const Warps* w, Value* products) {
  const AttentionBlock* block = &w->block;
  int vectors = block->scores.vectors;
  int ahead = block->e->target.gpu->vendor == AMD ? 2 : 0;
  Builder* b = block->b;
  Value none = zero(b, vector_type(block->scores.vector_lanes, f32_type(b)));
  for (int i = 0; i < block->strips * vectors; i++) products[i] = none;
  Value* keys = NEW(Value, (size_t)w->feature_steps * vectors);
  for (int n = 0; n < ahead; n++) read_keys(w, n, keys);
  for (int step = 0, n = 0; step < w->feature_steps; step++) {
    Value read[MAX_STRIPS];
    if (!w->held) read_queries(w, step, read);
    const Value* queries =
        w->held ? w->held + (ptrdiff_t)step * block->strips : read;
    for (int i = 0; i < vectors; i++, n++) {
      read_keys(w, n + ahead, keys);
      if (ahead > 0) schedule_fence(b);
      for (int j = 0; j < w->layout.depth * block->strips; j++) {
        int part = j / block->strips;
        int strip = j % block->strips;
        Value* sums = &products[strip * vectors + i];
        *sums =
            multiply_fragments(b, &w->layout, part_of(w, queries[strip], part),
                               part_of(w, keys[n], part), *sums);
      }
    }
  }
  free(keys);
}

typedef struct {
  Value operand;
  int strip, part;
} WeightTerm;
typedef ARRAY(WeightTerm) WeightTerms;

// Enough for the bits of an f32, where weights are not rounded.
static int terms_per_weight(const AttentionBlock* block) {
  Type element = block->config.element;
  if (block->form->rounds_weights || bit_width(element) == 32) return 1;
  return mlirTypeIsABF16(element) ? 3 : 2;
}

static WeightTerms weights_of_step(const Warps* w, const Value* weights,
                                   int step) {
  const AttentionBlock* block = &w->block;
  Builder* b = block->b;
  WeightTerms terms = {0};
  for (int n = 0; n < w->layout.depth * block->strips; n++) {
    WeightTerm term = {.strip = n % block->strips, .part = n / block->strips};
    Value rest = weights_operand(
        b, &w->layout, weights + (ptrdiff_t)term.strip * block->scores.vectors,
        step * w->layout.depth + term.part);
    for (int i = 0; i < terms_per_weight(block); i++) {
      if (i > 0) rest = sub(b, rest, convert(b, term.operand, f32_type(b)));
      term.operand = round_weights(block, rest, block->config.element);
      PUSH(terms, term);
    }
  }
  return terms;
}

static void multiply_values(const Warps* w, const Value* weights) {
  const AttentionBlock* block = &w->block;
  int steps = (int)block->config.tile_k / step_depth(w);
  int step_scores = block->scores.vectors * block->scores.vector_lanes / steps;
  for (int step = 0; step < steps; step++) {
    WeightTerms terms = weights_of_step(w, weights, step);
    int key = strip_place(&block->scores, step * step_scores).column;
    Value values[2];
    for (int i = 0; i < block->sums.vectors; i++) {
      if (i % read_together(w) == 0) {
        read_fragments_of(w, &w->values, (Step){i * w->layout.others, key},
                          read_together(w), values);
      }
      for (int j = 0; j < terms.count; j++) {
        const WeightTerm* term = &terms.items[j];
        Value* sums = &sums_of(block, term->strip)[i];
        *sums = multiply_fragments(
            block->b, &w->layout, term->operand,
            part_of(w, values[i % read_together(w)], term->part), *sums);
      }
    }
    free(terms.items);
  }
}

static void attend_to_tile(const Warps* w, const KeyLoop* loop) {
  const AttentionBlock* block = &w->block;
  Builder* b = block->b;
  TileFill fill = begin_fill(&w->values.tile, first_key_of(block, loop->tile),
                             loop->may_overhang);
  Value* scores = NEW(Value, (size_t)block->strips * block->scores.vectors);
  multiply_keys(w, scores);
  finish_fill(&fill);
  barrier(b);
  // The last turn fetches its own keys again, which is cheaper than a branch.
  Value next = binary(b, "arith.maxsi", add_const(b, loop->tile, -1),
                      block->tiles.begin);
  fill =
      begin_fill(&w->keys.tile, first_key_of(block, next), loop->may_overhang);
  for (int strip = 0; strip < block->strips; strip++) {
    Decay decay = weigh_products(
        block, strip, loop, scores + (ptrdiff_t)strip * block->scores.vectors);
    decay_sums(block, strip, &decay);
  }
  multiply_values(w, scores);
  finish_fill(&fill);
  barrier(b);
  free(scores);
}

static void fill_first_keys(const Warps* w) {
  const AttentionBlock* block = &w->block;
  Builder* b = block->b;
  const KeyTiles* tiles = &block->tiles;
  Branch any = begin_if(b, compare(b, LESS, tiles->begin, tiles->end));
  TileFill fill = begin_fill(&w->keys.tile,
                             first_key_of(block, add_const(b, tiles->end, -1)),
                             keys_overhang(block));
  finish_fill(&fill);
  end_if(b, &any);
}

static void fill_first_tiles(Warps* w) {
  const AttentionBlock* block = &w->block;
  bool holds = block->config.holds_queries;
  TileFill fill =
      begin_fill(&w->queries.tile, block->first_query, queries_overhang(block));
  if (!holds) fill_first_keys(w);
  finish_fill(&fill);
  barrier(block->b);
  if (!holds) return;
  w->held = NEW(Value, (size_t)w->feature_steps * block->strips);
  for (int step = 0; step < w->feature_steps; step++) {
    read_queries(w, step, w->held + (ptrdiff_t)step * block->strips);
  }
  barrier(block->b);
  fill_first_keys(w);
  barrier(block->b);
}

static void emit_on_warps(Emitter* e, const AttentionForm* form,
                          const GpuAttentionConfig* config) {
  Warps w = {.block = place_attention(e, form, config, e->task),
             .layout = lay_out_products(config->instruction, e->target.gpu)};
  AttentionBlock* block = &w.block;
  const ProductLayout* layout = &w.layout;
  int lanes = 1 << layout->sums.element_bits;
  find_key_tiles(block);
  e->tasks = attention_jobs(e, form, config);
  e->block_size = config->warps * warp_size(e);
  block->thread = e->thread;
  block->synchronize = barrier;
  block->strip_rows = layout->queries;
  block->scores = (StripLayout){layout->scores, layout->score_columns,
                                (int)config->tile_k / layout->others, lanes};
  block->sums = (StripLayout){layout->sums, layout->others,
                              (int)config->channels / layout->others, lanes};
  begin_attention(block);
  w.feature_steps = (int)config->features / step_depth(&w);
  Value shared = plan_operands(&w);
  fill_first_tiles(&w);
  for (KeyLoop loop = key_loop(block, block->state, false); next_keys(&loop);) {
    attend_to_tile(&w, &loop);
  }
  e->shared_bytes =
      max64(e->shared_bytes, store_block(block, shared, e->shared_bytes));
  free(w.held);
  free(block->state.items);
}

static bool emit_form(Emitter* e, const AttentionForm* form) {
  GpuAttentionConfig config;
  if (!read_gpu_attention_config(form, e->target.gpu, &config)) return false;
  if (config.uses_warpgroups) {
    emit_on_warpgroups(e, form, &config);
  } else {
    emit_on_warps(e, form, &config);
  }
  return require(e->kernel, e->shared_bytes <= e->target.gpu->max_shared_bytes,
                 "it needs more shared memory than a block has") &&
         require(e->kernel, fits_one_launch(e),
                 "it needs more blocks than a launch has");
}

bool emit_gpu_attention(Emitter* e) {
  Attention* a = read_attention(e->kernel);
  if (!a) return false;
  AttentionForm* form = find_attention_form(a);
  bool ok = emit_form(e, form);
  free_attention_form(form);
  free_attention(a);
  return ok;
}
